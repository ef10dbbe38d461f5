"""Impressions that two files of one log both hold, as exports that overlap in time do."""

from collections.abc import Collection

import polars as pl

_FEATURES, _OUTCOMES = "^raw:(?s).*$", "^stated:(?s).*$"


def find_repeats(rows: pl.DataFrame, roles: Collection[str], depth: pl.Expr) -> pl.Series:
    """Whether each row is another file's too, and not the copy to count: that of most `depth`."""
    repeats = pl.repeat(False, rows.height, eager=True)
    # Where only clicks have ids, dropping their repeats alone would lower the click rate.
    identified = "request" in roles or ("tag" in rows and not rows["tag"].has_nulls())
    if not identified or rows["source"].min() == rows["source"].max():
        return repeats
    placed = "position" in roles or "placement" in roles
    slot = rows.select(pl.struct("key", "time", "position" if placed else "ad").hash()).to_series()
    shared = rows.with_columns(slot=slot, at=pl.int_range(pl.len())).filter(slot.is_duplicated())
    shared = shared.filter(pl.n_unique("source").over("slot") > 1)
    if shared.is_empty() or not _same_impressions(shared):
        return repeats
    kept = pl.col("source").sort_by(-depth, "source").first().over("slot", "ad")
    return repeats.scatter(shared.filter(pl.col("source") != kept)["at"], True)


def _same_impressions(shared: pl.DataFrame) -> bool:
    """Files may each number their requests from 1, so rows that share a slot must agree as well.

    With times of day, a later export may know later outcomes. With none, all must be alike.
    """
    slots, time = shared["slot"].n_unique(), shared["time"]
    if (time != time.dt.truncate("1d")).any():
        return shared.n_unique(["slot", "ad", _FEATURES]) <= 1.1 * slots
    return shared.n_unique(["slot", "ad", _FEATURES, _OUTCOMES]) == slots
