"""The rows of a history: requests kept whole, in an order that follows from their content alone."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from bnads.core.arrays import Ints
from bnads.logs.cells import add_up, cell_schema, check_size, signal_schema, stacked
from bnads.logs.layout import Layout
from bnads.logs.manifest import mix
from bnads.logs.masking import mask_rare

WHOLE_ROWS = 3_000_000  # impressions, past which requests are folded into count rows


def folds(impressions: float, layout: Layout) -> bool:
    """Whether a log of this size loses its requests. Rows with numbers would not add up."""
    return impressions > WHOLE_ROWS and not any(signal.knots for signal in layout.signals)


def stack_rows(frames: Sequence[pl.DataFrame], layout: Layout) -> pl.DataFrame:
    """The frames end to end, with no request number shared between two of them."""
    keys, sums = cell_schema(layout)
    starts = np.cumsum([0, *(frame.select(pl.max("request") + 1).item() or 0 for frame in frames)])
    frames = [
        frame.with_columns(pl.col("request") + int(start))
        for frame, start in zip(frames, starts, strict=False)
    ]
    return stacked(frames, {**keys, "request": pl.Int64, **signal_schema(layout)}, sums)


def compact_rows(frames: Sequence[pl.DataFrame], layout: Layout, *, fold: bool) -> pl.DataFrame:
    """Part of a log in as few rows as will do. `fold` says that the whole log is known to fold."""
    first = frames[0]
    if len(frames) == 1 and not fold and not first["request"].has_nulls():
        return first.select(stack_rows([], layout).columns)  # Whole requests do not add up.
    return pl.concat(_split(_folded(stack_rows(frames, layout), layout, fold), layout))


def merge_rows(frames: Sequence[pl.DataFrame], layout: Layout) -> pl.DataFrame:
    """`History.rows`: the same frame, however its rows were ordered or divided among `frames`."""
    rows = mask_rare(_folded(stack_rows(frames, layout), layout, False), layout)
    counts, requests = _split(rows, layout)
    return pl.concat([counts, _in_order(requests)], rechunk=True) if requests.height else counts


def _folded(rows: pl.DataFrame, layout: Layout, known: bool) -> pl.DataFrame:
    if known or folds(round(rows["impressions"].sum()), layout):
        return rows.with_columns(request=pl.lit(None, pl.Int64))
    return rows


def _split(rows: pl.DataFrame, layout: Layout) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows of no request, added up; and the others."""
    alone, (_, sums) = rows["request"].is_null(), cell_schema(layout)
    counts, requests = add_up(rows.filter(alone), sums), rows.filter(~alone)
    check_size(counts.height + requests.height)
    # Rounded as counts are, so that the order in which outcomes were summed leaves no trace.
    return counts, requests.with_columns(pl.col(sums).round(9))


def row_digests(rows: pl.DataFrame) -> Ints:
    """A hash of all that each row holds but its request. Labels are hashed by their codes."""
    digests = np.ones(rows.height, np.uint64)
    for column in rows.drop("request"):
        if column.dtype.is_float():
            column = column.fill_null(np.inf) + 0.0  # -0.0 is 0.0
        mix(digests, column)
    # Requests are sums of these, so a last round hides the regularity of the last column.
    mix(digests, pl.Series(digests >> np.uint64(29)))
    return digests


def _in_order(rows: pl.DataFrame) -> pl.DataFrame:
    """Requests by day and then by a hash of their rows, numbered from 0; their rows by position."""
    digests = row_digests(rows)
    request = rows["request"].to_numpy()
    totals = np.zeros(request.max() + 1, np.uint64)
    np.add.at(totals, request, digests)
    first_day = np.full(len(totals), 2**31 - 1, np.int32)
    np.minimum.at(first_day, request, rows["day"].to_physical().fill_null(-(2**20)).to_numpy())
    used = np.flatnonzero(first_day < 2**31 - 1)
    used = used[np.argsort(totals[used])]
    number = np.empty(len(totals), np.int64)
    number[used[np.argsort(first_day[used], kind="stable")]] = np.arange(len(used))
    request = number[request]
    # In a log with no positions all of a request's rows are first, and their hashes order them.
    slot = rows["position"].to_numpy().astype(np.int64) << 31 | (digests >> 33).view(np.int64)
    return rows.with_columns(request=request)[np.argsort(request << 38 | slot)]
