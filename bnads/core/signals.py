"""Signals: facts about one ad in one request, and their codes.

A code is a place on the signal's axis of states. A label is a whole number. A number lies between
two knots, so 1.25 is a quarter of the way from the second to the third. NaN is unknown.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnads.core.features import UNKNOWN, Feature, Given, Vocabulary
from bnads.core.labels import BLANK, as_text, typed_number

if TYPE_CHECKING:
    import polars as pl

    from bnads.core.arrays import Bools, Floats

GivenSignals = Mapping[str, Mapping[str, Any]]  # ad -> signal -> value


class Offers(NamedTuple):
    """What some requests say of a forecast's ads."""

    signals: Floats  # [request, ad, signal]: codes
    offered: Bools  # [request, ad]: an ad that is not offered is answered with 0
    standing: Floats  # [request, ad, signal]: as from `Signals.standing`, or 0


class Signals:
    """The signals that a question may give. `ignored` names are accepted and have no effect."""

    def __init__(self, features: Iterable[Feature] = (), ignored: Iterable[str] = ()) -> None:
        self.features = tuple(features)
        self._labels = Vocabulary(self.features, ignored)
        self.names = self._labels.names
        self._last_knots = np.array([len(feature.knots) - 1 for feature in self.features])

    def __len__(self) -> int:
        return len(self.features)

    def __contains__(self, name: str) -> bool:
        return name in self._labels

    def encode(self, values: Given) -> tuple[Floats, tuple[str, ...]]:
        """One offer's codes, [signal], and notices about what was given."""
        codes, rest = np.full(len(self), np.nan), {}
        for name, value in values.items():
            column = self._labels.column(name)
            knots = () if column is None else self.features[column].knots
            if knots and (number := typed_number(as_text(value))) is not None:
                codes[column] = np.interp(number, knots, range(len(knots)))
            else:
                rest[name] = value
        (states,), notices = self._labels.encode(rest)
        return np.where(states == UNKNOWN, codes, states), notices

    def encode_table(self, offers: pl.DataFrame) -> tuple[Floats, tuple[str, ...]]:
        """Codes of a table of offers, [row, signal]. Other columns are ignored.

        A blank is the label `(blank)` where the log had blanks, and otherwise unknown.
        """
        codes = np.full((offers.height, len(self)), np.nan)
        notices: dict[str, None] = {}
        for cells in offers.iter_columns():
            if cells.name in self and (column := self._labels.column(cells.name)) is not None:
                blank = BLANK if BLANK in self.features[column].labels else None
                values = cells.unique()
                coded = [self.encode({cells.name: blank if v is None else v}) for v in values]
                found = [float(code[column]) for code, _ in coded]
                codes[:, column] = cells.replace_strict(values, found).to_numpy()
                notices |= dict.fromkeys(notice for _, said in coded for notice in said)
        return codes, tuple(notices)

    def numbers(self, codes: Floats) -> Floats:
        """`codes`, [..., signal], with NaN for each that is a label."""
        return np.where(codes <= self._last_knots, codes, np.nan)

    def standing(self, codes: Floats, shown: Bools) -> Floats:
        """Each number less the mean of those shown with it, itself included; 0 for the others.

        `codes` is [request, offer, signal] and `shown` is [request, offer].
        """
        numbers = self.numbers(codes)
        known = ~np.isnan(numbers) & shown[:, :, None]
        count = np.maximum(known.sum(axis=1, keepdims=True), 1)
        mean = np.where(known, numbers, 0).sum(axis=1, keepdims=True) / count
        return np.where(known, numbers - mean, 0.0)
