"""A comparison site for credit cards. Its offers and issuers are invented."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Floats
from bnads.core.catalog import Ad, Catalog
from bnads.core.features import Feature
from bnads.simulation.audience import Audience
from bnads.simulation.market import Marketplace
from bnads.simulation.response import Attention, Response

_FEATURES = (
    Feature.binned("age", (25, 35, 50, 65)),
    Feature.binned("income", (30_000, 50_000, 80_000, 120_000)),
    Feature("credit", ("poor", "fair", "good", "excellent")),
    Feature("device", ("mobile", "desktop", "tablet")),
    Feature("channel", ("search", "social", "email")),
    Feature("region", ("north", "south", "east", "west")),  # matters to no ad
)
_NAMES = [feature.name for feature in _FEATURES]
_RANGES = {"age": (18, 80, 1), "income": (12_000, 220_000, 1000)}

Effects = Mapping[str, Sequence[float]]  # log-odds of each label of some features

_YOUNG = {"age": (1.5, 0.2, -1.0, -1.6, -1.8)}
_MIDLIFE = {"age": (-0.9, 0.1, 0.5, 0.3, -0.4)}
_OLDER = {"age": (-0.9, -0.5, 0.0, 0.6, 0.9)}
_RICH = {"income": (-1.2, -0.7, 0.0, 0.6, 1.0)}
_THRIFTY = {"income": (0.3, 0.5, 0.2, -0.3, -0.8)}
_REBUILDING = {"credit": (1.3, 0.6, -0.9, -1.8)}
_IN_DEBT = {"credit": (0.3, 0.7, 0.1, -0.9)}
_SOCIAL = {"channel": (-0.2, 0.7, -0.2)}
_AT_A_DESK = {"device": (-0.5, 0.6, 0.0)}
_EVERY_CLICK = {"channel": (0.2, -0.4, 0.1)}
_EVERY_APPLICATION = {"device": (-0.3, 0.4, 0.0), "channel": (0.2, -0.4, 0.2)}


class _Card(NamedTuple):
    ad: Ad
    rates: tuple[float, float, float]  # click when shown alone, apply, approve if qualified
    clicks: Effects
    lowest: tuple[str, int] = ("poor", 0)  # the credit and income that qualify


# fmt: off
_CARDS = (
    _Card(Ad("gold", 120, "approve", "Larkmoor", "rewards"),
          (0.26, 0.36, 0.75), _RICH, ("good", 50_000)),
    _Card(Ad("platinum", 210, "approve", "Larkmoor", "rewards"),
          (0.15, 0.32, 0.70), _RICH | _OLDER, ("excellent", 80_000)),
    _Card(Ad("student", 55, "approve", "Larkmoor", "starter"),
          (0.20, 0.45, 0.75), _YOUNG | _THRIFTY),
    _Card(Ad("travel", 140, "approve", "Quillon", "travel"),
          (0.24, 0.34, 0.70), _RICH | _MIDLIFE, ("good", 50_000)),
    _Card(Ad("hotel", 14, "click", "Quillon", "travel"),
          (0.14, 0.25, 0.65), _OLDER, ("good", 30_000)),
    _Card(Ad("business", 75, "apply", "Quillon", "rewards"),
          (0.09, 0.30, 0.60), _MIDLIFE | _AT_A_DESK, ("good", 80_000)),
    _Card(Ad("cashback", 80, "approve", "Tidewick", "cash back"),
          (0.30, 0.38, 0.75), {}, ("fair", 30_000)),
    _Card(Ad("grocery", 30, "apply", "Tidewick", "cash back"),
          (0.20, 0.35, 0.70), _THRIFTY | _MIDLIFE, ("fair", 0)),
    _Card(Ad("dining", 11, "click", "Tidewick", "cash back"),
          (0.17, 0.25, 0.65), _SOCIAL, ("fair", 30_000)),
    _Card(Ad("transfer", 105, "approve", "Fernhollow", "low rate"),
          (0.20, 0.40, 0.60), _IN_DEBT, ("fair", 30_000)),
    _Card(Ad("lowrate", 70, "approve", "Fernhollow", "low rate"),
          (0.15, 0.35, 0.75), _OLDER, ("good", 0)),
    _Card(Ad("secured", 42, "approve", "Fernhollow", "starter"),
          (0.18, 0.45, 0.88), _REBUILDING),
)
# fmt: on


def cards() -> Marketplace:
    """Twelve cards, in slates of two to four, for visitors of known age, income and credit."""
    catalog = Catalog(card.ad for card in _CARDS)
    response = Response.flat(len(catalog), len(_FEATURES), labels=5)
    for card in _CARDS:
        ad, rates = catalog.index(card.ad.name), np.array(card.rates)
        response.levels[:, ad] = np.log(rates / (1 - rates))
        for stage, effects in ((0, _EVERY_CLICK), (0, card.clicks), (1, _EVERY_APPLICATION)):
            for name, log_odds in effects.items():
                response.effects[stage, ad, _NAMES.index(name), : len(log_odds)] += log_odds
        response.pairs[2, ad] = _NAMES.index("credit"), _NAMES.index("income")
        response.joint[2, ad] = _underwriting(*card.lowest)
    attention = Attention(0.7, 0.3, np.ones(len(catalog)))
    return Marketplace(catalog, _audience(), response, attention, sizes=(2, 3, 4), seed=0)


def _underwriting(credit: str, income: int) -> Floats:
    """Log-odds of approval by credit and income: a cliff below either line."""
    good_enough = np.arange(5) >= _FEATURES[2].labels.index(credit)
    rich_enough = np.array([0, *_FEATURES[1].edges]) >= income
    return np.where(np.outer(good_enough, rich_enough), 0.0, -3.5)


def _audience() -> Audience:
    """Income rises with age, credit with both, and the young come by phone from social media."""
    age = [18, 26, 27, 19, 10]
    income = [[58, 28, 10, 3, 1], [16, 30, 30, 17, 7], [9, 19, 28, 26, 18],
              [9, 18, 27, 26, 20], [22, 30, 25, 15, 8]]  # fmt: skip
    standing = np.add.outer(np.linspace(-0.4, 0.5, 5), np.linspace(-0.7, 0.8, 5)) + 1.7
    credit = np.exp(-((np.arange(4) - standing[:, :, None]) ** 2) / 1.8)
    device = [[80, 16, 4], [70, 25, 5], [56, 35, 9], [42, 44, 14], [30, 48, 22]]
    channel = [[45, 38, 17], [62, 10, 28], [52, 22, 26]]
    weights = map(np.array, (age, income, credit, device, channel, [22, 33, 21, 24]))
    tables = tuple(table / table.sum(-1, keepdims=True) for table in weights)
    return Audience(_FEATURES, ((), (0,), (0, 1), (0,), (3,), ()), tables, _RANGES)
