"""Summing over unknown features. The sum goes outside the product of the stages.

An ad's given signals are evidence on those features, so each ad weighs them in its own way.
"""

import math
from functools import lru_cache
from itertools import product

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.limits import MAX_EXACT_WORK
from bnads.core.signals import Offers
from bnads.network.audience import Audience, Query
from bnads.network.odds import Odds

SAMPLES = 8192  # completions of a visitor, once an exact sum is past MAX_EXACT_WORK
_FEWEST_SAMPLES = 32
_CHUNK = 2**18  # numbers computed at a time


class ExactSum:
    """Over every combination of `unknown`, for visitors who lack what `states` lacks."""

    def __init__(self, audience: Audience, states: Ints, unknown: list[int]) -> None:
        self._unknown = np.array(unknown, np.intp)
        self._shape = tuple(audience.sizes[feature] for feature in unknown)
        self._query = Query(audience, states, unknown)
        self._combinations = math.prod(self._shape)

    def work(self, answers: int) -> int:
        """Combinations times `answers`, or the audience's own work if that is more."""
        return max(self._combinations * answers, self._query.cells)

    def __call__(self, odds: Odds, visitors: Ints, offers: Offers | None) -> Floats:
        """Chances, [visitor, placement, ad]."""
        size, features = math.prod(odds.shape), visitors.shape[1]
        outer, grid = _split(self._shape, _CHUNK // max(size, features))
        batch = max(_CHUNK // self.work(max(size, features)), 1)
        paid = np.zeros((len(visitors), *odds.shape))
        total = np.zeros((len(visitors), 1, odds.shape[1]))
        for part in (slice(first, first + batch) for first in range(0, len(visitors), batch)):
            some, asked = visitors[part], some_offers(offers, part)
            shares = self._query(some)
            complete = some[:, None].repeat(len(grid), axis=1)
            complete[:, :, self._unknown[len(outer) :]] = grid
            for step, states in enumerate(product(*map(range, outer))):
                if states:
                    complete[:, :, self._unknown[: len(outer)]] = states
                each = odds.chances(complete.reshape(-1, features), asked)[0]
                weights = shares[:, step * len(grid) : (step + 1) * len(grid), None]
                if (likelihood := odds.likelihood(complete, asked)) is not None:
                    weights = weights * likelihood
                paid[part] += _weighed(weights, each.reshape(len(some), -1, *odds.shape))
                total[part, 0] += weights.sum(axis=1)
        return paid / total


def _weighed(weights: Floats, each: Floats) -> Floats:
    """The sum of `each` [request, way, placement, ad] by `weights` [request, way, ad or 1]."""
    if weights.shape[2] > 1:
        return np.einsum("rwa,rwpa->rpa", weights, each)
    return (weights.mT @ each.reshape(*each.shape[:2], -1)).reshape(-1, *each.shape[2:])


def some_offers(offers: Offers | None, *index: Ints | slice) -> Offers | None:
    """The offers of some requests, and of some ads if there is a second index."""
    return offers and Offers._make(part[index] for part in offers)


@lru_cache(maxsize=256)
def _split(shape: tuple[int, ...], most: int) -> tuple[tuple[int, ...], Ints]:
    """The leading sizes to loop over, and at `most` so many combinations of the rest, listed."""
    cut = next(c for c in range(len(shape) + 1) if math.prod(shape[c:]) <= max(most, 1))
    grid = np.indices(shape[cut:], np.int16).reshape(len(shape) - cut, math.prod(shape[cut:]))
    return shape[:cut], grid.T.copy()


class SampledSum:
    """Over `count` seeded completions of one visitor's features, and of so many `signals`."""

    def __init__(self, audience: Audience, visitor: Ints, signals: int, count: int) -> None:
        rng = np.random.default_rng(0)
        self._complete = audience.sample(visitor, count, rng)
        # Each signal's numbers are evenly spread, which takes away most of the error that it makes.
        self._luck = (rng.random((count, signals)).argsort(axis=0) + 0.5) / count

    def __call__(self, odds: Odds, offers: Offers | None) -> tuple[Floats, Floats]:
        """Chances, [placement, ad], and their standard errors."""
        complete, count = self._complete, len(self._complete)
        likelihood = odds.likelihood(complete[None], offers)
        weights = np.ones((1, count, 1)) if likelihood is None else likelihood
        weights /= weights.sum(axis=1, keepdims=True)
        span = max(_CHUNK // math.prod(odds.shape), 1)
        mean, square = np.zeros((2, 1, *odds.shape))
        for part in (slice(start, start + span) for start in range(0, count, span)):
            each = odds.chances(complete[part], offers, self._luck[part])[0][None]
            mean += _weighed(weights[:, part], each)
            square += _weighed(weights[:, part], np.square(each, out=each))
        variance = np.maximum(square - mean**2, 0)[0] * (weights[0] ** 2).sum(axis=0)
        return mean[0], np.sqrt(variance)


def sample_count(odds: Odds) -> int:
    """The completions to sample. Signals make each request's answer its own, so they get fewer."""
    affordable = MAX_EXACT_WORK // max(math.prod(odds.shape), 1) if odds.signals else SAMPLES
    return min(max(affordable, _FEWEST_SAMPLES), SAMPLES)
