"""The old ranker, whose choices a simulated log records, with the exact chance of each choice.

It scores each ad by a blend of the ad's true value and its own lasting wrong beliefs, and then
adds noise. The noise acts on ranks, and is drawn from a fixed bank of reorderings, so the chance
that the ad ranked r lands in position k is a count over the bank, the same for every visitor.
"""

from statistics import NormalDist

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.forecast import depths_of
from bnads.simulation.audience import one_hot
from bnads.simulation.response import STAGES
from bnads.simulation.truth import Truth

_REORDERINGS = 8192
_NOISE = 1.25  # as a multiple of the spread of the scores


class RankNoise:
    """Which of `ads` ranks lands in each of `slots` positions."""

    def __init__(self, ads: int, slots: int, rng: np.random.Generator) -> None:
        scores = [NormalDist().inv_cdf((rank + 0.5) / ads) for rank in range(ads)]
        bank = [np.argsort(rng.normal(scores, _NOISE))[:slots] for _ in range(_REORDERINGS)]
        self._bank = np.array(bank)  # [reordering, position]: a rank
        self._lands = np.array([np.bincount(r, minlength=ads) for r in self._bank.T]) / len(bank)

    def draw(self, visitors: int, explore: float, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Ranks [visitor, position], and the chance that each had of that position."""
        slots, ads = self._lands.shape
        ranks = self._bank[rng.integers(_REORDERINGS, size=visitors)]
        exploring = rng.random(visitors) < explore
        ranks[exploring] = rng.random((exploring.sum(), ads)).argsort(1)[:, :slots]
        return ranks, (1 - explore) * self._lands[np.arange(slots), ranks] + explore / ads


class Ranker:
    """Picks the top `slots` ads for each visitor."""

    def __init__(self, truth: Truth, slots: int, rng: np.random.Generator) -> None:
        self._truth = truth
        self._depths = depths_of(truth.catalog.ads, STAGES)
        ads, features, self._width = truth.response.effects.shape[1:]
        worth = self._log_worth(truth.audience.sample(2000, rng))
        self._usual_worth = worth.mean(0)

        # Wrong beliefs vary as much as the truth does, between ads and between visitors.
        personal = worth - self._usual_worth - worth.mean(1, keepdims=True) + worth.mean()
        self._wrong_levels = rng.normal(0, self._usual_worth.std(), ads)
        spread = personal.std() / np.sqrt(features)
        self._wrong_effects = rng.normal(0, spread, (features * self._width, ads))
        self._slots, self._noise = slots, RankNoise(ads, slots, rng)

    def choose(
        self, states: Ints, knowledge: float, explore: float, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        """Ads [visitor, position], and the chance that each had of that position."""
        ranks, chances = self._noise.draw(len(states), explore, rng)
        wrong = self._wrong_levels + one_hot(states, self._width) @ self._wrong_effects
        scores = knowledge * self._log_worth(states) + (1 - knowledge) * wrong
        return np.take_along_axis(np.argsort(-scores, axis=1), ranks, axis=1), chances

    def fixed_order(self, visitors: int, knowledge: float) -> tuple[Ints, Floats]:
        """The same as `choose`, from a ranker that shows everyone one list."""
        scores = knowledge * self._usual_worth + (1 - knowledge) * self._wrong_levels
        slates = np.tile(np.argsort(-scores)[: self._slots], (visitors, 1))
        return slates, np.ones(slates.shape)

    def _log_worth(self, states: Ints) -> Floats:
        """Log of each ad's true revenue in the middle of a slate of three, [visitor, ad]."""
        ads = np.arange(len(self._depths))
        attention = self._truth.attention(np.array(3), np.array(2), ads)
        paid = self._truth.reach(states)[:, self._depths, ads]
        return np.log(paid * np.where(self._depths > 0, attention, 1) * self._truth.catalog.bids)
