"""The spreadsheet: each ad's average rate, times the average effect of each placement."""

import numpy as np

from benchmarks.peers.rows import Predict, Rows
from bnads.core.arrays import Floats

_SWEEPS = 5
_PRIOR_EVENTS = 2.0  # at the overall rate, so that no ad or placement gets a rate of zero


def learn(rows: Rows, trials: Floats, yes: Floats) -> Predict:
    """Events over expected events, by placement and by ad in turn."""
    overall = (yes.sum() + 0.5) / (trials.sum() + 1)

    def lift(group: np.ndarray, expected: Floats, groups: int = 0) -> Floats:
        events, due = (np.bincount(group, weights, groups) for weights in (yes, expected))
        return (events + _PRIOR_EVENTS) / (due + _PRIOR_EVENTS)

    ads = np.ones(rows.ads)
    for _ in range(_SWEEPS):
        curve = overall * lift(rows.placement, trials * overall * ads[rows.ad])
        ads = lift(rows.ad, trials * curve[rows.placement], rows.ads)
    return lambda new: np.minimum(curve[new.placement] * ads[new.ad], 1)
