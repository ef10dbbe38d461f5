"""The compiled optimizers: entropic force and slot by slot.

`chances` is [placement, ad] and negative where a rule bars the ad; `values` and `forces` are
[position, ad] for one slate size. `groups[family, ad]` names the capped groups that an ad is in,
and `room[group]` is how many more ads each may take. A `slate` holds an ad a position, or OPEN.
"""

import numpy as np

from bnads.core.arrays import Floats, Ints, compiled

ENTROPIC, SLOT = 0, 1
INCLUDE, EXCLUDE, PLACE, EXCHANGE, FORCED = range(5)  # kinds of decision
OPEN = -1
BARRED = -1e30  # finite, so that exchanges can trade a barred placement away
NO_SLATE, DEAD_END = -1.0, -2.0  # in place of a total
_OUT, _UNDECIDED, _IN, _PLACED = range(4)
_TIE = 1e-12  # relative differences below this are rounding


@compiled
def choose(
    chances: Floats, bids: Floats, sizes: Ints, groups: Ints, caps: Ints, method: int, out: Floats
) -> int:
    """Write each visitor's total and ads to `out`; return how many are left without a slate."""
    ads, longest = len(bids), sizes[-1]
    values, forces = np.empty((longest, ads)), np.empty((longest, ads))
    slate, state = np.empty(longest, np.int64), np.empty(ads, np.int64)
    sums = np.empty((4, ads))
    room, log = caps.copy(), np.empty((1, 3), np.int64)
    unsettled = 0
    for visitor in range(len(chances)):
        best, first = NO_SLATE, 0
        for n in sizes:
            weigh(chances[visitor, first : first + n], bids, values, forces)
            first += n
            for group in range(len(caps)):
                room[group] = caps[group]
            total = fill(values[:n], forces, groups, room, method, slate, state, sums, log)
            if total < 0 and _may_fit(values[:n], groups, caps, room, state):
                best = DEAD_END
                break
            if total > best:
                best = total
                for k in range(longest):
                    out[visitor, 1 + k] = slate[k] if k < n else OPEN
        out[visitor, 0] = best
        unsettled += best < 0
    return unsettled


@compiled
def weigh(chances: Floats, bids: Floats, values: Floats, forces: Floats) -> None:
    """Revenue, bid · p, and force, bid · (−p · ln p), of each ad at each position."""
    for k in range(len(chances)):
        for ad in range(len(bids)):
            p = chances[k, ad]
            values[k, ad] = bids[ad] * p if p >= 0 else BARRED
            forces[k, ad] = -bids[ad] * p * np.log(p) if p > 0 else 0.0


@compiled
def fill(
    values: Floats, forces: Floats, groups: Ints, room: Ints, method: int,
    slate: Ints, state: Ints, sums: Floats, log: Ints,
) -> float:  # fmt: skip
    """Fill a slate of one size and return its revenue, which is negative at a dead end."""
    n, ads = values.shape
    log[0, 0] = 0
    for ad in range(ads):
        state[ad] = _UNDECIDED
    for k in range(n):
        slate[k] = OPEN
        only = _only_ad(values, k)
        if only != OPEN:
            if state[only] == _PLACED or not _fits(only, groups, room):
                return NO_SLATE
            _take(only, 1, groups, room)
            slate[k], state[only] = only, _PLACED
            _note(log, FORCED, only, k)
    if method == SLOT:
        if not _slot_by_slot(values, groups, room, slate, state):
            return NO_SLATE
    else:
        if not _include(values, forces, groups, room, slate, state, sums, log):
            return NO_SLATE
        _place(values, forces, slate, state, sums, log)
        while _exchange(values, groups, room, slate, state, log):
            pass
    total = 0.0
    for k in range(n):
        total += values[k, slate[k]]
    return total


@compiled
def _slot_by_slot(values: Floats, groups: Ints, room: Ints, slate: Ints, state: Ints) -> bool:
    for k in range(len(values)):
        if slate[k] == OPEN:
            best = NO_SLATE
            for ad in range(len(state)):
                if values[k, ad] > best and state[ad] != _PLACED and _fits(ad, groups, room):
                    best, slate[k] = values[k, ad], ad
            if slate[k] == OPEN:
                return False
            state[slate[k]] = _PLACED
            _take(slate[k], 1, groups, room)
    return True


@compiled
def _include(
    values: Floats, forces: Floats, groups: Ints, room: Ints,
    slate: Ints, state: Ints, sums: Floats, log: Ints,
) -> bool:  # fmt: skip
    n, ads = values.shape
    slots, held = 0, 0.0
    for ad in range(ads):
        sums[0, ad], sums[1, ad], sums[2, ad] = 0.0, 0.0, BARRED
    for k in range(n):
        if slate[k] != OPEN:
            held += forces[k, slate[k]]
            continue
        slots += 1
        for ad in range(ads):
            sums[0, ad] += max(values[k, ad], 0.0)
            sums[1, ad] += forces[k, ad]
            sums[2, ad] = max(sums[2, ad], values[k, ad])
    held *= slots
    while slots:
        count, revenue, force = 0, 0.0, 0.0
        for ad in range(ads):
            if state[ad] == _UNDECIDED:
                if sums[2, ad] >= 0 and _fits(ad, groups, room):
                    count, revenue, force = count + 1, revenue + sums[0, ad], force + sums[1, ad]
                else:
                    state[ad] = _OUT
        if count < slots:
            return False
        mean, before = revenue / count, held + force * slots / count
        others = 1 / max(count - 1, 1)
        best, pick, keep = -1.0, OPEN, True
        for ad in range(ads):
            if state[ad] != _UNDECIDED:
                continue
            lead, rest = sums[0, ad] - mean, force - sums[1, ad]
            if lead >= -_TIE * mean or count == slots:
                after = held + sums[1, ad] + rest * (slots - 1) * others
                score = _score(max(lead, 0.0) * (count - slots) * others, before, after)
                if score > best:
                    best, pick, keep = score, ad, True
            else:
                score = _score(-lead * slots * others, before, held + rest * slots * others)
                if score >= best:
                    best, pick, keep = score, ad, False
        state[pick] = _IN if keep else _OUT
        _note(log, INCLUDE if keep else EXCLUDE, pick, OPEN)
        if keep:
            slots, held = slots - 1, held + sums[1, pick]
            _take(pick, 1, groups, room)
    return True


@compiled
def _place(
    values: Floats, forces: Floats, slate: Ints, state: Ints, sums: Floats, log: Ints
) -> None:
    n, ads = values.shape
    waiting = np.empty(n, np.int64)
    count, held = 0, 0.0
    for ad in range(ads):
        if state[ad] == _IN:
            waiting[count] = ad
            count += 1
    for k in range(n):
        if slate[k] != OPEN:
            held += forces[k, slate[k]]
    while count:
        revenue, force = 0.0, 0.0
        for i in range(count):
            sums[0, i], sums[1, i] = 0.0, 0.0
        for k in range(n):
            if slate[k] == OPEN:
                sums[2, k], sums[3, k] = 0.0, 0.0
                for i in range(count):
                    v, f = max(values[k, waiting[i]], 0.0), forces[k, waiting[i]]
                    sums[0, i] += v
                    sums[1, i] += f
                    sums[2, k] += v
                    sums[3, k] += f
                revenue, force = revenue + sums[2, k], force + sums[3, k]
        others = 1 / max(count - 1, 1)
        best, pick, spot = -np.inf, 0, 0
        for k in range(n):
            if slate[k] == OPEN:
                for i in range(count):
                    v, f = values[k, waiting[i]], forces[k, waiting[i]]
                    gain = v + (revenue - sums[0, i] - sums[2, k] + v) * others - revenue / count
                    after = held + f + (force - sums[1, i] - sums[3, k] + f) * others
                    score = _score(gain, held + force / count, after)
                    if score > best + _TIE * revenue:
                        best, pick, spot = score, i, k
        ad = waiting[pick]
        slate[spot], state[ad] = ad, _PLACED
        _note(log, PLACE, ad, spot)
        count, held = count - 1, held + forces[spot, ad]
        for i in range(pick, count):
            waiting[i] = waiting[i + 1]


@compiled
def _exchange(
    values: Floats, groups: Ints, room: Ints, slate: Ints, state: Ints, log: Ints
) -> bool:
    n, ads = values.shape
    best, pick, spot = 0.0, OPEN, OPEN
    for k in range(n):
        own = values[k, slate[k]]
        for j in range(k):
            before = own + values[j, slate[j]]
            gain = values[k, slate[j]] + values[j, slate[k]] - before
            if gain > best and gain > _TIE * abs(before):
                best, pick, spot = gain, slate[k], j
        _take(slate[k], -1, groups, room)
        for ad in range(ads):
            if values[k, ad] - own > best and state[ad] != _PLACED and _fits(ad, groups, room):
                best, pick, spot = values[k, ad] - own, ad, k
        _take(slate[k], 1, groups, room)
    if pick == OPEN:
        return False
    _note(log, EXCHANGE, pick, spot)
    if state[pick] == _PLACED:
        for k in range(n):
            if slate[k] == pick:
                slate[k] = slate[spot]
    else:
        _take(slate[spot], -1, groups, room)
        _take(pick, 1, groups, room)
        state[slate[spot]], state[pick] = _OUT, _PLACED
    slate[spot] = pick
    return True


@compiled
def _score(gain: float, before: float, after: float) -> float:
    """ΔR ÷ (F after ÷ F before), the ratio being 1 when either force is 0."""
    return gain * before / after if before > 0 and after > _TIE * before else gain


@compiled
def _may_fit(values: Floats, groups: Ints, caps: Ints, room: Ints, state: Ints) -> bool:
    """False if the last positions, however many, have too few ads that may go together."""
    n, ads = values.shape
    for family in range(len(groups)):
        for group in range(len(caps)):
            room[group] = caps[group]
        for ad in range(ads):
            state[ad] = _OUT
        seats = 0
        for k in range(n - 1, -1, -1):
            allowed = 0
            for ad in range(ads):
                allowed += values[k, ad] >= 0
                if values[k, ad] >= 0 and state[ad] == _OUT:
                    state[ad] = _IN
                    seats += room[groups[family, ad]] > 0
                    room[groups[family, ad]] -= 1
            if seats < n - k or not allowed:
                return False
    return True


@compiled
def _only_ad(values: Floats, k: int) -> int:
    """The one ad that a position may hold, as under a pin; else OPEN."""
    only = OPEN
    for ad in range(values.shape[1]):
        if values[k, ad] >= 0:
            if only != OPEN:
                return OPEN
            only = ad
    return only


@compiled
def _fits(ad: int, groups: Ints, room: Ints) -> bool:
    fits = True
    for family in range(len(groups)):
        fits &= room[groups[family, ad]] > 0
    return fits


@compiled
def _take(ad: int, seats: int, groups: Ints, room: Ints) -> None:
    for family in range(len(groups)):
        room[groups[family, ad]] -= seats


@compiled
def _note(log: Ints, kind: int, ad: int, position: int) -> None:
    """Record a decision, if the log has room. Its first row counts them."""
    row = log[0, 0] + 1
    if row < len(log):
        log[0, 0], log[row, 0], log[row, 1], log[row, 2] = row, kind, ad, position
