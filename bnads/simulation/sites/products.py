"""The cards on offer, and what each is worth to a visitor. Cards and issuers are invented."""

from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Floats
from bnads.simulation.sites.people import LABELS, People


class Category(NamedTuple):
    names: str
    fee: float  # the usual annual fee, of the cards that charge one
    cutoff: float  # the usual creditworthiness that lenders ask for
    apr: float
    audience: tuple[float, float, float, float]  # the `People.traits` that it suits best


CATEGORIES = {
    "rewards": Category("gold platinum signature premier reserve business", 190, 1.0, 22,
                        (1.0, 1.2, 0.7, 0.0)),
    "travel": Category("voyager airline hotel miles lounge nomad", 120, 0.7, 22,
                       (0.7, 0.8, -0.4, -0.3)),
    "cash back": Category("cashback grocery dining fuel everyday online", 50, 0.2, 22,
                          (0.0, -0.2, 0.2, -0.6)),
    "low rate": Category("transfer lowrate breather payoff steady simple", 35, 0.4, 19,
                         (-0.3, 0.0, 0.4, 1.3)),
    "starter": Category("secured student builder first restart basic", 35, -0.7, 24,
                        (-1.4, -0.9, -1.0, -0.3)),
}  # fmt: skip
_ISSUERS = ("Larkmoor", "Quillon", "Tidewick", "Fernhollow", "Ashgrove", "Brightwater", "Corvane")


class Products:
    """Arrays by ad, in the order of the ads' names."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        listed = sorted(_listing(index) for index in range(count))
        self.names, self.categories = map(tuple, zip(*listed, strict=True))
        self.kinds = [CATEGORIES[category] for category in self.categories]
        self.issuers = [str(name) for name in rng.choice(_ISSUERS, count)]
        fees = np.array([kind.fee for kind in self.kinds]) * rng.lognormal(0, 0.4, count)
        self.annual_fee = 5 * np.round(fees / 5) * (rng.random(count) < 0.6)
        self.bonus = 25 * np.round((100 + self.annual_fee) * rng.lognormal(0, 0.6, count) / 25)
        self.form_ease = rng.normal(0, 0.18, count)

        self._brand = rng.normal(0, 0.15, count)
        self._audience = rng.normal([kind.audience for kind in self.kinds], 0.6)
        self._focus = rng.dirichlet(np.full(4, 0.7), count)  # how much each trait matters
        # Some cards are known in one region, or advertised in one channel.
        self._regional, self._promoted = (
            rng.normal(0, 0.25, shape) * (rng.random(count) < 0.3)
            for shape in ((len(LABELS[name]), count) for name in ("region", "channel"))
        )

    def worth(self, people: People) -> Floats:
        """What each card is worth to each visitor, [visitor, ad], in standard deviations of whim.

        A card suits those near its audience. Its fee hurts more on a low income.
        """
        traits, weighted = people.traits, self._focus * self._audience
        distance = traits**2 @ self._focus.T - 2 * traits @ weighted.T
        suits = np.exp(-(distance + (weighted * self._audience).sum(1)) / 2)
        burden = np.sqrt(self.annual_fee / people.income[:, None])
        known = self._brand + self._regional[people.region] + self._promoted[people.channel]
        return 0.9 * (suits - 0.5) + 0.02 * (np.sqrt(self.bonus) - 8) - 6 * burden + known


def _listing(index: int) -> tuple[str, str]:
    """A name and a category. The categories take turns, and names are numbered once used up."""
    turn, place = divmod(index, len(CATEGORIES))
    category = list(CATEGORIES)[place]
    names = CATEGORIES[category].names.split()
    series, name = divmod(turn, len(names))
    return names[name] + (str(series + 1) if series else ""), category
