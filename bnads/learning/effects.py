"""Feature effects: the general network's, those of the ad's kin and tastes, and the ad's own."""

import numpy as np

from bnads.core.arrays import Floats
from bnads.learning.levels import MAX_STEP, Levels, sum_by
from bnads.learning.likelihood import Likelihood
from bnads.learning.population import Population
from bnads.learning.priors import StagePrior
from bnads.learning.shrinkage import LevelPrior, Message, ScalePrior, shrink, shrink_shared
from bnads.network.parameters import LEVEL

# How common each of shrinkage.SCALES is expected to be, before the log says.
_OWN = np.array([0.55, 0.15, 0.12, 0.10, 0.06, 0.02])
_SHARED = np.array([0.40, 0.18, 0.17, 0.14, 0.08, 0.03])
_TASTE = np.array([0.70, 0.15, 0.09, 0.04, 0.015, 0.005])
_KIN = np.array([0.85, 0.08, 0.04, 0.02, 0.008, 0.002])


class FeatureEffects:
    """Each row's effects, [row, term], as a prior mean and the row's own departure from it.

    The prior mean is `shared`, plus the offsets of the row's kin, plus `appeal` [row, taste] times
    `tastes` [taste, term], plus `guided`. `Guides` supplies the last, and the appeal.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        levels: Levels,
        population: Population,
        prior: StagePrior,
        tastes: int,
    ) -> None:
        self._likelihood, self._levels = likelihood, levels
        self._population, self._beliefs = population, prior.effects
        self.blocks = {f: b for f, b in enumerate(population.blocks) if f not in prior.forbidden}
        rows, terms, features = likelihood.rows, len(population.shares), len(population.sizes)
        self.allowed = 1.0 - population.by_term(
            np.isin(range(features), list(prior.forbidden | prior.firm))
        )
        self.free = self.blocks.keys() - prior.firm  # the features on which ads may differ at will

        self.mean, self.pull = np.zeros((2, rows, terms))
        self.own, self._own_variance, self.carry = np.zeros((3, rows, terms))
        self.gradient, self.precision = np.zeros((2, rows, terms))  # of the latest messages
        self.guided, self.guided_variance, self._kin_variance = np.zeros((3, rows, terms))
        self.shared, self._shared_variance = np.zeros((2, terms))
        self.appeal, self.appeal_variance = np.zeros((2, rows, tastes))
        self.tastes, self._taste_variance = np.zeros((2, tastes, terms))
        self._offsets = [sum_by(group, self.mean) for group in population.groups]

        self.own_scales = ScalePrior(features, _OWN)
        for feature in prior.firm:
            self.own_scales.fix(feature, min(prior.effects[feature].sd.mean(), 0.2))
        self._shared_scales = ScalePrior(features, _SHARED)
        self._taste_scales = [ScalePrior(features, _TASTE) for _ in range(tastes)]
        self._kin_scales = [ScalePrior(features, _KIN) for _ in population.groups]

    def variances(self) -> tuple[Floats, Floats]:
        """Of the error that is each row's alone, and of the error that all rows share."""
        inherited = self._kin_variance + self.guided_variance
        inherited += (self.appeal**2 + self.appeal_variance) @ self._taste_variance
        inherited += self.appeal_variance @ self.tastes**2
        return (
            self._own_variance + self.carry**2 * inherited,
            self.carry**2 * self._shared_variance,
        )

    def guess_tastes(self) -> None:
        """Start each row's appeal from the leading patterns of what its prior mean misses."""
        missed = self.gradient / np.sqrt(self.precision + 1e-9)
        axes = np.linalg.eigh(missed.T @ missed).eigenvectors[:, ::-1]
        scores = missed @ axes[:, : len(self.tastes)]
        informed = max(self.precision.any(axis=1).sum(), 1)
        self.appeal = scores / np.sqrt((scores**2).sum(axis=0) / informed + 1e-9)
        self.appeal_variance = np.zeros_like(scores)

    def slopes_along(self, patterns: Floats) -> tuple[Floats, Floats]:
        """Gradient [row, k] and curvature [row, k, k] for moving the prior mean along patterns.

        `patterns` is [row, term, k], and ends with the tastes. Features are taken to be correlated
        in each row's cells as they are in the audience.
        """
        centred = np.zeros_like(patterns)
        for block in self.blocks.values():
            weight = self.precision[:, None, block]
            total = weight.sum(axis=2, keepdims=True) + 1e-12
            centred[:, block] = patterns[:, block] - weight @ patterns[:, block] / total
        scaled = centred * np.sqrt(self.precision)[:, :, None]
        carried = scaled * np.sqrt(self.carry)[:, :, None]
        curvature = scaled.mT @ scaled + carried.mT @ (self._population.correlation @ carried)
        level = patterns[:, LEVEL]
        curvature += self._levels.precision[:, None, None] * level[:, :, None] * level[:, None]
        gradient = (self.gradient[:, None] @ centred)[:, 0] + self._levels.gradient[:, None] * level

        # A taste that is itself uncertain says less about the row's appeal.
        vague = self.precision @ self._taste_variance.T
        last = np.arange(patterns.shape[2] - len(self.tastes), patterns.shape[2])
        curvature[:, last, last] += vague
        gradient[:, last] -= vague * self.appeal
        return gradient, curvature

    def move(self, change: Floats) -> None:
        """Add `change` to the effects."""
        for feature, block in self.blocks.items():
            self._likelihood.shift(feature, change[:, block])
            self.mean[:, block] += change[:, block]

    def follow(self, change: Floats) -> None:
        """Move the effects with their prior mean, as far as their own data let them."""
        step = np.clip(self.carry * change, -MAX_STEP, MAX_STEP)
        self.move(step)
        self._levels.move(-(self.pull * step).sum(axis=1))
        self._levels.expect(change[:, LEVEL])

    def update(self) -> None:
        """One Newton step for each feature in turn."""
        for feature in self.blocks:
            self._update(feature)

    def _update(self, feature: int) -> None:
        block, level = self.blocks[feature], self._levels.holding()
        gradient, curvature = self._likelihood.slopes(feature)
        gradient += curvature * self.mean[:, block]  # as it would be with no effect

        slope = gradient - curvature * self._expected(block)
        message = shrink(slope, curvature, level, self.own_scales, feature).message
        message = self._update_shared(feature, message)
        if feature in self.free:
            for taste in np.flatnonzero(self.appeal.any(axis=0)).tolist():
                message = self._update_taste(taste, feature, message)
            self._kin_variance[:, block] = 0
            for index in range(len(self._offsets)):
                message = self._update_kin(index, feature, message)

        expected = self._expected(block)
        slope = gradient - curvature * expected
        own = shrink(slope, curvature, level, self.own_scales, feature, learn=True)
        step = expected + own.mean - self.mean[:, block]
        largest = np.abs((step + own.level[:, None]) * (curvature > 0)).max(axis=1)
        trusted = MAX_STEP / np.maximum(largest, MAX_STEP)
        self.mean[:, block] += step * trusted[:, None]
        self._likelihood.shift(feature, step * trusted[:, None])
        self._levels.move(own.level * trusted)
        self.pull[:, block] = curvature / (curvature.sum(axis=1) + level.precision)[:, None]
        self.own[:, block] = self.mean[:, block] - expected
        self._own_variance[:, block], self.carry[:, block] = own.variance, own.carry
        self.gradient[:, block], self.precision[:, block], _ = own.message

    def _expected(self, block: slice) -> Floats:
        expected = self.shared[block] + self.guided[:, block] + self.appeal @ self.tastes[:, block]
        for group, offsets in zip(self._population.groups, self._offsets, strict=True):
            expected += offsets[group, block]
        return expected

    def _update_shared(self, feature: int, message: Message) -> Message:
        block = self.blocks[feature]
        before = self.shared[block].copy()
        curvature = message.curvature(np.ones(len(message.total)))
        gradient = message.gradient.sum(axis=0) + curvature @ before
        if belief := self._beliefs.get(feature):
            covariance = np.linalg.inv(curvature + np.diag(belief.sd**-2))
            after = covariance @ (gradient + belief.mean / belief.sd**2)
        else:
            after, covariance = shrink_shared(gradient, curvature, self._shared_scales, feature)
        self.shared[block] = after
        self._shared_variance[block] = _independent_variance(covariance, message)
        return message.after(after - before)

    def _update_taste(self, taste: int, feature: int, message: Message) -> Message:
        block, appeal = self.blocks[feature], self.appeal[:, taste]
        before = self.tastes[taste, block].copy()
        gradient = appeal @ message.gradient + message.curvature(appeal**2) @ before
        curvature = message.curvature(appeal**2 + self.appeal_variance[:, taste])
        after, covariance = shrink_shared(gradient, curvature, self._taste_scales[taste], feature)
        self.tastes[taste, block] = after
        self._taste_variance[taste, block] = _independent_variance(covariance, message)
        return message.after(np.outer(appeal, after - before))

    def _update_kin(self, index: int, feature: int, message: Message) -> Message:
        block, group = self.blocks[feature], self._population.groups[index]
        before = self._offsets[index][:, block].copy()
        curvature = sum_by(group, message.precision)
        gradient = sum_by(group, message.gradient) + curvature * before
        held = sum_by(group, message.total - message.precision.sum(axis=1))  # by the rows' levels
        level = LevelPrior(np.zeros(len(held)), held + 1)
        kin = shrink(gradient, curvature, level, self._kin_scales[index], feature, learn=True)
        self._offsets[index][:, block] = kin.mean
        self._kin_variance[:, block] += kin.variance[group]
        return message.after((kin.mean - before)[group])


def _independent_variance(covariance: np.ndarray, message: Message) -> Floats:
    """Variances of independent errors that give the labels' contrasts as `covariance` does.

    The part of `covariance` that moves all labels together is absorbed by the levels.
    """
    weight = message.precision.sum(axis=0)
    share = weight / (weight.sum() + 1e-9)
    centring = np.eye(len(share)) - share
    contrast = np.einsum("ij,ij->i", centring @ covariance, centring)
    return np.clip(contrast / np.maximum(1 - share, 1e-9), 0, covariance.diagonal())
