"""The compiled optimizers: entropic force, and slot by slot.

`chances` is [placement, ad], and negative where a rule bars the ad. `values` and `forces` are
[position, ad] for one slate size. `groups[family, ad]` is a capped group that the ad is in, and
`room[group]` how many more ads it may take. A `slate` holds an ad a position, or OPEN.

Only `choose` is called as machine code. Its steps are also plain functions, which explanations
run with a `log` to collect the decisions.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from bnads.core.arrays import Floats, Ints, compiled

ENTROPIC, SLOT = 0, 1
FORCED, INCLUDE, EXCLUDE, PLACE, EXCHANGE = range(5)  # kinds of decision
OPEN = -1
BARRED = -1e30  # finite, so that an exchange can trade a barred placement away
NO_SLATE, DEAD_END = -1.0, -2.0  # in place of a total
OUT, UNDECIDED, IN, PLACED = range(4)
_TIE = 1e-9  # relative differences below this are ties
_NONE = -1  # a key below all others; its tag is that of the first ad
_TAGS = 2**17 - 1  # over twice the most ads that a catalog may hold

Log = list[tuple[int, int, int, Ints, Ints]] | None  # kind, ad, position, then states and slate

# Steps allocate nothing, so they skip reference counting, which would cost more than they do.
_step = register_jitable(error_model="numpy", _nrt=False)


class Work(NamedTuple):
    """The slate being built, and scratch space."""

    groups: Ints
    caps: Ints
    room: Ints
    slate: Ints
    state: Ints  # of each ad
    waiting: Ints  # ads included and not yet placed
    spots: Ints  # open positions
    blockers: Ints
    forces: Floats
    sums: Floats  # [4, ad]


@register_jitable
def workspace(ads: int, longest: int, groups: Ints, caps: Ints) -> Work:
    """Space for slates of up to `longest` ads."""
    width = max(ads, longest, len(caps))
    ints, floats = np.empty((6, width + 1), np.int64), np.empty((4 + longest, width))
    return Work(
        groups, caps, ints[0], ints[1], ints[2], ints[3], ints[4], ints[5], floats[4:], floats[:4]
    )


@compiled
def choose(
    chances: Floats, bids: Floats, sizes: Ints, groups: Ints, caps: Ints, method: int, out: Floats
) -> int:
    """Write each visitor's total and ads to `out`; return how many are left without a slate."""
    work = workspace(len(bids), sizes[-1], groups, caps)
    values, bounds = np.empty(chances.shape[1:]), np.empty(len(sizes))
    unsettled = 0
    for visitor in range(len(chances)):
        price(chances[visitor], bids, values)
        _bound_sizes(values, sizes, work, bounds)
        out[visitor, 0] = _best_size(
            chances[visitor], bids, values, sizes, bounds, method, work, out[visitor, 1:]
        )
        unsettled += out[visitor, 0] < 0
    return unsettled


@_step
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
        if bounds[pick] < 0 or bounds[pick] * (1 + _TIE) < best:
            break
        n, block, bounds[pick] = sizes[pick], values[first : first + sizes[pick]], BARRED
        weigh(chances[first : first + n], bids, work)
        total, _ = best_fill(block, method, work)
        if total < 0 and _may_fit(block, work):
            return DEAD_END
        if total > best or (total == best and n < length):
            best, length = total, n
            for k in range(len(chosen)):
                chosen[k] = work.slate[k] if k < n else OPEN
    return best


@_step
def _bound_sizes(values: Floats, sizes: Ints, work: Work, bounds: Floats) -> None:
    """An upper bound on each size's revenue, from the dual of its assignment problem.

    Whatever rent ≥ 0 each ad is given, no slate earns more than all rents plus each position's
    best value net of rent. Rents set from the bottom up, as in a second-price auction among the
    ads that a greedy pass picks, make that nearly tight.
    """
    ads, ranked, rents = values.shape[1], work.waiting, work.sums[0]
    if len(sizes) == 1 or ads < sizes[-1]:
        for i in range(len(sizes)):
            bounds[i] = -BARRED if sizes[i] <= ads else BARRED
        return
    for ad in range(ads):
        rents[ad] = 0.0
    for k in range(sizes[-1]):
        ranked[k] = _top_net(values, len(values) - sizes[-1] + k, rents)
        rents[ranked[k]] = np.inf
    first = 0
    for i in range(len(sizes)):
        for k in range(sizes[-1]):
            rents[ranked[k]] = np.inf if k < sizes[i] else 0.0
        bounds[i] = 0.0
        for k in range(sizes[i] - 1, -1, -1):
            rival = _top_net(values, first + k, rents)
            runner_up = max(values[first + k, rival] - rents[rival], 0.0)
            rents[ranked[k]] = max(values[first + k, ranked[k]] - runner_up, 0.0)
            work.sums[1, k] = runner_up
        for k in range(sizes[i]):
            net = work.sums[1, k]
            for j in range(k):
                net = max(net, values[first + k, ranked[j]] - rents[ranked[j]])
            bounds[i] += net + rents[ranked[k]]
        first += sizes[i]


@_step
def _top_net(values: Floats, row: int, rents: Floats) -> int:
    """The ad with the best value net of rent."""
    top = _NONE
    for ad in range(values.shape[1]):
        key = _key(max(values[row, ad] - rents[ad], 0.0), _TAGS - ad)
        top = max(top, key if rents[ad] < np.inf else _NONE)
    return _TAGS - (top & _TAGS)


@_step
def _key(score: float, tag: int) -> int:
    """A score ≥ 0 as an integer that sorts alike, with a tag in place of its last bits.

    One running maximum of keys, which vectorises, finds the best score and breaks its ties.
    """
    return int(np.float64(score).view(np.int64)) & ~_TAGS | tag


@_step
def price(chances: Floats, bids: Floats, values: Floats) -> None:
    """Revenue, bid · p, of each ad at each placement."""
    for row in range(len(chances)):
        for ad in range(len(bids)):
            values[row, ad] = bids[ad] * chances[row, ad] if chances[row, ad] >= 0 else BARRED


@_step
def weigh(chances: Floats, bids: Floats, work: Work) -> None:
    """Force, bid · (−p · ln p), of each ad at each position."""
    for k in range(len(chances)):
        for ad in range(len(bids)):
            p = max(chances[k, ad], 0.0)
            work.forces[k, ad] = -bids[ad] * p * _ln(p)


@_step
def _ln(x: float) -> float:
    """ln x to 1e-10, finite at 0, in arithmetic that vectorises as the C library's log does not."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa between √½ and √2
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    z = s * s
    atanh = s * (1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * (1 / 11))))))
    return exponent * 0.6931471805599453 + 2 * atanh


@_step
def best_fill(values: Floats, method: int, work: Work) -> tuple[float, int]:
    """Fill one size; then again without each ad that filled a cap, as it may block two others.

    Returns the best revenue, and the ad that it took leaving out (or OPEN).
    """
    best = fill(values, method, OPEN, work, None)
    if method == SLOT or best < 0 or len(work.caps) == 1:
        return best, OPEN
    blockers, count = work.blockers, 0
    for k in range(len(values)):
        if not _fits(work.slate[k], work) and _only_ad(values, k) == OPEN:
            blockers[count], count = work.slate[k], count + 1
    dropped, last = OPEN, OPEN
    for i in range(count):
        last = blockers[i]
        total = fill(values, method, last, work, None)
        if total > best * (1 + _TIE):
            best, dropped = total, last
    return (best if dropped == last else fill(values, method, dropped, work, None)), dropped


@_step
def fill(values: Floats, method: int, dropped: int, work: Work, log: Log) -> float:
    """Fill `work.slate` and return its revenue, which is negative at a dead end."""
    if not _start(values, work, log):
        return NO_SLATE
    if dropped != OPEN:
        work.state[dropped] = OUT
        _note(log, EXCLUDE, dropped, OPEN, work)
    if method == SLOT:
        if not _slot_by_slot(values, work):
            return NO_SLATE
    else:
        if not _include(values, work, log):
            return NO_SLATE
        _place(values, work, log)
        while _exchange(values, work, log):
            pass
    total = 0.0
    for k in range(len(values)):
        total += values[k, work.slate[k]]
    return total


@_step
def _start(values: Floats, work: Work, log: Log) -> bool:
    """Begin afresh, and seat each ad that is the only one allowed at a position."""
    _reset(values.shape[1], work)
    for k in range(len(values)):
        work.slate[k] = OPEN
    for k in range(len(values)):
        only = work.slate[k] = _only_ad(values, k)
        if only != OPEN:
            if work.state[only] == PLACED or not _fits(only, work):
                return False
            _take(only, 1, work)
            work.state[only] = PLACED
            _note(log, FORCED, only, k, work)
    return True


@_step
def _slot_by_slot(values: Floats, work: Work) -> bool:
    slate, state = work.slate, work.state
    for k in range(len(values)):
        if slate[k] == OPEN:
            best = NO_SLATE
            for ad in range(values.shape[1]):
                if values[k, ad] > best and state[ad] != PLACED and _fits(ad, work):
                    best, slate[k] = values[k, ad], ad
            if slate[k] == OPEN:
                return False
            state[slate[k]] = PLACED
            _take(slate[k], 1, work)
    return True


@_step
def _include(values: Floats, work: Work, log: Log) -> bool:
    """Step 1: include or exclude one ad at a time, until the open slots are spoken for."""
    slots, held = _sum_open_positions(values, work)
    state, sums = work.state, work.sums
    while slots:
        count, revenue, force = _sum_undecided(values.shape[1], state, sums)
        if count < slots:
            return False
        ad, keep = _best_inclusion(values.shape[1], work, slots, count, revenue, force, held)
        state[ad] = IN if keep else OUT
        if keep:
            slots, held = slots - 1, held + sums[1, ad]
            _take(ad, 1, work)
            if not _fits(ad, work):
                _drop_misfits(values.shape[1], work)
        _note(log, INCLUDE if keep else EXCLUDE, ad, OPEN, work)
    return True


@_step
def _sum_open_positions(values: Floats, work: Work) -> tuple[int, float]:
    """Sum each ad's revenue and force over the open positions: their means, times the count.

    Returns that count, and the force of the ads already seated on the same scale.
    """
    ads, sums = values.shape[1], work.sums
    slots, held = 0, 0.0
    for ad in range(ads):
        sums[0, ad], sums[1, ad], sums[2, ad] = 0.0, 0.0, BARRED
    for k in range(len(values)):
        if work.slate[k] != OPEN:
            held += work.forces[k, work.slate[k]]
            continue
        slots += 1
        for ad in range(ads):
            sums[0, ad] += max(values[k, ad], 0.0)
            sums[2, ad] = max(sums[2, ad], values[k, ad])
        for ad in range(ads):
            sums[1, ad] += work.forces[k, ad]
    for ad in range(ads):
        if sums[2, ad] < 0 and work.state[ad] == UNDECIDED:
            work.state[ad] = OUT
    if slots < len(values):
        _drop_misfits(ads, work)
    return slots, held * slots


@register_jitable(_nrt=False, fastmath={"reassoc"})  # Sums in any order vectorise.
def _sum_undecided(ads: int, state: Ints, sums: Floats) -> tuple[int, float, float]:
    count, revenue, force = 0, 0.0, 0.0
    for ad in range(ads):
        undecided = state[ad] == UNDECIDED
        count += undecided
        revenue += sums[0, ad] * undecided
        force += sums[1, ad] * undecided
    return count, revenue, force


@_step
def _best_inclusion(
    ads: int, work: Work, slots: int, count: int, revenue: float, force: float, held: float
) -> tuple[int, bool]:
    """The best decision on one of `count` undecided ads, whose sums are `revenue` and `force`.

    Including an ad above their mean gains, as does excluding one below it. No other test can win.
    """
    sums, state = work.sums, work.state
    mean, before = revenue / count, held + force * slots / count
    others = 1 / max(count - 1, 1)
    par = -_TIE * mean if count > slots else BARRED
    best = _NONE
    for ad in range(ads):
        lead, rest = sums[0, ad] - mean, force - sums[1, ad]
        keep = lead >= par
        gain = max(lead, 0.0) * (count - slots) if keep else -lead * slots
        after = sums[1, ad] + rest * (slots - 1) * others if keep else rest * slots * others
        # Of equals, the catalog's first is included and its last excluded.
        key = _key(_score(gain * others, before, held + after) + mean, _TAGS - ad if keep else ad)
        best = max(best, key if state[ad] == UNDECIDED else _NONE)
    tag = best & _TAGS
    return min(tag, _TAGS - tag), tag > _TAGS - tag


@_step
def _place(values: Floats, work: Work, log: Log) -> None:
    """Step 2: seat one included ad at a time."""
    waiting, spots = work.waiting, work.spots
    count, held = 0, 0.0
    for ad in range(values.shape[1]):
        waiting[count] = ad
        count += work.state[ad] == IN
    count = 0
    for k in range(len(values)):
        if work.slate[k] == OPEN:
            spots[count], count = k, count + 1
        else:
            held += work.forces[k, work.slate[k]]
    while count:
        pick, spot = _best_placement(values, work, count, held)
        ad, k = waiting[pick], spots[spot]
        work.slate[k], work.state[ad] = ad, PLACED
        _note(log, PLACE, ad, k, work)
        count, held = count - 1, held + work.forces[k, ad]
        for i in range(count):
            waiting[i], spots[i] = waiting[i + (i >= pick)], spots[i + (i >= spot)]


@_step
def _best_placement(values: Floats, work: Work, count: int, held: float) -> tuple[int, int]:
    """Which of `count` waiting ads to seat at which open spot. The others spread over the rest."""
    forces, waiting, spots, sums = work.forces, work.waiting, work.spots, work.sums
    revenue, force = 0.0, 0.0
    for i in range(count):
        by_ad = ad_force = by_spot = spot_force = 0.0
        for j in range(count):
            by_ad += max(values[spots[j], waiting[i]], 0.0)
            by_spot += max(values[spots[i], waiting[j]], 0.0)
            ad_force += forces[spots[j], waiting[i]]
            spot_force += forces[spots[i], waiting[j]]
        sums[0, i], sums[1, i], sums[2, i], sums[3, i] = by_ad, ad_force, by_spot, spot_force
        revenue, force = revenue + by_ad, force + ad_force
    others, mean, before = 1 / max(count - 1, 1), revenue / count, held + force / count
    best = _NONE
    for j in range(count):
        for i in range(count):
            v, f = values[spots[j], waiting[i]], forces[spots[j], waiting[i]]
            gain = v + (revenue - sums[0, i] - sums[2, j] + v) * others - mean
            after = held + f + (force - sums[1, i] - sums[3, j] + f) * others
            score = max(_score(gain, before, after) + mean, 0.0)
            best = max(best, _key(score, _TAGS - (j << 8 | i)))
    tag = _TAGS - (best & _TAGS)
    return tag & 255, tag >> 8


@_step
def _exchange(values: Floats, work: Work, log: Log) -> bool:
    """Step 3: make the swap that gains most, of two positions or of an ad for one left out."""
    slate, state = work.slate, work.state
    best, pick, spot = 0.0, OPEN, OPEN
    for k in range(len(values)):
        own = values[k, slate[k]]
        for j in range(k):
            before = own + values[j, slate[j]]
            gain = values[k, slate[j]] + values[j, slate[k]] - before
            if gain > best and gain > _TIE * abs(before):
                best, pick, spot = gain, slate[k], j
        rivals = 0
        for ad in range(values.shape[1]):
            rivals += (values[k, ad] - own > best) & (state[ad] != PLACED)
        if rivals:
            _take(slate[k], -1, work)
            for ad in range(values.shape[1]):
                if values[k, ad] - own > best and state[ad] != PLACED and _fits(ad, work):
                    best, pick, spot = values[k, ad] - own, ad, k
            _take(slate[k], 1, work)
    if pick != OPEN:
        _swap(pick, spot, len(values), work)
        _note(log, EXCHANGE, pick, spot, work)
    return pick != OPEN


@_step
def _swap(ad: int, spot: int, n: int, work: Work) -> None:
    leaving = work.slate[spot]
    if work.state[ad] == PLACED:
        for k in range(n):
            if work.slate[k] == ad:
                work.slate[k] = leaving
    else:
        _take(leaving, -1, work)
        _take(ad, 1, work)
        work.state[leaving], work.state[ad] = OUT, PLACED
    work.slate[spot] = ad


@_step
def _score(gain: float, before: float, after: float) -> float:
    """ΔR ÷ (F after ÷ F before), the ratio being 1 when either force is 0."""
    return gain * before / after if (before > 0) & (after > _TIE * before) else gain


@_step
def _may_fit(values: Floats, work: Work) -> bool:
    """False if the last positions, however many, have too few ads that may go together."""
    n, ads = values.shape
    for family in range(len(work.groups)):
        _reset(ads, work)
        seats = 0
        for k in range(n - 1, -1, -1):
            allowed = False
            for ad in range(ads):
                allowed |= values[k, ad] >= 0
                if values[k, ad] >= 0 and work.state[ad] == UNDECIDED:
                    work.state[ad] = IN
                    seats += work.room[work.groups[family, ad]] > 0
                    work.room[work.groups[family, ad]] -= 1
            if seats < n - k or not allowed:
                return False
    return True


@_step
def _only_ad(values: Floats, k: int) -> int:
    """The one ad that a position may hold, as under a pin; else OPEN."""
    only = OPEN
    for ad in range(values.shape[1]):
        if values[k, ad] >= 0:
            if only != OPEN:
                return OPEN
            only = ad
    return only


@_step
def _reset(ads: int, work: Work) -> None:
    for ad in range(ads):
        work.state[ad] = UNDECIDED
    for group in range(len(work.caps)):
        work.room[group] = work.caps[group]


@_step
def _drop_misfits(ads: int, work: Work) -> None:
    for ad in range(ads):
        if work.state[ad] == UNDECIDED and not _fits(ad, work):
            work.state[ad] = OUT


@_step
def _fits(ad: int, work: Work) -> bool:
    fits = True
    for family in range(len(work.groups)):
        fits &= work.room[work.groups[family, ad]] > 0
    return fits


@_step
def _take(ad: int, seats: int, work: Work) -> None:
    for family in range(len(work.groups)):
        work.room[work.groups[family, ad]] -= seats


@_step
def _note(log: Log, kind: int, ad: int, position: int, work: Work) -> None:
    if log is not None:
        log.append((kind, ad, position, work.state.copy(), work.slate.copy()))
