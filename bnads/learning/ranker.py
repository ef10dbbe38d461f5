"""Learning from the old ranker: whom it picked each ad for says what it knew of the ad."""

import numpy as np

from bnads.core.arrays import Ints
from bnads.learning.cells import Cells
from bnads.learning.likelihood import Likelihood

_MOST_SHOWN = 150_000  # pairs of ad and profile that were shown; more are thinned by profile
_NOT_SHOWN = 2  # pairs that were not shown, drawn for each that was


def shown_likelihood(cells: Cells, rows: int) -> Likelihood:
    """P(ad shown | features), as a stage whose trials are requests. Ad i is row i + 1."""
    rng = np.random.default_rng(0)
    requests = cells.requests()
    first = np.flatnonzero(np.diff(cells.ad, prepend=-1) | np.diff(cells.profile, prepend=-1))
    ad, profile = cells.ad[first], cells.profile[first]
    shown = np.add.reduceat(cells.impressions, first)
    kept = rng.random(len(requests)) < _MOST_SHOWN / len(first)
    pool = np.flatnonzero(kept)
    bounds = np.searchsorted(ad, np.arange(len(cells.ads) + 1))
    parts = []
    for index in range(len(cells.ads)):
        mine = np.arange(bounds[index], bounds[index + 1])
        mine = mine[kept[profile[mine]]]
        others, weight = _others(pool, profile[mine], rng)
        trials = np.maximum(requests[profile[mine]], shown[mine])
        parts.append((np.full(len(mine), index + 1), profile[mine], shown[mine], trials))
        unshown = np.zeros(len(others))
        parts.append((np.full(len(others), index + 1), others, unshown, requests[others] * weight))
    row, profile, yes, trials = map(np.concatenate, zip(*parts, strict=True))
    loose = np.zeros(len(row), np.bool_)
    return Likelihood(rows, row, cells.profiles[profile].T, cells.sizes, yes, trials, loose)


def _others(pool: Ints, shown: Ints, rng: np.random.Generator) -> tuple[Ints, float]:
    """A sample of the profiles that never saw the ad, and how many each stands for."""
    unshown = len(pool) - len(shown)
    count = min(unshown, _NOT_SHOWN * len(shown) + 20)
    if count == 0:
        return pool[:0], 1.0
    picks = np.sort(rng.choice(unshown, count, replace=False))
    skipped = np.searchsorted(np.searchsorted(pool, shown) - np.arange(len(shown)), picks, "right")
    return pool[picks + skipped], unshown / count
