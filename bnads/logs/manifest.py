"""The manifest: an entry for each file and day that a model holds.

`rows` and `digest` identify that day's rows by what they say, so a file is known again after it is
renamed, re-saved, loaded as a DataFrame or appended to. `outcomes` does the same for what came of
them, and `sample` keeps the smallest hashes of single rows. `stated:<stage>` are the totals that
the entry added, and `horizon` is the time up to which its outcomes were known.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
import polars as pl

from bnads.core.labels import fold
from bnads.logs.layout import Layout
from bnads.logs.tables.labels import enum_labels
from bnads.logs.tables.times import INSTANT

ENTRY = ["source", "day"]
_SAMPLE = 32
_ODD = np.uint64(0x9E3779B97F4A7C15)


def fingerprint(rows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Add `digest`, a hash of what each row showed to whom, and `outcomes`, of what came of it.

    Polars' own hashes change between releases, and these must last as long as a model file.
    """
    digest = np.zeros(rows.height, np.uint64)
    for name in ("ad", *(f"x:{feature.name}" for feature in layout.features)):
        texts = (f"{name}={fold(label)}".encode() for label in enum_labels(rows[name]))
        hashes = b"".join(blake2b(text, digest_size=8).digest() for text in texts)
        digest += np.frombuffer(hashes, "<u8").take(rows[name].to_physical().to_numpy())
    for name in ("time", "tag", "position", "stated:impressions"):
        if name in rows:
            mix(digest, rows[name])
    outcomes = digest.copy()
    for stage in layout.stages:
        mix(outcomes, rows[f"stated:{stage}"] - rows[f"pending:{stage}"] / 2)
    return rows.with_columns(digest=_top_half(digest), outcomes=_top_half(outcomes))


def mix(state: np.ndarray, column: pl.Series) -> None:
    """Stir a column into each row's hash, in place."""
    numbers = column.to_physical().fill_null(0).to_numpy()
    state ^= numbers.view(np.uint64) if numbers.itemsize == 8 else numbers.astype(np.uint64)
    state ^= state >> np.uint64(32)
    state *= _ODD


def _top_half(hashes: np.ndarray) -> np.ndarray:
    """Small enough that a sum over a day cannot overflow."""
    return (hashes >> np.uint64(32)).astype(np.uint32)


def entries(rows: pl.DataFrame, stages: Sequence[str]) -> pl.DataFrame:
    """The entries of some rows. All are identified, but only the `new` ones add to the totals."""
    totals = pl.col(f"stated:{name}" for name in ("impressions", *stages))
    if not rows["new"].all():
        rows = rows.with_columns(totals * pl.col("new"))
    return rows.group_by(ENTRY).agg(
        pl.len().cast(pl.Int64).alias("rows"),
        pl.col("digest", "outcomes").cast(pl.Int64).sum(),
        totals.sum(),
        sample=pl.col("outcomes").bottom_k(_SAMPLE),
        first=pl.min("time"),
        last=pl.max("time"),
        horizon=pl.lit(None, INSTANT),
    )


def merge_entries(parts: Sequence[pl.DataFrame], stages: Sequence[str]) -> pl.DataFrame:
    """The entries of any number of shards as one manifest."""
    sums: dict[str, Any] = dict.fromkeys(("rows", "digest", "outcomes"), pl.Int64)
    sums |= {f"stated:{name}": pl.Float64 for name in ("impressions", *stages)}
    schema = {"source": pl.UInt32, "day": pl.Date, **sums, "sample": pl.List(pl.UInt32)}
    schema |= dict.fromkeys(("first", "last", "horizon"), INSTANT)
    every = pl.concat([pl.DataFrame(schema=schema), *parts])
    manifest = every.group_by(ENTRY).agg(
        pl.sum(*sums),
        pl.col("sample").explode().sort().head(_SAMPLE),
        pl.min("first"),
        pl.max("last", "horizon"),
    )
    return manifest.with_columns(pl.col(pl.Float64).round(6)).sort(ENTRY)


def stated_totals(manifest: pl.DataFrame, stages: Sequence[str]) -> dict[str, int | float]:
    """Impressions and each stage's events. Whole totals are ints."""
    names = ("impressions", *stages)
    totals = {name: round(float(manifest[f"stated:{name}"].sum()), 4) for name in names}
    return {name: int(total) if total.is_integer() else total for name, total in totals.items()}


def by_day(manifest: pl.DataFrame) -> pl.DataFrame:
    """Each day's impressions (`shown`), and the times of its `first` and `last` rows."""
    shown = pl.sum("stated:impressions")
    return manifest.group_by("day").agg(pl.min("first"), pl.max("last"), shown=shown)


def overlapping_days(earlier: pl.DataFrame, manifest: pl.DataFrame) -> pl.DataFrame:
    """The days on which two manifests cover some of the same time, with null for no known day."""
    days = by_day(earlier).join(by_day(manifest), on="day", nulls_equal=True, suffix="_now")
    apart = (pl.col("first") > pl.col("last_now")) | (pl.col("last") < pl.col("first_now"))
    return days.filter(~apart.fill_null(False)).select("day")
