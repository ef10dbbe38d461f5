"""Exploration, and its propensities."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from bnads import Policy, QueryError
from bnads.slates import Planner
from tests.slates.markets import EVERY_TIER, TIERS, legal_slates, planner_of, planners, worth

RULES = {"max_per_advertiser": 2, "pins": {"ad1": 2}, "never_together": [["ad0", "ad2"]]}


def test_exploration_is_off_unless_asked_for():
    slate = planner_of().slate({"tier": "low"})
    assert (slate.explored, set(slate.propensities)) == (False, {1.0})
    assert planner_of().slates(EVERY_TIER).propensities is None


@settings(max_examples=60)
@given(planners(), st.sampled_from(TIERS), st.sampled_from([0, 0.3]))
def test_every_explored_slate_is_legal(planner, tier, thompson):
    policy = planner.policy.replace(random_share=0.7, thompson_share=thompson)
    exploring = Planner(planner.forecaster, planner.catalog, policy, planner.sizes)
    slates = exploring.slates(pl.DataFrame({"tier": [tier] * 200}), seed=0).to_frame()
    legal = legal_slates(planner, tier)
    for *ads, total in slates.select("^ad_.*$", "total").unique().rows():
        assert tuple(filter(None, ads)) in legal
        assert total == approx(sum(worth(planner, tier, tuple(filter(None, ads)))))


@pytest.mark.parametrize("rules", [{}, RULES, {"min_revenue": 0.3, "exclude": ["ad4"]}])
@pytest.mark.parametrize(("thompson", "random"), [(1, 0), (0, 1), (0.3, 0.2)])
def test_propensities_match_observed_frequencies(rules, thompson, random):
    planner = planner_of(Policy(thompson_share=thompson, random_share=random, **rules), ads=7)
    count = 40_000
    slates = planner.slates(pl.DataFrame({"tier": ["low", "high"] * count}), seed=0)
    ads, stated = slates.ads[1::2], slates.propensities[1::2]
    sizes = (ads >= 0).sum(axis=1)
    for k in range(ads.shape[1]):
        shown = ads[:, k] >= 0
        cells = np.column_stack([sizes, ads[:, k], stated[:, k]])[shown]
        for (_, _, chance), seen in zip(*np.unique(cells, axis=0, return_counts=True), strict=True):
            assert seen / count == approx(
                chance, abs=4.5 * np.sqrt(chance * (1 - chance) / count) + 1e-9
            )
    assert slates.explored.mean() == approx(thompson + random, abs=0.01)


def test_single_requests_follow_the_same_propensities():
    planner = planner_of(Policy(thompson_share=0.3, random_share=0.3, **RULES), ads=7)
    ((_, placements, (exposure,)),) = planner.exposure(pl.DataFrame({"tier": ["mid"]}))
    rng, seen = np.random.default_rng(0), Counter()
    for _ in range(1500):
        slate = planner.slate({"tier": "mid"}, seed=rng)
        for ad, placement, chance in zip(
            slate.ads, slate.placements, slate.propensities, strict=True
        ):
            cell = placements.index(placement), planner.catalog.index(ad)
            assert chance == approx(exposure[cell])
            seen[cell] += 1
    assert all(abs(seen[cell] / 1500 - chance) < 0.05 for cell, chance in np.ndenumerate(exposure))


def test_with_no_rules_random_slates_show_every_ad_everywhere_equally():
    ((rows, _, exposure),) = planner_of(Policy(random_share=1), ads=9).exposure(EVERY_TIER)
    assert rows.tolist() == [0, 1, 2]
    assert exposure == approx(np.full((3, 5, 9), 1 / 2 / 9))


def test_under_caps_random_slates_still_reach_every_legal_placement():
    planner = planner_of(Policy(random_share=1, **RULES), ads=7)
    ((_, placements, (exposure,)),) = planner.exposure(pl.DataFrame({"tier": ["mid"]}))
    reached = {(*placements[row], planner.catalog.names[ad]) for row, ad in np.argwhere(exposure)}
    legal = legal_slates(planner, "mid")
    assert reached == {(len(ads), k, ad) for ads in legal for k, ad in enumerate(ads, 1)}


def test_a_seed_repeats_a_draw_and_no_seed_does_not():
    planner = planner_of(Policy(random_share=1))
    assert len({planner.slate(seed=3) for _ in range(20)}) == 1
    assert len({planner.slate() for _ in range(20)}) > 1
    with pytest.raises(QueryError, match="seed"):
        planner.slate(seed=-1)
