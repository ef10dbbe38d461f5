"""Items, and users whose taste moves toward what they are shown."""

import msgspec
import numpy as np

from bnads.core.arrays import Bools, Floats, Ints
from bnads.simulation.settings import check_range

CATEGORIES = 6
ITEMS = 60  # in order of category, ten to each
SLOTS = 5
SEGMENTS = 8  # all that a policy knows of a user
USERS = 4000  # each sees one slate a round
CATEGORY = np.arange(ITEMS) // (ITEMS // CATEGORIES)
SEGMENT = np.arange(USERS) % SEGMENTS

_HEAD = ITEMS // 10  # the most popular items
_MEMORY = 0.2  # the weight of the latest slate in what a user finds familiar
_FAME = 0.15  # an item ten times as popular is clicked 10**_FAME times as often
_CLICK_SCALE = 0.7


class Knobs(msgspec.Struct, frozen=True, kw_only=True):
    """The settings of a feedback loop.

    feedback: how far one round moves a user's taste toward what was shown, from 0 to 1.
    familiarity: how much more a category is clicked when it is all that a user has seen lately.
    position_bias: attention at position k is k ** -position_bias.
    exploration: the share of requests on which the policies that explore do so.
    skew: the item of rank r starts with a popularity of r ** -skew.
    rounds: how many slates each user sees.
    """

    feedback: float = 0.03
    familiarity: float = 0.6
    position_bias: float = 0.8
    exploration: float = 0.15
    skew: float = 1.0
    rounds: int = 40

    def __post_init__(self) -> None:
        check_range("feedback", self.feedback, 0, 1)
        check_range("familiarity", self.familiarity, 0, 10)
        check_range("position_bias", self.position_bias, 0, 5)
        check_range("exploration", self.exploration, 0, 1)
        check_range("skew", self.skew, 0, 5)
        check_range("rounds", self.rounds, 1, 1000)


class World:
    """Popularity draws clicks, but only quality and a user's original taste make up value."""

    def __init__(self, knobs: Knobs, rng: np.random.Generator) -> None:
        self._knobs = knobs
        fame = rng.normal(0, 1.5, CATEGORIES)[CATEGORY] + rng.normal(size=ITEMS)  # Hits cluster.
        ranks = (-fame).argsort().argsort() + 1.0
        self.popularity = ranks**-knobs.skew / np.mean(ranks**-knobs.skew)
        self._head = ranks <= _HEAD
        self._quality = rng.uniform(0.5, 1.0, ITEMS)
        self._attention = np.arange(1.0, SLOTS + 1) ** -knobs.position_bias
        leanings = rng.dirichlet(np.full(CATEGORIES, 1.5), SEGMENTS)
        tastes = rng.gamma(40 * leanings[SEGMENT] + 0.1)
        self._original = tastes / tastes.sum(1, keepdims=True)
        self._taste = self._original.copy()  # [user, category], each row adding up to 1
        self._looks = self._attention / self._attention.sum()
        values = np.sort(self._quality * self._original[:, CATEGORY], axis=1)
        self._best_value = (values[:, : -SLOTS - 1 : -1] @ self._looks).mean()
        self._familiar = np.full((USERS, CATEGORIES), 1 / CATEGORIES)

    def show(self, slates: Ints, rng: np.random.Generator) -> tuple[Bools, list[float]]:
        """Clicks on slates [user, position], and the round's `MEASURES`. It changes the users."""
        users, categories = np.arange(USERS)[:, None], CATEGORY[slates]
        appeal = self._quality[slates] * self.popularity[slates] ** _FAME
        lift = 1 + self._knobs.familiarity * self._familiar[users, categories]
        interest = 1 - np.exp(-_CLICK_SCALE * appeal * self._taste[users, categories] * lift)
        clicks = rng.random(slates.shape) < interest * self._attention

        exposure = self._looks @ np.eye(CATEGORIES)[categories]
        self._taste += self._knobs.feedback * (exposure - self._taste)
        self._familiar += _MEMORY * (exposure - self._familiar)

        value = self._quality[slates] * self._original[users, categories] @ self._looks
        return clicks, [
            clicks.mean(),
            value.mean() / self._best_value,
            _evenness(self._familiar).mean(),
            np.abs(self._taste - self._original).sum(1).mean() / 2,
            (self._head[slates] @ self._looks).mean(),
        ]


def _evenness(shares: Floats) -> Floats:
    """Entropy of each row, from 0 (one category) to 1 (all alike)."""
    return -(shares * np.log(np.maximum(shares, 1e-300))).sum(1) / np.log(CATEGORIES)
