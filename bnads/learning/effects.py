"""Feature effects: the general network's, those of the ad's kin and tastes, and the ad's own."""

from collections.abc import Sequence

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.learning.levels import MAX_STEP, Levels, sum_by
from bnads.learning.likelihood import Likelihood
from bnads.learning.priors import StagePrior
from bnads.learning.shrinkage import LevelPrior, Message, ScalePrior, shrink, shrink_shared
from bnads.network.parameters import term_slices

_SHARED_WEIGHTS = np.array([0.40, 0.18, 0.17, 0.14, 0.08, 0.03])
_KIN_WEIGHTS = np.array([0.85, 0.08, 0.04, 0.02, 0.008, 0.002])


class FeatureEffects:
    """Each row's effects, [row, term], and the parts that their prior mean is the sum of.

    `traits`, [row, trait], describe the ads; `loadings`, [trait, term], say what a trait does.
    `guided` is the part that `Guides` supplies. The level's term stays zero here.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        levels: Levels,
        sizes: Sequence[int],
        prior: StagePrior,
        groups: Sequence[Ints],
    ) -> None:
        self._likelihood, self._levels, self._prior = likelihood, levels, prior
        self.blocks = {f: b for f, b in enumerate(term_slices(sizes)) if f not in prior.forbidden}
        shape = (likelihood.rows, 1 + sum(sizes))
        self.mean, self.guided = np.zeros(shape), np.zeros(shape)
        self.own, self.own_variance, self.carry = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        self.gradient, self.precision = np.zeros(shape), np.zeros(shape)  # of the last messages
        self.shared, self.shared_variance = np.zeros(shape[1]), np.zeros(shape[1])
        self.traits, self.trait_variance = np.zeros((shape[0], 0)), np.zeros((shape[0], 0))
        self.loadings, self.loading_variance = np.zeros((0, shape[1])), np.zeros((0, shape[1]))
        self.own_scales, self._shared_scales = (
            ScalePrior(len(sizes)),
            ScalePrior(len(sizes), _SHARED_WEIGHTS),
        )
        self._trait_scales: list[ScalePrior] = []
        self._groups = [(group, ScalePrior(len(sizes), _KIN_WEIGHTS)) for group in groups]
        self._offsets = [sum_by(group, self.mean) for group in groups]
        self._kin_variance = np.zeros(shape)
        self._features = len(sizes)

    def add_traits(self, traits: Floats) -> None:
        """Let the effects depend on more traits, [row, trait], of about unit size."""
        self.traits = np.hstack([self.traits, traits])
        self.trait_variance = np.hstack([self.trait_variance, np.zeros_like(traits)])
        more = ((0, traits.shape[1]), (0, 0))
        self.loadings = np.pad(self.loadings, more)
        self.loading_variance = np.pad(self.loading_variance, more)
        self._trait_scales += [ScalePrior(self._features) for _ in traits.T]

    def inherited_variance(self) -> Floats:
        """The variance of each row's prior mean that comes from its kin and traits."""
        second_moment = self.traits**2 + self.trait_variance
        from_traits = second_moment @ self.loading_variance + self.trait_variance @ self.loadings**2
        return self._kin_variance + from_traits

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
        for trait in range(len(self.loadings)):
            message = self._update_loadings(trait, feature, message)
        self._kin_variance[:, block] = 0
        for index in range(len(self._groups)):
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
        self.own[:, block] = self.mean[:, block] - expected
        self.own_variance[:, block], self.carry[:, block] = own.variance, own.carry
        self.gradient[:, block], self.precision[:, block], _ = own.message

    def _expected(self, block: slice) -> Floats:
        expected = self.shared[block] + self.guided[:, block]
        expected += self.traits @ self.loadings[:, block]
        for (group, _), offsets in zip(self._groups, self._offsets, strict=True):
            expected += offsets[group, block]
        return expected

    def _update_shared(self, feature: int, message: Message) -> Message:
        block = self.blocks[feature]
        before = self.shared[block].copy()
        curvature = message.curvature(np.ones(len(message.total)))
        gradient = message.gradient.sum(axis=0) + curvature @ before
        if belief := self._prior.effects.get(feature):
            covariance = np.linalg.inv(curvature + np.diag(belief.sd**-2))
            self.shared[block] = covariance @ (gradient + belief.mean / belief.sd**2)
        else:
            shrunk = shrink_shared(gradient, curvature, self._shared_scales, feature)
            self.shared[block], covariance = shrunk
        self.shared_variance[block] = _independent_variance(covariance, message)
        return message.after(self.shared[block] - before)

    def _update_loadings(self, trait: int, feature: int, message: Message) -> Message:
        block, values = self.blocks[feature], self.traits[:, trait]
        before = self.loadings[trait, block].copy()
        gradient = values @ message.gradient + message.curvature(values**2) @ before
        curvature = message.curvature(values**2 + self.trait_variance[:, trait])
        after, covariance = shrink_shared(gradient, curvature, self._trait_scales[trait], feature)
        self.loadings[trait, block] = after
        self.loading_variance[trait, block] = _independent_variance(covariance, message)
        return message.after(np.outer(values, after - before))

    def _update_kin(self, index: int, feature: int, message: Message) -> Message:
        block, (group, scales) = self.blocks[feature], self._groups[index]
        before = self._offsets[index][:, block].copy()
        curvature = sum_by(group, message.precision)
        gradient = sum_by(group, message.gradient) + curvature * before
        slack = message.total - message.precision.sum(axis=1)
        level = LevelPrior(-gradient.sum(axis=1) * 0, sum_by(group, slack) + 1)
        kin = shrink(gradient, curvature, level, scales, feature, learn=True)
        self._offsets[index][:, block] = kin.mean
        self._kin_variance[:, block] += kin.variance[group]
        return message.after((kin.mean - before)[group])


def _independent_variance(covariance: Floats, message: Message) -> Floats:
    """Variances of independent errors that give the labels' contrasts as `covariance` does.

    The part of `covariance` that moves all labels together is absorbed by the levels.
    """
    weight = message.precision.sum(axis=0)
    share = weight / (weight.sum() + 1e-9)
    centring = np.eye(len(share)) - share
    contrast = np.einsum("ij,ij->i", centring @ covariance, centring)
    return np.minimum(contrast / np.maximum(1 - share, 1e-9), covariance.diagonal())
