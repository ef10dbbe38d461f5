"""Adding rows up into cells, so that the same rows give the same bytes in any order or grouping."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from bnads.core.arrays import Ints
from bnads.core.limits import MAX_ADS, MAX_CELLS, check_limit
from bnads.core.threads import in_threads
from bnads.logs.layout import Layout
from bnads.logs.masking import unmasked
from bnads.logs.tables.labels import distinct, enum_labels, is_text, spelt_once

_UNITS = 1e9  # Sums are of whole billionths, which floats add exactly and so in any order.


def cell_schema(layout: Layout) -> tuple[dict[str, Any], list[str]]:
    """The columns that tell cells apart, with their types; and those that are summed."""
    keys: dict[str, Any] = {
        "day": pl.Date,
        "ad": pl.Enum([]),
        "ad_count": pl.Int16,
        "position": pl.Int16,
    }
    keys |= {f"x:{feature.name}": pl.Enum([]) for feature in layout.features}
    keys |= {f"unattributed:{stage}": pl.Boolean for stage in layout.stages}
    sums = [f"{kind}:{stage}" for kind in ("yes", "pending") for stage in layout.stages]
    return keys, ["impressions", *sums, "revenue"]


def signal_schema(layout: Layout) -> dict[str, Any]:
    """The columns of the signals, with their types."""
    return {f"s:{s.name}": pl.Float64 if s.knots else pl.Enum([]) for s in layout.signals}


def tally(rows: pl.DataFrame | Sequence[pl.DataFrame], layout: Layout) -> pl.DataFrame:
    """The sorted cells of some frames of rows or of cells. Rows with no impressions drop out."""
    keys, sums = cell_schema(layout)
    return add_up(stacked([rows] if isinstance(rows, pl.DataFrame) else rows, keys, sums), sums)


def stacked(
    frames: Sequence[pl.DataFrame], keys: Mapping[str, Any], sums: Sequence[str]
) -> pl.DataFrame:
    """These columns of the rows that have impressions, frame after frame."""
    frames = [frame.select(*keys, *sums).filter(pl.col("impressions") != 0) for frame in frames]
    frames = [frame for frame in frames if frame.height]
    if not frames:
        return pl.DataFrame(schema={**keys, **dict.fromkeys(sums, pl.Float64)})
    rows = pl.DataFrame(in_threads(_joined, ([frame[name] for frame in frames] for name in keys)))
    remedy = "Check that --column ad=NAME names the ad, not the row."
    check_limit("ads", len(enum_labels(rows["ad"])), MAX_ADS, remedy)
    return rows.hstack([pl.concat([frame[name] for frame in frames]) for name in sums])


def add_up(rows: pl.DataFrame, sums: Sequence[str]) -> pl.DataFrame:
    """One sorted row for each combination of the columns that are not `sums`."""
    if rows.is_empty():
        return rows
    columns = [column for column in rows if column.name not in sums]
    packed = _packed(columns)
    order = np.argsort(packed)
    starts = np.flatnonzero(np.diff(packed.take(order), prepend=-1))
    check_size(len(starts))
    first = pl.Series(order.take(starts), dtype=pl.UInt32)
    totals = in_threads(lambda name: _summed(rows[name], order, starts), sums)
    return pl.DataFrame([*(column.gather(first) for column in columns), *totals])


def check_size(rows: int) -> None:
    """Refuse a history that would not fit in memory."""
    remedy = "Use fewer days, or fewer columns with --features A,B and --signals A,B."
    check_limit("distinct rows or cells", rows, MAX_CELLS, remedy)


def _joined(parts: list[pl.Series]) -> pl.Series:
    """The parts end to end. Labels get one Enum, of those that are in use."""
    if not is_text(parts[0]):
        return pl.concat(parts, rechunk=True)
    columns = list(map(distinct, parts))
    labels = spelt_once(unmasked(pl.concat([column.values for column in columns])))
    offsets = np.cumsum([0, *(len(column.values) for column in columns)])
    spread = [
        column.spread(labels[int(at) :]) for column, at in zip(columns, offsets, strict=False)
    ]
    return pl.concat(spread, rechunk=True).alias(parts[0].name)


def _packed(columns: list[pl.Series]) -> Ints:
    """One integer a row, which sorts as the row's columns do."""
    packed, span = np.zeros(len(columns[0]), np.int64), 1
    for codes, size in _digits(columns):
        if span * size >= 2**62:
            seen, packed = np.unique(packed, return_inverse=True)
            span = len(seen)
        packed *= size
        packed += codes
        span *= size
    return packed


def _digits(columns: list[pl.Series]) -> Iterator[tuple[Ints, int]]:
    for column in (column for column in columns if column.count()):
        codes = column.rank("dense").cast(pl.Int32) if column.dtype.is_float() else column
        codes = codes.to_physical()
        if codes.has_nulls():
            codes = codes.fill_null(-(2**20))  # No day comes before every day.
        digits = codes.to_numpy()
        low, high = int(digits.min()), int(digits.max())
        if high > low:
            yield digits.astype(np.int32) - low, high - low + 1


def _summed(column: pl.Series, order: Ints, starts: Ints) -> pl.Series:
    values = np.concatenate([part.to_numpy() for part in column.get_chunks()])
    if not values.any():
        return pl.zeros(len(starts), eager=True).alias(column.name)
    values *= _UNITS
    totals = np.add.reduceat(np.rint(values, out=values).take(order), starts)
    totals /= _UNITS
    return pl.Series(column.name, totals)
