from types import SimpleNamespace

import pytest

import bnads
from bnads.simulation import marketplace
from bnads.slates import Planner


@pytest.fixture(scope="session")
def market():
    return marketplace("sparse", ads=6, features=3, min_ads=2, max_ads=3, seed=3)


@pytest.fixture(scope="session")
def truth_of():
    """A simulator's own probabilities, standing in for a model."""
    return lambda market: SimpleNamespace(
        forecaster=market,
        catalog=market.catalog,
        planner=lambda policy: Planner(market, market.catalog, policy, market.sizes),
    )


@pytest.fixture(scope="session")
def truth(market, truth_of):
    return truth_of(market)


@pytest.fixture(scope="session")
def fitted_log(market):
    return market.log(6000)


@pytest.fixture(scope="session")
def model(market, fitted_log):
    return bnads.fit(fitted_log, ads=market.ads)


@pytest.fixture(scope="session")
def later(market):
    return market.log(20_000, seed=1)


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("evaluation") / "model.bnads"
    model.save(path)
    return path
