"""The three steps of the entropic-force algorithm, for one slate size.

`values` is [position, ad], and negative where masked. Explanations run the steps as plain
functions, with a `log` to collect the decisions.
"""

import numpy as np

from bnads.core.arrays import Floats, kernel_step
from bnads.slates.optimizers.workspace import (
    AD_FORCE,
    AD_REVENUE,
    EXCHANGE,
    EXCLUDE,
    FORCES,
    IN,
    INCLUDE,
    MASKED,
    NO_KEY,
    OPEN,
    OUT,
    PEAK,
    PLACE,
    PLACED,
    SLATE,
    SPOT_FORCE,
    SPOT_REVENUE,
    SPOTS,
    STATE,
    TAGS,
    TIE,
    UNDECIDED,
    WAITING,
    Log,
    Work,
    fits,
    note,
    sort_key,
    take,
)


@kernel_step
def weigh(chances: Floats, bids: Floats, work: Work) -> None:
    """Force, bid · (−p · ln p), of each ad at each position."""
    for k in range(len(chances)):
        for ad in range(len(bids)):
            p = max(chances[k, ad], 0.0)
            work.floats[FORCES + k, ad] = -bids[ad] * p * _ln(p)


@kernel_step
def _ln(x: float) -> float:
    """ln x to 1e-10, finite at 0, in arithmetic that vectorises as the C library's log does not."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa between √½ and √2
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    z = s * s
    atanh = s * (1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * (1 / 11))))))
    return exponent * 0.6931471805599453 + 2 * atanh


@kernel_step
def include(values: Floats, work: Work, log: Log) -> bool:
    """Step 1: include or exclude one ad at a time, until the open slots are spoken for."""
    ads, sums = values.shape[1], work.floats
    slots, held = _sum_open_positions(values, work)
    count, revenue, force = _sum_undecided(ads, work)
    while 0 < slots <= count:
        ad, keep = _best_inclusion(ads, work, slots, count, revenue, force, held)
        work.ints[STATE, ad] = IN if keep else OUT
        count, revenue, force = (
            count - 1,
            revenue - sums[AD_REVENUE, ad],
            force - sums[AD_FORCE, ad],
        )
        if keep:
            slots, held = slots - 1, held + sums[AD_FORCE, ad]
            take(ad, 1, work)
        if revenue < 1e-4 * sums[AD_REVENUE, ad] or not fits(ad, work):
            count, revenue, force = _sum_undecided(ads, work)  # Digits were lost, or a cap filled.
        note(log, INCLUDE if keep else EXCLUDE, ad, OPEN, work)
    return slots == 0


@kernel_step
def _sum_open_positions(values: Floats, work: Work) -> tuple[int, float]:
    """Sum each ad's revenue and force over the open positions: their means, times the count.

    Returns that count, and the force of the ads already seated on the same scale.
    """
    ads, sums = values.shape[1], work.floats
    slots, held = 0, 0.0
    for ad in range(ads):
        sums[AD_REVENUE, ad], sums[AD_FORCE, ad], sums[PEAK, ad] = 0.0, 0.0, MASKED
    for k in range(len(values)):
        if work.ints[SLATE, k] != OPEN:
            held += sums[FORCES + k, work.ints[SLATE, k]]
            continue
        slots += 1
        for ad in range(ads):
            sums[AD_REVENUE, ad] += max(values[k, ad], 0.0)
            sums[PEAK, ad] = max(sums[PEAK, ad], values[k, ad])
        for ad in range(ads):
            sums[AD_FORCE, ad] += sums[FORCES + k, ad]
    return slots, held * slots


@kernel_step
def _sum_undecided(ads: int, work: Work) -> tuple[int, float, float]:
    """Rule out the ads that can no longer be seated; count and sum those still undecided."""
    count, revenue, force, capped = 0, 0.0, 0.0, len(work.caps) > 1
    for ad in range(ads):
        if work.ints[STATE, ad] == UNDECIDED:
            if work.floats[PEAK, ad] < 0 or (capped and not fits(ad, work)):
                work.ints[STATE, ad] = OUT
                continue
            count += 1
            revenue += work.floats[AD_REVENUE, ad]
            force += work.floats[AD_FORCE, ad]
    return count, revenue, force


@kernel_step
def _best_inclusion(
    ads: int, work: Work, slots: int, count: int, revenue: float, force: float, held: float
) -> tuple[int, bool]:
    """The best decision on one of `count` undecided ads, whose sums are `revenue` and `force`.

    Including an ad above their mean gains, as does excluding one below it. No other test can win.
    """
    mean, before = revenue / count, held + force * slots / count
    others = 1 / max(count - 1, 1)
    par = -TIE * mean if count > slots else MASKED
    best = NO_KEY
    for ad in range(ads):
        lead, own = work.floats[AD_REVENUE, ad] - mean, work.floats[AD_FORCE, ad]
        keep, rest = lead >= par, (force - own) * others
        gain = max(lead, 0.0) * (count - slots) if keep else -lead * slots
        after = held + (own + rest * (slots - 1) if keep else rest * slots)
        # Adding the mean makes rounding a tie. Of equals, the first is included, the last excluded.
        key = sort_key(_score(gain * others, before, after) + mean, TAGS - ad if keep else ad)
        best = max(best, key if work.ints[STATE, ad] == UNDECIDED else NO_KEY)
    tag = best & TAGS
    return min(tag, TAGS - tag), tag > TAGS - tag


@kernel_step
def place(values: Floats, work: Work, log: Log) -> None:
    """Step 2: seat one included ad at a time."""
    waiting, spots = work.ints[WAITING], work.ints[SPOTS]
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
        note(log, PLACE, ad, k, work)
        count, held = count - 1, held + work.floats[FORCES + k, ad]
        for i in range(count):
            waiting[i], spots[i] = waiting[i + (i >= pick)], spots[i + (i >= spot)]


@kernel_step
def _best_placement(values: Floats, work: Work, count: int, held: float) -> tuple[int, int]:
    """Which of `count` waiting ads to seat at which open spot. The others spread over the rest."""
    waiting, spots = work.ints[WAITING], work.ints[SPOTS]
    sums, forces = work.floats, work.floats[FORCES:]
    revenue, force = 0.0, 0.0
    for i in range(count):
        by_ad = ad_force = by_spot = spot_force = 0.0
        for j in range(count):
            by_ad += max(values[spots[j], waiting[i]], 0.0)
            by_spot += max(values[spots[i], waiting[j]], 0.0)
            ad_force += forces[spots[j], waiting[i]]
            spot_force += forces[spots[i], waiting[j]]
        sums[AD_REVENUE, i], sums[SPOT_REVENUE, i] = by_ad, by_spot
        sums[AD_FORCE, i], sums[SPOT_FORCE, i] = ad_force, spot_force
        revenue, force = revenue + by_ad, force + ad_force
    others, mean, before = 1 / (count - 1), revenue / count, held + force / count
    best = NO_KEY
    for j in range(count):
        for i in range(count):
            v, f = values[spots[j], waiting[i]], forces[spots[j], waiting[i]]
            gain = v + (revenue - sums[AD_REVENUE, i] - sums[SPOT_REVENUE, j] + v) * others - mean
            after = held + f + (force - sums[AD_FORCE, i] - sums[SPOT_FORCE, j] + f) * others
            score = max(_score(gain, before, after) + mean, 0.0)
            best = max(best, sort_key(score, TAGS - (j << 8 | i)))
    tag = TAGS - (best & TAGS)
    return tag & 255, tag >> 8


@kernel_step
def exchange(values: Floats, work: Work, log: Log) -> bool:
    """Step 3: make the swap that gains most, of two positions or of an ad for one left out."""
    slate, state = work.ints[SLATE], work.ints[STATE]
    best, pick, spot = 0.0, OPEN, OPEN
    for k in range(len(values)):
        own = values[k, slate[k]]
        for j in range(k):
            before = own + values[j, slate[j]]
            gain = values[k, slate[j]] + values[j, slate[k]] - before
            if gain > best and gain > TIE * abs(before):
                best, pick, spot = gain, slate[k], j
        rivals = 0
        for ad in range(values.shape[1]):
            rivals += (values[k, ad] - own > best) & (state[ad] != PLACED)
        if rivals:
            take(slate[k], -1, work)
            for ad in range(values.shape[1]):
                if values[k, ad] - own > best and state[ad] != PLACED and fits(ad, work):
                    best, pick, spot = values[k, ad] - own, ad, k
            take(slate[k], 1, work)
    if pick != OPEN:
        _swap(pick, spot, len(values), work)
        note(log, EXCHANGE, pick, spot, work)
    return pick != OPEN


@kernel_step
def _swap(ad: int, spot: int, n: int, work: Work) -> None:
    leaving = work.ints[SLATE, spot]
    if work.ints[STATE, ad] == PLACED:
        for k in range(n):
            if work.ints[SLATE, k] == ad:
                work.ints[SLATE, k] = leaving
    else:
        take(leaving, -1, work)
        take(ad, 1, work)
        work.ints[STATE, leaving], work.ints[STATE, ad] = OUT, PLACED
    work.ints[SLATE, spot] = ad


@kernel_step
def _score(gain: float, before: float, after: float) -> float:
    """ΔR ÷ (F after ÷ F before), the ratio being 1 when either force is 0."""
    return gain * before / after if (before > 0) & (after > TIE * before) else gain
