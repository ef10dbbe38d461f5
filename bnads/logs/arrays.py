"""A frame of a log's rows or cells as NumPy arrays, with its ads and placements numbered."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from bnads.core.arrays import Floats, Ints
from bnads.core.distinct import distinct_rows
from bnads.core.labels import fold
from bnads.core.limits import MAX_SLATE
from bnads.core.placements import Placement


def factorize(column: pl.Series) -> tuple[list[Any], Ints]:
    """A column's distinct values, in no set order, and each row's index among them.

    The column holds labels or small whole numbers, none of them null or negative. Their physical
    codes index a table, which is several times as fast as hashing or sorting.
    """
    if column.dtype == pl.String:
        column = column.cast(pl.Enum(column.unique()))
    physical = column.to_physical().to_numpy().astype(np.intp)
    row_of = np.full(physical.max(initial=-1) + 1, -1)
    row_of[physical] = np.arange(len(physical))
    index = np.cumsum(row_of >= 0, dtype=np.int32) - 1
    return column.gather(row_of[row_of >= 0]).to_list(), index[physical]


class RowArrays:
    """`Rows.frame`, `History.rows` or `History.cells`. Arrays are [row] unless they say otherwise.

    `ads` and `placements` get a number whether or not the frame has them. Each array is computed
    on first use.
    """

    def __init__(
        self,
        frame: pl.DataFrame,
        stages: Sequence[str],
        ads: Iterable[str] = (),
        placements: Iterable[Placement] = (),
    ) -> None:
        self.frame, self.stages = frame, tuple(stages)
        self._given_ads, self._given_placements = tuple(ads), tuple(placements)

    @cached_property
    def impressions(self) -> Floats:
        return self.frame["impressions"].to_numpy()

    @cached_property
    def ad_count(self) -> Ints:
        return self.frame["ad_count"].to_numpy()

    @cached_property
    def position(self) -> Ints:
        return self.frame["position"].to_numpy()

    @property
    def names(self) -> tuple[str, ...]:
        """The given ads in their order, then the frame's other ads sorted by their folded names."""
        return self._ads[0]

    @property
    def ad(self) -> Ints:
        """Indexes of `names`."""
        return self._ads[1]

    @property
    def placements(self) -> tuple[Placement, ...]:
        """The given placements and the frame's, sorted."""
        return self._placements[0]

    @property
    def placement(self) -> Ints:
        """Indexes of `placements`."""
        return self._placements[1]

    @cached_property
    def request(self) -> Ints:
        """Requests numbered from 0 as they first appear. A row with no id is its own request."""
        rows = np.arange(self.frame.height)
        if "request" not in self.frame or not (ids := self.frame["request"]).count():
            return rows
        alone = [np.where(ids.is_null().to_numpy(), rows, -1)] if ids.has_nulls() else []
        return distinct_rows(ids, *alone)[1]

    @cached_property
    def reached(self) -> Floats:
        """How many got to each depth, [depth, row]: impressions first, then each stage's events."""
        events = (self.frame[f"yes:{stage}"].to_numpy() for stage in self.stages)
        return np.array([self.impressions, *events], np.float64)

    @cached_property
    def pending(self) -> Floats:
        """How many reached each stage and have no outcome in it yet, [stage, row]."""
        return np.array([self.frame[f"pending:{s}"].to_numpy() for s in self.stages], np.float64)

    @cached_property
    def _ads(self) -> tuple[tuple[str, ...], Ints]:
        logged, code = factorize(self.frame["ad"])
        keys = [fold(name) for name in logged]
        spelling = {fold(name): name for name in self._given_ads}
        for key, name in sorted(zip(keys, logged, strict=True)):
            spelling.setdefault(key, name)
        return tuple(spelling.values()), _indexes(keys, spelling)[code]

    @cached_property
    def _placements(self) -> tuple[tuple[Placement, ...], Ints]:
        span = MAX_SLATE + 1
        keys, code = factorize(
            self.frame["ad_count"].cast(pl.Int32) * span + self.frame["position"]
        )
        logged = [Placement(*divmod(key, span)) for key in keys]
        placements = tuple(sorted({*logged, *self._given_placements}))
        return placements, _indexes(logged, placements)[code]


def _indexes(values: Iterable[Any], among: Iterable[Any]) -> Ints:
    index = {value: number for number, value in enumerate(among)}
    return np.array([index[value] for value in values], np.int32)
