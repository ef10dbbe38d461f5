"""Exploration with exact propensities.

For each visitor the policy is a finite mix of legal slates, its arms: the best slate, the best
under each of some fixed posterior draws, and a fixed list of random ones. One arm is served by
its weight, so the propensity of an ad at a placement is the weight of the arms that show it there.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints, compiled
from bnads.slates.kernel import OPEN
from bnads.slates.solve import solve

if TYPE_CHECKING:
    from bnads.slates.rules import Rules
    from bnads.slates.solve import Settled

_LONGEST_WALK = 500  # ads tried for one position of a random slate before it is given up


class Served(NamedTuple):
    """A drawn slate for each request."""

    ads: Ints  # [request, position]
    totals: Floats
    propensities: Floats  # [request, position]; NaN where unused
    explored: Bools


class Mix:
    """The arms of some visitors. `exposure` is each propensity, [visitor, placement, ad]."""

    def __init__(self, best: Settled, rules: Rules, bids: Floats, optimizer: str) -> None:
        self._best, self._bids = best, bids
        policy, count = rules.policy, len(best.rows)
        arms: list[Floats | Ints] = [best.out[:, None, 1:]]
        weights: list[Floats] = [np.zeros((count, 1))]
        if policy.thompson_share:
            arms.append(_thompson_arms(best, rules, bids, optimizer))
            weights.append(np.full(arms[-1].shape[:2], policy.thompson_share / arms[-1].shape[1]))
        if policy.random_share:
            slates, shares = _random_arms(best, rules)
            arms.append(slates)
            weights.append(policy.random_share * shares)
        self._arms = np.concatenate(arms, axis=1, dtype=np.int32, casting="unsafe")
        self._weights = np.concatenate(weights, axis=1)
        self._weights[:, 0] = np.maximum(1 - self._weights.sum(axis=1), 0)
        self._first_rows = np.zeros(self._arms.shape[2] + 1, np.int64)
        self._first_rows[best.board.sizes] = list(best.board.first_row.values())
        self.exposure = np.zeros(best.chances.shape)
        _tally(self._arms, self._weights, self._first_rows, self.exposure)

    def serve(self, visitors: Ints, luck: Floats) -> Served:
        """Draw an arm for each request, given its visitor's index and a number in [0, 1)."""
        arms = _pick(self._weights.cumsum(axis=1), visitors, luck)
        ads = self._arms[visitors, arms]
        used = ads != OPEN
        rows = self._first_rows[used.sum(axis=1), None] + np.arange(ads.shape[1]) * used
        cells = visitors[:, None], rows, ads
        totals = (self._best.chances[cells] * self._bids[ads] * used).sum(axis=1)
        propensities = np.where(used, np.minimum(self.exposure[cells], 1.0), np.nan)
        return Served(ads, totals, propensities, arms > 0)


def _thompson_arms(best: Settled, rules: Rules, bids: Floats, optimizer: str) -> Floats:
    """The best slate under each draw. What is legal rests on the model itself, not on a draw."""
    drawn = np.stack([forecast(best.visitors) for forecast in best.board.posterior], axis=1)
    if best.chances.min() < 0:
        drawn = np.where(best.chances[:, None] < 0, -1.0, drawn)
    flat = drawn.reshape(-1, *drawn.shape[2:])
    out = solve(optimizer, flat, bids, best.board.sizes, rules.groups, rules.caps)
    return out[:, 1:].reshape(*drawn.shape[:2], -1)


def _random_arms(best: Settled, rules: Rules) -> tuple[Ints, Floats]:
    """A random legal slate around each ad at each placement, and its share of the random traffic.

    Sizes get equal shares, and so do the slates of one size.
    """
    count, placements, ads = best.chances.shape
    sizes, rings = best.board.sizes, _rings(placements, ads)
    slates = np.full((count, placements, ads, sizes[-1]), OPEN, np.int32)
    shares = np.zeros(best.chances.shape)
    for n, first in best.board.first_row.items():
        rows = slice(first, first + n)
        allowed = np.ascontiguousarray(best.chances[:, rows] >= 0)
        order = np.argsort(allowed.sum(axis=2), axis=1, kind="stable")
        _surround(allowed, order, rings[rows], rules.groups, rules.caps, first, slates)
        legal = slates[:, rows, :, 0] != OPEN
        shares[:, rows] = legal / np.maximum(legal.sum(axis=(1, 2), keepdims=True), 1)
    shares /= np.maximum(shares.sum(axis=(1, 2), keepdims=True), 1)
    return slates.reshape(count, -1, sizes[-1]), shares.reshape(count, -1)


@lru_cache(8)
def _rings(placements: int, ads: int) -> Ints:
    """A fixed random order of the ads for each placement."""
    return np.random.default_rng(0).permuted(np.tile(np.arange(ads), (placements, 1)), axis=1)


@compiled
def _surround(
    allowed: Bools, order: Ints, rings: Ints, groups: Ints, caps: Ints, first: int, slates: Ints
) -> None:
    """Seat each ad at each position, and fill the rest with the ads after it on that ring.

    `allowed` is [visitor, position, ad], and `order` lists positions, the most restricted first.
    With no rules the slates are a ring's rotations, which show every ad everywhere equally often.
    """
    n, ads = rings.shape
    ring, sole, room = np.empty(ads, np.int64), np.empty(n, np.int64), caps.copy()
    for visitor in range(len(allowed)):
        may = allowed[visitor]
        _find_sole_ads(may, sole)
        for anchor in range(n):
            length = 0
            for ad in rings[anchor]:
                ring[length] = ad
                for k in range(n):
                    if may[k, ad] and (sole[k] == OPEN or k == anchor):
                        length += 1
                        break
            for start in range(length):
                slate = slates[visitor, first + anchor, ring[start]]
                legal = _seat(ring[start], anchor, may, groups, room, slate)
                cursor = start
                for k in order[visitor]:
                    tries = 1 if sole[k] != OPEN else min(length, _LONGEST_WALK)
                    while legal and slate[k] == OPEN and tries:
                        tries, cursor = tries - 1, cursor + (sole[k] == OPEN)
                        ad = ring[cursor % length] if sole[k] == OPEN else sole[k]
                        _seat(ad, k, may, groups, room, slate)
                    legal &= slate[k] != OPEN
                _release(legal, groups, room, slate)


@compiled
def _find_sole_ads(may: Bools, sole: Ints) -> None:
    for k in range(len(may)):
        count = 0
        for ad in range(may.shape[1]):
            if may[k, ad]:
                count, sole[k] = count + 1, ad
        if count != 1:
            sole[k] = OPEN


@compiled
def _seat(ad: int, k: int, may: Bools, groups: Ints, room: Ints, slate: Ints) -> bool:
    """Put an ad at position k if the rules allow."""
    legal = may[k, ad]
    for other in slate:
        legal &= other != ad
    for family in range(len(groups)):
        legal &= room[groups[family, ad]] > 0
    for family in range(len(groups)):
        room[groups[family, ad]] -= legal
    slate[k] = ad if legal else OPEN
    return legal


@compiled
def _release(keep: bool, groups: Ints, room: Ints, slate: Ints) -> None:
    """Give back the room that a slate took, and empty it unless it is kept."""
    for k in range(len(slate)):
        for family in range(len(groups)):
            room[groups[family, slate[k]]] += slate[k] != OPEN
        slate[k] = slate[k] if keep else OPEN


@compiled
def _tally(arms: Ints, weights: Floats, first_rows: Ints, exposure: Floats) -> None:
    for visitor in range(len(arms)):
        for arm in range(arms.shape[1]):
            n = 0
            for k in range(arms.shape[2]):
                n += arms[visitor, arm, k] != OPEN
            for k in range(n):
                exposure[visitor, first_rows[n] + k, arms[visitor, arm, k]] += weights[visitor, arm]


@compiled
def _pick(cumulative: Floats, visitors: Ints, luck: Floats) -> Ints:
    arms = np.zeros(len(visitors), np.int64)
    for i in range(len(visitors)):
        while cumulative[visitors[i], arms[i]] <= luck[i] * cumulative[visitors[i], -1]:
            arms[i] += 1
    return arms
