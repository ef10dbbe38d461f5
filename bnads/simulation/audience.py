"""Who visits: a Bayesian network over the features, to sample from and to sum over."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from bnads.core.arrays import Floats, Ints
from bnads.core.features import UNKNOWN, Feature

MOST_COMBINATIONS = 200_000  # of unknown features; past it, they are sampled
SAMPLES = 20_000


@dataclass(frozen=True)
class Audience:
    """Features in an order in which parents come first."""

    features: tuple[Feature, ...]
    parents: tuple[tuple[int, ...], ...]
    tables: tuple[Floats, ...]  # each [*parents' states, state]
    ranges: Mapping[str, tuple[int, int, int]] = field(default_factory=dict)  # low, high, step

    @property
    def widths(self) -> list[int]:
        """How many labels each feature has."""
        return [len(feature.labels) for feature in self.features]

    def sample(self, count: int, rng: np.random.Generator) -> Ints:
        """States of random visitors, [visitor, feature]."""
        return self._fill(np.full(len(self.features), UNKNOWN), count, rng)

    def is_sampled(self, visitor: Ints) -> bool:
        """Whether too much of this visitor is unknown to list every completion."""
        return math.prod(self._unknown_widths(visitor)) > MOST_COMBINATIONS

    def completions(self, visitor: Ints) -> tuple[Ints, Floats]:
        """Whole visitors that agree with a partly known one, and their chances given it."""
        unknown = visitor == UNKNOWN
        if self.is_sampled(visitor):  # likelihood weighting
            states, weighed = self._fill(visitor, SAMPLES, np.random.default_rng(0)), ~unknown
        else:
            grid = np.indices(self._unknown_widths(visitor)).reshape(unknown.sum(), -1).T
            states, weighed = np.tile(visitor, (len(grid), 1)), np.ones_like(unknown)
            states[:, unknown] = grid
        weights = np.ones(len(states))
        for column in np.flatnonzero(weighed).tolist():
            weights *= self.tables[column][tuple(states[:, [*self.parents[column], column]].T)]
        return states, weights / weights.sum()

    def describe(self, states: Ints, rng: np.random.Generator) -> pl.DataFrame:
        """Visitors as a log shows them: labels, and for a binned feature a number in its bin."""
        columns = []
        for feature, state in zip(self.features, states.T, strict=True):
            if feature.edges:
                low, high, step = self.ranges[feature.name]
                bounds = np.array([low, *feature.edges, high], np.int64) // step
                numbers = rng.integers(bounds[state], bounds[state + 1]) * step
                columns.append(pl.Series(feature.name, numbers))
            else:
                columns.append(pl.Series(feature.name, feature.labels).gather(state))
        return pl.DataFrame(columns)

    def _unknown_widths(self, visitor: Ints) -> list[int]:
        return [self.widths[column] for column in np.flatnonzero(visitor == UNKNOWN)]

    def _fill(self, visitor: Ints, count: int, rng: np.random.Generator) -> Ints:
        states = np.tile(visitor.astype(np.int16), (count, 1))
        for column in np.flatnonzero(visitor == UNKNOWN):
            below = self.tables[column].cumsum(-1)[tuple(states[:, list(self.parents[column])].T)]
            states[:, column] = (rng.random((count, 1)) > below[..., :-1]).sum(1)
        return states


def one_hot(states: Ints, width: int) -> Floats:
    """Indicators [visitor, feature x label], every feature padded to `width` labels."""
    visitors, features = states.shape
    indicators = np.zeros((visitors, features * width))
    np.put_along_axis(indicators, states + width * np.arange(features), 1.0, axis=1)
    return indicators
