"""The best slates under the truth, found without the optimizers that they are used to judge."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from bnads.core.arrays import Floats, Ints


def best_assignments(worth: Floats, sizes: Sequence[int]) -> Ints:
    """Each visitor's best slate of each size, the best size first: [size, visitor, position].

    `worth` is revenue [visitor, placement, ad], over the placements of `sizes`.
    """
    from scipy.optimize import linear_sum_assignment

    slates = np.full((len(sizes), len(worth), max(sizes)), -1)
    totals = np.zeros(slates.shape[:2])
    for index, tables in enumerate(np.split(worth, np.cumsum(sizes)[:-1], axis=1)):
        ads = np.array([linear_sum_assignment(table, maximize=True)[1] for table in tables])
        slates[index, :, : sizes[index]] = ads
        totals[index] = np.take_along_axis(tables, ads[:, :, None], axis=2).sum((1, 2))
    return np.take_along_axis(slates, np.argsort(-totals, axis=0)[:, :, None], axis=0)


def improved(starts: Ints, ads: int, revenue: Callable[[Ints], Floats]) -> Ints:
    """Climb from each of `starts`, [start, visitor, position], and keep each visitor's best."""
    peaks = np.array([_climb(start, ads, revenue) for start in starts])
    return peaks[np.argmax([revenue(peak) for peak in peaks], axis=0), np.arange(peaks.shape[1])]


def _climb(start: Ints, ads: int, revenue: Callable[[Ints], Floats]) -> Ints:
    """Put any ad in any used position, swapping if it is on the slate, until nothing gains."""
    slates, totals = start.copy(), revenue(start)
    gained = True
    while gained:
        gained = False
        for slot, ad in product(range(slates.shape[1]), range(ads)):
            trial = np.where(slates == ad, slates[:, [slot]], slates)
            trial[:, slot] = ad
            earned = revenue(trial)
            better = (earned > totals * (1 + 1e-12)) & (slates[:, slot] >= 0)
            slates[better], totals[better] = trial[better], earned[better]
            gained |= bool(better.any())
    return slates
