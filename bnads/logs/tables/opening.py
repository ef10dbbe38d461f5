"""From paths, globs and DataFrames to tables."""

from __future__ import annotations

import csv
import glob
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import fastexcel
import polars as pl
import pyarrow as pa

from bnads.core.errors import InputError
from bnads.logs.tables.delimited import open_delimited
from bnads.logs.tables.frames import open_frame, open_pandas, open_parquet, open_workbook
from bnads.logs.tables.json_lines import open_json_lines
from bnads.logs.tables.sources import Source, Sources
from bnads.logs.tables.table import HEAD_ROWS, TITLE_ROWS, Table
from bnads.logs.tables.text import GZIP, encoding_of, open_text

_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TYPICAL_COMPRESSION = 8
_DAMAGE = (
    OSError, UnicodeError, csv.Error, pa.ArrowException, fastexcel.FastExcelError,
    pl.exceptions.PolarsError, pl.exceptions.PanicException, RecursionError,
)  # fmt: skip


def list_sources(sources: Sources | None) -> list[Source]:
    """Each file and frame once, with globs and folders expanded."""
    given: Any = () if sources is None else sources
    given = given if isinstance(given, list | tuple | Iterator) else [given]
    found: dict[object, Source] = {}
    for index, source in enumerate(given):
        if isinstance(source, str | os.PathLike):
            for path in _files(os.fspath(source)):
                found.setdefault(path.resolve(), path)
        else:
            found[index] = source
    return list(found.values())


def one_source(source: Source, what: str) -> Source:
    """The one file or frame that a catalog or a table of visitors must be."""
    found = list_sources(source)
    if len(found) != 1:
        raise InputError(f"{what} must be one file or DataFrame, not {len(found)}.")
    return found[0]


def _files(pattern: str) -> list[Path]:
    path = Path(os.path.expanduser(pattern))  # noqa: PTH111 (Path raises on an unknown user)
    if os.path.exists(path) and pattern:  # noqa: PTH110 (Path raises on a name too long)
        matches = [path]
    else:
        matches = [Path(match) for match in sorted(glob.glob(str(path), recursive=True)) if pattern]  # noqa: PTH207
    files = [file for match in matches for file in (_within(match) if match.is_dir() else [match])]
    if not files:
        raise InputError(f"There is no file at {pattern!r}. Check the path.")
    return files


def _within(folder: Path) -> list[Path]:
    """A folder's data files, less the markers and checksums that warehouses leave."""
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return [file for file in files if not file.name.startswith((".", "_"))]


def open_table(source: Source, known: Collection[str], *, skip_empty_lines: bool = False) -> Table:
    """Open a file or frame whose header should name some of the `known` column keys."""
    pandas: Any = sys.modules.get("pandas")
    name = str(source) if isinstance(source, Path) else "the DataFrame"
    with _reading(name):
        if isinstance(source, Path):
            table = _open_file(source, name, known, skip_empty_lines)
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
    if start.startswith("{"):
        return open_json_lines(path, name, "utf_8" if encoding == "cp1252" else encoding)
    if start.startswith("[") and start[1:].lstrip().startswith(("{", "]")):
        raise InputError(f"{name} is a JSON array. Write it as JSON Lines: one object a line.")
    size = path.stat().st_size * (_TYPICAL_COMPRESSION if magic.startswith(GZIP) else 1)
    rows = size * len(lines) // len(start)
    return open_delimited(
        path, name, encoding, lines, known, rows, skip_empty_lines=skip_empty_lines
    )


def frames_of(table: Table) -> Iterator[pl.DataFrame]:
    """One pass over a table's rows."""
    with _reading(table.name):
        yield from table.batches()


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
