"""Signals: facts about one ad in one request, and their codes.

A code is a place on the signal's axis of states. A label is a whole number. A number lies between
two knots, so 1.25 is a quarter of the way from the second to the third. NaN is unknown.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import nan
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnads.core.errors import QueryError, unknown_name
from bnads.core.features import UNKNOWN, Feature, Given, Vocabulary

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
        self._nothing = [nan] * len(self.names)
        self._last_knots = np.array([len(feature.knots) - 1 for feature in self.features])

    def __len__(self) -> int:
        return len(self.features)

    def __contains__(self, name: str) -> bool:
        return name in self._labels

    def encode(self, values: Given) -> tuple[Floats, tuple[str, ...]]:
        """One offer's codes, [signal], and notices about what was given."""
        codes, exact = self._nothing.copy(), self._labels.exact
        notices: tuple[str, ...] = ()
        try:
            for name, value in values.items():  # The ad server's hot path.
                column, states = exact[name]
                codes[column] = states[value]
        except (KeyError, TypeError, AttributeError):
            if not hasattr(values, "items"):
                example = "{'gold': {'apr': 19.9}}"
                raise QueryError(f"Give each ad's signals by name, as in {example}.") from None
            for name in (name for name in values if str(name) not in self):
                raise QueryError(unknown_name("signal", name, self.names)) from None
            codes, notices = self._labels.find(values)
        if UNKNOWN in codes:
            codes = [nan if code == UNKNOWN else code for code in codes]
        return np.array(codes, np.float64), notices

    def encode_table(self, offers: pl.DataFrame) -> tuple[Floats, tuple[str, ...]]:
        """Codes of a table of offers, [row, signal]. Other columns are ignored.

        A blank is the label `(blank)` where the log had blanks, and otherwise unknown.
        """
        codes = np.full((offers.height, len(self)), np.nan)
        notices = self._labels.fill(codes, offers, blanks=True)
        codes[codes == UNKNOWN] = nan
        return codes, notices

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
