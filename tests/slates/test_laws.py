"""Each law is written once and holds for every optimizer."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from pytest import approx

from bnads import Policy
from bnads.core.catalog import Ad
from bnads.slates import OPTIMIZERS
from tests.slates.markets import TIERS, legal_slates, planner_of, planners, some_ads, worth

pytestmark = pytest.mark.parametrize("optimizer", OPTIMIZERS)
tiers = st.sampled_from([*TIERS, None])
few = settings(max_examples=25)


@settings(max_examples=150)
@given(planners(), tiers)
def test_the_slate_is_legal_and_earns_its_total(optimizer, planner, tier):
    slate = planner.slate({"tier": tier}, optimizer=optimizer)
    assert slate.ads in legal_slates(planner, tier)
    assert slate.total == approx(sum(worth(planner, tier, slate.ads)))
    assert slate.total == approx(planner.revenue(slate.ads, {"tier": tier}).total)


@few
@given(planners())
def test_a_table_gets_the_slates_that_its_rows_get_alone(optimizer, planner):
    column = ["high", None, "low", "high", "mid", None]
    frame = planner.slates(pl.DataFrame({"tier": column}), optimizer=optimizer).to_frame()
    for tier, (*ads, total) in zip(column, frame.iter_rows(), strict=True):
        alone = planner.slate({"tier": tier}, optimizer=optimizer)
        assert (tuple(filter(None, ads)), total) == (alone.ads, alone.total)


@few
@given(planners(rules=False), tiers, st.sampled_from([2.0, 2.0**-30, 2.0**30]))
def test_scaling_all_bids_scales_the_total_and_keeps_the_slate(optimizer, planner, tier, factor):
    bids = {ad.name: ad.bid * factor for ad in planner.catalog}
    before = planner.slate({"tier": tier}, optimizer=optimizer)
    after = planner.slate({"tier": tier}, optimizer=optimizer, bids=bids)
    assert (after.ads, after.total) == (before.ads, before.total * factor)


@few
@given(planners(rules=False), tiers, st.data())
def test_candidates_are_the_opposite_of_exclusions(optimizer, planner, tier, data):
    names = planner.catalog.names
    some = data.draw(st.lists(st.sampled_from(names), unique=True))
    others = planner.policy.replace(exclude=set(names) - set(some))
    excluding = type(planner)(planner.forecaster, planner.catalog, others, planner.sizes)
    asked = {"given": {"tier": tier}, "optimizer": optimizer}
    assert planner.slate(**asked, candidates=some) == excluding.slate(**asked)


@few
@given(planners(rules=False), tiers)
def test_skipping_sizes_by_their_bound_changes_nothing(optimizer, planner, tier):
    explanation = planner.explain({"tier": tier}, optimizer=optimizer)
    assert explanation.slate.total == max(explanation.totals.values())


@pytest.mark.parametrize("bid", [1.0, 0.1, 0.0])
def test_identical_ads_go_in_catalog_order_whatever_the_input_order(optimizer, bid):
    ads = [Ad(name, bid, "click") for name in "abcdefg"]
    for order in (ads, ads[::-1]):
        planner = planner_of(ads=order, sizes=[3], twins=True)
        slate = planner.slate(optimizer=optimizer, candidates=[ad.name for ad in order])
        assert sorted(slate.ads) == ["a", "b", "c"]
        assert slate == planner_of(ads=ads, sizes=[3], twins=True).slate(optimizer=optimizer)


def test_ads_with_no_force_are_ranked_by_revenue(optimizer):
    ads = [Ad(f"ad{i}", bid, "impression") for i, bid in enumerate([1, 5, 3, 4])]
    slate = planner_of(ads=ads).slate(optimizer=optimizer)
    assert (sorted(slate.ads), slate.total) == (["ad1", "ad2", "ad3"], 12)


def test_a_dead_end_is_handed_to_the_exact_optimizer(optimizer):
    ads = [Ad(name, bid, "impression") for name, bid in zip("abc", [9, 1, 2], strict=True)]
    planner = planner_of(Policy(never_together=[["a", "b"], ["a", "c"]]), ads=ads, sizes=[2])
    assert sorted(planner.slate(optimizer=optimizer).ads) == ["b", "c"]


def test_a_slate_is_as_long_as_the_catalog_allows(optimizer):
    assert len(planner_of(ads=3, sizes=[5, 6]).slate(optimizer=optimizer).ads) == 3
    nothing = planner_of(ads=[]).slate(optimizer=optimizer)
    assert (nothing.ads, nothing.total, len(nothing.table)) == ((), 0, 0)
    assert nothing.notices == ("No ad may be shown. The catalog has no others.",)


def test_a_cap_reaches_far_down_a_large_catalog(optimizer):
    ads = [replace(ad, pays_on="impression", advertiser="big") for ad in some_ads(300, 0)]
    ads += [Ad("x", 0.02, "impression", "small"), Ad("y", 0.01, "impression", "tiny")]
    slate = planner_of(Policy(max_per_advertiser=1), ads=ads).slate(optimizer=optimizer)
    assert slate.total == approx(np.max([ad.bid for ad in ads]) + 0.03)
    assert slate.table["revenue"].sum() == approx(slate.total)
