"""LinUCB: a ridge regression an ad, and a bonus for how little it has seen of such visitors.

With context x, ad a's reward is θ_a·x + α·sqrt(x·A_a⁻¹·x), where A_a = ridge·I + Σ x·xᵀ over the
ad's trials. Payoffs are standardised, so an ad with no trials is expected to be average.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from bnads.challengers.layers import Array
from bnads.core.arrays import Floats, Ints

FOLDS = 5  # A training row's reward comes from the other folds, or it would know its own click.


class Trials(NamedTuple):
    """What the regressions learn from."""

    context: Array  # [row, dimension]
    ad: Ints
    shown: Floats
    clicks: Floats


class Reward(NamedTuple):
    """A reward's two parts."""

    estimate: Array
    bonus: Array


class LinUCB(msgspec.Struct, frozen=True):
    """The fitted regressions."""

    effects: np.ndarray  # θ, [ad, dimension]
    inverse: np.ndarray  # A⁻¹, [ad, dimension, dimension]

    def table(self, context: Array, ads: Ints) -> Reward:
        """The reward of each of `ads` in each context, [visitor, ad]."""
        pairs = (context[:, :, None] * context[:, None, :]).reshape(len(context), -1)
        variance = pairs @ self.inverse[ads].reshape(len(ads), pairs.shape[1]).T
        return Reward(context @ self.effects[ads].T, np.sqrt(variance.clip(0)))

    def rows(self, context: Array, ad: Ints) -> Reward:
        """The reward of each row's own ad."""
        variance = np.empty(len(ad), np.float32)
        for arm, own in _rows_by_ad(ad):
            variance[own] = ((context[own] @ self.inverse[arm]) * context[own]).sum(1)
        return Reward((context * self.effects[ad]).sum(1), np.sqrt(variance.clip(0)))


def fit_linucb(trials: Trials, ads: int, ridge: float) -> LinUCB:
    """`ridge` is how many trials the belief "this ad is average" is worth."""
    rate = (trials.clicks.sum() + 0.5) / (trials.shown.sum() + 1)
    payoff = (trials.clicks - rate * trials.shown) / np.sqrt(rate * (1 - rate))
    prior = ridge * np.eye(trials.context.shape[1])
    inverse = np.tile(np.linalg.inv(prior).astype(np.float32), (ads, 1, 1))
    effects = np.zeros(inverse.shape[:2], np.float32)
    for arm, own in _rows_by_ad(trials.ad):
        context = trials.context[own].astype(np.float64)
        inverse[arm] = solved = np.linalg.inv(prior + (context.T * trials.shown[own]) @ context)
        effects[arm] = solved @ (payoff[own] @ context)
    return LinUCB(effects, inverse)


def _rows_by_ad(ad: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(ad, kind="stable")
    arms, starts = np.unique(ad[order], return_index=True)
    return zip(arms.tolist(), np.split(order, starts[1:]), strict=False)
