"""Rules on a visitor's raw values."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bnads import Policy, QueryError
from bnads.slates.rules.conditions import Condition
from tests.slates.markets import planner_of

ADULT, NOT_NY = {"min": 21, "max": 64}, {"not": ["NY"]}
CASES = [
    (ADULT, [21, 64.0, "21", " 40 ", "25 to <35", np.int8(30)], [20.9, "65", "<21", "≥65"]),
    ({"min": 50000}, ["$52,000", "≥50000", "5e4"], ["49,999"]),
    (["Good", "fair"], ["good", " GOOD", "Fair"], ["poor", 3]),
    (NOT_NY, ["CA", "NA", "None"], ["ny", "NY "]),
    ([1], [1, 1.0, "1", "1.0"], ["01", 2]),
    ("02139", ["02139"], [2139]),
    (True, [True, "true", "TRUE"], [False]),
    ("25 to <35", [25, 34.9, "25 to <35"], [35, "<25"]),
]


@pytest.mark.parametrize(("written", "passing", "failing"), CASES)
def test_conditions_read_values_as_people_give_them(written, passing, failing):
    test = Condition.parse("here", written).test
    assert [test(value) for value in passing] == [True] * len(passing)
    assert [test(value) for value in failing] == [False] * len(failing)
    for missing in (None, "", " ", float("nan"), pd.NA, "(blank)"):
        assert test(missing) is None


@pytest.mark.parametrize(
    ("written", "vague"),
    [(ADULT, "<25"), (ADULT, "≥60"), (ADULT, "old"), ({"not": [17]}, "<25"), (NOT_NY, "(other)")],
)
def test_a_value_that_could_fall_either_way_is_unknown(written, vague):
    assert Condition.parse("here", written).test(vague) is None


@pytest.fixture(scope="module")
def planner():
    eligible = {"ad0": {"state": NOT_NY}, "ad1": {"age": ADULT}, "*": {"tier": {"not": "low"}}}
    return planner_of(Policy(eligible=eligible, min_ads=3, max_ads=3), ads=3)


VISITORS = [
    ({"tier": "mid", "State": "ca", "age": 30}, {"ad0", "ad1", "ad2"}),
    ({"tier": "mid", "State": "NY", "age": 30}, {"ad1", "ad2"}),
    ({"tier": "mid", "State": None, "age": 20}, {"ad2"}),
    ({"tier": "low", "State": "ca", "age": 30}, set()),
    ({"tier": None, "State": "ca", "age": 30}, set()),
]


def test_rules_may_read_features_that_the_model_ignores_or_lacks(planner):
    table = planner.slates(pl.DataFrame([given for given, _ in VISITORS]))
    for (given, shown), row in zip(VISITORS, table.to_frame().drop("total").rows(), strict=True):
        assert set(planner.slate(given).ads) == shown == set(row) - {None}
    assert planner.slate(VISITORS[0][0]).notices == ()
    assert table.notices == ("4 of 5 visitors get fewer than 3 ads: no more may be shown to them.",)


def test_an_ad_whose_rule_rests_on_an_unknown_feature_is_not_shown(planner):
    slate = planner.slate({"tier": "mid", "age": 30})
    assert set(slate.ads) == {"ad1", "ad2"}
    assert slate.notices[0] == "state is not known, so ads with a rule on it are not shown: ad0."
    assert "Only 2 of the 3 ads wanted" in slate.notices[1]
    assert "no state, age" in planner.slates(pl.DataFrame({"tier": ["mid"]})).notices[0]


@pytest.mark.parametrize(
    ("given", "message"),
    [({"stat": "ca"}, "Unknown feature 'stat'"), ({"state": ["ca"]}, "one value"),
     ({"state": "ca", "STATE": "ny"}, "twice")],
)  # fmt: skip
def test_bad_features_stay_errors(planner, given, message):
    with pytest.raises(QueryError, match=message):
        planner.slate(given)


def test_a_label_that_the_log_never_held_is_pointed_out():
    slate = planner_of(Policy(eligible={"ad0": {"tier": {"not": "lwo"}}})).slate({"tier": "low"})
    assert slate.notices == ("The rules name tier labels never seen: lwo.",)


def test_eligibility_wins_over_a_pin():
    planner = planner_of(Policy(pins={"ad0": 1}, eligible={"ad0": {"tier": "high"}}))
    assert planner.slate({"tier": "high"}).ads[0] == "ad0"
    slate = planner.slate({"tier": "low"})
    assert "ad0" not in slate.ads
    assert slate.notices == ("ad0 is pinned but not shown: needs tier high.",)


def test_a_pin_moves_up_when_too_few_ads_may_stand_above_it():
    slate = planner_of(Policy(pins={"ad0": 3})).slate(candidates=["ad0", "ad1"])
    assert slate.ads == ("ad1", "ad0")
    assert slate.notices == ("ad0 moved up from 3 to 2: too few ads may be shown.",)


def test_a_short_slate_names_the_ads_that_each_cause_keeps_out():
    policy = Policy(min_ads=3, exclude=["ad1", "ad2"])
    slate = planner_of(policy, ads=4).slate(candidates=["ad0", "ad1", "ad2"])
    assert slate.notices == (
        "Only 1 of the 3 ads wanted may be shown. "
        "The others: excluded (ad1, ad2), not a candidate (ad3).",
    )
