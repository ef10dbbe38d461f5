"""Rows of an export that are not data: empty rows, totals, footers and repeated headers."""

import re
from collections import Counter
from dataclasses import dataclass

import polars as pl

from bnads.core.labels import fold
from bnads.core.values import DASHES
from bnads.logs.tables.labels import as_strings, distinct, is_text, label_keys
from bnads.logs.tables.numbers import to_numbers
from bnads.logs.tables.table import HEAD_ROWS, WIDTH

_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|results from \d+)\b")
_SURE_TOTAL = re.compile(r"totals? ?:|grand total|sub-?total")  # as in "Total: Account"
_FOOTER = re.compile(
    r"```|# |©|\(?\d+ rows|(report )?(generated|exported|downloaded)\b|(source|note):"
)
_EDGE_ROWS = 20
_MOST_SUSPECTS = 10_000  # in a batch; more than that are data


@dataclass(frozen=True)
class NonDataRows:
    """Tells non-data rows by the `anchor`: a column that real rows fill, such as the ad."""

    header: tuple[str, ...]
    anchor: int
    impressions: int | None  # the column, if these are count rows
    blank_rows: bool  # whether real rows may leave the anchor, or every cell, blank
    dropped: Counter[str]

    def remove(self, batch: pl.DataFrame, *, first: bool, last: bool) -> pl.DataFrame:
        """A batch less the non-data rows. Most kinds stand only above or below the data."""
        if self.impressions is not None and (found := self._subtotals(batch)).any():
            self.dropped["Left out as totals rows"] += int(found.sum())
            batch = batch.filter(~found)
        suspects = self._suspects(batch)
        if not suspects.any():
            return batch
        texts = pl.DataFrame(_texts(batch[str(i)]) for i in range(len(self.header)))
        filled = texts.select(pl.any_horizontal(pl.all() != "")).to_series()
        body, inside = texts.filter(filled & ~suspects), (filled & ~suspects).arg_true()
        top, bottom = (inside[0], inside[-1]) if len(inside) else (batch.height, -1)
        keep = filled.clone()
        if self.blank_rows:
            keep |= batch[WIDTH].is_null() if WIDTH in batch else ~filled
        for index in (filled & suspects).arg_true().head(_MOST_SUSPECTS):
            edge = (first and index < top) or (last and index > bottom)
            if kind := self._kind([fold(text) for text in texts.row(index)], body, edge=edge):
                self.dropped[f"Left out as {kind}"] += 1
                keep[index] = False
        return batch.filter(keep)

    def _subtotals(self, batch: pl.DataFrame) -> pl.Series:
        """A pivot table's `gold Total` or `gold, Total` rows, if most sum the rows beside them."""
        marked = pl.repeat(False, batch.height, eager=True)
        for cells in filter(is_text, batch):
            column = distinct(cells)
            keys = label_keys(column.values)
            named = keys.is_in((keys + " total").implode())
            bare = keys.is_in(["total", "subtotal"]) & (cells.name != str(self.anchor))
            marked |= column.spread(named | bare)
        if not marked.any():
            return marked
        digits = _texts(batch[str(self.impressions)]).str.replace_all(r"\.0+$|\D", "")
        rows = pl.DataFrame({"n": digits.cast(pl.Int64, strict=False), "marked": marked})
        run = pl.col("n").filter(~pl.col("marked")).sum().over(pl.col("marked").cum_sum())
        adds_up = (pl.col("n") == run) | (pl.col("n") == run.shift())
        return marked & (
            2 * rows.select(adds_up.filter(pl.col("marked")).sum()).item() >= marked.sum()
        )

    def _suspects(self, batch: pl.DataFrame) -> pl.Series:
        """The few rows worth a closer look."""
        cells = batch[str(self.anchor)]
        column = distinct(_texts(cells) if cells.dtype.is_nested() else cells)
        keys = label_keys(column.values)
        odd = keys.is_in(["", *DASHES, fold(self.header[self.anchor])])
        suspects = column.spread(odd | keys.str.contains(f"^({_TOTAL.pattern}|{_FOOTER.pattern})"))
        if self.impressions is None or batch.is_empty():
            return suspects
        rows = range(batch.height)
        ends = pl.Series([*rows[:_EDGE_ROWS], *rows[-_EDGE_ROWS:]]).unique().sort()
        titled = label_keys(_texts(batch["0"][ends])).str.contains(f"^{_TOTAL.pattern}")
        return suspects.scatter(ends.filter(titled), True)

    def _kind(self, row: list[str], body: pl.DataFrame, *, edge: bool) -> str | None:
        if [text.strip("\ufeff") for text in row] == list(map(fold, self.header)):
            return "repeated headers"
        one_cell = not any(row[1:])
        if edge and one_cell and (_FOOTER.match(row[0]) or (self.anchor and " " in row[0])):
            return "footer lines"
        return "totals rows" if self._is_total(row, body, edge=edge) else None

    def _is_total(self, row: list[str], body: pl.DataFrame, *, edge: bool) -> bool:
        """An ad may be called Total, but its row is as full as the others and sums nothing."""
        label = row[self.anchor]
        if not label:
            named = any(map(_TOTAL.match, row))
            return not self.blank_rows and (named or (edge and self._adds_up(row, body)))
        if self.impressions is not None:
            if _SURE_TOTAL.match(label) or _SURE_TOTAL.match(row[0]):
                return True
            titled = _TOTAL.match(label) or _TOTAL.match(row[0])
            if titled and edge and self._adds_up(row, body):
                return True
        if not (_SURE_TOTAL.match(label) or (edge and _TOTAL.fullmatch(label))):
            return False
        numbers_only = to_numbers(pl.Series(row)).is_nan().sum() == 1
        return _has_gaps(row, body) or (edge and numbers_only and self._adds_up(row, body))

    def _adds_up(self, row: list[str], body: pl.DataFrame) -> bool:
        """Whether a cell is the sum of its column, or more than the part of it in this batch."""
        columns = range(len(row)) if self.impressions is None else [self.impressions]
        for column, decimal in ((column, mark) for column in columns for mark in ".,"):
            number = to_numbers(pl.Series([row[column]]), decimal).fill_nan(None)[0] or 0
            total = float(to_numbers(body.to_series(column), decimal).fill_nan(None).sum())
            most = 1.01 * total if body.height <= HEAD_ROWS else number
            if number > 1 and total > 0 and 0.99 * total <= number <= most:
                return True
        return False


def _texts(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested():
        return pl.repeat("", len(cells), eager=True).alias(cells.name)
    texts = as_strings(cells).str.strip_chars(" \t\0\x1a")
    return texts.replace(list(DASHES), "").alias(cells.name)


def _has_gaps(row: list[str], body: pl.DataFrame) -> bool:
    """Whether the row leaves blank a column that every other row fills."""
    return any(not text and (cells != "").all() for text, cells in zip(row, body, strict=True))
