"""Each ad's level: the general level, its advertiser's and category's, and its own."""

from collections.abc import Sequence

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.learning.likelihood import Likelihood
from bnads.learning.priors import StagePrior
from bnads.learning.shrinkage import LevelPrior, learn_variance

MAX_STEP = 1.5  # in log-odds: Newton's step is not to be trusted further
_PRIOR_ADS = 3.0  # ads that the expected spread of levels is worth


def sum_by(group: Ints, values: Floats) -> Floats:
    """Sums of `values` by group. Group -1, of rows that have none, comes last and sums to zero."""
    sums = np.zeros((group.max(initial=-1) + 2, *values.shape[1:]))
    np.add.at(sums, group, values)
    sums[-1] = 0
    return sums


class Levels:
    """Normal levels around a mean that is pooled within each of `groups`, [row]."""

    def __init__(self, likelihood: Likelihood, prior: StagePrior, groups: Sequence[Ints]) -> None:
        self._likelihood, self._prior = likelihood, prior
        self._groups = groups
        self._offsets = [sum_by(group, np.zeros(likelihood.rows)) for group in groups]
        self._usual = [prior.ad_sd**2, *[(prior.ad_sd / 2) ** 2] * len(groups)]
        self._variances = list(self._usual)
        self.mean = np.zeros(likelihood.rows)
        self.own_variance = self.shared_variance = np.zeros(likelihood.rows)

        yes, trials = likelihood.yes, likelihood.trials
        worth = 1 / prior.level_sd**2
        rate = (yes.sum() + worth * (1 + np.exp(prior.level))) / (
            trials.sum() + worth * (2 + 2 * np.cosh(prior.level))
        )
        start = np.clip((yes + 1) / (trials + 1 / rate), 1e-12, 1 - 1e-3)
        self._general = float(np.log(rate / (1 - min(rate, 1 - 1e-3))))
        self._expected = np.full(likelihood.rows, self._general)
        self.move(np.log(start / (1 - start)))

    def move(self, change: Floats) -> None:
        """Add `change` to the levels."""
        self.mean = self.mean + change
        self._likelihood.shift(None, change[:, None])

    def holding(self) -> LevelPrior:
        """All that bears on the levels, apart from the cells that also bear on features."""
        gradient, curvature = self._likelihood.loose_slopes()
        precision = 1 / self._variances[0]
        return LevelPrior(
            gradient + (self._expected - self.mean) * precision, curvature + precision
        )

    def update(self) -> None:
        """One Newton step for the levels, and for all that they are pooled by."""
        tight, loose = self._likelihood.slopes(None), self._likelihood.loose_slopes()
        curvature = tight[1][:, 0] + loose[1]
        gradient = tight[0][:, 0] + loose[0] + curvature * (self.mean - self._expected)
        carry = 1 / (1 + curvature * self._variances[0])
        precision = curvature * carry

        general_variance = 1 / (precision.sum() + self._prior.level_sd**-2)
        back = (self._prior.level - self._general) / self._prior.level_sd**2
        step = np.clip(((gradient * carry).sum() + back) * general_variance, -MAX_STEP, MAX_STEP)
        self._general += step
        moved, inherited = np.full_like(gradient, step), np.zeros_like(gradient)
        for index, group in enumerate(self._groups):
            slope = (gradient - curvature * moved) * carry
            change, variance = self._update_group(index, slope, precision)
            moved += change[group]
            inherited += variance[group]
        self._expected = self._expected + moved
        gradient -= curvature * moved

        self._learn(0, gradient, curvature)
        variance = 1 / (curvature + 1 / self._variances[0])
        self.move(np.clip(self._expected + gradient * variance - self.mean, -MAX_STEP, MAX_STEP))
        self.own_variance = variance + carry**2 * inherited
        self.shared_variance = carry**2 * general_variance

    def _update_group(self, index: int, slope: Floats, precision: Floats) -> tuple[Floats, Floats]:
        group, before = self._groups[index], self._offsets[index]
        curvature = sum_by(group, precision)
        gradient = sum_by(group, slope) + curvature * before
        self._learn(index + 1, gradient, curvature)
        variance = 1 / (curvature + 1 / self._variances[index + 1])
        self._offsets[index] = gradient * variance
        return self._offsets[index] - before, variance

    def _learn(self, index: int, gradient: Floats, curvature: Floats) -> None:
        self._variances[index] = learn_variance(
            self._variances[index], gradient, curvature, self._usual[index], _PRIOR_ADS
        )
