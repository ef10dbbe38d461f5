"""How well chances match outcomes, and how evenly exposure is spread.

`yes` counts the successes among a row's `trials`, which are one each unless given.
"""

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from bnads.core.arrays import Floats

_SUREST = 1e-15  # A chance of exactly 0 or 1 that turns out wrong would cost infinity.


class CalibrationBin(msgspec.Struct, frozen=True):
    """Trials with like predictions: the mean chance given them, and the rate that followed."""

    predicted: float
    observed: float
    trials: float


def log_loss(yes: ArrayLike, chance: ArrayLike, trials: ArrayLike = 1) -> float:
    """Mean negative log likelihood per trial, in nats."""
    yes, chance, trials = _columns(yes, chance, trials)
    chance = chance.clip(_SUREST, 1 - _SUREST)
    return float(-(yes @ np.log(chance) + (trials - yes) @ np.log1p(-chance)) / trials.sum())


def calibration(
    yes: ArrayLike, chance: ArrayLike, trials: ArrayLike = 1, *, bins: int = 10
) -> tuple[CalibrationBin, ...]:
    """Up to `bins` bins of about equal trials, lowest chance first. Equal chances share a bin."""
    yes, chance, trials = _columns(yes, chance, trials)
    weights = None if np.ptp(trials) == 0 else trials  # Unweighted quantiles need no sort.
    cuts = np.quantile(chance, np.arange(1, bins) / bins, weights=weights, method="inverted_cdf")
    member = np.searchsorted(cuts, chance)
    sums = [np.bincount(member, column).tolist() for column in (chance * trials, yes, trials)]
    return tuple(
        CalibrationBin(expected / count, observed / count, count)
        for expected, observed, count in zip(*sums, strict=True)
        if count > 0
    )


def gini(exposure: ArrayLike) -> float:
    """0 when all items are shown equally, near 1 when one takes it all. List unseen items as 0."""
    ordered = np.sort(np.asarray(exposure, np.float64))
    if not ordered.any():
        return 0.0
    count = len(ordered)
    return float((2 * np.arange(1, count + 1) - count - 1) @ ordered / (count * ordered.sum()))


def coverage(exposure: ArrayLike) -> float:
    """The share of items shown at least once. List unseen items as 0."""
    return float(np.mean(np.asarray(exposure) > 0))


def _columns(*columns: ArrayLike) -> tuple[Floats, ...]:
    return tuple(np.broadcast_arrays(*(np.asarray(column, np.float64) for column in columns)))
