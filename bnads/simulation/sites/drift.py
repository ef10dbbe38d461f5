"""Change over time: a card's worth wanders and jumps, and lenders move their cut-offs."""

from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Floats

HORIZON = 366  # days that a site lasts
_DAILY_STEP = 0.025
_REVERSION = 0.99  # keeps a year of wandering within bounds
_JUMPS_PER_DAY = 0.006  # of each kind, for each ad


class Drift(NamedTuple):
    """What is added on each day, [day, ad]."""

    worth: Floats
    cutoff: Floats

    @classmethod
    def none(cls, ads: int) -> "Drift":
        return cls(np.zeros((HORIZON, ads)), np.zeros((HORIZON, ads)))

    @classmethod
    def sample(cls, ads: int, rng: np.random.Generator) -> "Drift":
        shape = (2, HORIZON, ads)
        jumps = (rng.random(shape) < _JUMPS_PER_DAY) * rng.choice([-1, 1], shape)
        paths = jumps * rng.uniform(0.6, 1.4, shape) * np.array([0.35, 0.7])[:, None, None]
        paths[0] += rng.normal(0, _DAILY_STEP, shape[1:])
        for day in range(1, HORIZON):
            paths[:, day] += _REVERSION * paths[:, day - 1]
        return cls(*paths)
