"""Three kinds of random marketplace, which differ in how ads answer to features."""

from string import ascii_lowercase

import numpy as np

from bnads.core import limits
from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import IMPRESSION, Ad, Catalog
from bnads.core.errors import InputError, unknown_name
from bnads.core.features import Feature
from bnads.simulation.audience import Audience, one_hot
from bnads.simulation.market import Marketplace
from bnads.simulation.response import STAGES, Attention, Response
from bnads.simulation.settings import Stream, check_range, generator

Rng = np.random.Generator

_NAMES = ("credit", "income", "age", "device", "region", "channel", "daypart", "loyalty")
_MOST_ADS = 10_000  # The ranker scores every ad for every request.
_WIDEST = 6  # labels of a feature
_CATEGORIES = 5
_ADS_PER_ADVERTISER = 3
_RATES = np.array([0.06, 0.25, 0.40])  # of each stage, in a usual placement
_USUAL_ATTENTION = 0.38
_PAY_SHARES = (0.05, 0.2, 0.25, 0.5)  # of ads paid on the impression and on each stage
_USUAL_REVENUE = 0.6  # of an impression, so that an approval pays about $100


def marketplace(
    kind: str = "sparse",
    *,
    ads: int = 30,
    features: int = 8,
    min_ads: int = 2,
    max_ads: int = 5,
    competition: float = 0.0,
    seed: int = 0,
) -> Marketplace:
    """A random marketplace of one of the `KINDS`.

    With `competition` (try 1), ads on a slate take clicks from each other, most within a category.
    """
    if kind not in _SHAPES:
        raise InputError(unknown_name("kind of marketplace", kind, KINDS))
    check_range("ads", ads, 1, _MOST_ADS)
    check_range("features", features, 2, limits.MAX_FEATURES)
    check_range("max_ads", max_ads, 1, min(ads, limits.MAX_SLATE))
    check_range("min_ads", min_ads, 1, max_ads)
    check_range("competition", competition, 0, 100)
    rng = generator(Stream.MARKET, seed, KINDS.index(kind))
    audience = _audience(features, rng)
    advertisers = rng.integers(max(1, ads // _ADS_PER_ADVERTISER), size=ads)
    categories = rng.integers(_CATEGORIES, size=ads)
    response = Response.flat(ads, features, _WIDEST)
    _SHAPES[kind](response, audience, categories, rng)
    _add_shared_effects(response, rng)
    _set_levels(response, audience, advertisers, rng)
    attention = Attention(
        rng.uniform(0.55, 0.85), rng.uniform(0.25, 0.45), rng.lognormal(0, 0.1, ads)
    )
    catalog = _catalog(advertisers, categories, rng)
    sizes = tuple(range(min_ads, max_ads + 1))
    return Marketplace(catalog, audience, response, attention, sizes, seed, competition)


def _audience(count: int, rng: Rng) -> Audience:
    """Each feature leans on up to two earlier ones. Credit and income rise together."""
    names = [*_NAMES, *(f"trait_{index + 1}" for index in range(len(_NAMES), count))][:count]
    widths = [*rng.integers(4, _WIDEST + 1, 2), *rng.integers(2, _WIDEST + 1, count - 2)]
    scales = [np.linspace(-1, 1, width) for width in widths]
    parents, tables = [], []
    for index, width in enumerate(widths):
        chosen = rng.choice(index, min(index, int(rng.integers(1, 3))), replace=False).tolist()
        logits = rng.normal(0, 0.5, width)
        for parent in chosen:
            trend = np.outer(scales[parent], scales[index]) * (1.5 if index == 1 else rng.normal())
            logits = logits[..., None, :] + rng.normal(trend, 0.4)
        parents.append(tuple(chosen))
        tables.append(np.exp(logits) / np.exp(logits).sum(-1, keepdims=True))
    features = [Feature(n, tuple(ascii_lowercase[:w])) for n, w in zip(names, widths, strict=True)]
    return Audience(tuple(features), tuple(parents), tuple(tables))


def _sparse(response: Response, audience: Audience, _categories: Ints, rng: Rng) -> None:
    """Each ad answers to 0 to 2 features a stage, and to two of them sometimes jointly."""
    for cell in np.ndindex(response.levels.shape):
        chosen = rng.choice(len(audience.features), rng.integers(3), replace=False)
        if len(chosen) == 2 and rng.random() < 0.4:
            response.pairs[cell] = chosen
            response.joint[cell] = rng.normal(0, 0.4, (_WIDEST, _WIDEST))
        response.effects[cell][chosen] = rng.normal(0, 0.5, (len(chosen), _WIDEST))


def _dense(response: Response, audience: Audience, categories: Ints, rng: Rng) -> None:
    """All features shape two tastes, and ads, alike within a category, appeal to each."""
    tastes = rng.normal(size=(2, *response.effects.shape[2:]))
    scores = one_hot(audience.sample(2000, rng), _WIDEST) @ tastes.reshape(2, -1).T
    tastes /= scores.std(0)[:, None, None]
    appeal = np.array([[_kindred(categories, rng) for _ in STAGES] for _ in tastes])
    response.effects[:] = 0.3 * np.einsum("tsa,tfl->safl", appeal, tastes)
    response.effects[:] += rng.normal(0, 0.15 / np.sqrt(len(tastes[0])), response.effects.shape)


def _cliffs(response: Response, audience: Audience, _categories: Ints, rng: Rng) -> None:
    """Most ads have a niche that clicks or applies far more, and approve only above two lines."""
    labels, widths = np.arange(_WIDEST), audience.widths
    for ad in range(response.levels.shape[1]):
        for stage, share in enumerate((0.7, 0.3)):
            if rng.random() < share:
                pair = response.pairs[stage, ad] = rng.choice(len(widths), 2, replace=False)
                inside = [np.isin(labels, _some(widths[feature], rng)) for feature in pair]
                response.joint[stage, ad] = rng.uniform(0.7, 1.4) * np.outer(*inside)
        if rng.random() < 0.8:
            above = [labels >= rng.integers(1, width // 2 + 1) for width in widths[:2]]
            response.pairs[2, ad] = 0, 1
            response.joint[2, ad] = rng.uniform(2.5, 4.0) * np.outer(*above)


_SHAPES = {"sparse": _sparse, "dense": _dense, "cliffs": _cliffs}
KINDS = tuple(_SHAPES)


def _some(width: int, rng: Rng) -> Ints:
    return rng.choice(width, (width + rng.integers(2)) // 2, replace=False)


def _kindred(groups: Ints, rng: Rng) -> Floats:
    """Standard normal numbers, an ad each, that owe a third of their variance to its group."""
    shared = rng.normal(size=groups.max() + 1)[groups]
    return np.sqrt(1 / 3) * shared + np.sqrt(2 / 3) * rng.normal(size=len(groups))


def _add_shared_effects(response: Response, rng: Rng) -> None:
    """At each stage two features move all ads alike: some visitors click anything."""
    for effects in response.effects:
        chosen = rng.choice(effects.shape[1], 2, replace=False)
        effects[:, chosen] += rng.normal(0, 0.3, (2, _WIDEST))


def _set_levels(response: Response, audience: Audience, advertisers: Ints, rng: Rng) -> None:
    """Scatter the ads' mean rates around the usual ones, alike within an advertiser."""
    usual = _RATES / (_USUAL_ATTENTION, 1, 1)
    scatter = 0.25 * np.array([_kindred(advertisers, rng) for _ in STAGES])
    wanted = np.log(usual / (1 - usual))[:, None] + scatter
    log_odds = response.log_odds(audience.sample(500, rng))
    for _ in range(8):
        rates = (1 / (1 + np.exp(-log_odds - response.levels))).mean(0)
        response.levels[:] += wanted - np.log(rates / (1 - rates))


def _catalog(advertisers: Ints, categories: Ints, rng: Rng) -> Catalog:
    """Bids are set so that ads paid on different stages are worth about the same."""
    count = len(advertisers)
    depths = rng.choice(len(_PAY_SHARES), count, p=_PAY_SHARES)
    bids = _USUAL_REVENUE * rng.lognormal(0, 0.5, count) / np.cumprod([1, *_RATES])[depths]
    bids[depths == 0] *= 0.6  # Paid wherever it stands, so priced for the bottom of a slate.
    return Catalog(
        Ad(
            f"ad{index + 1:0{len(str(count))}}",
            round(float(bids[index]), 2),
            (IMPRESSION, *STAGES)[depths[index]],
            f"advertiser{advertisers[index] + 1}",
            f"category{categories[index] + 1}",
        )
        for index in range(count)
    )
