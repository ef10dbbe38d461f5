"""Which columns become features, and their labels."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from bnads.core.labels import BLANK, OTHER
from bnads.logs import FeatureSpec, History, LogOptions, read_rows
from bnads.logs.features import selection
from bnads.logs.features.bins import round_edges

ROW = pl.int_range(pl.len())
VISITOR = pl.col("request")


def labels(counts, name):
    return dict(counts.cells.group_by(f"x:{name}").agg(pl.sum("impressions")).rows())


def test_a_number_is_cut_into_even_bins_at_round_edges(log, clean):
    edges = clean.layout.features[1].edges
    assert len(edges) == 5
    assert all(edge % 5000 == 0 for edge in edges)
    sizes = labels(clean, "income")
    assert sizes[f"<{edges[0]:.0f}"] == (log["income"] < edges[0]).sum()
    assert sizes[f"≥{edges[-1]:.0f}"] == (log["income"] >= edges[-1]).sum()
    assert max(sizes.values()) < 3 * min(sizes.values())


def test_a_value_that_most_visitors_have_gets_its_own_bin():
    edges = round_edges(np.arange(100.0), np.r_[900, np.ones(99)])
    assert edges[0] == 1
    assert len(edges) == 5


def test_blanks_and_words_among_numbers_are_labels_of_their_own(log, count):
    income = pl.when(VISITOR < 10).then(None).when(VISITOR < 15).then(pl.lit("NA"))
    income = (
        income.when(VISITOR < 35)
        .then(pl.lit("Declined"))
        .otherwise(pl.col("income").cast(pl.String))
    )
    counts = count(log.with_columns(income=income, device=pl.when(VISITOR > 4).then("device")))
    assert counts.layout.features[1].edges
    assert (labels(counts, "income")[BLANK], labels(counts, "income")["Declined"]) == (45, 60)
    assert labels(counts, "device")[BLANK] == 15


def test_odd_labels_stay_distinct_through_saving(log, save, count):
    odd = ["NA", "1", "01", "<30", ">30", "東京", "None", "$x$", "=1+1"]
    counts = count(save(log.with_columns(region=pl.lit(pl.Series(odd)).gather(VISITOR % len(odd)))))
    loaded = History.from_members(counts.to_members())
    assert set(labels(loaded, "region")) == set(odd)
    assert loaded.cells.equals(counts.cells)


def test_labels_fold_as_queries_do(count):
    counts = count(pl.DataFrame({"ad": "a", "click": 0, "street": ["Straße  1", "STRASSE 1", "x"]}))
    assert sorted(labels(counts, "street").values()) == [1, 2]


CLICKED, APPLIED = pl.col("click") == 1, pl.col("apply") == 1
LEFT_OUT = {
    "session": (pl.format("s{}", VISITOR), "an id"),
    "serial": (VISITOR + 500, "an id"),
    "card": (VISITOR.hash() % 10**10 + 10**10, "an id"),
    "spend": (pl.when(CLICKED).then(ROW / 7).otherwise(0), "leaks"),
    "colour": (pl.when(APPLIED).then(pl.lit("red")).otherwise(pl.lit("none")), "leaks"),
    "reason": (pl.when(APPLIED & (pl.col("approve") == 0)).then(pl.lit("income")), "leaks"),
    "result": (pl.when(APPLIED).then(pl.lit("won")).otherwise(pl.lit("lost")), "leaks"),
    "brand": (pl.col("ad").str.len_chars(), "fixed by the ad"),
    "size": (pl.col("position") * 90, "restates the position"),
    "joined": (pl.date(2020, 1, VISITOR % 9 + 1), "dates"),
    "currency": (pl.lit("USD"), "one value"),
    "placement": (pl.format("page{}", VISITOR % 2), "not like 3P1"),
    "tags": (pl.concat_list("device", "ad"), "lists"),
}


@pytest.mark.parametrize("name", LEFT_OUT)
def test_a_column_is_left_out_by_its_shape(name, log, count, clean, same):
    column, why = LEFT_OUT[name]
    counts = count(log.with_columns(column.alias(name)))
    same(counts, clean)
    assert why in counts.layout.left_out[name]
    assert why in str(counts.summary)
    assert counts.layout.ids == ((name,) if why == "an id" else ())


def test_neither_name_nor_strength_makes_a_leak(log, count):
    keen = pl.when(CLICKED | (ROW.filter(~CLICKED).first() == ROW)).then(pl.lit("keen"))
    log = log.with_columns(spend=VISITOR % 3, segment=keen).drop("request")
    assert {"spend", "segment"} <= {feature.name for feature in count(log).layout.features}


def test_numbers_in_count_rows_are_measures_unless_named(count):
    log = pl.DataFrame(
        {
            "ad": ["a", "b"] * 3,
            "impressions": 100,
            "click": [0, 1, 2, 3, 4, 5],
            "device": list("xxyyzz"),
            "cost": ["$1.50", "$2", "$3", "$4", "$5", " --"],
            "CTR": ["1%", "2%", "3%"] * 2,
            "tier": [1, 2, 3] * 2,
        }
    )
    counts = count(log)
    assert [feature.name for feature in counts.layout.features] == ["device"]
    assert all("measure" in why for why in counts.layout.left_out.values())
    assert set(labels(count(log, features=["tier"]), "tier")) == {"1", "2", "3"}


def test_zip_codes_are_labels_and_a_large_log_pools_the_rare(count, monkeypatch):
    rng = np.random.default_rng(0)
    log = pl.DataFrame({"ad": "a", "click": 0, "zip": 10_000 + rng.zipf(1.2, 20_000) % 3000})
    counts = count(log)
    assert len(labels(counts, "zip")) == log["zip"].n_unique() > 1000
    assert "pooled" in counts.summary.features["zip"]
    monkeypatch.setattr(selection, "POOLING_ROWS", 10_000)
    pooled = labels(count(log), "zip")
    assert len(pooled) == 255
    assert pooled["10001"] == (log["zip"] == 10001).sum()
    assert sum(pooled.values()) == 20_000 > pooled[OTHER] > 0


def test_options_choose_ignore_declare_and_bar_features(log, count):
    assert count(log, features=["Device"]).layout.features == (FeatureSpec("Device"),)
    assert count(log, ignore=["income"]).layout.left_out == {"income": "ignored"}
    declared = [FeatureSpec("credit"), FeatureSpec("income", (50_000,))]
    counts = count(log, declared=declared, barred=["device", "age"])
    assert counts.layout.features == tuple(declared)
    assert labels(counts, "credit") == {BLANK: 600}
    assert labels(counts, "income")["<50000"] == (log["income"] < 50_000).sum()


def test_rows_keep_their_order_and_raw_values_and_count_alike(log, save, clean, same):
    rows = read_rows(save(log.with_columns(arm=pl.lit("A"))), LogOptions(), layout=clean.layout)
    assert rows.frame["raw:income"].to_list() == log["income"].to_list()
    assert rows.frame["request"].to_list() == log["request"].cast(pl.String).to_list()
    assert set(rows.frame["raw:arm"]) == {"A"}
    same(rows.count(), clean)
    assert rows.count(log["position"] == 1).totals["click"] == log.filter(position=1)["click"].sum()


def test_counts_do_not_depend_on_the_hash_seed(log, save):
    script = (
        "import sys, zlib; from bnads.logs import *;"
        "print(zlib.crc32(b''.join(count_log(sys.argv[1], LogOptions()).to_members().values())))"
    )
    path = save(log.with_columns(a=1, b=VISITOR % 2, c=ROW))
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script, path], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1


def test_a_stage_that_is_left_off_the_funnel_is_no_feature(log, count):
    counts = count(log.drop("request"), stages=["apply", "approve"])
    assert counts.layout.left_out == {"click": "an outcome that is not among the stages"}


def test_one_odd_row_among_thousands_is_not_called_a_leak(count):
    log = pl.select(ad=pl.lit("a"), click=pl.int_range(5000) % 50 == 0).with_columns(odd=ROW == 0)
    assert "nearly always 0" in count(log.cast({"odd": pl.Int8})).layout.left_out["odd"]


def test_a_rare_flag_is_a_feature_whether_it_is_written_1_or_true(count):
    log = pl.select(ad=pl.lit("a"), click=pl.int_range(5000) % 7 == 0).with_columns(vip=ROW < 40)
    for kind in (pl.Boolean, pl.Int8):
        assert [f.name for f in count(log.cast({"vip": kind})).layout.features] == ["vip"]


def test_a_small_log_bins_its_numbers_but_not_its_tiers(make_log, count):
    log = make_log(requests=8).with_columns(tier=pl.col("request") % 4)
    binned = {feature.name: bool(feature.edges) for feature in count(log).layout.features}
    assert binned == {"device": False, "income": True, "tier": False}


def test_one_mistyped_cell_does_not_cost_a_small_log_its_feature(make_log, count):
    slip = pl.when(ROW == 0).then(pl.lit("mobil")).otherwise("device")
    assert not count(make_log(requests=30).with_columns(device=slip)).layout.left_out


def test_a_leak_is_found_however_often_its_stage_happens(log, count):
    dwell = pl.when(pl.col("click") == 1).then(ROW % 50).otherwise(-1)
    counts = count(log.drop("request").with_columns(dwell=dwell))
    assert counts.totals["click"] > 200  # so fewer than two rows in three have the usual value
    assert "leaks the outcome" in counts.layout.left_out["dwell"]
