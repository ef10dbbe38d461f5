"""Branch and bound over one slate size, for when caps bind.

It finds the best slate for the exact optimizer, and tells the others a size that has no legal slate
from one where they only lost their way.
"""

from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints, compiled
from bnads.slates.optimizers.caps import has_room, occupy

FOUND, NONE, GAVE_UP = range(3)
_SEARCH_STEPS = 500_000  # ads looked at: a few milliseconds, after which a MILP is the quicker way


class _Seats(NamedTuple):
    """What is free so far: the room left in each group, and the ads not yet seated."""

    groups: Ints
    room: Ints
    free: Bools


@compiled
def search(values: Floats, ranked: Ints, groups: Ints, caps: Ints, slate: Ints) -> int:
    """Write the best legal slate to `slate`, and say how the search ended.

    `values` is [position, ad], and negative where masked. `ranked` lists each position's ads, the
    best first. A branch is cut if it would lose even with the best free ad at each later position.
    """
    n, ads = values.shape
    seats, ranks = _Seats(groups, caps.copy(), np.ones(ads, np.bool_)), np.zeros(n, np.int64)
    above, below = np.zeros(n + 1), np.zeros(n)  # what the other positions earn, or could at most
    best, k = -1.0, 0
    below[0], steps = _ceiling(values, ranked, 1, seats)
    while steps < _SEARCH_STEPS:
        rank, value = _first_free(values, ranked, k, ranks[k], seats)
        steps, ranks[k], above[k + 1] = steps + 1 + rank - ranks[k], rank, above[k] + value
        if above[k + 1] + below[k] > best:
            if k < n - 1:
                _seat(ranked[k, rank], 1, seats)
                k += 1
                below[k], looked = _ceiling(values, ranked, k + 1, seats)
                steps, ranks[k] = steps + looked, 0
                continue
            best = float(above[n])
            for j in range(n):
                slate[j] = ranked[j, ranks[j]]
        if k == 0:
            return FOUND if best >= 0 else NONE
        k -= 1
        _seat(ranked[k, ranks[k]], -1, seats)
        ranks[k] += 1
    return GAVE_UP


@compiled
def mask_impossible_sizes(chances: Floats, sizes: Ints, groups: Ints, caps: Ints) -> None:
    """In `chances`, [visitor, placement, ad], mask whole each size shown to have no legal slate."""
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
    for index in range(len(groups)):
        family, room = groups[index : index + 1], caps.copy()
        counted, seats = np.zeros(ads, np.bool_), 0
        for k in range(n - 1, -1, -1):
            for ad in range(ads):
                if chances[k, ad] >= 0 and not counted[ad]:
                    counted[ad] = True
                    seats += has_room(ad, family, room)
                    occupy(ad, 1, family, room)
            if seats < n - k:
                return False
    return True


@compiled
def _may_exist(chances: Floats, groups: Ints, caps: Ints) -> bool:
    """Search with all ads worth the same, from the last position, which floors restrict most."""
    n, ads = chances.shape
    values, ranked = np.empty((n, ads)), np.empty((n, ads), np.int64)
    for k in range(n):
        for ad in range(ads):
            values[k, ad], ranked[k, ad] = min(chances[n - 1 - k, ad], 0.0), ad
    return search(values, ranked, groups, caps, np.zeros(n, np.int64)) != NONE


@compiled
def _ceiling(values: Floats, ranked: Ints, first: int, seats: _Seats) -> tuple[float, int]:
    """The most that the positions from `first` on could earn, and the steps that it took."""
    total, steps = 0.0, 0
    for k in range(first, len(values)):
        rank, value = _first_free(values, ranked, k, 0, seats)
        total, steps = total + value, steps + 1 + rank
    return total, steps


@compiled
def _first_free(
    values: Floats, ranked: Ints, k: int, start: int, seats: _Seats
) -> tuple[int, float]:
    """The rank and value of the first ad from `start` that may stand at position k; else −∞."""
    for rank in range(start, ranked.shape[1]):
        ad = ranked[k, rank]
        if values[k, ad] >= 0 and seats.free[ad] and has_room(ad, seats.groups, seats.room):
            return rank, values[k, ad]
    return ranked.shape[1], -np.inf


@compiled
def _seat(ad: int, count: int, seats: _Seats) -> None:
    seats.free[ad] = count < 0
    occupy(ad, count, seats.groups, seats.room)
