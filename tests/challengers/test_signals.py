"""Challengers on a log with signals and pages."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import log_loss

import bnads
from bnads.challengers.clicks import KINDS

PAGES = {"home": ["a", "b"], "list": ["c", "d", "e"]}
ADS = pl.DataFrame({"ad": [*"abcde"], "bid": [1, 2, 3, 4, 5], "pays_on": "apply"})


def log_of(requests, seed, flags=("no", "yes")):
    """A flag triples the clicks and doubles the applications. A high rate halves the clicks."""
    rng, pages = np.random.default_rng(seed), list(PAGES)
    log = pl.DataFrame(
        [
            (seed * requests + request, pages[request % 2], ad, position)
            for request in range(requests)
            for position, ad in enumerate(rng.permutation(PAGES[pages[request % 2]]).tolist(), 1)
        ],
        ["request", "page", "ad", "position"],
        orient="row",
    )
    offer, apr = rng.choice(flags, log.height), rng.uniform(10, 30, log.height).round(1)
    flag = offer == "yes"
    click = rng.random(log.height) < 0.15 * (1 + 2 * flag) * (1.25 - apr / 40)
    apply = click & (rng.random(log.height) < 0.3 * (1 + flag))
    moment = pl.col("request").cast(pl.Int64).mul(60_000).cast(pl.Datetime("ms"))
    return log.with_columns(offer=offer, apr=apr, click=1 * click, apply=1 * apply, time=moment)


@pytest.fixture(scope="module")
def log():
    return log_of(4000, 0)


@pytest.fixture(scope="module")
def result(log):
    return bnads.challenge(log, ads=ADS, top=2)


@pytest.fixture(params=KINDS)
def challenger(request, result):
    return result.models[request.param]


def row(model, **signals):
    return model.revenue(["a"], {"page": "home"}, signals={"a": signals}).rows[0]


def test_signals_reach_both_the_click_model_and_the_later_stages(result, challenger):
    for offer, apr, click in [("yes", 12, 0.43), ("yes", 28, 0.25), ("no", 20, 0.11)]:
        own, network = (
            row(m, offer=offer, apr=apr) for m in (challenger, result.models["network"])
        )
        assert own["click"] == approx(click, rel=0.25)
        assert own["apply"] / own["click"] == approx(network["apply"] / network["click"])
    assert row(challenger)["click"] == approx(0.225, rel=0.2)


def test_scores_use_the_logged_signals_as_a_query_does(result, challenger, log):
    rows, chances = log.filter(pl.col("request") >= 3200), []
    for request in rows.partition_by("request"):
        signals = dict(zip(request["ad"], request.select("offer", "apr").to_dicts(), strict=True))
        slate = challenger.revenue(list(signals), {"page": request["page"][0]}, signals=signals)
        chances += [row["click"] for row in slate.rows]
    loss = result[challenger.clicks.kind].log_loss
    assert loss == approx(log_loss(rows["click"], chances), rel=1e-5)
    assert loss < 0.97 * result["popularity"].log_loss
    assert any("order of the logged ads" in notice for notice in result.notices)


def test_each_page_gets_its_own_ads(challenger):
    for page, ads in PAGES.items():
        assert sorted(challenger.slate({"page": page}).ads) == ads


def test_a_signal_keeps_its_meaning_when_an_update_adds_a_label(challenger, tmp_path):
    challenger.update(log_of(4000, 1, ("maybe", "no", "yes")).head(1000)).save(
        tmp_path / "new.bnads"
    )
    updated = bnads.load(tmp_path / "new.bnads")
    assert updated.forecaster.signals.features != challenger.forecaster.signals.features
    assert row(updated, offer="yes", apr=15)["click"] == approx(
        row(challenger, offer="yes", apr=15)["click"]
    )
