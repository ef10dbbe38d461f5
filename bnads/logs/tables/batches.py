"""A table's data rows in batches, as labels, numbers and times, with errors that say where."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, pairwise

import polars as pl

from bnads.core.errors import InputError
from bnads.core.values import DASHES, MISSING
from bnads.logs.tables.labels import Distinct, as_strings, by_value, distinct, is_text, tidy, words
from bnads.logs.tables.non_data import NonDataRows
from bnads.logs.tables.notation import Notation
from bnads.logs.tables.numbers import AMBIGUOUS, ROUNDED_ID, bare, to_numbers, were_floats
from bnads.logs.tables.opening import frames_of
from bnads.logs.tables.table import ROW, WIDTH, Table
from bnads.logs.tables.times import to_times

Column = str | int  # a role, or an index
_ROUNDED = "is an id that a spreadsheet has rounded. Export the column again, as text."


def read_batches(
    notation: Notation,
    roles: Mapping[str, int],
    anchor: int,
    *,
    dropped: Counter[str] | None = None,
    short_rows: bool = False,
    blank_rows: bool = False,
) -> Iterator[Batch]:
    """A table's rows less the non-data rows, which `dropped` counts. Real rows fill the `anchor`.

    `short_rows` may omit their last cells. `blank_rows` are data, with every cell unknown.
    """
    table, rows = notation.table, 0
    dropped = Counter() if dropped is None else dropped
    own = table.header[: len(table.header) - table.constants]
    anchor = anchor if anchor < len(own) else _fullest(table.head, len(own))
    non_data = NonDataRows(own, anchor, notation.whole, blank_rows, dropped)
    for frame, following in pairwise(chain(_read_ahead(frames_of(table)), [None])):
        assert frame is not None
        frame = non_data.remove(frame, first=not rows, last=following is None)
        if WIDTH in frame:
            _check_widths(table, frame, short_rows)
        if frame.height:
            rows += frame.height
            yield Batch(notation, roles, frame)
    if not rows:
        raise InputError(f"{table.name} has a header but no rows. Export it again.")


def _fullest(head: pl.DataFrame, width: int) -> int:
    """The first of the columns with fewest blanks."""
    plain = (i for i in range(width) if not head[str(i)].dtype.is_nested())
    return min(plain, key=lambda i: (as_strings(head[str(i)]) == "").sum(), default=0)


def _read_ahead(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same frames, each parsed on another core while the one before is checked."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = pool.submit(next, frames, None)
            yield frame


def _check_widths(table: Table, frame: pl.DataFrame, short_rows: bool) -> None:
    width = len(table.header) - table.constants
    wrong = frame.filter(pl.col(WIDTH) > (width if short_rows else 0))
    for row, found in wrong.select(ROW, WIDTH).iter_rows():
        remedy = "Quote a value that holds the separator." if found > width else "Is it cut off?"
        raise InputError(
            f"{table.name}, row {row:,}: {found} cells under a header of {width}. {remedy}"
        )


@dataclass(frozen=True)
class Batch:
    """Some rows of a table."""

    notation: Notation
    roles: Mapping[str, int]
    frame: pl.DataFrame

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def _index(self, column: Column) -> int:
        return self.roles[column] if isinstance(column, str) else column

    def cells(self, column: Column) -> pl.Series:
        """A column as it was read."""
        cells = self.frame[str(self._index(column))]
        if cells.dtype.is_nested():
            place = self.notation.table.column(self._index(column))
            raise InputError(f"{place} must hold one value a row, not a list.")
        return cells

    def locate(self, wrong: pl.Series, column: Column) -> str | None:
        """The file, row, column and value of the first row that is `wrong`, if one is."""
        if not wrong.any():
            return None
        at = wrong.arg_true()[0]
        text = as_strings(self.cells(column)[at : at + 1])[0].strip()
        value = repr(text if len(text) < 60 else f"{text[:57]}...") if text else "a blank"
        return f"{self.notation.table.column(self._index(column), self.frame[ROW][at])}: {value}"

    def refuse(self, wrong: pl.Series, column: Column, why: str) -> None:
        """Raise for the first row that is `wrong`. `why` goes on from its value."""
        if place := self.locate(wrong, column):
            raise InputError(f"{place} {why}")

    def ids(self, column: Column) -> pl.Series:
        """Texts in which case matters; null where blank."""
        cells = self.cells(column)
        if cells.dtype.is_integer():
            return cells.cast(pl.String)
        texts = as_strings(cells)
        odd = texts.str.contains(r"[^0-9A-Za-z_-]|^-*$|^null$|^NULL$").any()
        if odd or self.notation.table.is_workbook:
            texts = tidy(texts)
            self.refuse(self._rounded(texts), column, _ROUNDED)
        if not odd:
            return texts
        grouped = texts.str.contains(r"^[1-9]\d{0,2}([,.\s]\d{3})+$")  # as a spreadsheet shows 1234
        texts = (
            texts.str.replace_all(r"\D", "").zip_with(grouped, texts) if grouped.any() else texts
        )
        return texts.replace(["", "NULL", "null", "\\N"], None)

    def _rounded(self, ids: pl.Series) -> pl.Series:
        """Which ids have lost digits. A workbook shows those in full, like any other."""
        long = ids.str.contains(r"^[1-9]\d{15,30}$") & self.notation.table.is_workbook
        return ids.str.contains(ROUNDED_ID) | (long & were_floats(ids.filter(long).unique()))

    def names(self, role: str, *, blanks: bool = False) -> Distinct:
        """Labels that identify, such as the ad. Without `blanks`, every row needs one."""
        texts = distinct(self.cells(role))
        names = tidy(texts.values).replace(list(DASHES), "")
        other = f"name another with --column {role}=NAME."
        self.refuse(texts.spread(self._rounded(names)), role, f"{_ROUNDED[:-1]}, or {other}")
        if not blanks:
            if (names == "").all() and self.frame.height > 1:
                place = self.notation.table.column(self._index(role))
                raise InputError(f"{place} is empty throughout. Fill it in, or {other}")
            why = "is not a name. Fill it in, or delete the row."
            self.refuse(texts.spread(names == ""), role, why)
        return Distinct(names, texts.codes)

    def labels(self, column: Column) -> Distinct:
        """Texts, in which numbers have lost their thousands marks and have a decimal point."""
        texts = distinct(self.cells(column))
        values = texts.values
        if not is_text(self.cells(column)) or not values.str.contains(r"\d[.,]\d").any():
            return texts
        if self.notation.plain and not values.str.contains(",", literal=True).any():
            return texts
        numbers = to_numbers(values, self._mark(column, values))
        misread = numbers.is_finite() & numbers.ne_missing(values.cast(pl.Float64, strict=False))
        changed = (misread & values.str.contains(r"\d[.,]\d")).fill_null(False)
        return Distinct(numbers.cast(pl.String).zip_with(changed, values), texts.codes)

    def words(self, column: Column) -> pl.Series:
        """Keywords in lower case."""
        return by_value(self.cells(column), words)

    def amounts(self, column: Column) -> pl.Series:
        """Numbers: null where blank, and NaN where a cell is no number."""
        cells = self.cells(column)
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            typed = cells.cast(pl.Float64).fill_nan(None)
            return typed.set(typed.is_infinite().fill_null(False), float("nan"))
        if cells.dtype == pl.String and (plain := self._plain(cells)) is not None:
            return plain
        texts = distinct(cells)
        if (numbers := self._plain(texts.values)) is None:
            self.notation.check_currency(self._index(column), texts.values)
            numbers = to_numbers(texts.values, self._mark(column, texts.values))
        return texts.spread(numbers)

    def _plain(self, texts: pl.Series) -> pl.Series | None:
        numbers = texts.cast(pl.Float64, strict=False)
        plain = self.notation.plain and not numbers.has_nulls() and numbers.is_finite().all()
        return numbers if plain else None

    def _mark(self, column: Column, texts: pl.Series) -> str:
        if (mark := self.notation.decimal_mark(texts)) is None:
            unsure = bare(as_strings(self.cells(column))).str.contains(AMBIGUOUS)
            why = "is ambiguous: the mark may be for decimals or thousands. "
            self.refuse(unsure, column, f"{why}Drop any thousands marks, or pass --decimal MARK.")
        return mark or "."

    def numbers(self, column: Column) -> pl.Series:
        """Numbers, null where blank."""
        numbers = self.amounts(column)
        self.refuse(numbers.is_nan(), column, "is not a number. Fix the row.")
        return numbers

    def times(self, column: Column, clock: Column | None = None) -> pl.Series:
        """Instants, null where blank. `clock` is a column with the time of day."""
        cells = self.cells(column)
        if clock is not None:
            days = as_strings(cells).str.replace(r"[ T]00:00:00(\.0+)?$", "")
            cells = days + " " + as_strings(self.cells(clock))
        elif not cells.dtype.is_numeric() and cells.dtype not in (pl.Date, pl.Datetime):
            cells = as_strings(cells)
        times = to_times(cells, lambda: self.notation.day_first(self._index(column)))
        if times.has_nulls():
            blank = by_value(cells, words).is_in(MISSING)
            why = "is not a date or time. Write it like 2024-03-01 14:30, or --ignore the column."
            self.refuse(times.is_null() & ~blank, column, why)
        return times
