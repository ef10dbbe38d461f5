"""Reading a table's cells as labels, numbers and times, with errors that say where."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, pairwise

import polars as pl

from bnads.core.errors import InputError, listed
from bnads.logs.tables.furniture import Furniture
from bnads.logs.tables.labels import DASHES, MISSING, as_strings, by_value, distinct, tidy, words
from bnads.logs.tables.numbers import AMBIGUOUS, CURRENCY, bare, marks_shown, to_numbers
from bnads.logs.tables.opening import reading
from bnads.logs.tables.table import ROW, WIDTH, Table
from bnads.logs.tables.times import DAY_AND_MONTH, orders_shown, to_times


@dataclass
class Reader:
    """One pass over a table, remembering what its numbers and dates turned out to mean."""

    table: Table
    roles: Mapping[str, int]  # role -> column
    dates: str | None = None
    decimal: str | None = None
    dropped: Counter[str] = field(default_factory=Counter)  # furniture, by kind
    _orders: dict[int, str] = field(default_factory=dict)
    _currencies: set[str] = field(default_factory=set)

    def batches(
        self, anchor: int | None, *, short_rows: bool = False, blank_rows: bool = False
    ) -> Iterator[Batch]:
        """The data rows. Given an `anchor` column, furniture is left out.

        `short_rows` may omit their last cells. `blank_rows` are data, with every cell unknown.
        """
        rows = 0
        for frame, following in pairwise(chain(self._frames(), [None])):
            assert frame is not None
            if anchor is not None:
                furniture = Furniture(self.table.header, anchor, blank_rows, self.dropped)
                frame = furniture.remove(frame, first=not rows, last=following is None)
            if WIDTH in frame:
                self._check_widths(frame, short_rows)
            if frame.height:
                rows += frame.height
                yield Batch(self, frame)
        if not rows:
            raise InputError(f"{self.table.name} has a header but no rows. Export it again.")

    def _frames(self) -> Iterator[pl.DataFrame]:
        with reading(self.table.name):
            yield from self.table.batches()

    def _check_widths(self, frame: pl.DataFrame, short_rows: bool) -> None:
        width = len(self.table.header)
        wrong = frame.filter(pl.col(WIDTH) > (width if short_rows else 0))
        if wrong.height:
            found = wrong[WIDTH][0]
            cause = "Put quotes around a value that holds the separator."
            raise InputError(
                f"{self.table.name}, row {wrong[ROW][0]:,}: {found} cells under a header of "
                f"{width}. {cause if found > width else 'Fix the row; the file may be cut off.'}"
            )

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that the table's numbers show. None if it has semicolons and they show none."""
        european = self.table.separator == ";"
        for frame in self._frames() if european else [self.table.head]:
            texts = {c.name: c.unique() for c in frame if c.dtype == pl.String}
            marked = {i: bare(t.filter(t.str.contains("[.,]"))) for i, t in texts.items()}
            if european and (counts := marked.get(str(self.roles.get("impressions")))) is not None:
                for text in counts.filter(counts.str.contains(AMBIGUOUS)):
                    return "." if "," in text else ","  # Impressions are whole numbers.
            shown = set().union(*map(marks_shown, marked.values()))
            if len(shown) == 1:
                return shown.pop()
        return None if european else "."

    @cached_property
    def plain_numbers(self) -> bool:
        """Whether a bare `1.234` surely has a decimal point."""
        if self.decimal or self.table.separator == ";":
            return self.decimal == "."
        commas = self.table.head.select(pl.col(pl.String).str.contains(r"\d,\d").any())
        return not any(map(any, commas)) or self.decimal_mark == "."

    def mark_for(self, texts: pl.Series) -> str | None:
        """The decimal mark of these texts: as the user said, or as they or their table show."""
        marked = texts.filter(texts.str.contains(r"[.,]\d"))
        if self.decimal or marked.is_empty():
            return self.decimal or "."
        digits = bare(marked)
        if not digits.str.contains(AMBIGUOUS).any():
            return "."
        shown = marks_shown(digits)
        return shown.pop() if len(shown) == 1 else self.decimal_mark

    def day_first(self, column: int) -> bool:
        """The order of day and month in a column, as the user said or some date in it proves."""
        if self.dates is None and column not in self._orders:
            self._orders[column] = self._find_order(column)
        return (self.dates or self._orders[column]) == "dmy"

    def _find_order(self, column: int) -> str:
        unsure = None
        for frame in self._frames():
            shown, example = orders_shown(
                as_strings(frame[str(column)]).unique(maintain_order=True)
            )
            if shown:
                return min(shown)  # Dates in the other order then fail, each with its row.
            unsure = unsure or example
        if unsure:
            raise InputError(
                f"{self.table.name}, column {self.table.header[column]!r}: {unsure!r} is ambiguous, "
                "as the day or the month could come first. Pass --dates dmy or --dates mdy."
            )
        return "dmy"

    def check_currency(self, column: int, texts: pl.Series) -> None:
        """Refuse amounts in two currencies, which cannot be added or compared."""
        signs = texts.str.extract(CURRENCY, 0).drop_nulls().unique().str.to_uppercase()
        self._currencies |= set(signs.replace({"USD": "$", "US$": "$", "EUR": "€", "GBP": "£"}))
        if len(self._currencies) > 1:
            raise InputError(
                f"{self.table.name}, column {self.table.header[column]!r} mixes currencies "
                f"({listed(sorted(self._currencies))}). Convert them to one."
            )


@dataclass(frozen=True)
class Batch:
    """Some rows of a table. A column is asked for by its role, or by its index."""

    reader: Reader
    frame: pl.DataFrame

    def __contains__(self, role: str) -> bool:
        return role in self.reader.roles

    def _index(self, column: str | int) -> int:
        return self.reader.roles[column] if isinstance(column, str) else column

    def cells(self, column: str | int) -> pl.Series:
        """A column as it was read."""
        cells = self.frame[str(self._index(column))]
        if cells.dtype.is_nested():
            table = self.reader.table
            name = table.header[self._index(column)]
            raise InputError(
                f"{table.name}, column {name!r} must hold one value a row, not a list."
            )
        return cells

    def locate(self, wrong: pl.Series, column: str | int) -> str | None:
        """The file, row, column and value of the first row that is `wrong`, if one is."""
        if not wrong.any():
            return None
        table, at = self.reader.table, wrong.arg_true()[0]
        text = as_strings(self.cells(column)[at : at + 1])[0].strip()
        value = repr(text if len(text) < 60 else f"{text[:57]}...") if text else "a blank"
        name = table.header[self._index(column)]
        return f"{table.name}, row {self.frame[ROW][at]:,}, column {name!r}: {value}"

    def refuse(self, wrong: pl.Series, column: str | int, why: str) -> None:
        """Raise for the first row that is `wrong`. `why` goes on from its value."""
        if place := self.locate(wrong, column):
            raise InputError(f"{place} {why}")

    def ids(self, column: str | int) -> pl.Series:
        """Texts in which case matters; null where blank."""
        cells = self.cells(column)
        if cells.dtype.is_integer():
            return cells.cast(pl.String)
        texts = tidy(as_strings(cells))
        return texts.set(texts.is_in(["", "NULL", "null", "\\N"]), None)  # type: ignore[arg-type]

    def names(self, column: str | int) -> pl.Series:
        """Labels that every row must have, such as the ad."""
        texts = distinct(self.cells(column))
        names = tidy(texts.values)
        if (blank := names.is_in(["", *DASHES])).any():
            self.refuse(
                texts.spread(blank), column, "is not a name. Fill it in, or delete the row."
            )
        return texts.spread(names)

    def words(self, column: str | int) -> pl.Series:
        """Keywords in lower case."""
        return by_value(self.cells(column), words)

    def amounts(self, column: str | int) -> pl.Series:
        """Numbers: null where blank, and NaN where a cell is no number."""
        cells = self.cells(column)
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            numbers = cells.cast(pl.Float64).fill_nan(None)
            return numbers.set(numbers.is_infinite().fill_null(False), float("nan"))
        if cells.dtype == pl.String and self.reader.plain_numbers:
            numbers = cells.cast(pl.Float64, strict=False)
            if not numbers.has_nulls() and numbers.is_finite().all():
                return numbers
        texts = distinct(cells)
        self.reader.check_currency(self._index(column), texts.values)
        return texts.spread(to_numbers(texts.values, self._mark(column, texts.values)))

    def _mark(self, column: str | int, texts: pl.Series) -> str:
        if (mark := self.reader.mark_for(texts)) is None:
            unsure = bare(as_strings(self.cells(column))).str.contains(AMBIGUOUS)
            why = (
                "is ambiguous: is that a decimal mark? Pass --decimal . or --decimal , to name it."
            )
            self.refuse(unsure, column, why)
        return mark or "."

    def numbers(self, column: str | int) -> pl.Series:
        """Numbers, null where blank."""
        numbers = self.amounts(column)
        self.refuse(numbers.is_nan(), column, "is not a number. Fix the row.")
        return numbers

    def labels(self, column: str | int) -> pl.Series:
        """Texts, in which numbers have lost their thousands marks and have a decimal point."""
        texts = as_strings(self.cells(column))
        if self.cells(column).dtype != pl.String:
            return texts
        if self.reader.plain_numbers and not texts.str.contains(",", literal=True).any():
            return texts
        found = distinct(texts)
        marked = found.values.str.contains(r"\d[.,]\d")
        numbers = to_numbers(found.values, self._mark(column, found.values))
        shaped = numbers.is_finite().fill_null(False)
        if not (marked & shaped).any() or (marked & ~shaped).sum() > (marked & shaped).sum():
            return texts
        changed = (
            marked
            & shaped
            & (numbers != found.values.cast(pl.Float64, strict=False)).fill_null(True)
        )
        return found.spread(numbers.cast(pl.String).zip_with(changed, found.values))

    def times(self, column: str | int, clock: str | None = None) -> pl.Series:
        """Instants, null where blank. `clock` is the role of a column with the time of day."""
        cells = self.cells(column)
        if clock is not None:
            cells = (
                as_strings(cells).str.replace(r"[ T]00:00:00(\.0+)?$", "")
                + " "
                + as_strings(self.cells(clock))
            )
        elif not cells.dtype.is_numeric() and cells.dtype not in (pl.Date, pl.Datetime):
            cells = as_strings(cells)
        unsure = cells.dtype == pl.String and cells.str.contains(DAY_AND_MONTH).any()
        times = to_times(cells, day_first=unsure and self.reader.day_first(self._index(column)))
        if times.has_nulls():
            blank = by_value(cells, words).is_in(MISSING)
            why = "is not a date or time. Write it like 2024-03-01 14:30, or --ignore the column."
            self.refuse(times.is_null() & ~blank, column, why)
        return times
