"""Summing over unknown features. The sum goes outside the product of the stages."""

import math
from functools import lru_cache
from itertools import product

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.network.audience import Audience, Query
from bnads.network.odds import Odds

SAMPLES = 8192  # completions of a visitor, once an exact sum is past MAX_EXACT_WORK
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

    def __call__(self, odds: Odds, visitors: Ints) -> Floats:
        """Chances, [visitor, placement, ad]."""
        size, features = math.prod(odds.shape), visitors.shape[1]
        outer, grid = _split(self._shape, _CHUNK // max(size, features))
        batch = max(_CHUNK // self.work(max(size, features)), 1)
        paid = np.zeros((len(visitors), 1, size))
        for first in range(0, len(visitors), batch):
            some = visitors[first : first + batch]
            shares = self._query(some)[:, None]
            complete = some[:, None].repeat(len(grid), axis=1)
            complete[:, :, self._unknown[len(outer) :]] = grid
            for step, states in enumerate(product(*map(range, outer))):
                if states:
                    complete[:, :, self._unknown[: len(outer)]] = states
                each = odds.chances(complete.reshape(-1, features))[0].reshape(len(some), -1, size)
                weights = shares[:, :, step * len(grid) : (step + 1) * len(grid)]
                paid[first : first + batch] += weights @ each
        return paid.reshape(-1, *odds.shape)


@lru_cache(maxsize=256)
def _split(shape: tuple[int, ...], most: int) -> tuple[tuple[int, ...], Ints]:
    """The leading sizes to loop over, and at `most` so many combinations of the rest, listed."""
    cut = next(c for c in range(len(shape) + 1) if math.prod(shape[c:]) <= max(most, 1))
    grid = np.indices(shape[cut:], np.int16).reshape(len(shape) - cut, math.prod(shape[cut:]))
    return shape[:cut], grid.T.copy()


def sampled_sum(audience: Audience, odds: Odds, visitor: Ints) -> tuple[Floats, Floats]:
    """One visitor's chances, [placement, ad], from seeded completions, and their errors."""
    complete = audience.sample(visitor, SAMPLES, np.random.default_rng(0))
    span = max(_CHUNK // math.prod(odds.shape), 1)
    mean, square = np.zeros(odds.shape), np.zeros(odds.shape)
    for start in range(0, SAMPLES, span):
        each = odds.chances(complete[start : start + span])[0]
        mean += each.sum(axis=0) / SAMPLES
        square += np.einsum("vpa,vpa->pa", each, each) / SAMPLES
    return mean, np.sqrt(np.maximum(square - mean**2, 0) / SAMPLES)
