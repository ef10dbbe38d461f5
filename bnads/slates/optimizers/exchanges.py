"""Improving slates whose ads are clicked by their standing among one another.

An ad's click log-odds shift by d = slopes · (its numbers less the slate's means). Its paid chance
becomes paid · e^d ÷ (1 − click + click · e^d), where paid and click are those at a standing of 0.
`values` (bid · paid; negative where masked) and `clicks` are [position, ad] for one size.
`terms` is [ad, term]: slope · number, and NaN where the number is unknown.
"""

import numpy as np

from bnads.core.arrays import Floats, Ints, compiled, kernel_step
from bnads.slates.optimizers.caps import has_room, occupy
from bnads.slates.optimizers.workspace import OPEN, TIE

_SIZES_IMPROVED = 4  # the most promising; a page may have dozens, and standing moves each a little


@compiled
def improve(
    chances: Floats, clicks: Floats, bids: Floats, terms: Floats, sizes: Ints,
    groups: Ints, caps: Ints, starts: Ints,
) -> Ints:  # fmt: skip
    """Each visitor's best slate, [visitor, position], by exchanges from a slate of each size.

    `starts` is [size, visitor, position], and empty for a size with no legal slate.
    """
    slates, ends = np.full((len(chances), sizes[-1]), OPEN), sizes.cumsum()
    for visitor in range(len(chances)):
        merged, totals = merge_terms(terms[visitor]), np.full(len(sizes), -np.inf)
        values, shifts = priced(chances[visitor], bids[visitor]), np.empty(sizes[-1])
        for i, n in enumerate(sizes):
            if starts[i, visitor, 0] != OPEN:
                rows, slate = slice(ends[i] - n, ends[i]), starts[i, visitor, :n]
                totals[i] = _total(values[rows], clicks[visitor, rows], merged, slate, shifts)
        best, length = -1.0, 0
        for _ in range(min(len(sizes), _SIZES_IMPROVED)):
            i = int(totals.argmax())
            if totals[i] < 0:
                break
            n, totals[i] = sizes[i], -np.inf
            rows, slate = slice(ends[i] - n, ends[i]), starts[i, visitor, :n].copy()
            while (
                exchange(values[rows], clicks[visitor, rows], merged, groups, caps, slate) != OPEN
            ):
                pass
            total = _total(values[rows], clicks[visitor, rows], merged, slate, shifts)
            if total > best or (total == best and n < length):
                best, length = total, n
                for k in range(slates.shape[1]):
                    slates[visitor, k] = slate[k] if k < n else OPEN
    return slates


@compiled
def priced(chances: Floats, bids: Floats) -> Floats:
    """Revenue at each [placement, ad]; −∞ where masked."""
    values = np.empty(chances.shape)
    for row in range(len(chances)):
        for ad in range(len(bids)):
            values[row, ad] = bids[ad] * chances[row, ad] if chances[row, ad] >= 0 else -np.inf
    return values


@compiled
def merge_terms(terms: Floats) -> Floats:
    """Add up the terms that are known for the same ads, since those share their mean."""
    merged, count = np.zeros(terms.shape), 0
    for term in range(terms.shape[1]):
        into = 0
        while into < count and not _known_alike(merged[:, into], terms[:, term]):
            into += 1
        count = max(count, into + 1)
        for ad in range(len(terms)):
            merged[ad, into] += terms[ad, term]
    return merged[:, :count].copy()


@compiled
def exchange(
    values: Floats, clicks: Floats, terms: Floats, groups: Ints, caps: Ints, slate: Ints
) -> int:
    """Make the exchange that gains most; return the position that it fills anew, or OPEN.

    Two ads may swap, or one may leave for another, which takes its position or else the last one:
    an ad that is worth showing only to flatter the others belongs at the bottom.
    """
    n, room, trial, shifts = len(slate), caps.copy(), slate.copy(), np.empty(len(slate))
    for ad in slate:
        occupy(ad, 1, groups, room)
    best, filled = _total(values, clicks, terms, slate, shifts) * (1 + TIE), OPEN
    winner = slate.copy()
    for k in range(n):
        occupy(slate[k], -1, groups, room)
        for ad in range(values.shape[1]):
            swaps = _position(ad, slate) != OPEN
            if ad == slate[k] or not (swaps or has_room(ad, groups, room)):
                continue
            for at in (k, OPEN if swaps or k == n - 1 else n - 1):
                if at != OPEN and values[at, ad] >= 0:
                    _move(slate, k, ad, at, trial)
                    total = _total(values, clicks, terms, trial, shifts)
                    if total > best:
                        best, filled, winner = total, at, trial.copy()
        occupy(slate[k], 1, groups, room)
    for k in range(n):
        slate[k] = winner[k]
    return filled


@kernel_step
def _move(slate: Ints, k: int, ad: int, at: int, moved: Ints) -> None:
    """Write the slate that `ad` joins at position `at`, as the ad at k leaves or swaps with it."""
    for j in range(len(slate)):
        moved[j] = slate[k] if slate[j] == ad else slate[j + (k <= j < at)]
    moved[at] = ad


@kernel_step
def _total(values: Floats, clicks: Floats, terms: Floats, slate: Ints, shifts: Floats) -> float:
    """A slate's revenue. `shifts` is scratch space."""
    for k in range(len(slate)):
        shifts[k] = 0.0
    for term in range(terms.shape[1]):
        known, mean = 0, 0.0
        for ad in slate:
            if not np.isnan(terms[ad, term]):
                known, mean = known + 1, mean + terms[ad, term]
        for k, ad in enumerate(slate):
            if not np.isnan(terms[ad, term]):
                shifts[k] += terms[ad, term] - mean / known
    total = 0.0
    for k, ad in enumerate(slate):
        total += values[k, ad] / (clicks[k, ad] + (1 - clicks[k, ad]) * np.exp(-shifts[k]))
    return total


@kernel_step
def _position(ad: int, slate: Ints) -> int:
    for k in range(len(slate)):
        if slate[k] == ad:
            return k
    return OPEN


@kernel_step
def _known_alike(one: Floats, other: Floats) -> bool:
    alike = True
    for ad in range(len(one)):
        alike &= np.isnan(one[ad]) == np.isnan(other[ad])
    return alike
