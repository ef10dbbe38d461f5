"""An offer's signals as more columns of a click model, read from the networks' codes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.features import UNKNOWN, Feature, Vocabulary
from bnads.core.signals import Signals

if TYPE_CHECKING:
    import polars as pl

_ALL_HIDDEN, _ONE_HIDDEN = 0.15, 0.05  # shares of training examples


class SignalStates:
    """Translates the networks' codes, whose labels an update may change, into `own` states."""

    def __init__(self, signals: Signals, own: Sequence[Feature]) -> None:
        self._signals, self._own = signals, own
        self._columns = [signals.names.index(feature.name) for feature in own]
        self._by_label = [
            np.append(states_of(feature, signals.features[column].labels), UNKNOWN)
            for feature, column in zip(own, self._columns, strict=True)
        ]

    def __call__(self, codes: Floats) -> Ints:
        """From [..., the networks' signal] to [..., own signal]."""
        states = np.empty((*codes.shape[:-1], len(self._own)), np.int16)
        labels, numbers = _split(self._signals, codes)
        for index, column in enumerate(self._columns):
            number = numbers[..., column]
            binned = np.searchsorted(self._own[index].edges, number, side="right")
            named = self._by_label[index][labels[..., column]]
            states[..., index] = np.where(np.isnan(number), named, binned)
        return states


def states_of(feature: Feature, labels: Sequence[str]) -> Ints:
    """A click model's state for each of the networks' labels."""
    own = Vocabulary([feature])
    return np.array([own.encode({feature.name: label})[0].item() for label in labels])


def decoded(signals: Signals, codes: Floats) -> list[pl.Series]:
    """A column for each signal of `codes`, [row, signal]: its numbers, or else its labels."""
    import polars as pl

    labels, numbers = _split(signals, codes)
    return [
        pl.Series(signal.name, numbers[:, column], nan_to_null=True)
        if signal.knots
        else pl.Series(signal.name, [*signal.labels, None]).gather(labels[:, column])
        for column, signal in enumerate(signals.features)
    ]


def with_dropout(states: Ints, signals: int, rng: np.random.Generator) -> Ints:
    """Hide the last `signals` columns at random, so that an unknown one learns their average."""
    if not signals:
        return states
    hidden = rng.random((len(states), signals)) < _ONE_HIDDEN
    hidden |= rng.random((len(states), 1)) < _ALL_HIDDEN
    return np.hstack([states[:, :-signals], np.where(hidden, UNKNOWN, states[:, -signals:])])


def _split(signals: Signals, codes: Floats) -> tuple[Ints, Floats]:
    """Each code as a label's index (UNKNOWN for NaN), and as a number (NaN for a label)."""
    numbers = signals.numbers(codes)
    for column, signal in enumerate(signals.features):
        if knots := signal.knots:
            numbers[..., column] = np.interp(numbers[..., column], range(len(knots)), knots)
    return np.nan_to_num(codes, nan=UNKNOWN).astype(np.intp), numbers
