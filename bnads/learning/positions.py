"""The effect of placement: a smooth curve, a shared offset from it, and each ad's own."""

from collections.abc import Sequence

import numpy as np

from bnads.core.arrays import Floats
from bnads.core.placements import Placement
from bnads.learning.effects import FeatureEffects
from bnads.learning.levels import MAX_STEP, Levels
from bnads.learning.likelihood import Likelihood
from bnads.learning.priors import CURVE_MEAN, CURVE_SD, Belief
from bnads.learning.shrinkage import LevelPrior, ScalePrior, shrink
from bnads.network.parameters import OFF_CURVE, PlacementEffects, curve_basis

_USUAL_WEIGHTS = np.array([0.80, 0.10, 0.05, 0.03, 0.015, 0.005])  # ads seldom depart
_BUSIEST = 300  # ads on which confounding is measured


class Positions:
    """Learned only from each ad's own moves between placements.

    Comparing ads would credit a position with the quality of the ads that the ranker put there.
    Where ads never moved, the prior curve therefore stands, with all its uncertainty.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        levels: Levels,
        placements: Sequence[Placement],
        belief: Belief | None,
    ) -> None:
        self._likelihood, self._levels = likelihood, levels
        self._block = len(likelihood.sizes) - 2  # the last before the level's
        self._placements = tuple(placements)
        count = len(placements)
        self._belief = belief or Belief(
            np.pad(CURVE_MEAN, (0, count)), np.pad(CURVE_SD, (0, count), constant_values=OFF_CURVE)
        )
        self._basis = np.hstack([curve_basis(placements), np.eye(count)])
        self._scales = ScalePrior(1, _USUAL_WEIGHTS)
        self.shared = self._belief.mean
        self._information = np.zeros((len(self.shared), len(self.shared)))
        self.effect = np.zeros((likelihood.rows, count))
        self.variance, self.carry = np.zeros_like(self.effect), np.ones_like(self.effect)

    @property
    def own(self) -> Floats:
        """Each row's departure from the shared effect."""
        return self.effect - self._basis @ self.shared

    def result(self, impressions: Floats, effects: FeatureEffects) -> PlacementEffects:
        """The posterior as it now stands. `impressions` are by placement."""
        _, curvature = self._likelihood.slopes(self._block)
        held = curvature.sum(axis=1) + self._levels.holding().precision
        usable = self._information * self._unconfounded(curvature, effects)
        precision = usable + np.diag(self._belief.sd**-2)
        return PlacementEffects(
            known=self._placements,
            shares=(impressions + 1) / (impressions + 1).sum(),
            shared=self.shared,
            shared_root=np.linalg.inv(np.linalg.cholesky(precision)).T,
            own=self.own,
            own_sd=np.sqrt(self.variance).astype(np.float32),
            carry=self.carry.astype(np.float32),
            pull=(curvature / held[:, None]).astype(np.float32),
        )

    def move(self, change: Floats) -> None:
        """Add `change` to the effects."""
        self.effect += change
        self._likelihood.shift(self._block, change)

    def update(self) -> None:
        """One Newton step."""
        gradient, curvature = self._likelihood.slopes(self._block)
        share = curvature / np.maximum(curvature.sum(axis=1, keepdims=True), 1e-300)
        gradient -= share * gradient.sum(axis=1, keepdims=True)
        free = LevelPrior(np.zeros(len(share)), np.full(len(share), 1e-6))

        message = shrink(gradient + curvature * self.own, curvature, free, self._scales, 0).message
        self._information = self._basis.T @ message.curvature(np.ones(len(share))) @ self._basis
        precision = self._information + np.diag(self._belief.sd**-2)
        back = (self._belief.mean - self.shared) / self._belief.sd**2
        slope = self._basis.T @ message.gradient.sum(axis=0) + back
        self.shared = self.shared + np.linalg.solve(precision, slope)

        own = shrink(gradient + curvature * self.own, curvature, free, self._scales, 0, learn=True)
        step = own.mean - self.own
        level = -(share * step).sum(axis=1)
        held = np.clip(step + level[:, None], -MAX_STEP, MAX_STEP) - level[:, None]
        step = np.where(curvature > 0, held, step)
        self.move(step)
        self._levels.move(level)
        self.variance, self.carry = own.variance, own.carry

    def _unconfounded(self, curvature: Floats, effects: FeatureEffects) -> float:
        """The share of the ads' moves in position that no feature's effect could stand in for."""
        rows = np.argsort(-curvature.sum(axis=1), kind="stable")[:_BUSIEST]
        weight, depth = curvature[rows], self._basis[:, 0]
        depth = depth - (weight @ depth / (weight.sum(axis=1) + 1e-12))[:, None]
        total, share = np.vdot(weight, depth**2) + 1e-12, 1.0
        for feature, block in effects.blocks.items():
            where = np.column_stack([rows, np.tile([self._block, feature], (len(rows), 1))])
            carry = effects.carry[rows, block]
            _, table = self._likelihood.pair_slopes(where, (weight.shape[1], carry.shape[1]))
            along, size = np.einsum("rpl,rp->rl", table, depth), table.sum(axis=1) + 1e-12
            own = ((1 - carry) * along**2 / size).sum()
            shared = ((carry * along).sum(axis=0) ** 2 / (carry * size).sum(axis=0)).sum()
            share *= max(1 - (own + shared) / total, 0.0)
        return share
