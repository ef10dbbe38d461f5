"""A log's columns as a model's inputs: labels of any number, ids, and numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from bnads.challengers.layers import Array
from bnads.core.arrays import Ints
from bnads.core.features import Feature
from bnads.core.labels import BLANK, bin_labels, fold

if TYPE_CHECKING:
    import polars as pl

_MAX_LABELS = 30_000  # of one column; states are 16-bit
_MIN_ROWS = 3  # in a column with more labels than _FEW_LABELS, rarer ones share an embedding
_FEW_LABELS = 255
_QUANTILES = 64  # the resolution at which a number's rank is read


class Columns(msgspec.Struct, frozen=True):
    """For every state of every column, its embedding's row and its value.

    A number has the embedding of its bin and, as its value, its rank in the log.
    """

    features: tuple[Feature, ...]
    first: np.ndarray  # [column]: where its state 0 is in `row` and `value`; UNKNOWN is just before
    row: np.ndarray
    value: np.ndarray

    @property
    def rows(self) -> int:
        """How many embeddings the columns need."""
        return int(self.row.max(initial=0)) + 1

    def embed(self, states: Ints) -> tuple[Array, Array]:
        """The `labels` and `values` of Inputs, for states of the first columns, [..., column]."""
        slots = self.first[: states.shape[-1]] + states
        return self.row[slots], self.value[slots]


def learn_columns(visitors: pl.DataFrame, edges: Mapping[str, Sequence[float]]) -> Columns:
    """Code every column. Those in `edges` are numbers, cut there into bins."""
    features, first = [], []
    row: list[int] = []
    value: list[float] = []
    for cells in visitors.iter_columns():
        if cells.name in edges:
            feature, rows, values = _number(cells, edges[cells.name])
        else:
            feature = Feature(cells.name, _common_labels(cells))
            rows, values = list(range(len(feature.labels))), [0.0] * len(feature.labels)
        unknown = max(row, default=-1) + 1
        features.append(feature)
        first.append(len(row) + 1)
        row += [unknown, *(unknown + 1 + own for own in rows)]
        value += [0.0, *values]
    tables = np.array(first, np.int32), np.array(row, np.int32), np.array(value, np.float32)
    return Columns(tuple(features), *tables)


def _common_labels(cells: pl.Series) -> tuple[str, ...]:
    seen = cells.cast(str).drop_nulls().rename("label").value_counts()
    if seen.height > _FEW_LABELS:
        seen = seen.filter(seen["count"] >= _MIN_ROWS)
    labels = seen.sort("count", "label", descending=[True, False])["label"].head(_MAX_LABELS)
    return tuple({fold(label): label for label in labels}.values())


def _number(cells: pl.Series, edges: Sequence[float]) -> tuple[Feature, list[int], list[float]]:
    """Fine bins, then the given bins by name (a query may use them), then the blank."""
    numbers = np.sort(cells.cast(float, strict=False).drop_nulls().to_numpy())
    quantiles = numbers[:: max(len(numbers) // _QUANTILES, 1)][1:]
    fine = sorted({float(f"{edge:.10g}") for edge in quantiles} | set(edges))
    states: dict[str, tuple[int, float]] = {}
    for cuts in (fine, edges):
        below = np.r_[0, np.searchsorted(numbers, cuts) / max(len(numbers), 1), 1]
        bins = np.r_[0, np.searchsorted(edges, cuts, side="right")]
        ranks = below[:-1] + below[1:] - 1
        states |= zip(
            bin_labels(cuts), zip(bins.tolist(), ranks.tolist(), strict=True), strict=True
        )
    states[BLANK] = (len(edges) + 1, 0.0)
    rows, values = zip(*states.values(), strict=True)
    return Feature(cells.name, tuple(states), tuple(fine)), list(rows), list(values)
