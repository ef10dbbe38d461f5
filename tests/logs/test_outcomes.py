"""Outcome files give the counts of one joined file, and account for every row and dollar."""

from datetime import datetime, timedelta

import polars as pl
import pytest

from bnads.core.errors import InputError
from bnads.logs import LogOptions, read_rows
from bnads.logs.summary import JoinCount

STAGES = ("click", "apply", "approve")


@pytest.fixture(scope="module")
def tagged(log):
    """The log with a click id on each row that was clicked."""
    click_id = pl.when(pl.col("click") == 1).then(pl.format("c{}", pl.int_range(pl.len())))
    return log.with_columns(click_id=click_id)


def events(log, stages, *keys):
    return pl.concat(
        log.filter(pl.col(stage) == 1).select(
            *keys,
            event=pl.lit(stage),
            revenue=pl.col("revenue") if stage == "approve" else pl.lit(None, pl.Float64),
        )
        for stage in stages
    )


def test_outcomes_join_on_request_and_ad(log, save, count, clean, same):
    outcomes = events(log, STAGES, "request", pl.col("ad").str.to_uppercase())
    same(count(save(log.drop(*STAGES, "revenue")), outcomes=outcomes.to_pandas()), clean)


@pytest.mark.parametrize("dropped", [(), ("request",)])
def test_outcomes_join_on_a_click_id(dropped, tagged, count, clean, same):
    shown = tagged.drop("apply", "approve", "revenue", *dropped)
    same(count(shown, outcomes=events(tagged, STAGES[1:], "click_id")), clean)


def test_conversions_join_through_a_file_of_clicks(tagged, count, clean, same):
    clicks = events(tagged, ["click"], "request", "ad", "click_id")
    shown = tagged.drop(*STAGES, "revenue", "click_id")
    same(count(shown, outcomes=[events(tagged, STAGES[1:], "click_id"), clicks]), clean)


def test_outcomes_may_have_a_column_a_stage(tagged, count, clean, same):
    outcomes = tagged.filter(click=1).select(
        "click_id", "revenue", Applied="apply", Approved="approve"
    )
    same(count(tagged.drop("apply", "approve", "revenue"), outcomes=outcomes), clean)


def test_outcomes_that_the_log_has_too_count_once(tagged, count, clean, same):
    same(count(tagged, outcomes=events(tagged, STAGES, "click_id")), clean)


SHOWN = "click_id,time,ad,click\n" + "".join(f"{c},2024-03-01 10:00,gold,1\n" for c in "abcdefgh")
NETWORK = """Click ID,Event,Status,Time,Commission
a,apply,approved,2024-03-01,
a,approve,pending,2024-03-02,$100.00
a,approve,locked,2024-03-09,
b,approve,approved,2024-03-03,$50.00
b,approve,approved,2024-03-03,$50.00
c,apply,,2024-03-01,
c,approve,reversed,2024-03-20,$70.00
c,approve,approved,2024-03-04,$70.00
d,approve,pending,2024-03-05,$20.00
e,apply,declined,2024-03-01,$5.00
f,hide,,2024-03-01,
z,approve,approved,2024-03-06,$9.00
"""


def funnel(counts):
    return (
        counts.cells.select("yes:apply", "yes:approve", "pending:approve", "revenue").sum().row(0)
    )


def test_the_latest_status_wins_and_the_summary_reconciles(save, count):
    counts = count(save(SHOWN), outcomes=save(NETWORK, "network.csv"))
    assert funnel(counts) == (4, 2, 1, 150)
    assert counts.summary.outcomes == {
        "used": JoinCount(4, 150),
        "pending": JoinCount(1, 20),
        "duplicate": JoinCount(3, 120),
        "reversed": JoinCount(2, 75),
        "orphan": JoinCount(1, 9),
        "not a stage": JoinCount(1, 0),
    }
    assert "in the files    12  $374.00" in str(counts.summary)


def test_statuses_with_no_times_resolve_alike_in_any_order(save, count):
    outcomes = pl.read_csv(NETWORK.encode()).drop("Time")
    for rows in (outcomes, outcomes.reverse()):
        assert funnel(count(save(SHOWN), outcomes=rows)) == (4, 2, 1, 150)


def test_two_sales_on_one_click_add_their_money(save, count):
    outcomes = pl.DataFrame(
        {"click_id": "a", "event": "apply", "order_id": [1, 2, 2], "revenue": 5}
    )
    assert count(save(SHOWN), outcomes=outcomes).cells.select("yes:apply", "revenue").row(0) == (
        1,
        10,
    )


def test_events_that_are_no_stage_are_columns_of_the_rows(save):
    rows = read_rows(save(SHOWN), LogOptions(outcomes=save(NETWORK, "network.csv")))
    assert rows.frame["event:hide"].to_list() == [0, 0, 0, 0, 0, 1, 0, 0]


def test_as_of_uses_only_what_was_known(save, count):
    shown = save(SHOWN + "i,2024-03-05 00:00,gold,1\n")
    counts = count(shown, outcomes=save(NETWORK, "network.csv"), as_of="2024-03-04")
    assert counts.totals["impressions"] == 8
    assert funnel(counts) == (3, 2, 1, 120)  # a is still pending, and c not yet reversed
    assert counts.summary.outcomes["after --as-of"] == JoinCount(4, 99)


def test_as_of_takes_back_events_that_the_log_dates_later(log, count, same):
    dated = log.with_columns(
        approved_at=pl.when(approve=1).then(pl.col("time") + timedelta(days=3))
    )
    end = datetime(2024, 3, 17)
    known = pl.col("approved_at") < end
    then = dated.filter(pl.col("time") < end).with_columns(
        pl.when(known).then(pl.col("approve", "revenue")).otherwise(0),
        pl.when(known).then("approved_at"),
    )
    same(count(dated, as_of="2024-03-16"), count(then))


def test_outcomes_by_ad_and_day_set_only_the_level(log, count):
    daily = log.group_by("ad", date=pl.col("time").dt.date()).agg(
        approvals=pl.sum("approve"), revenue=pl.sum("revenue")
    )
    counts = count(log.drop("approve", "revenue"), outcomes=daily)
    for ad, cells in counts.cells.group_by("ad"):
        rows = log.filter(ad=ad[0])
        rate = rows["approve"].sum() / rows["apply"].sum()
        assert cells["yes:approve"].to_list() == pytest.approx(
            (cells["yes:apply"] * rate).to_list()
        )
        assert cells["revenue"].sum() == pytest.approx(rows["revenue"].sum())
    assert counts.cells.select(pl.col("^unattributed:.*$")).unique().rows() == [
        (False, False, True)
    ]
    assert counts.totals["approve"] == log["approve"].sum()
    assert "set its rate but no feature's effect" in str(counts.summary)


def test_like_rows_with_no_id_are_separate_outcomes(log, count):
    outcomes = pl.DataFrame(
        {"ad": ["gold", "gold", "gone"], "day": "2024-03-12", "event": "approve"}
    )
    counts = count(log.drop("approve", "revenue"), outcomes=outcomes)
    assert counts.totals["approve"] == 2
    assert counts.summary.outcomes["orphan"].rows == 1


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (
            "request,ad,event,status\n1,gold,apply,maybe\n",
            "row 2, column 'status': 'maybe' is not a status",
        ),
        ("request,ad,event\n1,gold,apply\n1,gold,aprove\n", "row 3.*Did you mean 'approve'"),
        ("request,ad,event\n1,gold,purchase\n", "none of its events"),
        ("request,ad,event,payout\n1,gold,lead,5\n", "'lead' pays, but is no stage"),
        ("request,event\n1,apply\n", "several ads were shown"),
        ("click_id,event\n1,apply\n", "the log has no click_id"),
        ("event,revenue\napply,1\n", "no column for click_id"),
    ],
)
def test_outcomes_that_cannot_be_placed_are_an_error(outcomes, message, log, save, count):
    with pytest.raises(InputError, match=message):
        count(log, outcomes=save(outcomes))


def test_ids_match_as_a_spreadsheet_shows_them_but_not_once_it_has_rounded_them(log, save, count):
    log = log.drop("apply", "approve").with_columns(click_id=pl.int_range(1000, 1600))
    outcomes = 'click_id,event\n"1,001",apply\n1002.0,apply\n'
    assert count(log, outcomes=save(outcomes)).totals["apply"] == 2
    with pytest.raises(InputError, match=r"row 4.*spreadsheet has rounded"):
        count(log, outcomes=save(outcomes + "1.23457E+17,apply\n"))
    with pytest.raises(InputError, match="None of the 50 outcomes"):
        count(log, outcomes=pl.DataFrame({"click_id": range(50), "event": "apply"}))


def test_a_pending_that_is_sent_again_reopens_nothing(save, count):
    outcomes = save(NETWORK + "a,approve,pending,2024-03-10,\n", "network.csv")
    assert funnel(count(save(SHOWN), outcomes=outcomes)) == (4, 2, 1, 150)
