"""What is particular to each optimizer."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from bnads import Policy
from bnads.simulation import KINDS, marketplace
from bnads.slates import Planner
from bnads.slates.optimizers import entropic, exact
from bnads.slates.optimizers.search import GAVE_UP
from tests.slates.markets import TIERS, optimum, planner_of, planners, worth


@settings(max_examples=300)
@given(planners(), st.sampled_from([*TIERS, None]))
def test_exact_equals_brute_force_under_any_mix_of_rules(planner, tier):
    assert planner.slate({"tier": tier}, optimizer="exact").total == approx(optimum(planner, tier))


@pytest.mark.parametrize("seed", range(12))
def test_the_search_and_the_milp_that_backs_it_agree(seed, monkeypatch):
    pairs = [[f"ad{i}", f"ad{(i * 5 + seed) % 7 + 7}"] for i in range(7)]
    policy = Policy(max_per_advertiser=2, max_per_category=2, never_together=pairs, min_revenue=0.2)
    planner = planner_of(policy, ads=14, seed=seed, sizes=(4, 6))
    searched = planner.slate({"tier": "low"}, optimizer="exact")
    monkeypatch.setattr(exact, "search", lambda *_: GAVE_UP)
    assert planner.slate({"tier": "low"}, optimizer="exact").total == approx(searched.total)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("policy", "visitors", "share"),
    [
        (Policy(), 1000, 0.9995),
        (Policy(max_per_advertiser=1, max_per_category=1, pins={"ad07": 2}), 40, 0.995),
    ],
)
def test_entropic_nearly_reaches_the_optimum(kind, policy, visitors, share):
    market = marketplace(kind)
    planner, table = (
        Planner(market, market.catalog, policy, market.sizes),
        market.visitors(visitors),
    )
    shares = planner.slates(table).totals / planner.slates(table, optimizer="exact").totals
    assert shares.mean() >= share
    assert shares.max() <= 1 + 1e-9


@pytest.mark.parametrize("seed", range(5))
def test_slot_gives_each_position_the_best_ad_left(seed):
    planner = planner_of(seed=seed, sizes=[4])
    ads = planner.slate({"tier": "mid"}, optimizer="slot").ads
    for k, ad in enumerate(ads):
        left = set(planner.catalog.names) - set(ads[:k])
        assert ad == max(left, key=lambda name: worth(planner, "mid", [name] * 4)[k])


def expected(planner, placement):
    """Revenue and force of a table of chances [position, ad], from their definitions."""
    revenue = force = 0.0
    for (k, index), share in np.ndenumerate(placement):
        ad = planner.catalog.ads[index]
        p = planner.forecaster.chance("low", ad, len(placement), k + 1)
        revenue, force = revenue + share * ad.bid * p, force - share * ad.bid * p * math.log(p)
    return revenue, force


def rival_decisions(now):
    """The table of chances after each decision that the algorithm must test."""
    inclusion = now.sum(axis=0)
    undecided = (inclusion > 1e-9) & (inclusion < 1 - 1e-9)
    slots = round(inclusion[undecided].sum())
    for ad in np.flatnonzero(undecided):
        for keep in (1, 0):
            after = np.where(undecided, (slots - keep) / (undecided.sum() - 1), inclusion)
            after[ad] = keep
            yield np.tile(after / len(now), (len(now), 1))
    unplaced = (now > 1e-9) & (now < 1 - 1e-9) & ~undecided.any()
    for k, ad in np.argwhere(unplaced):
        after = np.where(unplaced, 1 / (unplaced[k].sum() - 1), now)
        after[k], after[:, ad] = 0, 0
        after[k, ad] = 1
        yield after


@pytest.mark.parametrize("seed", range(20))
def test_each_decision_has_the_most_revenue_per_relative_force(seed):
    planner = planner_of(ads=7, seed=seed, sizes=[4])
    explanation = planner.explain({"tier": "low"})
    outlooks = [explanation.start, *(decision.after for decision in explanation.decisions)]
    tested = 0
    for before, after in pairwise(outlooks):
        assert (after.revenue, after.force) == approx(expected(planner, after.placement))

        def score(placement, before=before):
            revenue, force = expected(planner, placement)
            return (revenue - before.revenue) / (force / before.force if force else 1)

        if np.allclose(before.placement, after.placement):
            continue  # Exclusions have left just enough ads, so including one changes nothing.
        if scores := [score(rival) for rival in rival_decisions(before.placement)]:
            assert score(after.placement) == approx(max(scores), abs=1e-7)
            tested += 1
    assert tested >= 4


def test_the_kernels_logarithm_is_accurate():
    for x in np.geomspace(1e-300, 1, 5000):
        assert entropic._ln(x) == approx(math.log(x), abs=1e-10)
