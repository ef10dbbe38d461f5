"""Spilling to disk and counting on a cluster change nothing."""

import os
import signal

import polars as pl
import pytest
from distributed import Client, LocalCluster

from bnads.core.errors import InputError
from bnads.logs import LogOptions, count_log, read_catalog, update_history
from bnads.logs.parsing import shards
from bnads.logs.pipeline import counting
from bnads.logs.tables import delimited, frames


@pytest.fixture
def parts(log, tmp_path):
    """The log as six files that cut through requests, and its outcomes by click id."""
    tagged = log.with_columns(
        click_id=pl.int_range(pl.len()), spend=pl.col("click") * 2, brand=pl.col("ad").str.head(1)
    )
    for index, part in enumerate(tagged.drop("apply", "approve", "revenue").iter_slices(101)):
        part.write_csv(tmp_path / f"part{index}.csv")
    outcomes = tagged.filter(apply=1).select("click_id", "time", "apply", "approve", "revenue")
    outcomes.write_parquet(tmp_path / "outcomes.parquet")
    return str(tmp_path / "part*.csv"), tmp_path / "outcomes.parquet"


@pytest.fixture
def spilling(monkeypatch, tmp_path):
    """Treat a small log as a large one: small batches, five shards on disk, frequent merges."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setattr(shards, "CELLS_IN_MEMORY", 0)
    monkeypatch.setattr(shards, "_CELLS_A_SHARD", 2_000)
    monkeypatch.setattr(counting, "_CELLS_UNMERGED", 100)
    monkeypatch.setattr(frames, "BATCH_ROWS", 250)
    return scratch


def test_a_log_that_spills_to_disk_counts_alike(parts, count, clean, same, request):
    files, outcomes = parts
    in_memory = count(files, outcomes=outcomes)
    scratch = request.getfixturevalue("spilling")
    steps = []
    spilled = count_log(files, LogOptions(outcomes=outcomes), progress=steps.append)
    assert "counting: 3 of" in " ".join(steps)
    same(spilled, clean)
    assert spilled.summary == in_memory.summary
    assert spilled.delays.equals(in_memory.delays)
    assert not list(scratch.iterdir())


def test_a_grown_log_is_known_across_shards(log, clean, count, same, spilling):
    first = count(log[:399], declared=clean.layout.features)
    same(update_history(first, log, LogOptions()), clean)


def test_rows_are_numbered_right_across_batches(save, count, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_ROWS", 1)
    rows = "ad,impressions,click\n" + "a long name for an ad to fill blocks,2,1\n  \n" * 60_000
    assert count(save(rows + "Total: all\n")).totals == {"impressions": 120_000, "click": 60_000}
    with pytest.raises(InputError, match="row 120,002, column 'click'"):
        count(save(rows + "a,1,x\n"))


def test_a_catalog_of_ten_thousand_ads_is_read(count):
    ads = pl.DataFrame({"ad": range(10_000), "bid": 1, "pays_on": "click"})
    assert len(read_catalog(ads, ["click"])) == 10_000
    assert count(ads.select("ad", click=0)).summary.ads == 10_000


def test_a_cluster_that_loses_a_worker_midway_counts_alike(parts, clean, same):
    files, outcomes = parts
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        processes = list(client.run(os.getpid).values())
        stopped = []

        def stop_a_worker(step):
            if step.endswith("part1.csv"):
                stopped.append(processes[0])
                os.kill(processes[0], signal.SIGKILL)

        options = LogOptions(outcomes=outcomes, cluster=cluster.scheduler_address)
        counts = count_log(files, options, progress=stop_a_worker)
        assert len({*processes, os.getpid()}) == 3
        assert stopped[0] not in client.run(os.getpid).values()
        same(counts, clean)
        with pytest.raises(InputError, match="row 1, column 'click': 'maybe'"):
            count_log(
                pl.DataFrame({"ad": ["a"], "click": "maybe"}), LogOptions(cluster=options.cluster)
            )


def test_an_address_that_is_none_is_an_error(log, count):
    with pytest.raises(InputError, match="Cannot use the Dask scheduler"):
        count(log, cluster="nonsense://")


def test_one_file_of_clicks_and_conversions_joins_across_shards(log, count, clean, same, spilling):
    tagged = log.with_row_index("click_id")
    clicks = tagged.filter(click=1).select("request", "ad", "click_id", "click")
    sales = tagged.filter(apply=1).select("click_id", "apply", "approve", "revenue")
    shown = log.drop("click", "apply", "approve", "revenue")
    same(count(shown, outcomes=pl.concat([clicks, sales], how="diagonal")), clean)
