"""The compiled optimizers: entropic force, and slot by slot.

`chances` is [placement, ad], and negative where a rule bars the ad. `values` is [position, ad] for
one slate size. `groups[family, ad]` is a group that the ad is in, capped at `caps[group]`.

Only `choose` is called as machine code. Its steps are also plain functions, which explanations
run with a `log` to collect the decisions. They share one file because Numba's cache watches one.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from bnads.core.arrays import Floats, Ints, compiled

ENTROPIC, SLOT = 0, 1
FORCED, INCLUDE, EXCLUDE, PLACE, EXCHANGE = range(5)  # kinds of decision
OUT, UNDECIDED, IN, PLACED = range(4)  # states of an ad
OPEN = -1  # in place of an ad
NO_SLATE, DEAD_END = -1.0, -2.0  # in place of a total
_BARRED = -1e30  # in place of a value; finite, so that an exchange can trade it away
_TIE = 1e-9  # relative differences below this are ties
_TAGS = 2**17 - 1  # over twice the most ads that a catalog may hold
_NO_KEY = -1  # below every key; its tag is that of the first ad

Log = list[tuple[int, int, int, Ints]] | None  # kind, ad, position, and `Work.ints` after it

# Steps allocate nothing, so they skip reference counting, which would cost more than they do.
_step = register_jitable(error_model="numpy", _nrt=False)


class Work(NamedTuple):
    """The slate being built. Few arrays with named rows are much cheaper to pass than many."""

    ints: Ints
    floats: Floats
    groups: Ints
    caps: Ints


SLATE, STATE, _ROOM, _WAITING, _SPOTS, _BLOCKERS = range(6)  # rows of `ints`
_AD_REVENUE, _AD_FORCE, _SPOT_REVENUE, _SPOT_FORCE, _RENT, _PEAK, FORCES = range(7)  # of `floats`


@register_jitable
def workspace(longest: int, groups: Ints, caps: Ints) -> Work:
    """Space for slates of up to `longest` ads. The rows from FORCES on are positions."""
    ads = groups.shape[1]
    ints = np.empty((_BLOCKERS + 1, max(ads + 1, len(caps))), np.int64)
    return Work(ints, np.empty((FORCES + longest, ads)), groups, caps)


@compiled
def choose(
    chances: Floats, bids: Floats, sizes: Ints, groups: Ints, caps: Ints, method: int, out: Floats
) -> int:
    """Write each visitor's total and ads to `out`; return how many are left without a slate."""
    work = workspace(sizes[-1], groups, caps)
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
        n, block, bounds[pick] = sizes[pick], values[first : first + sizes[pick]], _BARRED
        weigh(chances[first : first + n], bids, work)
        total, _ = best_fill(block, method, work)
        if total < 0 and _open_to_any(block):
            return DEAD_END
        if total > best or (total == best and n < length):
            best, length = total, n
            for k in range(len(chosen)):
                chosen[k] = work.ints[SLATE, k] if k < n else OPEN
    return best


@_step
def _bound_sizes(values: Floats, sizes: Ints, work: Work, bounds: Floats) -> None:
    """An upper bound on each size's revenue, from the dual of its assignment problem.

    Whatever rent ≥ 0 each ad is given, no slate earns more than all rents plus each position's
    best value net of rent. Rents set from the bottom up, as in a second-price auction among the
    ads that a greedy pass picks, make that nearly tight.
    """
    (rows, ads), longest = values.shape, sizes[-1]
    if len(sizes) == 1 or ads < longest:
        for i in range(len(sizes)):
            bounds[i] = np.inf if sizes[i] <= ads else _BARRED
        return
    ranked, rents, nets = work.ints[_WAITING], work.floats[_RENT], work.floats[_SPOT_REVENUE]
    for ad in range(ads):
        rents[ad] = 0.0
    for k in range(longest):
        ranked[k] = _top_net(values, rows - longest + k, rents)
        rents[ranked[k]] = np.inf
    first = 0
    for i in range(len(sizes)):
        for k in range(longest):
            rents[ranked[k]] = np.inf if k < sizes[i] else 0.0
        for k in range(sizes[i] - 1, -1, -1):
            rival = _top_net(values, first + k, rents)
            nets[k] = max(values[first + k, rival] - rents[rival], 0.0)
            rents[ranked[k]] = max(values[first + k, ranked[k]] - nets[k], 0.0)
        bounds[i] = 0.0
        for k in range(sizes[i]):
            for j in range(k):
                nets[k] = max(nets[k], values[first + k, ranked[j]] - rents[ranked[j]])
            bounds[i] += nets[k] + rents[ranked[k]]
        first += sizes[i]


@_step
def _top_net(values: Floats, row: int, rents: Floats) -> int:
    """The ad with the best value net of rent, among those whose rent is finite."""
    top = _NO_KEY
    for ad in range(values.shape[1]):
        key = _key(max(values[row, ad] - rents[ad], 0.0), _TAGS - ad)
        top = max(top, key if rents[ad] < np.inf else _NO_KEY)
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
            values[row, ad] = bids[ad] * chances[row, ad] if chances[row, ad] >= 0 else _BARRED


@_step
def weigh(chances: Floats, bids: Floats, work: Work) -> None:
    """Force, bid · (−p · ln p), of each ad at each position."""
    for k in range(len(chances)):
        for ad in range(len(bids)):
            p = max(chances[k, ad], 0.0)
            work.floats[FORCES + k, ad] = -bids[ad] * p * _ln(p)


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
    if method == SLOT or len(work.caps) == 1:
        return best, OPEN
    count, dropped, last = 0, OPEN, OPEN
    for ad in range(values.shape[1]):
        if work.ints[STATE, ad] >= IN and not _fits(ad, work):
            work.ints[_BLOCKERS, count], count = ad, count + 1
    for i in range(count):
        last = work.ints[_BLOCKERS, i]
        total = fill(values, method, last, work, None)
        if total > max(best, 0.0) * (1 + _TIE):
            best, dropped = total, last
    return (best if dropped == last else fill(values, method, dropped, work, None)), dropped


@_step
def fill(values: Floats, method: int, dropped: int, work: Work, log: Log) -> float:
    """Fill `work.ints[SLATE]` and return its revenue, which is negative at a dead end."""
    if not _start(values, dropped, work, log):
        return NO_SLATE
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
        total += values[k, work.ints[SLATE, k]]
    return total


@_step
def _start(values: Floats, dropped: int, work: Work, log: Log) -> bool:
    """Begin afresh, and seat each ad that is the only one allowed at a position."""
    for ad in range(values.shape[1]):
        work.ints[STATE, ad] = OUT if ad == dropped else UNDECIDED
    for group in range(len(work.caps)):
        work.ints[_ROOM, group] = work.caps[group]
    for k in range(len(values)):
        work.ints[SLATE, k] = OPEN
    if dropped != OPEN:
        _note(log, EXCLUDE, dropped, OPEN, work)
    for k in range(len(values)):
        only = work.ints[SLATE, k] = _only_ad(values, k)
        if only != OPEN:
            if work.ints[STATE, only] != UNDECIDED or not _fits(only, work):
                return False
            _take(only, 1, work)
            work.ints[STATE, only] = PLACED
            _note(log, FORCED, only, k, work)
    return True


@_step
def _slot_by_slot(values: Floats, work: Work) -> bool:
    slate, state = work.ints[SLATE], work.ints[STATE]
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
    ads, sums = values.shape[1], work.floats
    slots, held = _sum_open_positions(values, work)
    count, revenue, force = _sum_undecided(ads, work)
    while 0 < slots <= count:
        ad, keep = _best_inclusion(ads, work, slots, count, revenue, force, held)
        work.ints[STATE, ad] = IN if keep else OUT
        count, revenue, force = (
            count - 1,
            revenue - sums[_AD_REVENUE, ad],
            force - sums[_AD_FORCE, ad],
        )
        if keep:
            slots, held = slots - 1, held + sums[_AD_FORCE, ad]
            _take(ad, 1, work)
        if revenue < 1e-4 * sums[_AD_REVENUE, ad] or not _fits(ad, work):
            count, revenue, force = _sum_undecided(ads, work)  # Digits were lost, or a cap filled.
        _note(log, INCLUDE if keep else EXCLUDE, ad, OPEN, work)
    return slots == 0


@_step
def _sum_open_positions(values: Floats, work: Work) -> tuple[int, float]:
    """Sum each ad's revenue and force over the open positions: their means, times the count.

    Returns that count, and the force of the ads already seated on the same scale.
    """
    ads, sums = values.shape[1], work.floats
    slots, held = 0, 0.0
    for ad in range(ads):
        sums[_AD_REVENUE, ad], sums[_AD_FORCE, ad], sums[_PEAK, ad] = 0.0, 0.0, _BARRED
    for k in range(len(values)):
        if work.ints[SLATE, k] != OPEN:
            held += sums[FORCES + k, work.ints[SLATE, k]]
            continue
        slots += 1
        for ad in range(ads):
            sums[_AD_REVENUE, ad] += max(values[k, ad], 0.0)
            sums[_PEAK, ad] = max(sums[_PEAK, ad], values[k, ad])
        for ad in range(ads):
            sums[_AD_FORCE, ad] += sums[FORCES + k, ad]
    return slots, held * slots


@_step
def _sum_undecided(ads: int, work: Work) -> tuple[int, float, float]:
    """Rule out the ads that can no longer be seated; count and sum those still undecided."""
    count, revenue, force, capped = 0, 0.0, 0.0, len(work.caps) > 1
    for ad in range(ads):
        if work.ints[STATE, ad] == UNDECIDED:
            if work.floats[_PEAK, ad] < 0 or (capped and not _fits(ad, work)):
                work.ints[STATE, ad] = OUT
                continue
            count += 1
            revenue += work.floats[_AD_REVENUE, ad]
            force += work.floats[_AD_FORCE, ad]
    return count, revenue, force


@_step
def _best_inclusion(
    ads: int, work: Work, slots: int, count: int, revenue: float, force: float, held: float
) -> tuple[int, bool]:
    """The best decision on one of `count` undecided ads, whose sums are `revenue` and `force`.

    Including an ad above their mean gains, as does excluding one below it. No other test can win.
    """
    mean, before = revenue / count, held + force * slots / count
    others = 1 / max(count - 1, 1)
    par = -_TIE * mean if count > slots else _BARRED
    best = _NO_KEY
    for ad in range(ads):
        lead, own = work.floats[_AD_REVENUE, ad] - mean, work.floats[_AD_FORCE, ad]
        keep, rest = lead >= par, (force - own) * others
        gain = max(lead, 0.0) * (count - slots) if keep else -lead * slots
        after = held + (own + rest * (slots - 1) if keep else rest * slots)
        # Adding the mean makes rounding a tie. Of equals, the first is included, the last excluded.
        key = _key(_score(gain * others, before, after) + mean, _TAGS - ad if keep else ad)
        best = max(best, key if work.ints[STATE, ad] == UNDECIDED else _NO_KEY)
    tag = best & _TAGS
    return min(tag, _TAGS - tag), tag > _TAGS - tag


@_step
def _place(values: Floats, work: Work, log: Log) -> None:
    """Step 2: seat one included ad at a time."""
    waiting, spots = work.ints[_WAITING], work.ints[_SPOTS]
    count, held = 0, 0.0
    for ad in range(values.shape[1]):
        waiting[count] = ad
        count += work.ints[STATE, ad] == IN
    count = 0
    for k in range(len(values)):
        if work.ints[SLATE, k] == OPEN:
            spots[count], count = k, count + 1
        else:
            held += work.floats[FORCES + k, work.ints[SLATE, k]]
    while count:
        pick, spot = _best_placement(values, work, count, held) if count > 1 else (0, 0)
        ad, k = waiting[pick], spots[spot]
        work.ints[SLATE, k], work.ints[STATE, ad] = ad, PLACED
        _note(log, PLACE, ad, k, work)
        count, held = count - 1, held + work.floats[FORCES + k, ad]
        for i in range(count):
            waiting[i], spots[i] = waiting[i + (i >= pick)], spots[i + (i >= spot)]


@_step
def _best_placement(values: Floats, work: Work, count: int, held: float) -> tuple[int, int]:
    """Which of `count` waiting ads to seat at which open spot. The others spread over the rest."""
    waiting, spots = work.ints[_WAITING], work.ints[_SPOTS]
    sums, forces = work.floats, work.floats[FORCES:]
    revenue, force = 0.0, 0.0
    for i in range(count):
        by_ad = ad_force = by_spot = spot_force = 0.0
        for j in range(count):
            by_ad += max(values[spots[j], waiting[i]], 0.0)
            by_spot += max(values[spots[i], waiting[j]], 0.0)
            ad_force += forces[spots[j], waiting[i]]
            spot_force += forces[spots[i], waiting[j]]
        sums[_AD_REVENUE, i], sums[_SPOT_REVENUE, i] = by_ad, by_spot
        sums[_AD_FORCE, i], sums[_SPOT_FORCE, i] = ad_force, spot_force
        revenue, force = revenue + by_ad, force + ad_force
    others, mean, before = 1 / (count - 1), revenue / count, held + force / count
    best = _NO_KEY
    for j in range(count):
        for i in range(count):
            v, f = values[spots[j], waiting[i]], forces[spots[j], waiting[i]]
            gain = v + (revenue - sums[_AD_REVENUE, i] - sums[_SPOT_REVENUE, j] + v) * others - mean
            after = held + f + (force - sums[_AD_FORCE, i] - sums[_SPOT_FORCE, j] + f) * others
            score = max(_score(gain, before, after) + mean, 0.0)
            best = max(best, _key(score, _TAGS - (j << 8 | i)))
    tag = _TAGS - (best & _TAGS)
    return tag & 255, tag >> 8


@_step
def _exchange(values: Floats, work: Work, log: Log) -> bool:
    """Step 3: make the swap that gains most, of two positions or of an ad for one left out."""
    slate, state = work.ints[SLATE], work.ints[STATE]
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
    leaving = work.ints[SLATE, spot]
    if work.ints[STATE, ad] == PLACED:
        for k in range(n):
            if work.ints[SLATE, k] == ad:
                work.ints[SLATE, k] = leaving
    else:
        _take(leaving, -1, work)
        _take(ad, 1, work)
        work.ints[STATE, leaving], work.ints[STATE, ad] = OUT, PLACED
    work.ints[SLATE, spot] = ad


@_step
def _score(gain: float, before: float, after: float) -> float:
    """ΔR ÷ (F after ÷ F before), the ratio being 1 when either force is 0."""
    return gain * before / after if (before > 0) & (after > _TIE * before) else gain


@_step
def _open_to_any(values: Floats) -> bool:
    """False for a size that is barred whole, which is no dead end."""
    allowed = False
    for ad in range(values.shape[1]):
        allowed |= values[0, ad] >= 0
    return allowed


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
def _fits(ad: int, work: Work) -> bool:
    fits = True
    for family in range(len(work.groups)):
        fits &= work.ints[_ROOM, work.groups[family, ad]] > 0
    return fits


@_step
def _take(ad: int, seats: int, work: Work) -> None:
    for family in range(len(work.groups)):
        work.ints[_ROOM, work.groups[family, ad]] -= seats


@_step
def _note(log: Log, kind: int, ad: int, position: int, work: Work) -> None:
    if log is not None:
        log.append((kind, ad, position, work.ints.copy()))
