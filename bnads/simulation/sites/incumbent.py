"""The ranker that made the log: partly right, partly wrong, and noisy."""

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.simulation.ranker import RankNoise
from bnads.simulation.sites.layouts import Layouts
from bnads.simulation.sites.people import People
from bnads.simulation.sites.requests import Arrivals

LAG = 7  # days by which its knowledge trails the truth


class Incumbent:
    """Ranks by a blend of the log of an offer's revenue and its own lasting wrong beliefs.

    `usual` is that log revenue for a sample of visitors, [visitor, ad].
    """

    def __init__(
        self, layouts: Layouts, usual: Floats, knowledge: float, rng: np.random.Generator
    ) -> None:
        self._layouts, self._knowledge = layouts, knowledge
        # Wrong beliefs vary as much as the truth does, between ads and between visitors.
        by_ad = usual.mean(0)
        personal = usual - by_ad - usual.mean(1, keepdims=True) + usual.mean()
        self._wrong_intercepts = rng.normal(0, by_ad.std(), len(by_ad))
        self._wrong_slopes = rng.normal(0, personal.std() / np.sqrt(5), (6, len(by_ad)))
        self._noise = [
            RankNoise(int(listed.sum()), sizes[-1], rng)
            for listed, sizes in zip(layouts.listed, layouts.sizes, strict=True)
        ]

    def choose(
        self, arrivals: Arrivals, log_revenue: Floats, explore: float, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        """Slates [request, position], and the chance of each ad, position and size."""
        scores = self._knowledge * log_revenue + (1 - self._knowledge) * self._wrong(
            arrivals.people
        )
        order = np.argsort(np.where(arrivals.offered, -scores, np.inf), axis=1)
        slates = np.full((len(order), self._layouts.slots), -1)
        chances = np.zeros(slates.shape)
        for page, sizes in enumerate(self._layouts.sizes):
            rows = np.flatnonzero(arrivals.page == page)
            ranks, landed = self._noise[page].draw(len(rows), explore, rng)
            used = np.arange(sizes[-1]) < rng.choice(sizes, (len(rows), 1))
            slates[rows, : sizes[-1]] = np.where(used, order[rows[:, None], ranks], -1)
            chances[rows, : sizes[-1]] = landed / len(sizes)
        return slates, chances

    def _wrong(self, people: People) -> Floats:
        seen = np.column_stack([people.traits, people.device == 0, people.channel == 0])
        return self._wrong_intercepts + seen @ self._wrong_slopes
