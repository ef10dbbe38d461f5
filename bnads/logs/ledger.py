"""The ledger: which rows a model holds, so that an update adds none of them twice.

It has an entry for each file and day. `rows` and `digest` identify that day's rows by what they
say, so a file is known again after it is renamed, re-saved, loaded as a DataFrame or appended to.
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

_PIECE = ["source", "day"]
_NO_DAY = pl.date(1, 1, 1)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_CONVINCING_ROWS = 30  # Fewer rows of a day could match by chance, unless their whole file does.


def empty_ledger(stages: Sequence[str]) -> pl.DataFrame:
    """The ledger of no rows. `horizon` is the time up to which a day's outcomes are known."""
    schema: dict[str, Any] = {"source": pl.UInt32, "day": pl.Date}
    schema |= dict.fromkeys(("rows", "digest", "outcomes"), pl.Int64)
    schema |= {f"stated:{name}": pl.Float64 for name in ("impressions", *stages)}
    return pl.DataFrame(schema=schema | dict.fromkeys(("first", "last", "horizon"), INSTANT))


def fingerprint(rows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Add `digest`, a hash of what each row showed to whom, and `outcomes`, of what came of it."""
    digest = np.zeros(rows.height, np.uint64)
    for name in ("ad", *(f"x:{feature.name}" for feature in layout.features)):
        labels = enum_labels(rows[name])
        hashes = b"".join(
            blake2b(f"{name}={fold(x)}".encode(), digest_size=8).digest() for x in labels
        )
        digest += np.frombuffer(hashes, "<u8").take(rows[name].to_physical().to_numpy())
    for name in ("time", "tag", "position", "stated:impressions"):
        if name in rows:
            _mix(digest, rows[name])
    outcomes = digest.copy()
    for stage in layout.stages:
        _mix(outcomes, rows[f"stated:{stage}"] - rows[f"pending:{stage}"] / 2)
    # The top halves, so that a sum over a day cannot overflow.
    halves = {"digest": digest, "outcomes": outcomes}
    return rows.with_columns(
        pl.Series(n, (h >> np.uint64(32)).astype(np.uint32)) for n, h in halves.items()
    )


def _mix(state: np.ndarray, column: pl.Series) -> None:
    numbers = column.to_physical().fill_null(0).to_numpy()
    state ^= numbers.view(np.uint64) if numbers.itemsize == 8 else numbers.astype(np.uint64)
    state ^= state >> np.uint64(32)
    state *= _ODD


def entries(
    rows: pl.DataFrame, stages: Sequence[str], new: pl.Series | bool = True
) -> pl.DataFrame:
    """The entries of some rows. All are identified, but only the `new` ones add to the totals."""
    totals = pl.col(f"stated:{name}" for name in ("impressions", *stages))
    if new is not True:
        rows = rows.with_columns(totals * new)
    return rows.group_by(_PIECE).agg(
        pl.len().cast(pl.Int64).alias("rows"), pl.col("digest", "outcomes").cast(pl.Int64).sum(),
        totals.sum(), first=pl.min("time"), last=pl.max("time"), horizon=pl.lit(None, INSTANT),
    )  # fmt: skip


def merge_entries(parts: Sequence[pl.DataFrame], stages: Sequence[str]) -> pl.DataFrame:
    """The entries of several shards as one ledger."""
    ledger = pl.concat([empty_ledger(stages), *parts]).group_by(_PIECE)
    sums = pl.exclude("first", "last", "horizon").sum()
    merged = ledger.agg(sums, pl.min("first"), pl.max("last", "horizon"))
    return merged.with_columns(pl.col(pl.Float64).round(6)).sort(_PIECE)


def stated_totals(ledger: pl.DataFrame, stages: Sequence[str]) -> dict[str, int | float]:
    """Impressions and each stage's events. Whole totals are ints."""
    totals = {
        name: round(float(ledger[f"stated:{name}"].sum()), 4) for name in ("impressions", *stages)
    }
    return {name: int(total) if total.is_integer() else total for name, total in totals.items()}


def nothing_held() -> pl.DataFrame:
    """By file and day: how many of the first rows are held, and whether their outcomes changed."""
    schema = {"source": pl.UInt32, "day": pl.Date, "held": pl.Int64, "changed": pl.Boolean}
    return pl.DataFrame(schema=schema)


def held_rows(rows: pl.DataFrame, held: pl.DataFrame) -> pl.Series:
    """For each row, how many of the first rows of its file and day are held."""
    pieces = rows.select(_PIECE).join(
        held, on=_PIECE, how="left", nulls_equal=True, maintain_order="left"
    )
    return pieces["held"].fill_null(0)


def prefix_digests(rows: pl.DataFrame, ledger: pl.DataFrame, held: pl.DataFrame) -> pl.DataFrame:
    """Digests of the runs of rows that follow those `held`, one for each length in the ledger."""
    rank = pl.col("nth").cast(pl.Int64) - held_rows(rows, held)
    rest = rows.select(*_PIECE, pl.col("digest", "outcomes").cast(pl.Int64), rank=rank)
    lengths = ledger.select("day", length="rows").unique().sort("length")
    # Each row counts toward the shortest run that includes it; `match_prefixes` adds runs up.
    runs = rest.filter(pl.col("rank") >= 0).with_columns(
        pl.col("day").fill_null(_NO_DAY), pl.col("rank") + 1
    )
    runs = runs.sort("rank").join_asof(
        lengths.with_columns(pl.col("day").fill_null(_NO_DAY)), left_on="rank", right_on="length",
        by="day", strategy="forward", check_sortedness=False,
    )  # fmt: skip
    sums = runs.drop_nulls("length").group_by(*_PIECE, "length")
    return sums.agg(pl.sum("digest", "outcomes"), rows=pl.len().cast(pl.Int64)).with_columns(
        pl.when(pl.col("day") != _NO_DAY).then("day")
    )


def match_prefixes(
    digests: Sequence[pl.DataFrame], ledger: pl.DataFrame, held: pl.DataFrame, *, identified: bool
) -> pl.DataFrame:
    """`held`, extended by the longest run of each file and day that the ledger knows.

    Rows with no time may be laid out alike in every log, so other outcomes make them other rows.
    A few rows are a convincing match only if `identified` by a request or click id.
    """
    runs = pl.concat(digests).group_by(*_PIECE, "length").sum().sort("length")
    runs = runs.with_columns(pl.col("digest", "outcomes", "rows").cum_sum().over(_PIECE))
    known = ledger.select(
        "day", "rows", "digest", was="outcomes", file="source", days=pl.len().over("source")
    )
    matches = runs.join(known, on=["day", "rows", "digest"], nulls_equal=True)
    matches = matches.with_columns(changed=pl.col("outcomes") != pl.col("was"))
    whole_file = pl.n_unique("day").over("source", "file") == pl.col("days")
    timed = pl.col("day").is_not_null()
    matches = matches.filter(~pl.col("changed") | timed)
    matches = matches.filter(whole_file | (pl.col("rows") >= _CONVINCING_ROWS) | pl.lit(identified))
    longest = matches.sort("rows", ~pl.col("changed")).unique(_PIECE, keep="last")
    found = longest.select(*_PIECE, held="rows", changed="changed")
    return pl.concat([held, found]).group_by(_PIECE).agg(pl.sum("held"), pl.col("changed").any())
