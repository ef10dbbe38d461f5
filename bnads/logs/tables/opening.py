"""From files and DataFrames to tables."""

from __future__ import annotations

import csv
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import fastexcel
import polars as pl
import pyarrow as pa

from bnads.core.errors import InputError
from bnads.logs.tables.delimited import open_delimited
from bnads.logs.tables.frames import open_frame, open_pandas, open_parquet
from bnads.logs.tables.listing import Listed
from bnads.logs.tables.records import open_json
from bnads.logs.tables.sources import Source
from bnads.logs.tables.table import HEAD_ROWS, ROW, TITLE_ROWS, Record, Table
from bnads.logs.tables.text import GZIP, encoding_of, open_text
from bnads.logs.tables.workbooks import open_workbook

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TYPICAL_COMPRESSION = 8
_DAMAGE = (
    OSError, UnicodeError, csv.Error, pa.ArrowException, fastexcel.FastExcelError,
    pl.exceptions.PolarsError, pl.exceptions.PanicException, RecursionError, BadZipFile,
)  # fmt: skip


def open_table(source: Source, known: Collection[str], *, skip_empty_lines: bool = False) -> Table:
    """Open a file or frame whose header should name some of the `known` column keys."""
    pandas: Any = sys.modules.get("pandas")
    name = str(source.path) if isinstance(source, Listed) else "the DataFrame"
    with _reading(name):
        if isinstance(source, Listed):
            table = _open_file(source.path, name, known, skip_empty_lines)
            table = table.with_constants(source.partitions)
        elif isinstance(source, pl.DataFrame | pl.LazyFrame):
            table = open_frame(source, name)
        elif pandas and isinstance(source, pandas.DataFrame):
            table = open_pandas(source, name)
        else:
            raise InputError(f"Expected a path or a DataFrame, not a {type(source).__name__}.")
    return replace(table, header=tuple(map(_legible, table.header)))


def _legible(name: str) -> str:
    return name.encode(errors="replace").decode().strip().strip("\ufeff")


def _open_file(path: Path, name: str, known: Collection[str], skip_empty_lines: bool) -> Table:
    if not path.is_file():
        raise InputError(f"{name} is not a regular file. Save its rows to a file first.")
    with path.open("rb") as file:
        magic = file.read(4)
    path = path.absolute()
    if magic == b"PAR1":
        return open_parquet(path, name)
    if magic in _WORKBOOK:
        return open_workbook(path, name, known)
    encoding = encoding_of(path, name)
    with open_text(path, encoding) as text:
        lines = list(islice(text, TITLE_ROWS + HEAD_ROWS))
    start = "".join(lines).lstrip()
    if not start:
        raise InputError(f"{name} is empty. Export it again.")
    if re.match(r"\{|\[\s*[{\]]", start):
        return open_json(path, name, "utf_8" if encoding == "cp1252" else encoding, start, known)
    size = path.stat().st_size * (_TYPICAL_COMPRESSION if magic.startswith(GZIP) else 1)
    rows = size * len(lines) // len(start)
    return open_delimited(
        path, name, encoding, lines, known, rows, skip_empty_lines=skip_empty_lines
    )


def frames_of(table: Table) -> Iterator[pl.DataFrame]:
    """One pass over a table's rows."""
    with _reading(table.name):
        yield from table.batches()


def records_of(table: Table) -> Iterator[Record]:
    """One pass over a table's rows, with any lists and objects in them."""
    if table.records:
        yield from table.records()
        return
    for frame in frames_of(table):
        for row in frame.iter_rows(named=True):
            yield row[ROW], {name: row[str(i)] for i, name in enumerate(table.header)}


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Turn whatever a library says of a damaged file into an error that names the file."""
    try:
        yield
    except _DAMAGE as error:
        cause = (getattr(error, "strerror", None) or str(error)).partition("\n")[0].rstrip(".")
        remedy = "" if getattr(error, "errno", None) else " It may be cut off or damaged."
        if isinstance(error, UnicodeError) or "UTF8" in cause:
            remedy = " Save it as UTF-8."
        raise InputError(f"Cannot read {name}: {cause}.{remedy}") from error
