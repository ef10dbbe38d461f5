"""Patterns across all features that an ad's effects may follow, each with a learned slope.

A guide is a guess at the shape of an ad's effects: what the old ranker believed of the ad, what
the ad showed at earlier stages, or a taste that divides the audience. One slope needs far fewer
events than a free effect for every label, and a guide that says nothing gets a slope of zero.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Floats
from bnads.learning.effects import FeatureEffects
from bnads.learning.levels import MAX_STEP, Levels
from bnads.learning.likelihood import Likelihood
from bnads.learning.shrinkage import learn_variance
from bnads.network.parameters import LEVEL, term_starts

_SLOPE_SD = 0.3  # of a slope that all ads share, in log-odds per unit of a guide
_USUAL_SPREAD = 0.08  # of the ads' slopes around it
_PRIOR_ADS = 1.0


class Guide(NamedTuple):
    """A pattern, [row, term] or [term], centred on the audience and of about unit size."""

    pattern: Floats
    variance: Floats | float = 0.0  # of its error


class Guides:
    """Learns each row's slope on each guide, and its place on each of the stage's own tastes."""

    def __init__(
        self,
        likelihood: Likelihood,
        levels: Levels,
        effects: FeatureEffects,
        sizes: Sequence[int],
        guides: Sequence[Guide],
    ) -> None:
        self._likelihood, self._levels, self._effects = likelihood, levels, effects
        self._starts = np.array(term_starts(sizes)[:-1], np.intp)
        allowed = np.zeros(effects.mean.shape)
        for block in effects.blocks.values():
            allowed[:, block] = 1
        self._patterns = np.zeros((*allowed.shape, len(guides)))
        for index, guide in enumerate(guides):
            self._patterns[:, :, index] = guide.pattern * allowed
        self._errors = [guide.variance * allowed for guide in guides]
        self.common = np.zeros(len(guides))
        self.spread = np.full(len(guides), _USUAL_SPREAD**2)
        self._slopes = np.zeros((likelihood.rows, len(guides)))
        self._slope_variance = np.zeros_like(self._slopes)
        self.tastes = 0  # how many of the effects' last traits are learned here

    def inherited_variance(self) -> Floats:
        """The variance of each row's prior mean that comes from the guides."""
        variance = np.einsum("rtk,rk->rt", self._patterns**2, self._slope_variance)
        for index, error in enumerate(self._errors):
            variance += error * (self.common[index] ** 2 + self.spread[index])
        return variance

    def update(self) -> None:
        """One Newton step for all slopes, tastes and levels together."""
        effects, guides = self._effects, len(self.common)
        if guides + self.tastes == 0:
            return
        learned = slice(len(effects.loadings) - self.tastes, None)
        tastes = np.broadcast_to(effects.loadings[learned].T, (*effects.mean.shape, self.tastes))
        patterns = np.concatenate([self._patterns, tastes], axis=2)
        before = np.hstack([self._slopes, effects.traits[:, learned]])
        gradient, curvature, level_of = self._slopes_at(before, patterns)
        vague = effects.precision @ effects.loading_variance[learned].T
        curvature[:, guides:, guides:] += vague[:, :, None] * np.eye(self.tastes)

        after, variance = self._solve(gradient, curvature)
        change = np.einsum("rtk,rk->rt", patterns, after - before)
        level = level_of[:, 0] - np.einsum("rk,rk->r", level_of[:, 1:], after - before)
        step = effects.carry * change
        size = np.sqrt((effects.precision * step**2).sum(1) / (effects.precision.sum(1) + 1e-9))
        trusted = MAX_STEP / np.maximum(size * np.sqrt(len(self._starts)), MAX_STEP)
        for feature, block in effects.blocks.items():
            self._likelihood.shift(feature, step[:, block] * trusted[:, None])
        effects.mean += step * trusted[:, None]
        self._levels.move(np.clip(level * trusted, -MAX_STEP, MAX_STEP))

        self._slopes, effects.traits[:, learned] = np.hsplit(after, [guides])
        self._slope_variance, effects.trait_variance[:, learned] = np.hsplit(variance, [guides])
        effects.guided = np.einsum("rtk,rk->rt", self._patterns, self._slopes)

    def _slopes_at(self, before: Floats, patterns: Floats) -> tuple[Floats, Floats, Floats]:
        """Gradient at zero and curvature of the slopes, and the level's response to them.

        A row's effects follow its prior mean only by `carry`: its own departure takes up the rest.
        """
        effects, level = self._effects, self._levels.holding()
        directions = np.pad(patterns * effects.carry[:, :, None], ((0, 0), (0, 0), (1, 0)))
        directions[:, LEVEL, 0] = 1
        gradient, curvature = self._likelihood.slopes_along(directions, self._starts)
        gradient[:, 0] += level.gradient
        curvature[:, 0, 0] += level.precision
        taken_up = patterns * (1 - effects.carry[:, :, None])
        gradient[:, 1:] += np.einsum("rtk,rt->rk", taken_up, effects.gradient)
        curvature[:, 1:, 1:] += (taken_up * effects.precision[:, :, None]).mT @ patterns

        level_of = np.hstack([gradient[:, :1], curvature[:, 0, 1:]]) / curvature[:, :1, 0]
        with_level = curvature[:, 1:, 0]
        curvature = curvature[:, 1:, 1:] - with_level[:, :, None] * level_of[:, None, 1:]
        gradient = gradient[:, 1:] - with_level * level_of[:, :1] + _times(curvature, before)
        return gradient, curvature, level_of

    def _solve(self, gradient: Floats, curvature: Floats) -> tuple[Floats, Floats]:
        """Each row's slopes and their variances. The common slopes and spreads are learned too."""
        guides = len(self.common)
        spread = np.pad(self.spread, (0, self.tastes), constant_values=1.0)
        covariance = np.linalg.inv(curvature + np.diag(1 / spread))
        carry = covariance / spread[:, None]
        information = (carry @ curvature).sum(axis=0)[:guides, :guides]
        common_covariance = np.linalg.inv(information + np.eye(guides) / _SLOPE_SD**2)
        self.common = common_covariance @ _times(carry, gradient).sum(axis=0)[:guides]
        centre = np.pad(self.common, (0, self.tastes))
        own = _times(covariance, gradient - curvature @ centre)
        variance = np.einsum("rkk->rk", covariance).copy()
        for index in range(guides):
            alone = np.maximum(1 / variance[:, index] - 1 / spread[index], 0)
            slope = own[:, index] / variance[:, index]
            self.spread[index] = learn_variance(
                spread[index], slope, alone, _USUAL_SPREAD**2, _PRIOR_ADS
            )
        variance[:, :guides] += carry[:, :guides, :guides].mT ** 2 @ common_covariance.diagonal()
        return centre + own, variance


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("rij,rj->ri", matrices, vectors)
