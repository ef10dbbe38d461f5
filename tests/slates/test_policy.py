"""Writing a policy, and what is refused."""

import pickle

import numpy as np
import pytest

from bnads import Policy, PolicyError
from bnads.core.catalog import Ad
from tests.slates.markets import Tables, planner_of

TOML = """
min_ads = 2
max_ads = 3
exclude = ["ad5"]
never_together = [["ad1", "ad0"]]

[pins]
ad2 = 1

[eligible.ad3]
tier = ["Mid", "high"]
age = { min = 21 }
"""


def test_a_file_equals_the_same_policy_in_python(tmp_path):
    (tmp_path / "p.toml").write_text(TOML, encoding="utf-8-sig")
    written = Policy(
        min_ads=np.int64(2),
        max_ads=3,
        exclude={"ad5"},
        never_together=[("ad0", "ad1")],
        pins={"ad2": 1},
        eligible={"ad3": {"age": {"min": 21.0}, "tier": {"in": ["high", "mid"]}}},
    )
    for same in (
        Policy.load(tmp_path / "p.toml"),
        written.replace(),
        pickle.loads(pickle.dumps(written)),
    ):
        assert (same, hash(same), same.version) == (written, hash(written), written.version)
    assert written.replace(max_ads=4).version != written.version


def test_a_policy_does_not_follow_later_changes_to_its_arguments():
    pins = {"a": 1}
    policy = Policy(pins=pins)
    pins["a"] = 2
    assert policy.pins == {"a": 1}
    with pytest.raises(TypeError):
        policy.pins["a"] = 2


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({}, (2, 4)),
        ({"max_ads": 1}, (1,)),
        ({"max_ads": 5}, (2, 3, 4, 5)),
        ({"min_ads": 3}, (3, 4)),
        ({"min_ads": 6}, (6,)),
        ({"min_ads": 0, "max_ads": 2}, (1, 2)),
    ],
)
def test_sizes_default_to_those_of_the_log(sizes, expected):
    assert Policy(**sizes).sizes([4, 2]) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [((None, None), (3, 4)), ((None, 2), (2, 2)), ((5, None), (5, 5)), ((1, None), (1, 4))],
)
def test_a_size_that_is_not_overridden_gives_way_to_one_that_is(given, expected):
    policy = Policy(min_ads=3, max_ads=4).resized(*given)
    assert (policy.min_ads, policy.max_ads) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_ads": 4, "max_ads": 3}, "min_ads 4 is more than max_ads 3"),
        ({"max_ads": 0}, "max_ads cannot be 0"),
        ({"max_ads": 101}, "<= 100"),
        ({"max_ads": "3"}, "max_ads cannot be '3'"),
        ({"max_per_category": 0}, "max_per_category"),
        ({"exclude": "gold"}, "exclude cannot be 'gold'"),
        ({"min_approval": 30}, "min_approval"),
        ({"min_revenue": float("nan")}, "min_revenue"),
        ({"pins": {"a": 0}}, "pins"),
        ({"pins": {"a": 1, "b": 1}}, "'a' and 'b' are both pinned to position 1"),
        ({"pins": {"a": 1, "A ": 2}}, "twice"),
        ({"pins": {"a": 4}, "max_ads": 3}, "past max_ads 3"),
        ({"pins": {"a": 1}, "exclude": ["A"]}, "both pinned and excluded"),
        ({"pins": {"a": 1, "b": 2}, "never_together": [["a", "b"]]}, "yet never_together"),
        ({"never_together": ["a", "b"]}, "never_together"),
        ({"never_together": [["a", "a"]]}, "two or more"),
        ({"thompson_share": 0.7, "random_share": 0.7}, "more than 1"),
        ({"eligible": {"a": {"age": {"min": 30, "max": 20}}}}, "can never be met"),
        ({"eligible": {"a": {"tier": []}}}, "can never be met"),
        ({"eligible": {"a": {"age": {"minimum": 3}}}}, "Did you mean 'min'"),
        ({"eligible": {"a": {"age": {"min": "old"}}}}, "take a number"),
        ({"eligible": {"a": {"age": {}}}}, "tests nothing"),
        ({"eligible": {"*": {"age": {"min": 18}}, "a": {"Age": {"max": 17}}}}, "contradicts"),
    ],
)
def test_a_bad_policy_names_its_fault(settings, message):
    with pytest.raises(PolicyError, match=message):
        Policy(**settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exclude": ["goldd"]}, "exclude: Unknown ad 'goldd'. Did you mean 'gold'"),
        ({"pins": {"gold": 4}}, "at most 3 ads. Set max_ads"),
        ({"pins": {"gold": 1, "silver": 2}, "max_per_advertiser": 1}, "gold, silver break max_per"),
        ({"max_per_category": 1}, "needs the column 'category'"),
        ({"eligible": {"gold": {"tiers": "low"}}}, "Did you mean 'tier'"),
    ],
)
def test_a_policy_that_does_not_fit_the_model_is_refused_before_any_visitor(settings, message):
    ads = [Ad("gold", 1, "click", "Bank"), Ad("silver", 1, "click", "bank ")]
    with pytest.raises(PolicyError, match=message):
        planner_of(Policy(**settings), ads=ads)


def test_thompson_sampling_needs_a_posterior():
    with pytest.raises(PolicyError, match="random_share"):
        planner_of(Policy(thompson_share=0.1), kind=Tables)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_adds = 3", "Did you mean 'max_ads'"),
        ("max_ads = ", "p.toml"),
        ("max_ads = -1", "p.toml"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text, encoding="utf-8")
    with pytest.raises(PolicyError, match=message):
        Policy.load(tmp_path / "p.toml")
