"""How visitors answer ads: the true chance of each stage, and the attention each placement gets."""

from dataclasses import dataclass

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.simulation.audience import one_hot

STAGES = ("click", "apply", "approve")


@dataclass(frozen=True)
class Response:
    """A stage's log-odds are a level, an effect of each feature, and one table over two of them."""

    levels: Floats  # [stage, ad]
    effects: Floats  # [stage, ad, feature, label]
    pairs: Ints  # [stage, ad, 2]: the features that act jointly
    joint: Floats  # [stage, ad, label, label]

    @classmethod
    def flat(cls, ads: int, features: int, labels: int) -> "Response":
        """Even odds for everyone: the blank that a kind of marketplace fills in."""
        shape = (len(STAGES), ads)
        return cls(
            np.zeros(shape),
            np.zeros((*shape, features, labels)),
            np.zeros((*shape, 2), np.int64),
            np.zeros((*shape, labels, labels)),
        )

    def log_odds(self, states: Ints) -> Floats:
        """Log-odds [visitor, stage, ad] of each stage given the one before, for known visitors."""
        tables, width = self.levels.size, self.joint.shape[-1]
        first, second = self.pairs.reshape(tables, 2).T
        cells = states[:, first] * width + states[:, second] + np.arange(tables) * width**2
        total = one_hot(states, width) @ self.effects.reshape(tables, -1).T
        total += self.joint.take(cells)
        return total.reshape(-1, *self.levels.shape) + self.levels

    def reach(self, states: Ints) -> Floats:
        """Chance [visitor, depth, ad] of getting that far down the funnel, with full attention.

        Depth 0 is the impression itself, and depth 1 the click.
        """
        reach = np.ones((len(states), len(STAGES) + 1, self.levels.shape[1]))
        for stage, odds_against in enumerate(np.exp(-self.log_odds(states)).swapaxes(0, 1)):
            reach[:, stage + 1] = reach[:, stage] / (1 + odds_against)
        return reach


@dataclass(frozen=True)
class Attention:
    """The chance that an ad is looked at: a power law in its position and in the slate's size."""

    position_decay: float
    crowding: float
    sensitivity: Floats  # [ad]: some ads suffer more than others from a poor placement

    def __call__(self, ad_count: Ints, position: Ints, ads: Ints) -> Floats:
        """Attention for arrays that broadcast together. It is 1 for an ad shown alone."""
        fall = self.position_decay * np.log(position) + self.crowding * np.log(ad_count)
        return np.exp(-fall * self.sensitivity[ads])
