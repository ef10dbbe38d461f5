"""Five estimates of what a target policy would earn per request, from another policy's log.

A row's weight is the target's chance of its ad and placement over the logged policy's.
"""

from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.evaluation.intervals import Estimate, Formula, Payments, Sums, Z

DEFAULT = "dr-shrunk"
ESTIMATORS: dict[str, Formula] = {
    "direct": lambda s: s.direct / s.requests,
    "ips": lambda s: s.earned_weighted / s.requests,
    "snips": lambda s: s.earned_weighted / s.impressions_weighted * s.slots / s.requests,
    "dr": lambda s: (s.direct + s.earned_weighted - s.expected_weighted) / s.requests,
    # The correction is a ratio, so an error that the model makes throughout, as when an optimizer
    # picks its overestimates, is removed in full however much the weights are shrunk.
    DEFAULT: lambda s: s.direct * s.earned_shrunk / s.expected_shrunk / s.requests,
}
MODEL_ERROR = 0.3  # the relative error assumed of the model, where no logged row checks it
_MOST_MOVE = 2 / 3  # of the way to an end of the interval
_CAPS_PER_DOUBLING = 4
_USUAL = 0.95  # the share of matching impressions whose weights are taken not to be extreme


def logged_value(sums: SimpleNamespace) -> float:
    """What the logged policy earned per request."""
    return sums.earned / sums.requests


def _track_record(payments: Payments, ad: Ints) -> tuple[float, Floats]:
    """What was earned over what the model expected, on every row unweighted: in all, and [ad].

    Each ad's ratio is drawn toward the overall one as far as chance explains their differences.
    """
    columns = payments.earned * (payments.expected > 0), payments.expected, payments.variance
    earned, expected, variance = (np.bincount(ad, column) for column in columns)
    overall, scale = earned.sum() / expected.sum(), np.where(expected > 0, expected, 1.0)
    misses, noise = earned / scale - overall, overall * variance / scale**2
    spread = np.average(misses**2 - noise, weights=expected)
    return overall, overall + misses * (spread / (spread + noise) if spread > 0 else 0.0)


@dataclass(frozen=True, eq=False)
class Sample:
    """A log as the estimators see it. Arrays are [row]."""

    payments: Payments
    requests: Floats  # the part of a request that a row is: a third, in a slate of three
    weight: Floats
    direct: Floats  # what the model expects the target's slate to earn from the row's visitor
    slots: Floats  # how many ads the target shows that visitor
    ad: Ints

    def value(self, estimator: str) -> Estimate | None:
        """Revenue per request; None if the estimator needs matching rows and there are none."""
        value = self._estimate(estimator, relative=False)
        if value is None or estimator != DEFAULT:
            return value
        return value._replace(value=value.value + self._toward_model)

    def lift(self, estimator: str) -> Estimate | None:
        """Revenue over the logged policy's, less 1. The log must have earned something."""
        lift = self._estimate(estimator, relative=True)
        if lift is None or estimator != DEFAULT:
            return lift
        return lift._replace(value=lift.value + self._toward_model / self.logged.value)

    @cached_property
    def logged(self) -> Estimate:
        """What the logged policy earned per request."""
        return self._sums.estimate(logged_value).at_least(0)

    @property
    def mean_slots(self) -> float:
        """Ads in the target's mean slate."""
        return self._sums.value(lambda s: s.slots / s.requests)

    @cached_property
    def mean_weight(self) -> Estimate:
        """1 in expectation, less the share of the target that the logged policy never shows."""
        if not self.mean_slots:
            return Estimate(1.0, 1.0, 1.0)
        return self._sums.estimate(lambda s: s.impressions_weighted / s.slots)

    @cached_property
    def unchecked(self) -> float:
        """The share of the model's forecast that the shrunk weights leave unchecked."""
        forecast = self._sums.value(lambda s: s.direct)
        return max(1 - self._sums.value(lambda s: s.expected_shrunk) / (forecast or 1), 0.0)

    def effective_size(self, weight: Floats) -> float:
        """How many unweighted impressions would be as informative as these weighted ones."""
        impressions = self.payments.impressions
        return float((weight @ impressions) ** 2 / (weight**2 @ impressions or 1))

    @cached_property
    def shrunk(self) -> Floats:
        """Weights capped where variance plus squared bias is least. No outcome sways the cap.

        The bias is taken at its worst: what the cap leaves unchecked may be wholly wrong.
        """
        matched = np.flatnonzero(self.weight * self.payments.expected)
        if not len(matched):
            return self.weight
        weight = self.weight[matched]
        rung = np.ceil(np.log2(weight / weight.min()) * _CAPS_PER_DOUBLING).astype(np.intp)
        caps = weight.min() * 2 ** (np.arange(rung.max() + 1) / _CAPS_PER_DOUBLING)

        def capped_sum(power: int, column: Floats) -> Floats:
            """The sum of min(weight, cap) ** power x column, for each cap."""
            below = np.bincount(rung, weight**power * column[matched]).cumsum()
            plain = np.bincount(rung, column[matched]).cumsum()
            return below + caps**power * (plain[-1] - plain)

        checked = capped_sum(1, self.payments.expected)
        variance = capped_sum(2, self.payments.variance) / checked**2
        # Propensities that are all too small would otherwise make any cap look harmless.
        below = np.bincount(rung, self.payments.impressions[matched]).cumsum()
        whole = max(self.direct @ self.requests, checked[(below < _USUAL * below[-1]).sum()])
        bias = np.maximum(1 - checked / whole, 0)
        return np.minimum(self.weight, caps[np.argmin(variance + bias**2)])

    @cached_property
    def _toward_model(self) -> float:
        """How far the default moves toward the model's forecast, as its track record corrects it.

        It moves more, the noisier the log's estimate is. The interval stays where the log put it,
        and the move stays well inside the interval.
        """
        payments, logged = self.payments, self.logged.value
        value = self._estimate(DEFAULT, relative=False)
        lift = self._estimate(DEFAULT, relative=True) if logged > 0 else None
        if value is None or lift is None:
            return 0.0
        overall, ratios = _track_record(payments, self.ad)
        matched = self.shrunk * payments.expected
        ratio = np.average(ratios[self.ad], weights=matched)
        contrast = self.shrunk / matched.sum() - 1 / payments.expected.sum()
        noise = contrast**2 @ payments.variance
        shrinkage = noise / (noise + overall * MODEL_ERROR**2) if noise else 0.0
        move = shrinkage * (ratio * self._sums.value(ESTIMATORS["direct"]) - value.value)
        down = max(value.low - value.value, (lift.low - lift.value) * logged)
        up = min(value.high - value.value, (lift.high - lift.value) * logged)
        return float(np.clip(move, _MOST_MOVE * down, _MOST_MOVE * up))

    @cached_property
    def _sums(self) -> Sums:
        payments, weight = self.payments, self.weight
        return Sums(
            payments,
            earnings={
                "earned": np.ones_like(weight),
                "earned_weighted": weight,
                "earned_shrunk": self.shrunk,
            },
            others={
                "requests": self.requests,
                "slots": self.slots * self.requests,
                "direct": self.direct * self.requests,
                "impressions_weighted": weight * payments.impressions,
                "expected_weighted": weight * payments.expected,
                "expected_shrunk": self.shrunk * payments.expected,
            },
        )

    def _estimate(self, estimator: str, *, relative: bool) -> Estimate | None:
        def formula(sums: SimpleNamespace) -> float:
            value = ESTIMATORS[estimator](sums)
            return value / logged_value(sums) - 1 if relative else value

        least = -1.0 if relative else 0.0
        if estimator == "direct":
            return self._around_forecast(self._sums.value(formula), relative).at_least(least)
        if self._sums.value(lambda s: s.expected_shrunk) == 0:
            return None
        bias = 0.0
        if estimator == DEFAULT:
            bias = MODEL_ERROR * self.unchecked * (self._sums.value(formula) - least)
        return self._sums.estimate(formula, bias=bias).at_least(least)

    def _around_forecast(self, value: float, relative: bool) -> Estimate:
        """Only the log can say how wrong the model is, so this stretches the default's interval."""
        margin = Z * MODEL_ERROR * self.unchecked * (value + relative)
        checked = self._estimate(DEFAULT, relative=relative) or Estimate(value, value, value)
        return Estimate(value, min(value - margin, checked.low), max(value + margin, checked.high))
