"""Intervals for any smooth function of a log's sums, when earnings are rare and large.

Requests are the unit that is resampled, in closed form: the function is linearised, and each
request's pull on it is squared. That alone covers too seldom. A log that happens to lack its few
large payments has both a low estimate and a low variance. So the variance that the payments add is
taken half from the log and half from the model, and the interval is a score interval: it holds the
values that would make the log likely, given the variance that *they* imply, as Wilson's does.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from statistics import NormalDist
from types import SimpleNamespace

import msgspec
import numpy as np

from bnads.core.arrays import Floats, Ints

Z = NormalDist().inv_cdf(0.95)  # All intervals are 90%.
_MODEL_SHARE = 0.5
_STEP = 1e-30  # of the complex-step derivative, which has no rounding error

Formula = Callable[[SimpleNamespace], float]  # a ratio of sums: a log twice over gives the same


class Estimate(msgspec.Struct, frozen=True):
    """A number and its 90% interval."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.low, self.high

    def at_least(self, least: float) -> "Estimate":
        """The same, with the interval cut off where it passes the least possible value."""
        return Estimate(self.value, min(max(self.low, least), self.value), self.high)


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
    def level(self) -> float:
        """Earned over expected, after one more typical payment to each, so that it is never 0."""
        expected = self.expected.sum()
        if expected <= 0:
            return 1.0
        typical = self.expected @ self.price / expected
        return float((self.earned.sum() + typical) / (expected + typical))

    @cached_property
    def model_variance(self) -> Floats:
        """The variance of `earned` that the model implies."""
        return self.expected * self.price * (1 - self.chance)

    @cached_property
    def extra_variance(self) -> Floats:
        """What to add to the squares of rows' totals to reach the blended variance."""
        inside = np.maximum(self.earned * (self.price - self.earned / self.impressions), 0)
        seen = inside + (self.earned - self.level * self.expected) ** 2 / self.impressions
        return inside + _MODEL_SHARE * (self.level * self.model_variance - seen)


class Sums:
    """Named sums over a log's rows, and how they vary together.

    Each of `earnings` is a weight, and names the sum of weight x earned. `others` are plain sums.
    """

    def __init__(
        self, payments: Payments, earnings: Mapping[str, Floats], others: Mapping[str, Floats]
    ) -> None:
        self._payments = payments
        self._names = (*earnings, *others)
        self._weights = np.array([*earnings.values()])
        columns = [*(self._weights * payments.earned), *others.values()]
        if payments.request is None:
            units = np.array(columns)
            self._products = (units / payments.impressions) @ units.T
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
        pull = slopes[: len(self._weights)] @ self._weights  # of a unit of each row's earnings
        payments = self._payments
        variance = slopes @ self._products @ slopes + pull**2 @ payments.extra_variance
        # The variance rises with the true value, by the size of the payment that typically moves it.
        moves = np.abs(pull) @ (payments.expected * (1 - payments.chance))
        jump = (pull * np.abs(pull)) @ payments.model_variance / moves if moves else 0.0
        shift = Z**2 * jump / 2
        half = sqrt(Z**2 * (max(variance, 0) + bias**2) + shift**2)
        value = self.value(formula)
        return Estimate(value, float(value + shift - half), float(value + shift + half))

    def _apply(self, formula: Formula, totals: Floats) -> complex:
        return formula(SimpleNamespace(**dict(zip(self._names, totals, strict=True))))
