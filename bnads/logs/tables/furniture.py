"""Rows of an export that are not data: empty rows, totals, footers and repeated headers."""

import re
from collections import Counter
from dataclasses import dataclass

import polars as pl

from bnads.core.labels import fold
from bnads.logs.tables.labels import DASHES, as_strings, distinct, label_keys
from bnads.logs.tables.numbers import to_numbers
from bnads.logs.tables.table import WIDTH

TOTALS, FOOTER, HEADER = (
    f"Left out as {kind}" for kind in ("totals rows", "footer lines", "repeated headers")
)
_TOTAL = r"(grand |sub-?)?totals?|sum|summe|gesamt|results from \d+ \w+"
_SURE_TOTAL = re.compile(r"(totals? ?:|grand total|sub-?total).*")  # as in "Total: Account"
_LIKE_TOTAL = re.compile(rf"({_TOTAL})(:.*| [-–—] .*| \(.*)?")  # which could be an ad's name
_FOOTER = re.compile(
    r"```|# |©|\(?\d+ rows|(report )?(generated|exported|downloaded)\b|(source|note):"
)
_MOST_SUSPECTS = 10_000  # in a batch; more than that are not furniture


@dataclass(frozen=True)
class Furniture:
    """Tells furniture from data by the `anchor`: a column that real rows fill, such as the ad."""

    header: tuple[str, ...]
    anchor: int
    blank_rows: bool  # whether real rows may leave the anchor, or every cell, blank
    dropped: Counter[str]

    def remove(self, batch: pl.DataFrame, *, first: bool, last: bool) -> pl.DataFrame:
        """A batch less its furniture. Most kinds stand only above or below the data."""
        suspects = self._suspects(batch)
        if not suspects.any():
            return batch
        texts = pl.DataFrame(_texts(batch[str(i)]) for i in range(len(self.header)))
        filled = texts.select(pl.any_horizontal(pl.all() != "")).to_series()
        body, indexes = texts.filter(filled & ~suspects), (filled & ~suspects).arg_true()
        top = filled.arg_max() if first else None
        bottom = (indexes[-1] if len(indexes) else -1) if last else batch.height
        keep = filled.clone()
        if self.blank_rows:
            keep |= batch[WIDTH].is_null() if WIDTH in batch else ~filled
        for index in (filled & suspects).arg_true().head(_MOST_SUSPECTS):
            row = [fold(text) for text in texts.row(index)]
            if kind := self._kind(row, body, edge=index == top or index > bottom):
                self.dropped[kind] += 1
                keep[index] = False
        return batch.filter(keep)

    def _suspects(self, batch: pl.DataFrame) -> pl.Series:
        """The few rows worth a closer look."""
        cells = batch[str(self.anchor)]
        column = distinct(_texts(cells) if cells.dtype.is_nested() else cells)
        keys = label_keys(column.values)
        odd = keys.is_in(["", *DASHES, fold(self.header[self.anchor])])
        return column.spread(odd | keys.str.contains(rf"^(({_TOTAL})\b|{_FOOTER.pattern})"))

    def _kind(self, row: list[str], body: pl.DataFrame, *, edge: bool) -> str | None:
        filled, label = [text for text in row if text], row[self.anchor]
        if [text.strip("\ufeff") for text in row] == list(map(fold, self.header)):
            return HEADER
        if (
            edge
            and filled == row[:1]
            and (_FOOTER.match(row[0]) or (self.anchor and " " in row[0]))
        ):
            return FOOTER
        if _SURE_TOTAL.fullmatch(label):
            return TOTALS
        if label:
            # An ad may be called Total, but then its row is as full as the others and sums nothing.
            like = edge and _LIKE_TOTAL.fullmatch(label)
            return TOTALS if like and (_has_gaps(row, body) or _adds_up(row, body)) else None
        if self.blank_rows:
            return None
        named = any(_SURE_TOTAL.fullmatch(text) or _LIKE_TOTAL.fullmatch(text) for text in filled)
        return TOTALS if named or (edge and _adds_up(row, body)) else None


def _texts(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested():
        return pl.repeat("", len(cells), eager=True).alias(cells.name)
    return (
        as_strings(cells).str.strip_chars(" \t\0\x1a").replace(list(DASHES), "").alias(cells.name)
    )


def _adds_up(row: list[str], body: pl.DataFrame) -> bool:
    """Whether some cell is the sum of its column, or more than the part of it in this batch."""
    for decimal in ".,":
        for number, cells in zip(to_numbers(pl.Series(row), decimal), body, strict=True):
            if number is not None and number > 1:
                total = float(to_numbers(cells, decimal).fill_nan(None).sum())
                if (
                    total
                    and 0.99 * total <= number
                    and (number <= 1.01 * total or len(cells) > 1000)
                ):
                    return True
    return False


def _has_gaps(row: list[str], body: pl.DataFrame) -> bool:
    """Whether the row leaves blank a column that every other row fills."""
    return any(not text and (cells != "").all() for text, cells in zip(row, body, strict=True))
