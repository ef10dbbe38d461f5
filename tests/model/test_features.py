"""What a user may say of a visitor."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bnads import QueryError
from bnads.core.features import UNKNOWN, Feature, Vocabulary

AGE = Feature("age", (*Feature.binned("age", [30, 50]).labels, "(blank)"), (30, 50))
CODE = Feature("code", ("1", "01", "2.5", "True", "NA", "(other)"), pooled=("rare",))
WORDS = Vocabulary([AGE, CODE], ignored=["user_id"])


@pytest.mark.parametrize(
    ("name", "value", "label"),
    [
        ("age", 29.9, "<30"),
        ("age", 30, "30 to <50"),
        ("AGE ", "50", "≥50"),
        ("age", "$1,200", "≥50"),
        ("age", np.int64(31), "30 to <50"),
        ("age", "<30", "<30"),
        ("age", "", "(blank)"),
        ("code", 1, "1"),
        ("code", 1.0, "1"),
        ("code", "01", "01"),
        ("code", "2.50", "2.5"),
        ("code", True, "True"),
        ("code", "na", "NA"),
        ("code", " Rare", "(other)"),
    ],
)
def test_a_value_finds_its_label_alone_and_in_a_table(name, value, label):
    states, notices = WORDS.encode({name: value})
    assert list(WORDS.decode(states[0]).values()) == [label]
    assert not notices
    np.testing.assert_array_equal(WORDS.encode_table(pl.DataFrame({name: [value]}))[0], states)


@pytest.mark.parametrize("null", [None, float("nan"), np.float64("nan"), pd.NA, pd.NaT])
def test_a_null_is_summed_over_in_silence(null):
    states, notices = WORDS.encode({"age": null, "code": null})
    assert (states == UNKNOWN).all()
    assert not notices


@pytest.mark.parametrize(("name", "value"), [("code", "tv"), ("age", "old"), ("user_id", 7)])
def test_what_cannot_be_used_is_unknown_with_a_notice(name, value):
    states, (notice,) = WORDS.encode({name: value})
    assert (states == UNKNOWN).all()
    assert name in notice


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"agee": 3}, "Did you mean 'age'"),
        ({"code": ["1"]}, "one value"),
        ({"age": 3, "Age": 4}, "twice"),
        (["age"], "must map"),
    ],
)
def test_a_malformed_visitor_is_an_error(given, cause):
    with pytest.raises(QueryError, match=cause):
        WORDS.encode(given)
