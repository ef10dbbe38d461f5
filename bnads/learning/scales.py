"""Empirical Bayes: choosing the prior variance of each parameter from what the data say of it.

That is its `score` at zero and its `information`, with all other parameters summed out. Both are
[ad or 1, parameter]. Parameters of one `block` share a variance.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.learning.priors import SCALES, SCALES_WORTH

_STEPS = 12  # of expectation-maximisation


class Scale(Protocol):
    """A rule for prior variances."""

    def variances(self, score: Floats, information: Floats) -> Floats:
        """Those under which a normal prior gives the posterior's mean."""

    def spreads(self, score: Floats, information: Floats) -> Floats:
        """Those under which it gives the posterior's variance."""
        return self.variances(score, information)


@dataclass(frozen=True)
class Fixed(Scale):
    """Standard deviations that the data do not change."""

    sd: Floats | float

    def variances(self, score: Floats, information: Floats) -> Floats:
        return np.broadcast_to(np.square(self.sd), score.shape)


@dataclass(frozen=True)
class Learned(Scale):
    """One variance a block, by MacKay's fixed point. `sd` counts as `worth` parameters."""

    sd: float
    worth: float
    blocks: Ints

    def variances(self, score: Floats, information: Floats) -> Floats:
        same = self.blocks[:, None] == self.blocks
        variance = np.full(len(self.blocks), self.sd**2)
        for _ in range(_STEPS):
            posterior = 1 / (information + 1 / variance)
            squares = ((score * posterior) ** 2).sum(axis=0) @ same + self.worth * self.sd**2
            variance = squares / ((information * posterior).sum(axis=0) @ same + self.worth)
        return np.broadcast_to(variance, score.shape)


@dataclass(frozen=True)
class HeavyTailed(Scale):
    """Each ad's block has one of SCALES. How common each is gets learned across ads and blocks."""

    usual: Floats  # [scale]: the shares expected before any data
    blocks: Ints

    def variances(self, score: Floats, information: Floats) -> Floats:
        chance = self.chances(score, information)[:, :, self.blocks]
        weight = chance / (1 + information * SCALES[:, None, None] ** 2)
        return np.tensordot(SCALES**2, weight, 1) / weight.sum(axis=0)

    def spreads(self, score: Floats, information: Floats) -> Floats:
        chance = self.chances(score, information)[:, :, self.blocks]
        within = 1 / (information + SCALES[:, None, None] ** -2)
        mean = (chance * within).sum(axis=0)
        variance = mean + score**2 * (chance * (within - mean) ** 2).sum(axis=0)
        return 1 / np.maximum(1 / variance - information, SCALES[-1] ** -2)

    def chances(self, score: Floats, information: Floats) -> Floats:
        """The posterior of each scale, [scale, ad, block]. Each prior comes from the others."""
        member = self.blocks[:, None] == np.arange(self.blocks.max(initial=-1) + 1)
        evidence = log_bayes_factor(score, information, SCALES[:, None, None] ** 2) @ member
        likelihood = np.exp(evidence - evidence.max(axis=0))
        informed = likelihood.min(axis=0) < 1 - 1e-9
        counts = np.zeros_like(likelihood)
        for _ in range(_STEPS):
            by_block = counts.sum(axis=1, keepdims=True)
            overall = by_block.sum(axis=2, keepdims=True) - counts
            overall += SCALES_WORTH * self.usual[:, None, None]
            chance = likelihood * (by_block - counts + SCALES_WORTH * overall / overall.sum(axis=0))
            chance /= chance.sum(axis=0)
            counts = chance * informed
        return chance


def log_bayes_factor(score: Floats, information: Floats, variance: Floats | float) -> Floats:
    """The evidence that each parameter is normal with this variance, and not zero."""
    spread = 1 + information * variance
    return (variance * score**2 / spread - np.log(spread)) / 2
