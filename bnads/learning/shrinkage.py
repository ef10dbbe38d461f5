"""Empirical Bayes for one block of terms, under a quadratic likelihood.

A departure is normal around zero with one of a few scales, from negligible to large. How common
each scale is gets learned across ads, so a feature that matters to few ads is shrunk hard in most.
"""

from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Floats

SCALES = np.array([0.01, 0.1, 0.2, 0.4, 0.8, 1.6])  # standard deviations, in log-odds
_PRIOR_ROWS = 6.0  # rows that a prior is worth: the usual one for all blocks, and theirs for one
_EM_STEPS = 4


class ScalePrior:
    """How common each scale is in each block. Blocks borrow from each other."""

    def __init__(self, blocks: int, usual: Floats) -> None:
        self._usual = usual
        self._counts = np.zeros((blocks, len(SCALES)))
        self._fixed: dict[int, Floats] = {}

    def fix(self, block: int, sd: float) -> None:
        """Allow a block only the largest scale that is within `sd`, or else the smallest."""
        self._fixed[block] = np.eye(len(SCALES))[np.count_nonzero(sd >= SCALES[1:])]

    def weights(self, block: int) -> Floats:
        """The prior probability of each scale."""
        overall = self._counts.sum(axis=0) + _PRIOR_ROWS * self._usual
        weights = self._counts[block] + _PRIOR_ROWS * overall / overall.sum()
        return weights / weights.sum()

    def posterior(self, block: int, evidence: Floats, *, learn: bool) -> Floats:
        """Each scale's probability, [scale, row], from its log `evidence` in each row."""
        if block in self._fixed:
            return np.broadcast_to(self._fixed[block][:, None], evidence.shape)
        likelihood = np.exp(evidence - evidence.max(axis=0))
        informed = likelihood[:, likelihood.min(axis=0) < 1 - 1e-9]
        for _ in range(_EM_STEPS if learn else 0):
            weights = self.weights(block)
            self._counts[block] = weights * (informed @ (1 / (weights @ informed)))
        joint = self.weights(block)[:, None] * likelihood
        return joint / joint.sum(axis=0)


class LevelPrior(NamedTuple):
    """What holds each row's level in place, [row], seen from where the level now is."""

    gradient: Floats
    precision: Floats


class Message(NamedTuple):
    """What the rows' data say of their prior mean, with each row's own departure summed out.

    A row's curvature is diag(precision) - outer(precision, precision) / total: the second part is
    what its level can absorb.
    """

    gradient: Floats  # [row, state]
    precision: Floats  # [row, state]
    total: Floats  # [row]

    def after(self, change: Floats) -> "Message":
        """The message once the prior mean has moved by `change`."""
        moved = self.precision * change
        moved -= self.precision * (moved.sum(axis=1) / self.total)[:, None]
        return self._replace(gradient=self.gradient - moved)

    def curvature(self, weights: Floats) -> Floats:
        """The rows' curvatures, weighted and summed: [state, state]."""
        absorbed = (self.precision.T * (weights / self.total)) @ self.precision
        return np.diag(weights @ self.precision) - absorbed


class Departures(NamedTuple):
    """The posterior of each row's departure from its prior mean."""

    mean: Floats  # [row, state]
    variance: Floats  # [row, state]
    carry: Floats  # [row, state]: the share of a change in the prior mean that the row would follow
    level: Floats  # [row]: the change in level that goes with it
    message: Message


def shrink(
    gradient: Floats,
    curvature: Floats,
    level: LevelPrior,
    prior: ScalePrior,
    block: int,
    *,
    learn: bool = False,
) -> Departures:
    """Departures for the gradient and curvature at the prior mean, both [row, state]."""
    variance = SCALES[:, None, None] ** 2
    carry = 1 / (1 + curvature * variance)  # [scale, row, state]
    precision, slope = curvature * carry, gradient * carry
    total = precision.sum(axis=2) + level.precision
    level_slope = slope.sum(axis=2) + level.gradient
    shift = level_slope / total
    evidence = (np.log(carry) + variance * gradient * slope).sum(axis=2)
    evidence += level_slope * shift - np.log(total)
    chance = prior.posterior(block, evidence / 2, learn=learn)

    def averaged(values: Floats) -> Floats:
        return np.einsum("kr,kr...->r...", chance, values)

    slope -= precision * shift[:, :, None]
    each = variance * slope
    mean = averaged(each)
    return Departures(
        mean,
        averaged(variance * carry + (each - mean) ** 2),
        averaged(carry),
        averaged(shift),
        Message(averaged(slope), averaged(precision), averaged(total)),
    )


def shrink_shared(
    gradient: Floats, curvature: Floats, prior: ScalePrior, block: int
) -> tuple[Floats, Floats]:
    """Mean and covariance of one vector of effects, from its gradient at zero and curvature."""
    strength, axes = np.linalg.eigh(curvature)
    slope = axes.T @ gradient
    variance = 1 / (SCALES[:, None] ** -2 + np.maximum(strength, 0))  # [scale, axis]
    evidence = (np.log(variance / SCALES[:, None] ** 2) + variance * slope**2).sum(axis=1)
    chance = prior.posterior(block, evidence[:, None] / 2, learn=True)[:, 0]
    each = variance * slope
    mean = chance @ each
    covariance = np.diag(chance @ variance) + ((each - mean).T * chance) @ (each - mean)
    return axes @ mean, axes @ covariance @ axes.T


def learn_variance(
    variance: float, gradient: Floats, curvature: Floats, usual: float, worth: float
) -> float:
    """The variance of normal effects with these slopes at zero; `usual` counts `worth` times."""
    for _ in range(_EM_STEPS):
        posterior = 1 / (curvature + 1 / variance)
        seen = (curvature * posterior).sum()  # how many of the effects the data determine
        variance = (((gradient * posterior) ** 2).sum() + worth * usual) / (seen + worth)
    return float(variance)
