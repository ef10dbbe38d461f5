"""What blanks, pending outcomes and broken funnels mean."""

import polars as pl
import pytest

from bnads.core.errors import InputError
from bnads.learning.delays import trials
from bnads.logs import default_catalog


def applications(*approvals):
    """A row for each approval's cell, and ten rows that never clicked."""
    reached = [1] * len(approvals) + [0] * 10
    approve = pl.Series([*approvals, *[None] * 10], dtype=pl.String)
    return pl.DataFrame({"ad": "a", "click": reached, "apply": reached, "approve": approve})


def approvals(counts):
    """Yeses, pending, and the trials that learning sees."""
    decided = trials(counts, default_catalog(counts))[:, -1].sum()
    return (*counts.cells.select("yes:approve", "pending:approve").sum().row(0), decided)


def test_pending_is_unknown_and_reported(count):
    counts = count(applications("approved", "declined", "Pending", "pending"))
    assert approvals(counts) == (1, 2, 2)
    assert "Pending at approve, which is unknown and not a no: 2." in counts.summary.notes


def test_a_blank_is_no_in_a_column_with_no_noes(count):
    assert approvals(count(applications("1", None, None))) == (1, 0, 3)


def test_a_blank_is_no_in_a_count_row(count):
    log = pl.DataFrame({"ad": "a", "impressions": 9, "click": 4, "approve": [1, 0, None]})
    assert approvals(count(log)) == (1, 0, 12)


def test_a_blank_beside_noes_is_pending(count):
    log = applications("1", "0", "0", None)
    assert approvals(count(log)) == (1, 1, 3)
    assert approvals(count(log, blank="no")) == (1, 0, 4)


def test_blanks_that_outnumber_the_noes_ask_what_they_mean(count):
    log = applications("1", "0", None, None)
    with pytest.raises(InputError, match="--blank no or --blank pending"):
        count(log)
    assert approvals(count(log, blank="no")) == (1, 0, 4)
    assert approvals(count(log, blank="pending")) == (1, 2, 2)


def test_blanks_ask_too_when_the_only_noes_are_on_rows_that_did_not_reach_the_stage(count):
    log = applications("1", None).with_columns(
        pl.when(pl.col("apply") == 0).then(pl.lit("0")).otherwise("approve").alias("approve")
    )
    with pytest.raises(InputError, match="--blank no or --blank pending"):
        count(log)


def test_count_rows_may_say_how_many_are_pending(count):
    log = pl.DataFrame(
        {"ad": "a", "impressions": [90], "apply": 9, "approve": 2, "approve_pending": 3}
    )
    assert approvals(count(log)) == (2, 3, 6)


def test_a_later_event_implies_the_earlier_ones(count):
    counts = count(pl.DataFrame({"ad": "a", "click": [1, 1, 0, 0], "apply": [0, 0, 1, 0]}))
    assert counts.cells.select("yes:click", "yes:apply").row(0) == (3, 1)
    assert counts.totals == {"impressions": 4, "click": 2, "apply": 1}
    assert "implied click that the log does not state: 1." in str(counts.summary)


def test_a_count_row_is_raised_to_its_later_counts(count):
    log = pl.DataFrame(
        {"ad": ["a", "b", "c"], "impressions": [2, 90, 0], "click": [5, 1, 0], "apply": [0, 3, 0]}
    )
    counts = count(log)
    assert counts.cells.select("impressions", "yes:click", "yes:apply").rows() == [
        (5, 5, 0),
        (90, 3, 3),
    ]
    assert counts.totals == {"impressions": 92, "click": 6, "apply": 3}
    assert "implied impressions that the log does not state: 1." in str(counts.summary)


def test_stages_out_of_order_are_an_error(log, count):
    with pytest.raises(InputError, match="stages look out of order: click"):
        count(log, stages=["apply", "click"])


def test_any_funnel_keeps_its_names(log, count):
    counts = count(log.rename({"apply": "Sign up", "approve": "buy"}), stages=["Sign up", "buy"])
    assert counts.totals == {
        "impressions": 600,
        "Sign up": log["apply"].sum(),
        "buy": log["approve"].sum(),
    }


def test_a_stage_that_never_happens_is_counted(log, count):
    counts = count(log.with_columns(approve=None))
    assert approvals(counts) == (0, 0, log["apply"].sum())


def test_count_rows_equal_the_impressions_that_they_sum(log, count, same):
    rows = log.drop("request", "time")
    summed = rows.group_by("ad", "position", "device", "income").agg(
        pl.all().sum(), impressions=pl.len()
    )
    same(count(summed, features=["device", "income"]), count(rows))
