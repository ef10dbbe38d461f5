"""Negative sampling, and the correction that keeps probabilities true."""

import math

import numpy as np

from bnads.challengers.layers import Array
from bnads.core.arrays import Floats, Ints

_MAX_EPOCH = 2**17  # examples


class Sampler:
    """Draws `negatives` unclicked impressions for each click, each row as often as it has them.

    Sampling multiplies the odds of a click by a known factor. A model that adds `offset` to its
    log-odds while it trains therefore learns the log-odds of the whole log.
    """

    def __init__(self, shown: Floats, clicks: Floats, negatives: int) -> None:
        self._negatives = negatives
        self._clicks, self._misses = clicks.cumsum(), (shown - clicks).cumsum()
        self.base = math.log((self._clicks[-1] + 0.5) / (self._misses[-1] + 0.5))
        self.offset = -self.base - math.log(negatives)
        self.evidence = float(min((1 + negatives) * self._clicks[-1], shown.sum()))
        self.epoch = int(min(self.evidence, _MAX_EPOCH))

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Ints, Array]:
        """`count` rows in random order, and 1 or 0 for whether each stands for a click."""
        hits = round(count / (1 + self._negatives))
        rows = np.r_[_evenly(self._clicks, hits, rng), _evenly(self._misses, count - hits, rng)]
        order = rng.permutation(count)
        return rows[order], (order < hits).astype(np.float32)


def _evenly(cumulative: Floats, count: int, rng: np.random.Generator) -> Ints:
    """One draw from each of `count` equal stretches of the total."""
    points = (np.arange(count) + rng.random(count)) * (cumulative[-1] / count)
    return np.searchsorted(cumulative, points, side="right").clip(max=len(cumulative) - 1)
