"""Files that share some of their rows."""

import polars as pl
import pytest

from bnads import InputError
from bnads.logs import LogOptions, read_rows, update_history


@pytest.mark.parametrize("untimed", [False, True])
def test_rows_that_two_files_share_count_once(log, count, same, untimed):
    log = log.drop("time") if untimed else log
    files = [log[:400], log[200:]]  # Each cut falls inside a request.
    counts = count(files)
    same(counts, count(log))
    assert "another of the log's files has too: 200" in str(counts.summary)
    assert read_rows(files, LogOptions()).frame.height == 600
    assert update_history(counts, files[1], LogOptions()).totals == counts.totals


def test_shared_rows_meet_when_the_log_is_spilled(log, count, clean, same, monkeypatch):
    monkeypatch.setattr("bnads.logs.parsing.shards.CELLS_IN_MEMORY", 0)
    monkeypatch.setattr("bnads.logs.parsing.shards._CELLS_A_SHARD", 4000)
    same(count([log[200:], log[:400]]), clean)


def test_the_copy_that_knows_of_later_outcomes_stands(log, count, clean, same):
    early = log[:300].with_columns(approve=0, revenue=0.0)
    same(count([early, log]), clean)


def test_outcomes_join_the_copy_that_is_counted(log, count, clean, same):
    outcomes = log.filter(approve=1).select("request", "ad", "revenue", event=pl.lit("approve"))
    shown = log.drop("approve", "revenue")
    same(count([shown[:400], shown[200:]], outcomes=outcomes), clean)


@pytest.mark.parametrize("timed", [False, True])
def test_files_that_each_number_their_requests_from_one_all_count(make_log, log, count, timed):
    time = log["time"] if timed else log["time"].dt.date()
    files = [make_log(seed=seed).drop("income").with_columns(time) for seed in (1, 2)]
    assert count(files).totals["impressions"] == 1200
    assert update_history(count(files[0]), files[1], LogOptions()).totals["impressions"] == 1200


def test_an_update_that_starts_inside_an_ingested_day_is_refused(make_log, count):
    log = make_log(days=1)
    with pytest.raises(InputError, match=r"holds some of the rows.*2024-03-10.*--restate"):
        update_history(count(log), log[150:], LogOptions())


def test_an_update_with_the_end_of_an_undated_log_is_refused(log, count):
    with pytest.raises(InputError, match=r"holds some of the rows.*fit again"):
        update_history(count(log.drop("time")), log.drop("time")[150:], LogOptions())
