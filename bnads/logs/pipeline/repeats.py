"""Impressions that a log holds twice: sent again, or in two exports that overlap in time."""

from collections import Counter
from collections.abc import Collection
from datetime import timedelta

import numpy as np
import polars as pl

_FEATURES, _OUTCOMES = "^raw:(?s).*$", "^stated:(?s).*$"
_RETRY = timedelta(minutes=1)  # within which a copy is sent; any later, and the id was used again


def find_repeats(
    rows: pl.DataFrame, roles: Collection[str], depth: pl.Expr, notes: Counter[str]
) -> pl.Series:
    """Whether each row is another's too, and not the copy to count: that of most `depth`."""
    repeats = pl.repeat(False, rows.height, eager=True)
    # Where only clicks have ids, dropping their repeats alone would lower the click rate.
    if not ("request" in roles or ("tag" in rows and not rows["tag"].has_nulls())):
        return repeats
    placed = "position" in roles or "placement" in roles
    place = "position" if placed else "ad"
    rows = rows.with_columns(at=pl.int_range(pl.len()))
    if rows["source"].min() != rows["source"].max():
        shared = _sharing(rows, "time", place).filter(pl.n_unique("source").over("slot") > 1)
        if shared.height and _same_impressions(shared):
            kept = pl.col("source").sort_by(-depth, "source").first().over("slot", "ad")
            copies = shared.filter(pl.col("source") != kept)["at"]
            notes["Left out as rows that another of the log's files has too"] += len(copies)
            repeats.scatter(copies, True)
    if "impressions" not in roles:
        shared = _sharing(rows.filter(~repeats), "source", "day", place)
        span = (pl.max("time") - pl.min("time")).over("slot")
        shared = shared.filter((span <= _RETRY).fill_null(True))
        # At one place and time of day, a copy may differ in an id of its own.
        told = shared.drop(_FEATURES) if placed and _timed(shared) else shared
        if shared.height and _same_impressions(told):
            copies = shared.filter(
                pl.col("at")
                != pl.col("at").sort_by(-depth, "time", "nth").first().over("slot", "ad")
            )["at"]
            notes["Left out as impressions that were sent twice"] += len(copies)
            repeats.scatter(copies, True)
    return repeats


def _sharing(rows: pl.DataFrame, *alike: str) -> pl.DataFrame:
    """The rows that share their id and these columns with another, and the `slot` they share."""
    slot = rows.select(pl.struct("key", *alike).hash()).to_series()
    ordered = np.sort(slot.to_numpy())  # Several times as quick as `is_duplicated`.
    twice = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]])
    return rows.with_columns(slot=slot).filter(slot.is_in(twice.implode()))


def _timed(rows: pl.DataFrame) -> bool:
    return (rows["time"] != rows["time"].dt.truncate("1d")).any()


def _same_impressions(shared: pl.DataFrame) -> bool:
    """Files may each number their requests from 1, so rows that share a slot must agree as well.

    With times of day, a later export may know later outcomes. With none, all must be alike.
    """
    slots = shared["slot"].n_unique()
    if _timed(shared):
        return shared.n_unique(["slot", "ad", _FEATURES]) <= 1.1 * slots
    return shared.n_unique(["slot", "ad", _FEATURES, _OUTCOMES]) == slots
