"""Intervals for any smooth function of a log's sums, when payments are rare and large.

The variance is the delta method's, clustered by request. A normal interval from that variance
covers too seldom, because a log that happens to lack its few large payments has both a low estimate
and a low variance. So, as in Wilson's interval for a rate, each end uses the variance that would
hold if that end were the truth. How fast it grows is set by the size of the payments, which the
model knows even when the log holds none.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from statistics import NormalDist
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from bnads.core.arrays import Floats, Ints

Z = NormalDist().inv_cdf(0.95)  # All intervals are 90%.
_SKEW = (2 * Z**2 + 1) / 6  # Wilson's z²/2, less the Cornish-Fisher term for the sum's own skew
_STEP = 1e-30  # of the complex-step derivative, which has no rounding error

Formula = Callable[[SimpleNamespace], float]  # a ratio of sums: a log twice over gives the same


class Estimate(NamedTuple):
    """A number and its 90% interval."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.low, self.high

    def at_least(self, least: float) -> "Estimate":
        """The same, with the interval cut off where it passes the least possible value."""
        return self._replace(low=min(max(self.low, least), self.value))


@dataclass(frozen=True, eq=False)
class Payments:
    """What each row of a log earned, and what a model expected of it. Arrays are [row]."""

    impressions: Floats
    earned: Floats
    price: Floats  # of one paid event
    chance: Floats  # of a paid event, per impression
    request: Ints | None = None  # None when unknown: each impression then stands alone

    @cached_property
    def expected(self) -> Floats:
        """The model's forecast of `earned`."""
        return self.impressions * self.price * self.chance

    @cached_property
    def at_risk(self) -> Floats:
        """`expected`, less what is certain: an ad that pays on the impression has none."""
        return self.expected * (1 - self.chance)

    @cached_property
    def variance(self) -> Floats:
        """The variance of `earned`, if the model is right."""
        return self.at_risk * self.price

    @cached_property
    def scatter(self) -> Floats:
        """The squared differences among the impressions of a count row, which its total hides."""
        return np.maximum(self.earned * (self.price - self.earned / self.impressions), 0)


class Sums:
    """Named sums over a log's rows, and how they vary together.

    Each of `earnings` is a weight, and names the sum of weight x earned. `others` are plain sums.
    """

    def __init__(
        self, payments: Payments, earnings: Mapping[str, Floats], others: Mapping[str, Floats]
    ) -> None:
        self._payments = payments
        self._names = (*earnings, *others)
        self._weights = weights = np.array([*earnings.values()])
        columns = [*(weights * payments.earned), *others.values()]
        if payments.request is None:
            units = np.array(columns)
            self._products = (units / payments.impressions) @ units.T
            self._products[: len(weights), : len(weights)] += weights * payments.scatter @ weights.T
        else:
            units = np.array([np.bincount(payments.request, column) for column in columns])
            self._products = units @ units.T
        self._totals = units.sum(axis=1)

    def value(self, formula: Formula) -> float:
        """The formula, on this log."""
        return float(self._apply(formula, self._totals))

    def estimate(self, formula: Formula, *, bias: float = 0.0) -> Estimate:
        """The formula with its interval. `bias` is the size of an error that the log cannot see."""
        steps = self._totals + 1j * _STEP * np.eye(len(self._totals))
        slopes = np.array([self._apply(formula, step).imag for step in steps]) / _STEP
        variance = max(slopes @ self._products @ slopes, 0) + bias**2
        influence = slopes[: len(self._weights)] @ self._weights  # of a unit of each row's earnings
        value, shift = self.value(formula), _SKEW * self._jump(influence)
        half = sqrt(Z**2 * variance + shift**2)
        return Estimate(value, min(value + shift - half, value), max(value + shift + half, value))

    def _jump(self, influence: Floats) -> float:
        """The signed size of the payments that make the variance.

        In a lift, a few rows raise it much and many lower it a little, so each side is sized alone.
        """
        sides = np.maximum(influence, 0), np.maximum(-influence, 0)
        variances = [side**2 @ self._payments.variance for side in sides]
        means = [side @ self._payments.at_risk for side in sides]
        up, down = (v**2 / (mean or 1) for v, mean in zip(variances, means, strict=True))
        return float((up - down) / (sum(variances) or 1))

    def _apply(self, formula: Formula, totals: Floats) -> Any:
        return formula(SimpleNamespace(**dict(zip(self._names, totals, strict=True))))
