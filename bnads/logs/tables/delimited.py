"""CSV, TSV and other delimited text."""

import csv
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from bnads.core.errors import InputError
from bnads.logs.tables.table import (
    BATCH_ROWS,
    ROW,
    TITLE_ROWS,
    WIDTH,
    Table,
    find_header,
)
from bnads.logs.tables.text import open_bytes

_SEPARATORS = ",;\t|"
_FEW_VALUES = 100  # A column with so few in its first rows is quicker to read as a dictionary.


def open_delimited(
    path: Path,
    name: str,
    encoding: str,
    lines: list[str],
    known: Collection[str],
    size: int,
    *,
    skip_empty_lines: bool,
) -> Table:
    """A delimited file that starts with `lines`. Its separator is the one that gives a header."""
    headers = {
        mark: find_header([row for _, row in _records(lines[:TITLE_ROWS], mark)], known)
        for mark in _SEPARATORS
    }
    separator = max(headers, key=lambda mark: headers[mark].fit)
    index = headers[separator].row
    (line, header), *below = _records(lines, separator)[index:]
    rows = [row for _, row in below]
    if not rows:
        raise InputError(f"{name} has a header but no rows. Export it again.")
    width = _width(header, rows)
    head = _frame(rows, width)
    repeating = tuple(cells.n_unique() <= _FEW_VALUES for cells in head)
    file = _File(path, name, encoding, separator, repeating, line, index + 2, skip_empty_lines)
    names = tuple(cell.strip() for cell in _padded(header, width))
    notes = (f"{name} is not UTF-8, and was read as Windows-1252.",) * (encoding == "cp1252")
    return Table(name, names, file.batches, head, size, separator, exported=True, notes=notes)


def _width(header: list[str], rows: list[list[str]]) -> int:
    """The header's width, or the rows' where the two differ only by separators at the end."""
    usual = mode([len(row) for row in rows if row] or [len(header)])
    beyond = (cell for row in (header, *rows) for cell in row[min(usual, len(header)) :])
    return len(header) if any(map(str.strip, beyond)) else usual


def _records(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """Each record of these lines, after the number of the line on which it ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [(reader.line_num, row) for row in reader]


def _padded(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def _frame(rows: list[list[str]], width: int) -> pl.DataFrame:
    columns = zip(*(_padded(row, width) for row in rows), strict=True)
    return pl.DataFrame([pl.Series(str(i), cells, pl.String) for i, cells in enumerate(columns)])


@dataclass(frozen=True)
class _File:
    path: Path
    name: str
    encoding: str
    separator: str
    repeating: tuple[bool, ...]  # by column
    header_line: int
    first_row: int
    skip_empty_lines: bool

    @property
    def width(self) -> int:
        return len(self.repeating)

    def batches(self) -> Iterator[pl.DataFrame]:
        """Every row below the header. Those of another width are padded or cut, and marked."""
        ragged: dict[int, str] = {}
        row = self.first_row
        for block, last in self._blocks(ragged):
            count = block.height + len(ragged)
            numbers = np.setdiff1d(np.arange(row, row + count), list(ragged), assume_unique=True)
            batch = block.with_columns(pl.Series(ROW, numbers[: block.height]))
            row = row + count if last else int(numbers[block.height - 1]) + 1
            if due := {number: ragged.pop(number) for number in list(ragged) if number < row}:
                parts = [batch, self._reshaped(due).cast(batch.schema)]
                batch = pl.concat(parts, how="diagonal").sort(ROW)
            if batch.height:
                self._check_quotes(batch, last=last)
            yield batch

    def _blocks(self, ragged: dict[int, str]) -> Iterator[tuple[pl.DataFrame, bool]]:
        """Blocks of well-formed rows, each with whether it is the last. Others go to `ragged`."""

        def set_aside(row: Any) -> str:
            ragged[row.number - self.header_line + self.first_row - 1] = row.text
            return "skip"

        kinds = {False: pa.string(), True: pa.dictionary(pa.int32(), pa.string())}
        schema = pa.schema((str(i), kinds[few]) for i, few in enumerate(self.repeating))
        with open_bytes(self.path) as stream:
            reader = pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=2**21,
                    skip_rows=self.header_line,
                    column_names=schema.names,
                    encoding=self.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    invalid_row_handler=set_aside,
                    ignore_empty_lines=self.skip_empty_lines,
                ),
                pyarrow.csv.ConvertOptions(column_types=schema),
            )
            gathered: list[pa.RecordBatch] = []
            for block in reader:
                if sum(map(len, gathered)) >= BATCH_ROWS:
                    yield pl.DataFrame(pa.Table.from_batches(gathered)), False
                    gathered = []
                gathered.append(block)
        yield pl.DataFrame(pa.Table.from_batches(gathered, schema)), True

    def _reshaped(self, ragged: dict[int, str]) -> pl.DataFrame:
        rows = [_records([text], self.separator)[0][1] for text in ragged.values()]
        fits = [len(row) >= self.width and not "".join(row[self.width :]).strip() for row in rows]
        widths = [None if fit else len(row) for row, fit in zip(rows, fits, strict=True)]
        return _frame(rows, self.width).with_columns(
            pl.Series(ROW, list(ragged)), pl.Series(WIDTH, widths, pl.Int64)
        )

    def _check_quotes(self, batch: pl.DataFrame, *, last: bool) -> None:
        """A stray quote takes whole rows into its cell, up to the next quote or the file's end."""
        ends = (batch[ROW] == batch[ROW].max()) & last
        for cells in batch.select(map(str, range(self.width))):
            texts = cells if cells.dtype == pl.String else cells.unique().cast(pl.String)
            if not texts.str.contains(r"[\r\n]").any():
                continue
            texts = cells.cast(pl.String)
            breaks = texts.str.count_matches(r"[\r\n]+")
            marks = texts.str.count_matches(self.separator, literal=True)
            swallowed = (marks > 0) & (marks == breaks * (self.width - 1))
            unclosed = (breaks > 0) & (texts.str.contains(r"[\r\n]$") | (marks >= self.width - 1))
            for row in batch[ROW].filter(swallowed | (ends & unclosed)):
                raise InputError(
                    f'{self.name}, row {row:,}: a quote (") opens and does not close on its row. '
                    "Close or remove it."
                )
