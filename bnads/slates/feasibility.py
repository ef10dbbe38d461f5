"""Telling a size that has no legal slate from one where an optimizer only lost its way.

Both look like a dead end, but only the second is worth a call to the exact solver.
"""

import numpy as np

from bnads.core.arrays import Floats, Ints, compiled

_SEARCH_STEPS = 200_000  # about a millisecond, after which the exact solver is the quicker way


@compiled
def bar_impossible_sizes(chances: Floats, sizes: Ints, groups: Ints, caps: Ints) -> None:
    """In `chances`, [visitor, placement, ad], bar whole each size shown to have no legal slate."""
    for visitor in range(len(chances)):
        first = 0
        for n in sizes:
            block = chances[visitor, first : first + n]
            if not (_has_seats(block, groups, caps) and _may_exist(block, groups, caps)):
                block[:] = -1.0
            first += n


@compiled
def _has_seats(chances: Floats, groups: Ints, caps: Ints) -> bool:
    """False if the last positions, however many, have too few ads under one family's caps."""
    n, ads = chances.shape
    for family in groups:
        room, counted, seats = caps.copy(), np.zeros(ads, np.bool_), 0
        for k in range(n - 1, -1, -1):
            for ad in range(ads):
                if chances[k, ad] >= 0 and not counted[ad]:
                    counted[ad] = True
                    seats += room[family[ad]] > 0
                    room[family[ad]] -= 1
            if seats < n - k:
                return False
    return True


@compiled
def _may_exist(chances: Floats, groups: Ints, caps: Ints) -> bool:
    """Backtrack from the last position up. False only if the search ends with no slate."""
    n, ads = chances.shape
    room, seated, slate = caps.copy(), np.zeros(ads, np.bool_), np.zeros(n, np.int64)
    k, ad = n - 1, 0
    for _ in range(_SEARCH_STEPS):
        if k < 0 or (ad == ads and k == n - 1):
            return k < 0
        if ad == ads:
            k += 1
            _occupy(slate[k], -1, groups, room, seated)
            ad = slate[k] + 1
            continue
        legal = chances[k, ad] >= 0 and not seated[ad]
        for family in range(len(groups)):
            legal &= room[groups[family, ad]] > 0
        if legal:
            _occupy(ad, 1, groups, room, seated)
            slate[k] = ad
        k, ad = (k - 1, 0) if legal else (k, ad + 1)
    return True


@compiled
def _occupy(ad: int, seats: int, groups: Ints, room: Ints, seated: np.ndarray) -> None:
    seated[ad] = seats > 0
    for family in range(len(groups)):
        room[groups[family, ad]] -= seats
