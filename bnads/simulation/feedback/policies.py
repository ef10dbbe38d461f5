"""The policies that the feedback loop compares. Each starts out knowing popularity alone."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import polars as pl

from bnads.core.arrays import Bools, Floats, Ints
from bnads.core.catalog import Ad, Catalog
from bnads.model import Model, fit
from bnads.simulation.feedback.world import (
    CATEGORIES,
    CATEGORY,
    ITEMS,
    SEGMENT,
    SEGMENTS,
    SLOTS,
    USERS,
)
from bnads.slates import Policy

Rng = np.random.Generator

CATEGORY_CAP = 2  # slots of a slate that the guardrail gives to one category
_PRIOR_CLICKS = 3.0
_REFIT_ROUNDS = 5


class Learner(Protocol):
    """Shows every user a slate, and then hears which items they clicked."""

    def choose(self, rng: Rng) -> Ints:
        """Items [user, position]."""

    def learn(self, slates: Ints, clicks: Bools) -> None: ...


class Random:
    """Any items, in any order."""

    def choose(self, rng: Rng) -> Ints:
        return rng.random((USERS, ITEMS)).argsort()[:, :SLOTS]

    def learn(self, slates: Ints, clicks: Bools) -> None:
        """It learns nothing."""


class Popularity:
    """The items with the most clicks so far, the same for everyone."""

    def __init__(self, popularity: Floats) -> None:
        self._clicks = _PRIOR_CLICKS * popularity

    def choose(self, rng: Rng) -> Ints:
        return np.tile(top(self._clicks[None]), (USERS, 1))

    def learn(self, slates: Ints, clicks: Bools) -> None:
        self._clicks += np.bincount(slates[clicks], minlength=ITEMS)


class ClickRates:
    """Ranks by a segment's click rate on the category, times the item's own lift.

    With `exploration` it is the causal audit: that share of users gets a random slate, and each
    impression is weighed by its inverse propensity, which undoes both its own choices and position.
    """

    def __init__(self, popularity: Floats, exploration: float = 0.0, cap: int = SLOTS) -> None:
        self._prior_lift = popularity**0.25
        self._exploration, self._cap = exploration, cap
        self._shown, self._clicked = np.zeros((2, SEGMENTS, ITEMS))

    def choose(self, rng: Rng) -> Ints:
        slates, exploring = self._greedy(), rng.random(USERS) < self._exploration
        slates[exploring] = top(rng.random((exploring.sum(), ITEMS)), self._cap)
        return slates

    def learn(self, slates: Ints, clicks: Bools) -> None:
        # Categories are of one size, so a random slate favours no item, even under the cap.
        by_chance = self._exploration / ITEMS
        propensity = (1 - self._exploration) * (slates == self._greedy()) + by_chance
        weights = (by_chance or 1) / propensity  # so that the heaviest counts once
        np.add.at(self._shown, (SEGMENT[:, None], slates), weights)
        np.add.at(self._clicked, (SEGMENT[:, None], slates), weights * clicks)

    def _greedy(self) -> Ints:
        overall = (self._clicked.sum() + 1) / (self._shown.sum() + 10)
        shown, clicked = (
            counts.reshape(SEGMENTS, CATEGORIES, -1).sum(2)[:, CATEGORY]
            for counts in (self._shown, self._clicked)
        )
        rates = (clicked + _PRIOR_CLICKS) / (shown + _PRIOR_CLICKS / overall)
        due = (self._shown * rates).sum(0)
        lifts = (self._clicked.sum(0) + _PRIOR_CLICKS * self._prior_lift) / (due + _PRIOR_CLICKS)
        return top(rates * lifts, self._cap)[SEGMENT]


class Network:
    """bnads, paid by the click and refitted on its own log every few rounds."""

    def __init__(self, popularity: Floats, exploration: float = 0.0) -> None:
        self._first = Popularity(popularity)
        half = exploration / 2
        self._policy = Policy(thompson_share=half, random_share=half)
        self._catalog = Catalog(
            Ad(f"item{item:02}", 1.0, "click", category=f"category{CATEGORY[item]}")
            for item in range(ITEMS)
        )
        self._users = pl.DataFrame({"segment": [f"segment{segment}" for segment in SEGMENT]})
        self._rounds: list[pl.DataFrame] = []
        self._model: Model | None = None

    def choose(self, rng: Rng) -> Ints:
        if len(self._rounds) % _REFIT_ROUNDS == 1:
            self._model = fit(pl.concat(self._rounds), self._catalog, features=["segment"])
        if self._model is None:
            return self._first.choose(rng)
        return self._model.planner(self._policy).slates(self._users, seed=rng).ads

    def learn(self, slates: Ints, clicks: Bools) -> None:
        user, slot = np.indices(slates.shape).reshape(2, -1)
        rows = self._users[user].with_columns(
            ad=pl.Series(self._catalog.names).gather(slates.ravel()),
            position=slot + 1,
            click=clicks.ravel(),
        )
        cells = rows.group_by("segment", "ad", "position")
        self._rounds.append(cells.agg(pl.sum("click"), impressions=pl.len()))


def top(scores: Floats, cap: int = SLOTS) -> Ints:
    """Each row's best items, best first, with at most `cap` from one category."""
    by_category = scores.reshape(-1, CATEGORIES, ITEMS // CATEGORIES)
    allowed = (-by_category).argsort(2, kind="stable").argsort(2) < cap
    kept = np.where(allowed, by_category, -np.inf).reshape(scores.shape)
    return (-kept).argsort(1, kind="stable")[:, :SLOTS]


# Each is built from the items' starting popularity and the share of exploration.
POLICIES: dict[str, Callable[[Floats, float], Learner]] = {
    "random": lambda _popularity, _share: Random(),
    "popularity": lambda popularity, _share: Popularity(popularity),
    "click-only": lambda popularity, _share: ClickRates(popularity),
    "causal-audit": ClickRates,
    "diversity-guardrail": lambda popularity, share: ClickRates(popularity, share, CATEGORY_CAP),
    "bnads": lambda popularity, _share: Network(popularity),
    "bnads-exploring": Network,
}
