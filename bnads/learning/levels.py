"""Each ad's level: the general level, its advertiser's and category's, and its own."""

from collections.abc import Sequence

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.learning.likelihood import LEVEL_BLOCK, Likelihood
from bnads.learning.priors import StagePrior
from bnads.learning.shrinkage import LevelPrior, learn_variance

MAX_STEP = 1.5  # in log-odds: Newton's step is not to be trusted further


def sum_by(group: Ints, values: Floats) -> Floats:
    """Sums of `values` by group. Group -1, of rows that have none, comes last and sums to zero."""
    sums = np.zeros((group.max(initial=-1) + 2, *values.shape[1:]))
    np.add.at(sums, group, values)
    sums[-1] = 0
    return sums


class Levels:
    """Normal levels, [row], around a mean that is pooled within each of `groups`.

    `gradient` and `precision` are what each row's data say of that mean.
    """

    def __init__(self, likelihood: Likelihood, prior: StagePrior, groups: Sequence[Ints]) -> None:
        self._likelihood, self._prior, self._groups = likelihood, prior, groups
        self.mean, self.gradient, self.precision = np.zeros((3, likelihood.rows))
        self._offsets = [sum_by(group, self.mean) for group in groups]
        self._usual = [prior.ad_sd**2, *[(prior.ad_sd / 2) ** 2] * len(groups)]
        self._spreads = list(self._usual)  # variances: of the rows' own levels, then each group's
        self._carry, self._kin_variance = np.ones(likelihood.rows), np.zeros(likelihood.rows)
        self._general_variance = prior.level_sd**2

        # Start from the raw rates, with the prior as a few pseudo-trials.
        yes, no = likelihood.yes, np.maximum(likelihood.trials - likelihood.yes, 0)
        odds, worth = np.exp(prior.level), prior.level_sd**-2
        odds = (yes.sum() + worth * (1 + odds)) / (no.sum() + worth * (1 + 1 / odds))
        self._general = float(np.log(odds))
        self._expected = np.full(likelihood.rows, self._general)
        self.move(np.log((yes + 1 + odds) / (no + 1 + 1 / odds)))

    def move(self, change: Floats) -> None:
        """Add `change` to the levels."""
        self.mean = self.mean + change
        self._likelihood.shift_levels(change)

    def expect(self, change: Floats) -> None:
        """Add `change` to the levels' prior mean."""
        self._expected = self._expected + change

    def holding(self) -> LevelPrior:
        """All that bears on the levels, apart from the cells that also bear on features."""
        gradient, curvature = self._likelihood.loose_slopes()
        back = (self._expected - self.mean) / self._spreads[0]
        return LevelPrior(gradient + back, curvature + 1 / self._spreads[0])

    def variances(self, guided: Floats) -> tuple[Floats, Floats]:
        """Of each row's own error and the shared one. `guided` is that of what `expect` added."""
        own = self._carry * self._spreads[0] + self._carry**2 * (self._kin_variance + guided)
        return own, self._carry**2 * self._general_variance

    def update(self) -> None:
        """One Newton step for the levels, and for all that they are pooled by."""
        tight, loose = self._likelihood.slopes(LEVEL_BLOCK), self._likelihood.loose_slopes()
        curvature = tight[1][:, 0] + loose[1]
        gradient = tight[0][:, 0] + loose[0] + curvature * (self.mean - self._expected)
        carry = 1 / (1 + curvature * self._spreads[0])
        moved = self._update_pooled(gradient * carry, curvature * carry)
        self.expect(moved)
        gradient -= curvature * moved

        self._learn(0, gradient, curvature)
        self._carry = 1 / (1 + curvature * self._spreads[0])
        self.gradient, self.precision = gradient * self._carry, curvature * self._carry
        wanted = self._expected + self.gradient * self._spreads[0]
        self.move(np.clip(wanted - self.mean, -MAX_STEP, MAX_STEP))

    def _update_pooled(self, gradient: Floats, precision: Floats) -> Floats:
        """Update the general level and each group's. Returns the rows' change in prior mean."""
        self._general_variance = 1 / (precision.sum() + self._prior.level_sd**-2)
        back = (self._prior.level - self._general) / self._prior.level_sd**2
        step = np.clip((gradient.sum() + back) * self._general_variance, -MAX_STEP, MAX_STEP)
        self._general += step
        moved, self._kin_variance = np.full_like(gradient, step), np.zeros_like(gradient)
        for index, group in enumerate(self._groups):
            before, curvature = self._offsets[index], sum_by(group, precision)
            slope = sum_by(group, gradient - precision * moved) + curvature * before
            self._learn(index + 1, slope, curvature)
            variance = 1 / (curvature + 1 / self._spreads[index + 1])
            self._offsets[index] = slope * variance
            moved += (self._offsets[index] - before)[group]
            self._kin_variance += variance[group]
        return moved

    def _learn(self, index: int, gradient: Floats, curvature: Floats) -> None:
        self._spreads[index] = learn_variance(
            self._spreads[index], gradient, curvature, self._usual[index], self._prior.ad_sd_worth
        )
