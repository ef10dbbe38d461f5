"""The simulator's truth, checked against its own samples and against brute force."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from pytest import approx

from bnads import BnadsError
from bnads.core.placements import Placement, placements_of
from bnads.simulation import KINDS, cards, delay_approvals, marketplace
from bnads.slates import Planner


def small(kind="cliffs", **changes):
    return marketplace(kind, **{"ads": 5, "features": 3, "min_ads": 1, "max_ads": 3} | changes)


def logged_slates(market, log):
    """The visitor and the slate of each request."""
    wide = log.with_columns(slot=pl.format("ad_{}", "position")).pivot(
        "slot", index=["request", *market.vocabulary.names], values="ad"
    )
    return wide.select(market.vocabulary.names), wide


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_has_the_stated_shape(kind):
    market = marketplace(kind)
    clicks, applies, approves = market.log(20_000).select(market.stages).mean().row(0)
    assert (clicks, applies / clicks, approves / applies) == approx((0.06, 0.25, 0.40), rel=0.35)
    assert all(2 <= width <= 6 for width in market.audience.widths)
    assert len({ad.pays_on for ad in market.catalog}) >= 3
    clicked = [replace(market.catalog.ads[0], pays_on="click")]
    places = [Placement(2, 1), Placement(5, 1), Placement(5, 2)]
    visitor, _ = market.vocabulary.encode_table(market.visitors(1))
    assert (np.diff(market.forecast(clicked, places)(visitor).ravel()) < 0).all()


def test_a_seed_fixes_everything_and_seeds_differ():
    assert small().log(200).equals(small().log(200))
    assert not small().log(200).equals(small(seed=1).log(200))
    first, second = small().log(200), small().log(200, seed=1)
    assert not set(first["request"]) & set(second["request"])


def test_a_log_is_well_formed():
    market = marketplace("dense")
    log = market.log(2000)
    requests = log.group_by("request").agg(pl.n_unique("ad"), pl.max("position", "ad_count"))
    assert (requests["ad"] == requests["ad_count"]).all()
    assert (requests["position"] == requests["ad_count"]).all()
    assert ((log["click"] >= log["apply"]) & (log["apply"] >= log["approve"])).all()
    for row in log.iter_rows(named=True):
        ad = market.catalog[row["ad"]]
        assert row["revenue"] == ad.bid * row.get(ad.pays_on, 1)


@pytest.mark.parametrize("market", [small(), small(competition=1), cards()], ids=repr)
def test_logged_revenue_averages_to_the_true_value(market):
    log = market.log(40_000)
    earned = log.group_by("request").agg(pl.sum("revenue"))["revenue"]
    error = earned.std() / np.sqrt(len(earned))
    assert earned.mean() == approx(market.value(*logged_slates(market, log)).mean(), abs=4 * error)


@pytest.mark.parametrize("knowledge", [0, 0.5])
def test_propensities_are_the_observed_frequencies_with_full_support(knowledge):
    market = small(features=2)
    log = market.log(150_000, knowledge=knowledge)
    segment = log.filter(
        pl.struct("credit", "income") == pl.struct("credit", "income").mode().first()
    )
    cells = segment.group_by("ad", "ad_count", "position").agg(
        pl.len(), pl.first("propensity"), distinct=pl.n_unique("propensity")
    )
    assert cells.height == 5 * 6
    assert cells["distinct"].max() == 1
    assert cells["propensity"].sum() == approx(np.mean(market.sizes))
    expected = cells["propensity"] * segment["request"].n_unique()
    assert ((cells["len"] - expected).abs() < 4 * expected.sqrt()).all()


def test_the_ranker_earns_more_the_more_it_knows():
    market = marketplace("dense")
    logs = [market.log(2000, knowledge=knowledge) for knowledge in (0, 0.5, 1)]
    nothing, half, everything = (market.value(*logged_slates(market, log)).mean() for log in logs)
    assert nothing < half < everything


def test_a_fixed_order_ranker_never_moves_an_ad():
    log = marketplace().log(500, fixed_order=True)
    assert log.n_unique(["ad", "position"]) == log["ad"].n_unique() == 5


def test_returning_users_keep_their_features():
    log = cards().log(500, users=40)
    assert log.n_unique(["user", "age", "income", "credit"]) == log["user"].n_unique() == 40


@pytest.mark.parametrize("features", [4, 25])
def test_partial_evidence_averages_over_the_visitors_who_match(features):
    market = small("dense", features=features)
    forecast = market.forecast(market.catalog.ads, [Placement(2, 1)])
    matching = market.visitors(40_000).filter(pl.col("income") == "b")
    each = forecast(market.vocabulary.encode_table(matching)[0])
    visitor, _ = market.vocabulary.encode({"income": "b"})
    assert forecast(visitor)[0] == approx(each.mean(0), rel=0.03)
    assert (forecast.sampling_error(visitor) is None) == (features == 4)


@pytest.mark.parametrize("competition", [0, 1])
def test_the_best_slates_equal_brute_force(competition):
    market = small(competition=competition)
    visitors = market.visitors(30)
    every = [[*ads, *[-1] * (3 - n)] for n in market.sizes for ads in permutations(range(5), n)]
    values = [market.value(visitors, np.tile(slate, (30, 1))) for slate in every]
    assert market.value(visitors, market.best(visitors)) == approx(np.max(values, axis=0))
    assert market.regret(visitors, market.best(visitors)) == 0


def test_value_adds_up_the_forecasts_unless_ads_compete():
    visitors, slates = small().visitors(20), np.tile([3, 0, 1], (20, 1))
    market = small()
    forecast = market.forecast(market.catalog.ads, placements_of([3]))
    worth = forecast(market.vocabulary.encode_table(visitors)[0]) * market.catalog.bids
    alone = worth[:, [0, 1, 2], [3, 0, 1]].sum(1)
    assert market.value(visitors, slates) == approx(alone)
    assert (small(competition=1).value(visitors, slates) < alone).all()


def test_the_truth_drives_an_optimizer():
    market = cards()
    planner = Planner(market, market.catalog, None, market.sizes)
    visitors = market.visitors(50)
    chosen = planner.slates(visitors, optimizer="exact").to_frame().to_pandas()
    assert market.regret(visitors.to_pandas(), chosen) == approx(0, abs=1e-12)
    assert planner.slate({"age": 21, "income": 18_000, "credit": "fair"}).ads[0] == "student"
    assert planner.slate({"age": 55, "income": 150_000, "credit": "excellent"}).ads[0] == "platinum"


def test_a_slow_advertiser_has_approvals_still_to_come():
    market = cards()
    log = market.log(20_000)
    impressions, outcomes = delay_approvals(log, market.catalog, {"Larkmoor": 21})
    assert "approve" not in impressions

    def arrived(ad):
        return (outcomes["ad"] == ad).sum() / log.filter(ad=ad)["approve"].sum()

    assert arrived("cashback") == approx(27 / 28, abs=0.03)
    assert arrived("gold") == approx(0.32, abs=0.08)
    at_once = delay_approvals(log, market.catalog, {ad.advertiser: 0 for ad in market.catalog})
    assert sum(table["revenue"].sum() for table in at_once) == approx(log["revenue"].sum())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: marketplace("clifs"), "Did you mean 'cliffs'"),
        (lambda: marketplace(ads=3), "max_ads must be from 1 to 3"),
        (lambda: marketplace(seed=-1), "seed must be"),
        (lambda: small().best(small().visitors(1).clear()), "visitors must be"),
        (lambda: small().log(0), "requests must be"),
        (lambda: small().log(10**9), "requests must be"),
        (lambda: small().log(10, knowledge=float("nan")), "knowledge must be"),
        (lambda: small().value(small().visitors(2), np.array([[0]])), "1 slates for 2 visitors"),
        (lambda: small().value(small().visitors(1), pl.DataFrame({"ad_1": ["x"]})), "Unknown ad"),
        (lambda: small().value(small().visitors(1), pl.DataFrame({"ad": ["ad1"]})), "ad_1"),
        (lambda: small().value(small().visitors(1), np.array([[0, 0]])), "twice"),
        (lambda: small().value(small().visitors(1), np.array([[-1, 0]])), "gap"),
        (lambda: small().value(small().visitors(1), np.array([[7]])), "index"),
        (lambda: delay_approvals(cards().log(9), cards().catalog, {"Larkmor": 3}), "Larkmoor"),
    ],
)
def test_bad_input_is_refused_with_the_cause(call, message):
    with pytest.raises(BnadsError, match=message):
        call()
