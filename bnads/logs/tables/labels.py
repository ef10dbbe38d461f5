"""Cells as labels. Work is done once for each distinct value, and spread over the rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from bnads.core.arrays import Ints
from bnads.core.labels import fold
from bnads.core.values import MISSING as MISSING
from bnads.core.values import tidy_text


class Distinct(NamedTuple):
    """A column as its distinct texts, and each row's index into them."""

    values: pl.Series
    codes: Ints

    def spread(self, per_value: pl.Series) -> pl.Series:
        """For each row, the entry of `per_value` that belongs to its text."""
        return per_value.gather(self.codes)

    def texts(self) -> pl.Series:
        """Each row's text."""
        return self.spread(self.values)


def is_text(cells: pl.Series) -> bool:
    """Whether a column holds text, however it is stored."""
    return cells.dtype in (pl.String, pl.Categorical, pl.Enum)


def distinct(cells: pl.Series) -> Distinct:
    """The distinct texts of a column of any type. A null is the empty text."""
    if not isinstance(cells.dtype, pl.Categorical | pl.Enum) or cells.has_nulls():
        cells = as_strings(cells).cast(pl.Categorical(pl.Categories.random()))
    seen = cells.unique()
    physical = seen.to_physical().to_numpy()
    index = np.zeros(int(physical.max(initial=0)) + 1, np.uint32)
    index[physical] = np.arange(len(seen))
    return Distinct(seen.cast(pl.String), index.take(cells.to_physical().to_numpy()))


def by_value(cells: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Apply `convert` to a column's distinct texts, and give each row its result."""
    column = distinct(cells)
    return column.spread(convert(column.values))


def as_strings(cells: pl.Series) -> pl.Series:
    """Cells as a saved file would hold them."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    elif cells.dtype in (pl.Object, pl.Duration, pl.Binary):
        cells = pl.Series([None if c is None else _text(c) for c in cells], dtype=pl.String)
    return cells.cast(pl.String).fill_null("")


def _text(cell: object) -> str:
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def tidy(texts: pl.Series) -> pl.Series:
    """`tidy_text` of each text."""
    at = texts.str.contains(r"[^ -~]|^[ (']| $|\.0+$|^--$").arg_true()
    return (
        texts.clone().scatter(at, list(map(tidy_text, texts[at].to_list()))) if len(at) else texts
    )


def folded(texts: pl.Series) -> pl.Series:
    """`fold` of each text."""
    keys = texts.str.to_lowercase()
    unusual = texts.str.contains(r"[^ -~]|  |^ | $").arg_true()
    return keys.scatter(unusual, [fold(text) for text in texts[unusual]]) if len(unusual) else keys


def label_keys(texts: pl.Series) -> pl.Series:
    """The keys under which cells are one label."""
    return folded(tidy(texts))


def words(texts: pl.Series) -> pl.Series:
    """Texts as keywords: `Yes.`, ` yes` and full-width letters are all `yes`."""
    return label_keys(texts.str.normalize("NFKC")).str.strip_chars_end(".!")


def spelt_once(labels: pl.Series) -> pl.Series:
    """Labels as an Enum in which `mobile` stands for `Mobile` and `MOBILE` too.

    The spelling and the Enum's order follow from the set of labels alone, so that no order of rows,
    files or updates can change them.
    """
    frame = pl.DataFrame({"label": labels, "key": folded(labels)})
    spellings = frame.group_by("key").agg(pl.max("label")).sort("key")
    kind = pl.Enum(spellings["label"])
    return spellings["label"].cast(kind).gather(frame["key"].rank("dense") - 1)


def enum_labels(cells: pl.Series) -> pl.Series:
    """The labels that an Enum column may hold, in the order of their codes."""
    assert isinstance(cells.dtype, pl.Enum)
    return cells.dtype.categories
