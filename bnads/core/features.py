"""Visitor features, and turning what a user says about a visitor into their states."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from struct import Struct
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from bnads.core.errors import QueryError, listed, unknown_name
from bnads.core.labels import BLANK, OTHER, as_number, as_text, bin_labels, fold, typed_number

if TYPE_CHECKING:
    import polars as pl

    from bnads.core.arrays import Ints

Given = Mapping[str, Any]
UNKNOWN = -1  # the state of a feature that is summed over
_STATE = np.dtype(np.int16)


class Feature(msgspec.Struct, frozen=True):
    """A feature and its states. A binned number has its bins, in order, as its first labels."""

    name: str
    labels: tuple[str, ...]
    edges: tuple[float, ...] = ()
    pooled: tuple[str, ...] = ()  # rare labels that share the state OTHER
    knots: tuple[float, ...] = ()  # of a signal that is a number; they are its first labels

    @classmethod
    def binned(cls, name: str, edges: Iterable[float]) -> Feature:
        """A number cut at `edges`."""
        cuts = tuple(edges)
        return cls(name, bin_labels(cuts), cuts)


class _States(dict[object, int]):
    """One feature's states. Indexing takes a label as spelt, a number to bin, or None."""

    def __init__(self, feature: Feature) -> None:
        self.edges = feature.edges
        spelt = {label: state for state, label in enumerate(feature.labels)}
        spelt |= dict.fromkeys(feature.pooled, spelt.get(OTHER, UNKNOWN))
        super().__init__([*spelt.items(), (None, UNKNOWN)])
        self.folded = {fold(label): state for label, state in spelt.items()}
        if BLANK in spelt:
            self.folded[""] = spelt[BLANK]
        self.numeric: dict[float | None, int] = {}
        for label, state in spelt.items():
            number = as_number(label)  # "1" and "01" are distinct, so the number 1.0 is neither
            self.numeric[number] = state if self.numeric.get(number, state) == state else UNKNOWN
        self.numeric[None] = UNKNOWN

    def __missing__(self, value: object) -> int:
        if self.edges and (type(value) is int or (type(value) is float and isfinite(value))):
            return bisect_right(self.edges, value)
        raise KeyError(value)

    def find(self, value: object) -> int:
        """The state of any value but a null, however it is spelt; UNKNOWN if there is none."""
        text = as_text(value)
        if (state := self.folded.get(fold(text))) is not None:
            return state
        if self.edges:
            number = typed_number(text)
            return UNKNOWN if number is None else bisect_right(self.edges, number)
        if re.match(r"\s*0\d", text):
            return UNKNOWN
        return self.numeric.get(as_number(value), UNKNOWN)


class Vocabulary:
    """The features that a question may give. `ignored` names are accepted and have no effect."""

    def __init__(self, features: Iterable[Feature], ignored: Iterable[str] = ()) -> None:
        self.features = tuple(features)
        self.ignored = tuple(ignored)
        self.names = tuple(feature.name for feature in self.features)
        self._states = [_States(feature) for feature in self.features]
        self._exact = dict(zip(self.names, enumerate(self._states), strict=True))
        self._nothing, self._shape = [UNKNOWN] * len(self.names), (1, len(self.names))
        # Packing into an empty array is quicker than making one from a list.
        self._pack: Callable[..., None] = Struct(f"{len(self.names)}h").pack_into
        self._columns: dict[str, int | None] = {fold(name): None for name in self.ignored}
        self._columns |= {fold(name): i for i, name in enumerate(self.names)}

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.features, self.ignored)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._columns

    def column(self, name: object) -> int | None:
        """A feature's index; None for an ignored name; an error for an unknown one."""
        try:
            return self._columns[fold(str(name))]
        except KeyError:
            raise QueryError(unknown_name("feature", name, self.names)) from None

    def encode(self, given: Given) -> tuple[Ints, tuple[str, ...]]:
        """One visitor's states, shaped [1, feature], and notices about what was given."""
        states = self._nothing.copy()
        notices: tuple[str, ...] = ()
        try:
            for name, value in given.items():  # The ad server's hot path.
                column, finder = self._exact[name]
                states[column] = finder[value]
        except (KeyError, TypeError, AttributeError):
            states, notices = self._encode_loosely(given)
        row = np.empty(self._shape, _STATE)
        self._pack(row, 0, *states)
        return row, notices

    def _encode_loosely(self, given: Given) -> tuple[list[int], tuple[str, ...]]:
        if not hasattr(given, "items"):
            raise QueryError("`given` must map features to values, as in {'credit': 'good'}.")
        states: dict[int, int] = {}
        notices = []
        for name, value in given.items():
            if (column := self.column(name)) is None:
                notices.append(f"{name} is not a feature of this model and has no effect.")
            elif column in states:
                raise QueryError(f"The feature {self.names[column]!r} is given twice.")
            elif _is_null(name, value):
                states[column] = UNKNOWN
            else:
                states[column] = self._states[column].find(value)
                if states[column] == UNKNOWN and value != "":
                    notices.append(
                        f"{name}={value} was never seen, so {name} is treated as unknown. "
                        f"Seen: {listed(self.features[column].labels)}."
                    )
        return [states.get(column, UNKNOWN) for column in range(len(self.names))], tuple(notices)

    def encode_table(self, visitors: pl.DataFrame) -> tuple[Ints, tuple[str, ...]]:
        """States of a table of visitors, shaped [visitor, feature]. Other columns are ignored."""
        import polars as pl

        states = np.full((visitors.height, len(self.features)), UNKNOWN, np.int16)
        notices = []
        for cells in visitors.iter_columns():
            if (column := self._columns.get(fold(cells.name))) is None:
                continue
            if cells.dtype.is_nested() or cells.dtype == pl.Object:
                raise QueryError(f"The column {cells.name!r} must hold one value a visitor.")
            if not cells.dtype.is_numeric():
                cells = cells.cast(pl.String)
            values = [v for v in cells.unique().sort() if not _is_null(cells.name, v)]
            found = [self._states[column].find(value) for value in values]
            if values:
                states[:, column] = cells.replace_strict(
                    values, found, default=UNKNOWN, return_dtype=pl.Int16
                ).to_numpy()
            unseen = [v for v, s in zip(values, found, strict=True) if s == UNKNOWN and v != ""]
            if unseen:
                notices.append(f"{cells.name}: never seen, so unknown: {listed(unseen)}.")
        return states, tuple(notices)

    def decode(self, states: Ints) -> dict[str, str]:
        """The known features of one visitor's states, shaped [feature], as labels."""
        pairs = zip(self.features, states.tolist(), strict=True)
        return {feature.name: feature.labels[state] for feature, state in pairs if state >= 0}


def _is_null(name: object, value: object) -> bool:
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise QueryError(f"{name} must be one value, not a {type(value).__name__}.")
    # NaN and NaT differ from themselves; pandas' NA answers with itself.
    return value is None or ((value != value) is not False and (value != value) is not np.False_)
