"""The compiled optimizers of additive slates: entropic force, and slot by slot.

`chances` is [placement, ad], and negative where a rule masks the ad. `values` is [position, ad] for
one slate size. Only `choose` is called as machine code; explanations run its steps as Python.
"""

import numpy as np

from bnads.core.arrays import Floats, Ints, compiled, kernel_step
from bnads.slates.optimizers.bounds import bound_sizes
from bnads.slates.optimizers.entropic import exchange, include, place, weigh
from bnads.slates.optimizers.workspace import (
    BLOCKERS,
    DEAD_END,
    EXCLUDE,
    FORCED,
    IN,
    MASKED,
    NO_SLATE,
    OPEN,
    OUT,
    PLACED,
    ROOM,
    SLATE,
    SLOT,
    STATE,
    TIE,
    UNDECIDED,
    Log,
    Work,
    fits,
    note,
    take,
    workspace,
)


@compiled
def choose(
    chances: Floats, bids: Floats, sizes: Ints, groups: Ints, caps: Ints, method: int, out: Floats
) -> int:
    """Write each visitor's total and ads to `out`; return how many are left without a slate.

    `chances` is [visitor, placement, ad] and `bids` is [visitor, ad].
    """
    work = workspace(sizes[-1], groups, caps)
    values, bounds = np.empty(chances.shape[1:]), np.empty(len(sizes))
    unsolved = 0
    for visitor in range(len(chances)):
        price(chances[visitor], bids[visitor], values)
        bound_sizes(values, sizes, work, bounds)
        out[visitor, 0] = _best_size(
            chances[visitor], bids[visitor], values, sizes, bounds, method, work, out[visitor, 1:]
        )
        unsolved += out[visitor, 0] < 0
    return unsolved


@kernel_step
def _best_size(
    chances: Floats, bids: Floats, values: Floats, sizes: Ints, bounds: Floats,
    method: int, work: Work, chosen: Floats,
) -> float:  # fmt: skip
    """Try sizes, the highest bound first, until no other can win. Ties go to the shorter."""
    best, length = NO_SLATE, 0
    for _ in range(len(sizes)):
        pick, first, row = 0, 0, 0
        for i in range(len(sizes)):
            if bounds[i] > bounds[pick]:
                pick, first = i, row
            row += sizes[i]
        if bounds[pick] < 0 or bounds[pick] * (1 + TIE) < best:
            break
        n, block, bounds[pick] = sizes[pick], values[first : first + sizes[pick]], MASKED
        weigh(chances[first : first + n], bids, work)
        total, _ = best_fill(block, method, work)
        if total < 0 and _open_to_any(block):
            return DEAD_END
        if total > best or (total == best and n < length):
            best, length = total, n
            for k in range(len(chosen)):
                chosen[k] = work.ints[SLATE, k] if k < n else OPEN
    return best


@kernel_step
def price(chances: Floats, bids: Floats, values: Floats) -> None:
    """Revenue, bid · p, of each ad at each placement."""
    for row in range(len(chances)):
        for ad in range(len(bids)):
            values[row, ad] = bids[ad] * chances[row, ad] if chances[row, ad] >= 0 else MASKED


@kernel_step
def best_fill(values: Floats, method: int, work: Work) -> tuple[float, int]:
    """Fill one size; then again without each ad that filled a cap, as it may block two others.

    Returns the best revenue, and the ad that it took leaving out (or OPEN).
    """
    best = fill(values, method, OPEN, work, None)
    if method == SLOT or len(work.caps) == 1:
        return best, OPEN
    count, dropped, last = 0, OPEN, OPEN
    for ad in range(values.shape[1]):
        if work.ints[STATE, ad] >= IN and not fits(ad, work):
            work.ints[BLOCKERS, count], count = ad, count + 1
    for i in range(count):
        last = work.ints[BLOCKERS, i]
        total = fill(values, method, last, work, None)
        if total > max(best, 0.0) * (1 + TIE):
            best, dropped = total, last
    return (best if dropped == last else fill(values, method, dropped, work, None)), dropped


@kernel_step
def fill(values: Floats, method: int, dropped: int, work: Work, log: Log) -> float:
    """Fill `work.ints[SLATE]` and return its revenue, which is negative at a dead end."""
    if not _start(values, dropped, work, log):
        return NO_SLATE
    if method == SLOT:
        if not _slot_by_slot(values, work):
            return NO_SLATE
    else:
        if not include(values, work, log):
            return NO_SLATE
        place(values, work, log)
        while exchange(values, work, log):
            pass
    total = 0.0
    for k in range(len(values)):
        total += values[k, work.ints[SLATE, k]]
    return total


@kernel_step
def _start(values: Floats, dropped: int, work: Work, log: Log) -> bool:
    """Begin afresh, and seat each ad that is the only one allowed at a position."""
    for ad in range(values.shape[1]):
        work.ints[STATE, ad] = OUT if ad == dropped else UNDECIDED
    for group in range(len(work.caps)):
        work.ints[ROOM, group] = work.caps[group]
    for k in range(len(values)):
        work.ints[SLATE, k] = OPEN
    if dropped != OPEN:
        note(log, EXCLUDE, dropped, OPEN, work)
    for k in range(len(values)):
        only = work.ints[SLATE, k] = _only_ad(values, k)
        if only != OPEN:
            if work.ints[STATE, only] != UNDECIDED or not fits(only, work):
                return False
            take(only, 1, work)
            work.ints[STATE, only] = PLACED
            note(log, FORCED, only, k, work)
    return True


@kernel_step
def _slot_by_slot(values: Floats, work: Work) -> bool:
    slate, state = work.ints[SLATE], work.ints[STATE]
    for k in range(len(values)):
        if slate[k] == OPEN:
            best = NO_SLATE
            for ad in range(values.shape[1]):
                if values[k, ad] > best and state[ad] != PLACED and fits(ad, work):
                    best, slate[k] = values[k, ad], ad
            if slate[k] == OPEN:
                return False
            state[slate[k]] = PLACED
            take(slate[k], 1, work)
    return True


@kernel_step
def _open_to_any(values: Floats) -> bool:
    """False for a size that is masked whole, which is no dead end."""
    allowed = False
    for ad in range(values.shape[1]):
        allowed |= values[0, ad] >= 0
    return allowed


@kernel_step
def _only_ad(values: Floats, k: int) -> int:
    """The one ad that a position may hold, as under a pin; else OPEN."""
    only = OPEN
    for ad in range(values.shape[1]):
        if values[k, ad] >= 0:
            if only != OPEN:
                return OPEN
            only = ad
    return only
