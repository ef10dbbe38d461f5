"""Tables whose cells have types: DataFrames, Parquet files and workbooks."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import fastexcel
import polars as pl

from bnads.core.errors import InputError, listed
from bnads.logs.tables.table import (
    BATCH_ROWS,
    HEAD_ROWS,
    TITLE_ROWS,
    Table,
    find_header,
    numbered,
)

if TYPE_CHECKING:
    import pandas as pd


def open_frame(frame: pl.DataFrame | pl.LazyFrame, name: str) -> Table:
    """A Polars frame. Its rows are numbered from 1."""
    size = (
        frame.height if isinstance(frame, pl.DataFrame) else frame.select(pl.len()).collect().item()
    )
    head = frame.lazy().head(HEAD_ROWS).collect()
    return Table(name, tuple(head.columns), partial(_batches, frame, 1), numbered(head, 1), size)


def open_parquet(path: Path, name: str) -> Table:
    """A Parquet file. Folders named like `day=2024-03-01` above it are columns."""
    return open_frame(pl.scan_parquet(path, glob=False, hive_partitioning=True), name)


def open_pandas(frame: pd.DataFrame, name: str) -> Table:
    """A pandas frame. A named index is a column."""
    index = [level for level in frame.index.names if level is not None and level not in frame]
    frame = frame.reset_index(index, allow_duplicates=True) if index else frame
    columns = [_from_pandas(frame.iloc[:, i]).alias(str(i)) for i in range(frame.shape[1])]
    cells = pl.DataFrame(columns) if columns else pl.DataFrame(height=len(frame))
    header = tuple(map(str, frame.columns))
    head = numbered(cells.head(HEAD_ROWS), 1)
    return Table(name, header, partial(_batches, cells, 1), head, len(frame))


def _from_pandas(cells: pd.Series) -> pl.Series:
    import pandas as pd

    if isinstance(cells.dtype, pd.SparseDtype):
        cells = cells.astype(cells.dtype.subtype)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object)
    if (
        cells.dtype == object
        and len(cells)
        and any(map(pd.api.types.is_list_like, cells.head(HEAD_ROWS)))
    ):
        return pl.Series([[]] * len(cells), dtype=pl.List(pl.String))  # Only its type is looked at.
    plain = cells.dtype.kind in "biufM"
    return pl.from_pandas(cells if plain else cells.astype("string"))


def open_workbook(path: Path, name: str, known: Collection[str]) -> Table:
    """The sheet whose header names most of the `known` columns."""
    book = fastexcel.read_excel(path.read_bytes())
    grids = {
        sheet: book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
        for sheet in book.sheet_names
    }
    headers = {s: find_header(g.head(TITLE_ROWS).rows(), known) for s, g in grids.items() if len(g)}
    if not headers:
        raise InputError(f"{name} is empty. Export it again.")
    sheet = max(headers, key=lambda sheet: headers[sheet].fit)
    alike = [other for other in headers if headers[other].fit == headers[sheet].fit]
    if len(alike) > 1:
        raise InputError(f"{name}: the sheets {listed(alike)} all fit. Save each as its own file.")
    index = headers[sheet].row
    header = tuple(cell or "" for cell in grids[sheet].row(index))
    rows = grids[sheet].slice(index + 1)
    batches, head = partial(_batches, rows, index + 2), numbered(rows.head(HEAD_ROWS), index + 2)
    notes = (f"Of {name}, only the sheet {sheet!r} was read.",) if len(headers) > 1 else ()
    return Table(name, header, batches, head, rows.height, exported=True, notes=notes)


def _batches(frame: pl.DataFrame | pl.LazyFrame, first_row: int) -> Iterator[pl.DataFrame]:
    blocks: Iterator[pl.DataFrame]
    if isinstance(frame, pl.LazyFrame):
        blocks = frame.collect_batches(chunk_size=BATCH_ROWS)
    else:
        blocks = frame.iter_slices(BATCH_ROWS)
    for block in blocks:
        yield numbered(block, first_row)
        first_row += block.height
