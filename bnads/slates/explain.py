"""Working out an explanation: the decisions, each size's total, and the bids that get ads in."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bnads.core.limits import MAX_BID
from bnads.slates.explanation import Decision, Explanation, LeftOut, Outlook
from bnads.slates.reasons import losses, refusals, slate_of, top_chances
from bnads.slates.replay import replay
from bnads.slates.solve import Solved, optimize

if TYPE_CHECKING:
    from bnads.core.arrays import Floats
    from bnads.slates.slate import Slate
    from bnads.slates.solve import Request

_BID_SEARCH_CELLS = 20_000_000  # ads searched x placements x ads, unless that leaves under 20 ads


def explain(request: Request, bids: Floats) -> Explanation:
    """Explain the best slate for a request. `bids` are those of the whole catalog."""
    best = request.best()
    exact = best if request.optimizer == "exact" else request._replace(optimizer="exact").best()
    slate, names = slate_of(request, best), request.pool.names
    decisions: list[Decision]
    if best is None:
        nothing = np.zeros((0, len(names)))
        start, decisions, by_size = Outlook(0.0, 0.0, nothing, nothing.sum(axis=0)), [], {}
    else:
        start, decisions = replay(best, request.optimizer)
        by_size = dict(_totals_by_size(best, request.optimizer))
    # Each entry bid takes many decisions, and a search that gives up is the slowest there is.
    quick = request._replace(optimizer="entropic") if best and best.gaps[0] else request
    return Explanation(
        slate, request.optimizer, names, start, tuple(decisions), by_size,
        max(slate_of(request, exact).total, slate.total), partial(_left_out, quick, slate, bids),
        exact is None or not exact.gaps[0],
    )  # fmt: skip


def _totals_by_size(best: Solved, optimizer: str) -> Iterator[tuple[int, float]]:
    for n, first in best.matrix.first_row.items():
        chances, matrix = best.chances[:, first : first + n].copy(), best.matrix.of_size(n)
        out, _ = optimize(optimizer, matrix, best.problem, chances, best.pool.constraints)
        if out[0, 0] >= 0:
            yield n, out.item(0)


def _left_out(request: Request, slate: Slate, bids: Floats) -> tuple[LeftOut, ...]:
    """Every other ad, the nearest to getting in first."""
    pool, lost, refused = request.pool, losses(request, slate), refusals(request)
    chances = np.zeros(len(bids))
    chances[pool.ads] = top_chances(request)
    hopeful = sorted(lost.keys() - refused.keys(), key=lambda ad: (-chances[ad] * bids[ad], ad))
    searched = max(20, _BID_SEARCH_CELLS // max(len(pool.matrix.placements) * len(pool.ads), 1))
    weakest = min((row["revenue"] for row in slate.rows), default=request.scope.policy.min_revenue)
    entry = {
        ad: _entry_bid(request, int(pool.ads.searchsorted(ad)), weakest / chances[ad])
        for ad in hopeful[:searched]
        if chances[ad] > 0
    }
    reasons = lost | refused
    return tuple(
        LeftOut(pool.catalog.names[ad], reasons[ad], bids.item(ad), entry.get(ad))
        for ad in (*hopeful, *sorted(refused))
    )


def _entry_bid(request: Request, ad: int, guess: float) -> float | None:
    """The least bid, to a part in a thousand, at which the optimizer shows an ad of the pool."""

    def shows(bid: float, optimizer: str) -> bool:
        bids = request.problem.bids.copy()
        bids[0, ad] = bid
        problem = request.problem._replace(bids=bids)
        best = request._replace(problem=problem, optimizer=optimizer).best()
        return best is not None and ad in best.out[0, 1:].tolist()

    low = request.problem.bids.item(ad)
    if request.optimizer == "exact":  # It is slow, so a fast optimizer gets close first.
        guess = _threshold(lambda bid: shows(bid, "entropic"), low, guess, 1.0) or guess
    stride = 0.002 if request.optimizer == "exact" else 1.0
    return _threshold(lambda bid: shows(bid, request.optimizer), low, guess, stride)


def _threshold(
    passes: Callable[[float], bool], low: float, guess: float, stride: float
) -> float | None:
    """Search above `low`, which fails, by growing strides from `guess` and then by halves."""
    high, bid = np.inf, max(guess, low * 1.001, 1e-6)
    while low < (bid := float(f"{bid:.4g}")) < min(high, MAX_BID):
        low, high = (low, bid) if passes(bid) else (bid, high)
        if high <= 1e-6:
            break
        bid = low * (1 + stride) if high == np.inf else max((low + high) / 2, high / (1 + stride))
        stride *= 4
    return high if high < np.inf else None
