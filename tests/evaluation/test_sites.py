"""Models fitted on simulated sites with signals and pages, evaluated against their truth."""

import polars as pl
import pytest
from pytest import approx

import bnads
from benchmarks.evaluation_sites import log_with_offers, policy_value, reordered_value
from bnads.simulation import site

SITE = site(1, ads=10, signals=True, pages=True)


@pytest.fixture(scope="module")
def fitted_log():
    return SITE.log(4000)


@pytest.fixture(scope="module")
def model(fitted_log):
    return bnads.fit(fitted_log, ads=SITE.ads)


@pytest.fixture(scope="module")
def logged():
    return log_with_offers(SITE, 8000, seed=1, explore=0.3)


def holds(result, value):
    return result.refusal is None and result.interval[0] < value < result.interval[1]


def test_offers_value_the_models_slates_and_no_offers_its_order(model, logged):
    log, requests = logged
    own, reordered = (bnads.evaluate(model, log, candidates=c) for c in (requests.offers, None))
    assert holds(own, policy_value(SITE, model, requests)) and not own.reordering
    assert holds(reordered, reordered_value(SITE, model, log)) and reordered.reordering
    assert own.value > reordered.value > own.logged
    assert own.stages == reordered.stages


def test_the_fitted_log_is_cross_fitted_with_its_signals(model, fitted_log):
    result = bnads.evaluate(model, fitted_log)
    assert result.folds == 5 and holds(result, reordered_value(SITE, model, fitted_log))


def test_signals_that_move_nothing_do_not_limit_it_to_reordering():
    plain = site(1, ads=6)
    noise = (pl.int_range(pl.len()).shuffle(0) % 2).alias("badge")
    model = bnads.fit(plain.log(2000).with_columns(noise), ads=plain.ads)
    assert model.forecaster.signals.names == ("badge",)
    assert not bnads.evaluate(model, plain.log(2000, seed=1).with_columns(noise)).reordering


@pytest.mark.parametrize("dropped", [[], ["propensity"]])
def test_each_page_is_valued_with_its_own_ads_sizes_and_rules(dropped):
    paged = site(2, ads=10, pages=True)
    model, log = bnads.fit(paged.log(2000), ads=paged.ads), paged.log(8000, seed=1, explore=0.3)
    page, sizes = max(paged.sizes.items(), key=lambda item: len(item[1]))
    policy, requests = bnads.Policy(pages={page: {"max_ads": sizes[0]}}), paged.requests(8000, 2)
    truth = paged.value(requests, model.planner(policy).slates(requests.visitors).ads).mean()
    result = bnads.evaluate(model, log.drop(dropped), policy=policy)
    assert holds(result, truth) and result.missing_support < 0.05
    uniform = bnads.evaluate(model, log.drop(dropped), policy="uniform")
    random = paged.log(20_000, seed=3, explore=1)["revenue"].sum() / 20_000
    assert uniform.value == approx(random, rel=0.15) and uniform.missing_support < 0.05


def test_the_commands_work_with_signals_and_pages(cli, model, logged, tmp_path):
    log, requests = logged[0].filter(pl.col("request") % 8 == 0), logged[1]
    model.save(saved := tmp_path / "model.bnads")
    log.write_csv(later := tmp_path / "later.csv")
    requests.offers.write_csv(offers := tmp_path / "offers.csv")
    expected = bnads.evaluate(model, log, candidates=requests.offers)
    assert cli("evaluate", saved, later, "--offers", offers, "--json").json["value"] == approx(
        expected.value
    )
    assert "order of the logged ads" in cli("evaluate", saved, later).out
    ad = SITE.catalog.names[0]
    effect = cli("effect", saved, ad, "--at", "1P1", "--by", "page", "--json").json
    for segment in effect["segments"]:
        assert segment["revenue"] == approx(model.revenue([ad], {"page": segment["segment"]}).total)
    assert len(effect["segments"]) == len(SITE.sizes)
    assert cli("exposure", later, "--json").json["impressions"] == log.height
