"""The best slates where an ad's revenue depends on its neighbours: sort, then exchange."""

from collections.abc import Callable

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints

# The revenue of slates [row, position], given which request each row is for.
Revenue = Callable[[Ints, Ints], Floats]


def best_slates(alone: Floats, offered: Bools, allows: Bools, revenue: Revenue) -> Ints:
    """The best slate found of any size that `allows`, [request, size - 1], permits.

    `alone` is each ad's revenue if noticed, [request, ad]. Attention scales all ads alike, so
    sorting by it is the best assignment of ads that do not affect each other.
    """
    slots = allows.shape[1]
    order = np.argsort(np.where(offered, -alone, np.inf), axis=1)[:, :slots]
    order = np.where(np.take_along_axis(offered, order, axis=1), order, -1)
    best, most = np.full(allows.shape, -1), np.zeros(len(allows))
    for size in 1 + np.flatnonzero(allows.any(0)):
        start = np.where(allows[:, [size - 1]], order[:, :size], -1)
        slates, totals = _climb(start, offered, revenue)
        better = totals > most
        best[better, :size], most[better] = slates[better], totals[better]
    return best


def _climb(start: Ints, offered: Bools, revenue: Revenue) -> tuple[Ints, Floats]:
    """Make each request's best exchange until none gains; return the slates and their revenue.

    An exchange puts an offered ad in a used position, swapping if it is already on the slate.
    """
    active = np.arange(len(start))
    slates, totals = start.copy(), revenue(active, start)
    while len(active):
        gained = np.zeros(len(start), bool)
        for slot in range(slates.shape[1]):
            rows, ads = np.nonzero(offered[active] & (slates[active, slot] >= 0)[:, None])
            rows = active[rows]
            trials = np.where(slates[rows] == ads[:, None], slates[rows, slot, None], slates[rows])
            trials[:, slot] = ads
            earned = revenue(rows, trials)
            better = np.flatnonzero(earned > totals[rows] * (1 + 1e-12))
            better = better[np.argsort(-earned[better])]
            best = better[np.unique(rows[better], return_index=True)[1]]
            slates[rows[best]], totals[rows[best]] = trials[best], earned[best]
            gained[rows[best]] = True
        active = np.flatnonzero(gained)
    return slates, totals
