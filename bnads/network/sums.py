"""Summing over unknown features. The sum goes outside the product of the stages."""

import math

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.network.audience import Audience, Query
from bnads.network.odds import Odds

SAMPLES = 8192  # completions of a visitor, once an exact sum is past MAX_EXACT_WORK
_CHUNK = 2**17  # numbers computed at a time


class ExactSum:
    """Over every combination of `unknown`, for visitors who lack what `states` lacks."""

    def __init__(self, audience: Audience, states: Ints, unknown: list[int]) -> None:
        self._unknown = np.array(unknown, np.intp)
        self._shape = [audience.sizes[feature] for feature in unknown]
        self._query = Query(audience, states, unknown)
        self._combinations = math.prod(self._shape)
        self._grid = self._states(0, min(self._combinations, 256))  # kept, as most sums are small

    def work(self, answers: int) -> int:
        """Combinations times `answers`, or the audience's own work if that is more."""
        return max(self._combinations * answers, self._query.cells)

    def __call__(self, odds: Odds, visitors: Ints) -> Floats:
        """Chances, [visitor, placement, ad]."""
        size, features = math.prod(odds.shape), visitors.shape[1]
        span = min(max(_CHUNK // max(size, features), 1), self._combinations)
        batch = max(_CHUNK // self.work(max(size, features)), 1)
        paid = np.zeros((len(visitors), 1, size))
        for first in range(0, len(visitors), batch):
            some = visitors[first : first + batch, None]
            shares = self._query(some[:, 0])[:, None]
            for start in range(0, self._combinations, span):
                stop = min(start + span, self._combinations)
                complete = some.repeat(stop - start, axis=1)
                grid = (
                    self._grid[start:stop] if stop <= len(self._grid) else self._states(start, stop)
                )
                complete[:, :, self._unknown] = grid
                each = odds(complete.reshape(-1, features))[0].reshape(len(some), -1, size)
                paid[first : first + batch] += shares[:, :, start:stop] @ each
        return paid.reshape(-1, *odds.shape)

    def _states(self, start: int, stop: int) -> Ints:
        strides = [math.prod(self._shape[axis + 1 :]) for axis in range(len(self._shape))]
        return np.arange(start, stop)[:, None] // np.array(strides, np.int64) % self._shape


def sampled_sum(audience: Audience, odds: Odds, visitor: Ints) -> tuple[Floats, Floats]:
    """One visitor's chances, [placement, ad], from seeded completions, and their errors."""
    complete = audience.sample(visitor, SAMPLES, np.random.default_rng(0))
    span = max(_CHUNK // math.prod(odds.shape), 1)
    mean, square = np.zeros(odds.shape), np.zeros(odds.shape)
    for start in range(0, SAMPLES, span):
        each = odds(complete[start : start + span])[0]
        mean += each.sum(axis=0) / SAMPLES
        square += np.einsum("vpa,vpa->pa", each, each) / SAMPLES
    return mean, np.sqrt(np.maximum(square - mean**2, 0) / SAMPLES)
