"""Explanations."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from bnads import Policy
from bnads.slates import OPTIMIZERS
from tests.slates.markets import TIERS, optimum, planner_of, planners


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@settings(max_examples=40)
@given(planners(), st.sampled_from(TIERS))
def test_the_decisions_lead_to_the_slate(optimizer, planner, tier):
    explanation = planner.explain({"tier": tier}, optimizer=optimizer)
    slate, decisions = explanation.slate, explanation.decisions
    assert slate == planner.slate({"tier": tier}, optimizer=optimizer)
    changes = sum(decision.revenue_change for decision in decisions)
    assert explanation.start.revenue + changes == approx(slate.total)
    assert explanation.optimum == approx(optimum(planner, tier))
    if slate.ads:
        seats = decisions[-1].after.placement.argmax(axis=1)
        assert tuple(explanation.names[ad] for ad in seats) == slate.ads


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("policy", [Policy(), Policy(max_per_advertiser=1, min_revenue=0.3)])
def test_an_ad_gets_in_at_its_entry_bid_and_not_just_below(optimizer, policy):
    planner, asked = planner_of(policy, ads=8), {"given": {"tier": "mid"}, "optimizer": optimizer}
    explanation = planner.explain(**asked)
    assert len(explanation.left_out) == 8 - len(explanation.slate.ads)
    for out in explanation.left_out:
        assert out.entry_bid > out.bid
        assert out.ad in planner.slate(**asked, bids={out.ad: out.entry_bid}).ads
        assert out.ad not in planner.slate(**asked, bids={out.ad: out.entry_bid * 0.997}).ads


def test_each_ad_that_is_out_has_its_reason():
    policy = Policy(
        pins={"ad0": 1},
        exclude=["ad1"],
        eligible={"ad2": {"age": {"min": 21}}},
        never_together=[["ad0", "ad3"]],
        min_revenue=0.001,
    )
    explanation = planner_of(policy, ads=9, sizes=[2]).explain(
        {"age": 19},
        candidates=[f"ad{i}" for i in range(9) if i != 4],
        bids={"ad5": 0, "ad6": 1000},
    )
    found = {out.ad: (out.reason, out.entry_bid is not None) for out in explanation.left_out}
    assert found == {
        "ad1": ("excluded", False),
        "ad2": ("needs age at least 21", False),
        "ad3": ("never_together (ad0, ad3) is taken by ad0", False),
        "ad4": ("not a candidate", False),
        "ad5": ("earns at most $0.00, under min_revenue $0.0010", True),
        "ad7": ("the slate earns more without it", True),
        "ad8": ("the slate earns more without it", True),
    }
    assert json.loads(json.dumps(explanation.to_dict()))["decisions"][0]["action"] == "pin"
    assert "100.00% of the exact optimum" in str(explanation)
    assert len(explanation.table) == len(explanation.decisions)


def test_an_empty_slate_is_explained():
    explanation = planner_of(Policy(min_approval=1)).explain()
    assert explanation.share == 1
    assert all("is under 100.0%" in out.reason for out in explanation.left_out)
    assert "No ads." in str(explanation)
    assert "approval chance" in explanation._repr_html_()
