"""A table with its header found, before anything is known of what its columns mean."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import polars as pl

from bnads.core.labels import fold

ROW = "row"  # in every batch: the row's number, as a spreadsheet would show it
WIDTH = "width"  # in some batches: how many cells a row had, where that differs from the header
BATCH_ROWS = 2**17
HEAD_ROWS = 1_000
TITLE_ROWS = 50  # the header is among this many first rows

Record = tuple[int, dict[str, Any]]  # a row's number, and its values by name

_UNNAMED = re.compile(r"|unnamed: ?\d+(\.\d+)?|__index_level_\d+__|index")


@dataclass(frozen=True, eq=False)
class Table:
    """Rows that can be read again and again. In a batch, column i is named `str(i)`."""

    name: str
    header: tuple[str, ...]
    batches: Callable[[], Iterator[pl.DataFrame]]
    head: pl.DataFrame  # the first rows
    size: int  # roughly how many rows there are
    separator: str | None = None  # None unless the table is delimited text
    exported: bool = False  # made for people to read, so it may have totals and footers
    sparse: bool = False  # a column that is blank throughout may be absent
    notes: tuple[str, ...] = ()  # for the summary
    paths: tuple[tuple[str, ...], ...] = ()  # of JSON: the keys that lead to each column
    records: Callable[[], Iterator[Record]] | None = None  # of JSON: its objects, lists and all
    constants: int = 0  # how many of the last columns were added, and are not in the file

    @property
    def is_workbook(self) -> bool:
        return self.exported and self.separator is None

    def column(self, index: int, row: int | None = None) -> str:
        """A column, or one cell of it, as an error names it."""
        return f"{self.name}{f', row {row:,}' if row else ''}, column {self.header[index]!r}"

    def by_key(self) -> dict[str, list[int]]:
        """The columns that have a name, which an index written by pandas does not."""
        found: dict[str, list[int]] = {}
        for index, name in enumerate(self.header):
            if not _UNNAMED.fullmatch(fold(name)):
                found.setdefault(column_key(name), []).append(index)
        return found

    def with_constants(self, values: Mapping[str, str]) -> "Table":
        """The table with a column for each of these values that it has no column for."""
        new = {name: text for name, text in values.items() if column_key(name) not in self.by_key()}
        if not new:
            return self
        cells = {str(i): text for i, text in enumerate(new.values(), len(self.header))}
        add = partial(_with_constants, cells)
        batches = partial(_mapped, add, self.batches)
        return replace(
            self,
            header=(*self.header, *new),
            batches=batches,
            head=add(self.head),
            constants=self.constants + len(new),
        )


def _with_constants(cells: Mapping[str, str], batch: pl.DataFrame) -> pl.DataFrame:
    return batch.with_columns(**{name: pl.lit(text) for name, text in cells.items()})


def _mapped(
    change: Callable[[pl.DataFrame], pl.DataFrame], batches: Callable[[], Iterator[pl.DataFrame]]
) -> Iterator[pl.DataFrame]:
    return map(change, batches())


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """The key under which `Ad ID`, `adId` and `ad_id` are one column."""
    return re.sub(r"[\s_.\-]+", "", fold(name)) or name


def column_keys(names: Iterable[str] | None) -> set[str]:
    """The key of each name."""
    return set(map(column_key, names or ()))


def role_key(name: str) -> str:
    """The same, less a unit in brackets, so that `Revenue (USD)` is revenue."""
    return column_key(re.sub(r"\s*[(\[]([A-Z]{3}|[$€£#])[)\]]\s*$", "", name))


class Header(NamedTuple):
    """A row that may be the header, and how well it fits."""

    row: int
    fit: tuple[int, int]  # known names in it, and cells filled


def find_header(rows: Sequence[Sequence[str | None]], known: Collection[str]) -> Header:
    """The first of the rows that name most of the `known` columns."""
    filled = [[cell for cell in row if cell and cell.strip()] for row in rows[:TITLE_ROWS]]
    named = [sum(key in known for key in set(map(role_key, cells))) for cells in filled]
    best = [row for row, count in enumerate(named) if count == max(named)]
    # A title such as "Date,2024-03-01" may name a column too, but it is far narrower.
    widest = max((len(filled[row]) for row in best), default=0)
    row = next((row for row in best if 3 * len(filled[row]) >= 2 * widest), None)
    return Header(0, (0, 0)) if row is None else Header(row, (named[row], len(filled[row])))


def numbered(frame: pl.DataFrame, first_row: int) -> pl.DataFrame:
    """A frame as a batch whose rows are numbered from `first_row`."""
    cells = frame.rename({name: str(i) for i, name in enumerate(frame.columns)})
    return cells.with_columns(pl.int_range(first_row, first_row + frame.height).alias(ROW))
