"""How a table writes its numbers and dates: as the user said, or as its own cells prove."""

from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from bnads.core.errors import InputError, listed
from bnads.core.values import CURRENCY
from bnads.logs.tables.labels import distinct, is_text
from bnads.logs.tables.numbers import AMBIGUOUS, bare, marks_shown
from bnads.logs.tables.opening import frames_of
from bnads.logs.tables.table import Table
from bnads.logs.tables.times import orders_shown

_SIGNS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£"}


@dataclass
class Notation:
    """A table is searched for proof only when some cell could be read in two ways."""

    table: Table
    dates: str | None = None
    decimal: str | None = None
    whole: int | None = None  # a column of whole numbers, in which any mark is for thousands
    _orders: dict[int, str] = field(default_factory=dict)
    currencies: set[str] = field(default_factory=set)  # seen so far

    @cached_property
    def plain(self) -> bool:
        """Whether a bare `1.234` surely has a decimal point."""
        if self.decimal or self.table.separator == ";":
            return self.decimal == "."
        commas = self.table.head.select(pl.col(pl.String).str.contains(r"\d,\d").any())
        return not any(map(any, commas)) or self._table_mark == "."

    def decimal_mark(self, texts: pl.Series) -> str | None:
        """The decimal mark of these texts; None if it matters and nothing decides it."""
        if self.decimal or not texts.str.contains(r"[.,]\d{3}(\D|$)").any():
            return self.decimal or "."
        digits = _marked(texts)
        if not digits.str.contains(AMBIGUOUS).any():
            return "."
        shown = marks_shown(digits)
        return shown.pop() if len(shown) == 1 else self._table_mark

    @cached_property
    def _table_mark(self) -> str | None:
        """Without proof the mark is a point, except between semicolons."""
        semicolons = self.table.separator == ";"
        for frame in frames_of(self.table) if semicolons else [self.table.head]:
            marked = {c.name: _marked(distinct(c).values) for c in frame if is_text(c)}
            if semicolons and (counts := marked.get(str(self.whole))) is not None:
                for text in counts.filter(counts.str.contains(AMBIGUOUS)).sort():
                    return "." if "," in text else ","
            shown = set().union(*map(marks_shown, marked.values()))
            if len(shown) == 1:
                return shown.pop()
        return None if semicolons else "."

    def day_first(self, column: int) -> bool:
        """The order of day and month in a column."""
        if self.dates is None and column not in self._orders:
            self._orders[column] = self._find_order(column)
        return (self.dates or self._orders[column]) == "dmy"

    def _find_order(self, column: int) -> str:
        unsure = None
        for frame in frames_of(self.table):
            shown, example = orders_shown(distinct(frame[str(column)]).values)
            if shown:
                return min(shown)  # Dates in the other order then fail, each with its row.
            unsure = unsure or example
        if unsure:
            raise InputError(
                f"{self.table.column(column)}: {unsure!r} is ambiguous, as the day or the month "
                "could come first. Pass --dates dmy or --dates mdy."
            )
        return "dmy"

    def check_currency(self, column: int, texts: pl.Series) -> None:
        """Refuse amounts in two currencies, which cannot be added or compared."""
        signs = texts.str.extract(CURRENCY, 0).drop_nulls().unique()
        self.currencies |= set(map(currency_sign, signs))
        if len(self.currencies) > 1:
            raise InputError(
                f"{self.table.column(column)} mixes currencies "
                f"({listed(sorted(self.currencies))}). Convert them to one."
            )


def currency_sign(text: str) -> str:
    """The same text for `GBP` and `£`."""
    return _SIGNS.get(text.upper(), text.upper())


def _marked(texts: pl.Series) -> pl.Series:
    return bare(texts.filter(texts.str.contains(r"[.,]\d")))
