"""The exact optimizer: an assignment problem a size; where caps bind, a search or else a MILP."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, linear_sum_assignment, milp
from scipy.sparse import coo_array

from bnads.core.arrays import Floats, Ints
from bnads.slates.optimizers.caps import room_left
from bnads.slates.optimizers.search import FOUND, GAVE_UP, search
from bnads.slates.optimizers.workspace import NO_SLATE, OPEN

_SCALE = 1e6  # the largest value as the solver sees it; its tolerances are absolute


def best_slate(
    chances: Floats, bids: Floats, sizes: Ints, groups: Ints, caps: Ints, out: Floats
) -> None:
    """Write one visitor's best total and ads to `out`, as the compiled optimizers do."""
    values = np.where(chances >= 0, chances * bids, -np.inf)
    relaxed = []
    for block in np.split(values, np.cumsum(sizes)[:-1]):
        if (slate := assign(block)) is not None:
            relaxed.append((_total(block, slate), block, slate))
    best = NO_SLATE
    chosen: Ints = np.empty(0, np.int64)
    for bound, block, slate in sorted(relaxed, key=lambda found: -found[0]):
        if bound < best:
            break
        if len(caps) > 1 and room_left(slate, groups, caps).min() < 0:
            slate = _assign_under_caps(block, groups, caps)
        if slate is not None and (_total(block, slate), -len(slate)) > (best, -len(chosen)):
            best, chosen = _total(block, slate), slate
    out[0], out[1:] = best, OPEN
    out[1 : 1 + len(chosen)] = chosen


def _total(values: Floats, slate: Ints) -> float:
    return sum(values[np.arange(len(slate)), slate].tolist())


def assign(values: Floats) -> Ints | None:
    """The best ad for each position, caps aside; None if the positions cannot all be filled."""
    try:
        _, slate = linear_sum_assignment(values, maximize=True)
    except ValueError:
        return None
    return slate if len(slate) == len(values) else None


def _assign_under_caps(values: Floats, groups: Ints, caps: Ints) -> Ints | None:
    """Search, which solves a short slate sooner than a MILP can be set up."""
    ranked, slate = np.argsort(-values, axis=1, kind="stable"), np.zeros(len(values), np.int64)
    ending = search(values, ranked, groups, caps, slate)
    if ending == GAVE_UP:
        return _assign_by_milp(values, ranked, groups, caps)
    return slate if ending == FOUND else None


def _assign_by_milp(values: Floats, ranked: Ints, groups: Ints, caps: Ints) -> Ints | None:
    """Solve over each position's best few ads, and over more until those provably suffice.

    The next best ad stands in, free of every cap, for all that were cut. A best slate that
    uses no stand-in is therefore the best of all.
    """
    depth = 3 * len(values)
    while True:
        positions, ranks = np.nonzero(np.take_along_axis(values, ranked[:, : depth + 1], 1) >= 0)
        ads, real = ranked[positions, ranks], ranks < depth
        taken = _solve(values[positions, ads], positions, ads, real, groups, caps)
        if taken is None:
            return None
        if real[taken].all():
            return ads[taken]
        depth *= 4


def _solve(
    worth: Floats, positions: Ints, ads: Ints, real: np.ndarray, groups: Ints, caps: Ints
) -> np.ndarray | None:
    """Which (position, ad) pairs to take: one a position, each ad once, each group in its cap."""
    pairs = np.arange(len(worth))

    def counts(keys: Ints, columns: Ints) -> tuple[coo_array, Ints]:
        present, rows = np.unique(keys, return_inverse=True)
        return coo_array((np.ones(len(rows)), (rows, columns)), (len(present), len(pairs))), present

    by_group, present = counts(groups[:, ads[real]].ravel(), np.tile(pairs[real], len(groups)))
    result = milp(
        -worth * (_SCALE / (worth.max() or 1.0)),
        constraints=[
            LinearConstraint(counts(positions, pairs)[0], 1, 1),
            LinearConstraint(counts(ads[real], pairs[real])[0], 0, 1),
            LinearConstraint(by_group, 0, caps[present]),
        ],
        integrality=np.ones(len(pairs)),
        bounds=Bounds(0, 1),
        options={"mip_rel_gap": 0},
    )
    return result.x > 0.5 if result.success else None
