"""Visitor features, and turning what a user says about a visitor into their states."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from struct import Struct
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from bnads.core.errors import QueryError, listed, unknown_name
from bnads.core.labels import bin_labels, fold, is_masked, typed_number
from bnads.core.states import UNKNOWN as UNKNOWN
from bnads.core.states import States, is_null, is_off_scale, off_scale_notice

if TYPE_CHECKING:
    import polars as pl

    from bnads.core.arrays import Ints

Given = Mapping[str, Any]
_PAGE = "page"
_STATE = np.dtype(np.int16)


class Feature(msgspec.Struct, frozen=True):
    """A feature and its states. A binned number has its bins, in order, as its first labels."""

    name: str
    labels: tuple[str, ...]
    edges: tuple[float, ...] = ()
    pooled: tuple[str, ...] = ()  # rare labels, or their tokens, that share the state OTHER
    knots: tuple[float, ...] = ()  # of a signal that is a number; they are its first labels

    @classmethod
    def binned(cls, name: str, edges: Iterable[float]) -> Feature:
        """A number cut at `edges`."""
        cuts = tuple(edges)
        return cls(name, bin_labels(cuts), cuts)


class Vocabulary:
    """The features that a question may give. `ignored` names are accepted and have no effect.

    The feature named by `page` may also be given as `page`.
    """

    def __init__(
        self, features: Iterable[Feature], ignored: Iterable[str] = (), page: str | None = None
    ) -> None:
        self.features, self.ignored, self.page = tuple(features), tuple(ignored), page
        self.names = tuple(feature.name for feature in self.features)
        self._states = [States(f.labels, f.pooled, f.edges, f.knots) for f in self.features]
        self.exact = dict(zip(self.names, enumerate(self._states), strict=True))  # as spelt
        self._nothing: list[float] = [UNKNOWN] * len(self.names)
        self._shape = (1, len(self.names))
        # Packing into an empty array is quicker than making one from a list.
        self._pack: Callable[..., None] = Struct(f"{len(self.names)}h").pack_into
        self._columns: dict[str, int | None] = {fold(name): None for name in self.ignored}
        self._columns |= {fold(name): i for i, name in enumerate(self.names)}
        self._aliased = page is not None and self._columns.get(_PAGE) is None
        if page is not None and self._aliased:
            if _PAGE not in self._columns:
                self.exact[_PAGE] = self.exact[page]
            self._columns[_PAGE] = self.names.index(page)

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.features, self.ignored, self.page)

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
                column, finder = self.exact[name]
                states[column] = finder[value]
        except (KeyError, TypeError, AttributeError):
            states, notices = self.find(given)
        row = np.empty(self._shape, _STATE)
        self._pack(row, 0, *states)
        return row, notices

    def find(self, given: Given) -> tuple[list[float], tuple[str, ...]]:
        """The state of each feature, however names and values are spelt, and notices."""
        if not hasattr(given, "items"):
            raise QueryError("`given` must map features to values, as in {'credit': 'good'}.")
        states: dict[int, float] = {}
        notices = []
        for name, value in given.items():
            if (column := self.column(name)) is None or self._overruled(name, given.keys()):
                notices.append(f"{name} is not a feature of this model and has no effect.")
            elif column in states:
                raise QueryError(f"The feature {self.names[column]!r} is given twice.")
            elif is_null(name, value):
                states[column] = UNKNOWN
            else:
                states[column], feature = self._states[column].find(value), self.features[column]
                if states[column] == UNKNOWN and value != "":
                    notices.append(self._unseen(name, value, feature))
                elif feature.knots and is_off_scale(typed_number(str(value)) or 0, feature.knots):
                    notices.append(off_scale_notice(f"{name}={value}", feature.knots))
        return [states.get(column, UNKNOWN) for column in range(len(self.names))], tuple(notices)

    @staticmethod
    def _unseen(name: str, value: object, feature: Feature) -> str:
        if feature.knots:
            return f"{name}={value} is not a number, so {name} is treated as unknown."
        seen = listed(label for label in feature.labels if not is_masked(label))
        return f"{name}={value} was never seen, so {name} is treated as unknown. Seen: {seen}."

    def _overruled(self, name: object, names: Iterable[object]) -> bool:
        """Whether this is some other `page`, such as an address, beside the page's own column."""
        if not self._aliased or fold(str(name)) != _PAGE:
            return False
        return any(fold(str(other)) == fold(str(self.page)) for other in names)

    def encode_table(self, visitors: pl.DataFrame) -> tuple[Ints, tuple[str, ...]]:
        """States of a table of visitors, shaped [visitor, feature]. Other columns are ignored."""
        states = np.full((visitors.height, len(self.features)), UNKNOWN, _STATE)
        return states, self.fill(states, visitors, blanks=False)

    def fill(self, states: np.ndarray, table: pl.DataFrame, *, blanks: bool) -> tuple[str, ...]:
        """Write a table's states, and give notices. With `blanks`, a null is the blank label."""
        notices = []
        for cells in table.iter_columns():
            column = self._columns.get(fold(cells.name))
            if column is not None and not self._overruled(cells.name, table.columns):
                own = self._states[column]
                states[:, column], said = own.find_all(cells, own.blank if blanks else UNKNOWN)
                notices += said
        return tuple(notices)

    def decode(self, states: Ints) -> dict[str, str]:
        """The known features of one visitor's states, shaped [feature], as labels."""
        pairs = zip(self.features, states.tolist(), strict=True)
        return {feature.name: feature.labels[state] for feature, state in pairs if state >= 0}
