"""Tables whose cells have types: DataFrames and Parquet files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
import pyarrow as pa
import pyarrow.parquet

from bnads.logs.tables.table import BATCH_ROWS, HEAD_ROWS, Table, numbered

if TYPE_CHECKING:
    import pandas as pd


def open_frame(frame: pl.DataFrame | pl.LazyFrame, name: str) -> Table:
    """A Polars frame. Its rows are numbered from 1."""
    size = (
        frame.height if isinstance(frame, pl.DataFrame) else frame.select(pl.len()).collect().item()
    )
    head = frame.lazy().head(HEAD_ROWS).collect()
    return Table(
        name, tuple(head.columns), partial(frame_batches, frame, 1), numbered(head, 1), size
    )


def open_parquet(path: Path, name: str) -> Table:
    """A Parquet file."""
    with pyarrow.parquet.ParquetFile(path) as file:
        size, empty = file.metadata.num_rows, _from_arrow(file.schema_arrow.empty_table())
    head = next(_parquet_batches(path, HEAD_ROWS), numbered(empty, 1))
    return Table(
        name, tuple(empty.columns), partial(_parquet_batches, path, BATCH_ROWS), head, size
    )


def _parquet_batches(path: Path, rows: int) -> Iterator[pl.DataFrame]:
    with pyarrow.parquet.ParquetFile(path) as file:
        yield from _numbered(map(_from_arrow, file.iter_batches(rows)), 1)


def _from_arrow(block: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    """Polars knows zones by name only, and +05:30 has none."""
    fields = (
        field.with_type(pa.timestamp(field.type.unit, "UTC")) if _has_zone(field.type) else field
        for field in block.schema
    )
    return pl.DataFrame(block.cast(pa.schema(fields)))


def _has_zone(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) and kind.tz is not None


def open_pandas(frame: pd.DataFrame, name: str) -> Table:
    """A pandas frame. A named index is a column."""
    index = [level for level in frame.index.names if level is not None and level not in frame]
    frame = frame.reset_index(index, allow_duplicates=True) if index else frame
    columns = [_from_pandas(frame.iloc[:, i]).alias(str(i)) for i in range(frame.shape[1])]
    cells = pl.DataFrame(columns) if columns else pl.DataFrame(height=len(frame))
    header = tuple(map(str, frame.columns))
    head = numbered(cells.head(HEAD_ROWS), 1)
    return Table(name, header, partial(frame_batches, cells, 1), head, len(frame))


def _from_pandas(cells: pd.Series) -> pl.Series:
    import pandas as pd

    if isinstance(cells.dtype, pd.SparseDtype):
        cells = cells.astype(cells.dtype.subtype)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object)
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        cells = cells.dt.tz_convert("UTC")
    if (
        cells.dtype == object
        and len(cells)
        and any(map(pd.api.types.is_list_like, cells.head(HEAD_ROWS)))
    ):
        return pl.Series([[]] * len(cells), dtype=pl.List(pl.String))  # Only its type is looked at.
    plain = cells.dtype.kind in "biufM"
    return pl.from_pandas(cells if plain else cells.astype("string"))


def frame_batches(frame: pl.DataFrame | pl.LazyFrame, first_row: int) -> Iterator[pl.DataFrame]:
    """A frame as batches whose rows are numbered from `first_row`."""
    if isinstance(frame, pl.LazyFrame):
        return _numbered(frame.collect_batches(chunk_size=BATCH_ROWS), first_row)
    return _numbered(frame.iter_slices(BATCH_ROWS), first_row)


def _numbered(blocks: Iterable[pl.DataFrame], first_row: int) -> Iterator[pl.DataFrame]:
    for block in blocks:
        yield numbered(block, first_row)
        first_row += block.height
