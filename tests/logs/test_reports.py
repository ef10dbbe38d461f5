"""Logs as trackers and ad platforms write them."""

from datetime import timedelta

import polars as pl
import pytest

import bnads
from bnads.core.errors import InputError
from bnads.logs import History, LogOptions, update_history

ROW = pl.int_range(pl.len())


@pytest.mark.parametrize(
    "copy",
    [
        {},
        {"time": pl.col("time") + timedelta(seconds=2)},
        {"click": 0, "apply": 0, "approve": 0, "revenue": 0.0},
    ],
)
def test_an_impression_that_is_sent_twice_counts_once(copy, log, count, clean, same):
    sent = pl.concat([log[:200].with_columns(**copy), log], how="vertical_relaxed")
    sent = sent.with_columns(message=pl.format("m{}", ROW))
    history = count(sent)
    same(history, clean)
    assert "sent twice: 200" in str(history.summary)
    same(update_history(history, sent, LogOptions()), clean)


def test_with_no_times_only_an_exact_copy_was_sent_twice(log, make_log, count):
    assert count(pl.concat([log, log]).drop("time")).totals["impressions"] == 600
    assert count(pl.concat([log, make_log(seed=1)]).drop("time")).totals["impressions"] == 1200


def test_a_slate_that_is_shown_again_later_counts_again(log, count):
    again = log.with_columns(pl.col("time") + timedelta(minutes=10))
    assert count(pl.concat([log, again])).totals["impressions"] == 1200


def test_an_ad_column_that_is_empty_throughout_asks_for_another(save, count):
    report = save("Ad name,Ad group,Impr.,Clicks\n --,Gold,200,9\n --,Travel,100,3\n")
    with pytest.raises(InputError, match=r"'Ad name' is empty throughout.*--column ad=NAME"):
        count(report)
    assert count(report, columns={"ad": "Ad group"}).summary.ads == 2


def test_a_log_may_be_of_one_ad(log, save, cli, tmp_path):
    path, model = save(log[:300].drop("ad")), tmp_path / "model.bnads"
    assert "--one-ad NAME" in cli("fit", path, "-o", model).err
    assert cli("fit", path, "-o", model, "--one-ad", "banner").code == 0
    saved = History.from_members(bnads.load(model).history.to_members())
    updated = update_history(saved, log[300:].drop("ad"), LogOptions())
    assert updated.cells.group_by("ad").agg(pl.sum("impressions")).rows() == [("banner", 600)]


def test_a_mean_position_is_shared_between_its_neighbours(save, count):
    report = "Ad,Avg. position,Impressions,Clicks\na,1.25,1000,40\nb,3,100,2\nc,0.0,0,0\n"
    history = count(save(report))
    assert history.cells.select("ad", "position", "impressions", "yes:click").rows() == [
        ("a", 1, 750, 30),
        ("a", 2, 250, 10),
        ("b", 3, 100, 2),
    ]
    assert history.totals == {"impressions": 1100, "click": 42}


def test_padded_amounts_are_measures_and_padded_codes_are_labels(count):
    report = pl.select(ad=pl.int_range(40) % 2).with_columns(
        impressions=500,
        click=9,
        spend=(ROW * 7919 + 5000).cast(pl.String).str.zfill(7),
        region=pl.format("0{}", ROW // 10),
    )
    layout = count(report).layout
    assert [feature.name for feature in layout.features] == ["region"]
    assert "a measure" in layout.left_out["spend"]


@pytest.mark.parametrize("row", ["mailer,0,4,1", "mailer,,0,2", "gold,0,3,0"])
def test_events_with_no_impressions_give_no_rate(row, save, count):
    history = count(save(f"ad,impressions,click,apply\ngold,1000,20,4\ngold,0,0,1\n{row}\n"))
    assert history.cells.select("ad", "yes:click", "yes:apply").rows() == [("gold", 21, 5)]
    assert "events but no impressions, which give no rate: 1." in str(history.summary)
