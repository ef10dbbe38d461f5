"""Exploration with exact propensities.

For each visitor the policy is a finite mix of legal slates, its arms: the best slate, the best
under each of some fixed posterior draws, and a fixed list of random ones. One arm is served by
its weight, so the propensity of an ad at a placement is the weight of the arms that show it there.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints, compiled
from bnads.slates.optimizers.additive import solve_additive
from bnads.slates.optimizers.caps import has_room, occupy
from bnads.slates.optimizers.workspace import OPEN
from bnads.slates.solve import Solved, optimize
from bnads.slates.valuation import slate_totals

_LONGEST_WALK = 500  # ads tried for one position of a random slate before it is given up


class Served(NamedTuple):
    """A drawn slate for each request."""

    ads: Ints  # [request, position]
    totals: Floats
    propensities: Floats  # [request, position]; NaN where unused
    explored: Bools


class Mix:
    """The arms of some visitors. `exposure` is each propensity, [visitor, placement, ad]."""

    def __init__(self, best: Solved, optimizer: str) -> None:
        self._best = best
        policy, count = best.pool.constraints.policy, len(best.rows)
        arms: list[Floats | Ints] = [best.out[:, None, 1:]]
        weights: list[Floats] = [np.zeros((count, 1))]
        if policy.thompson_share:
            arms.append(_thompson_arms(best, optimizer))
            weights.append(np.full(arms[-1].shape[:2], policy.thompson_share / arms[-1].shape[1]))
        if policy.random_share:
            slates, shares = _random_arms(best)
            arms.append(slates)
            weights.append(policy.random_share * shares)
        self._arms = np.concatenate(arms, axis=1).astype(np.int32, order="C")
        self._weights = np.concatenate(weights, axis=1)
        self._weights[:, 0] = np.maximum(1 - self._weights.sum(axis=1), 0)
        self.exposure = np.zeros(best.chances.shape)
        _tally(self._arms, self._weights, best.matrix.first_rows, self.exposure)

    def serve(self, visitors: Ints, luck: Floats) -> Served:
        """Draw an arm for each request, given its visitor's index and a number in [0, 1)."""
        arms = _pick(self._weights.cumsum(axis=1), visitors, luck)
        ads = self._arms[visitors, arms]
        best, used = self._best, ads != OPEN
        cells = visitors[:, None], best.matrix.rows_of(ads), ads
        if best.problem.is_additive(best.matrix):
            bids = best.problem.bids[visitors[:, None], ads]
            totals = slate_totals(best.chances[cells] * used, bids)
        else:
            totals = best.problem.take(visitors).totals(best.matrix, ads)
        propensities = np.where(used, np.minimum(self.exposure[cells], 1.0), np.nan)
        return Served(ads, totals, propensities, arms > 0)


def _thompson_arms(best: Solved, optimizer: str) -> Floats:
    """The best slate under each draw. What is legal rests on the model itself, not on a draw."""
    problem, draws, constraints = best.problem, best.matrix.posterior, best.pool.constraints
    offers = problem.offers()
    drawn = np.stack([draw.forecast()(problem.visitors, offers) for draw in draws])
    if best.chances.min() < 0:
        drawn = np.where(best.chances < 0, -1.0, drawn)
    if problem.is_additive(best.matrix):
        flat, bids = drawn.reshape(-1, *drawn.shape[2:]), np.tile(problem.bids, (len(draws), 1))
        out = solve_additive(optimizer, flat, bids, best.matrix.sizes, constraints)
    else:
        each = zip(draws, drawn, strict=True)
        out = np.vstack([optimize(optimizer, d, problem, c, constraints)[0] for d, c in each])
    return out[:, 1:].reshape(*drawn.shape[:2], -1).swapaxes(0, 1)


def _random_arms(best: Solved) -> tuple[Ints, Floats]:
    """A random legal slate around each ad at each placement, and its share of the random traffic.

    Sizes get equal shares, and so do the slates of one size.
    """
    count, placements, ads = best.chances.shape
    sizes, constraints = best.matrix.sizes, best.pool.constraints
    rings = _ranks(placements, len(best.pool.catalog)).take(best.pool.ads, axis=1).argsort(axis=1)
    slates = np.full((count, placements, ads, sizes[-1]), OPEN, np.int32)
    shares = np.zeros(best.chances.shape)
    for n, first in best.matrix.first_row.items():
        rows = slice(first, first + n)
        allowed = np.ascontiguousarray(best.chances[:, rows] >= 0)
        order = np.argsort(allowed.sum(axis=2), axis=1, kind="stable")
        _surround(allowed, order, rings[rows], constraints.groups, constraints.caps, first, slates)
        legal = slates[:, rows, :, 0] != OPEN
        shares[:, rows] = legal / np.maximum(legal.sum(axis=(1, 2), keepdims=True), 1)
    shares /= np.maximum(shares.sum(axis=(1, 2), keepdims=True), 1)
    return slates.reshape(count, -1, sizes[-1]), shares.reshape(count, -1)


@lru_cache(8)
def _ranks(placements: int, ads: int) -> Ints:
    """Each catalog ad's place in a fixed random order, for each placement.

    Being the catalog's, the order is the same whichever other requests are solved alongside.
    """
    rings = np.tile(np.arange(ads, dtype=np.int32), (placements, 1))
    return np.random.default_rng(0).permuted(rings, axis=1).argsort(axis=1).astype(np.int32)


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
    legal = may[k, ad] and has_room(ad, groups, room)
    for other in slate:
        legal &= other != ad
    occupy(ad, int(legal), groups, room)
    slate[k] = ad if legal else OPEN
    return legal


@compiled
def _release(keep: bool, groups: Ints, room: Ints, slate: Ints) -> None:
    """Give back the room that a slate took, and empty it unless it is kept."""
    for k in range(len(slate)):
        if slate[k] != OPEN:
            occupy(slate[k], -1, groups, room)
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
