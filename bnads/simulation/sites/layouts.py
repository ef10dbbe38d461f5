"""The site's pages: which ads and sizes each has, who lands there, and how far they look."""

from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints
from bnads.simulation.sites.people import People
from bnads.simulation.sites.products import CATEGORIES


class _Layout(NamedTuple):
    sizes: tuple[int, ...]
    steepness: float  # attention falls as position ** -steepness
    categories: tuple[str, ...] = tuple(CATEGORIES)
    topic: str | None = None  # the category that its readers came for


_ONE_PAGE = {"home": _Layout((3, 4, 5), 0.5)}
_PAGES = {
    "home": _Layout((3, 4), 0.8),
    "travel": _Layout((4, 5, 6), 0.25, ("travel", "rewards", "cash back"), "travel"),
    "balance-transfer": _Layout((2, 3), 0.5, ("low rate", "cash back"), "low rate"),
    "build-credit": _Layout((4,), 1.1, ("starter", "cash back", "low rate"), "starter"),
}
_HOME_SHARE = 0.35
_TOPIC_WORTH = 0.2


class Layouts:
    """Arrays by page, or [page, ad]. A site without `pages` has only its home page."""

    def __init__(self, categories: tuple[str, ...], pages: bool) -> None:
        layouts = _PAGES if pages else _ONE_PAGE
        self.names = tuple(layouts)
        self._layouts = tuple(layouts.values())
        self.listed: Bools = np.array([np.isin(categories, p.categories) for p in self._layouts])
        self.sizes = [
            tuple(sorted({min(size, int(listed.sum())) for size in page.sizes}))
            for page, listed in zip(self._layouts, self.listed, strict=True)
        ]
        self.slots = max(sizes[-1] for sizes in self.sizes)
        # [page, size - 1]
        self.allows: Bools = np.array([np.isin(np.arange(self.slots) + 1, s) for s in self.sizes])
        self.steepness: Floats = np.array([page.steepness for page in self._layouts])
        on_topic = [[name == page.topic for name in categories] for page in self._layouts]
        self.worth: Floats = _TOPIC_WORTH * np.array(on_topic)

    def land(self, people: People, rng: np.random.Generator) -> Ints:
        """Each visitor's page: the home page, or more often one whose topic suits them."""
        count = len(people.age)
        audiences = [CATEGORIES[page.topic].audience for page in self._layouts if page.topic]
        if not audiences:
            return np.zeros(count, np.intp)
        interest = 0.4 * people.traits @ np.transpose(audiences)
        topic = 1 + np.argmax(interest + rng.normal(size=interest.shape), axis=1)
        return np.where(rng.random(count) < _HOME_SHARE, 0, topic)
