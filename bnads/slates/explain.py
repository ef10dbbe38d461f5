"""Working out an explanation: replaying the optimizer, and searching for entry bids."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnads.core.limits import MAX_BID
from bnads.slates import kernel
from bnads.slates.explanation import Decision, Explanation, LeftOut, Outlook
from bnads.slates.reasons import losses, refusals, top_chances
from bnads.slates.requests import Request
from bnads.slates.solve import Settled, solve

if TYPE_CHECKING:
    from bnads.core.arrays import Floats, Ints
    from bnads.slates.planner import Planner
    from bnads.slates.slate import Slate

_ACTIONS = ("pin", "include", "exclude", "place", "exchange")  # by the kernel's kinds
_BID_SEARCH_CELLS = 20_000_000  # ads searched x placements x ads, unless that leaves under 20 ads


class _Step(NamedTuple):
    """A decision as the kernel logs it, with each ad's state and each position's ad after it."""

    kind: int
    ad: int
    position: int
    state: Ints
    seats: Ints


def explain(planner: Planner, request: Request) -> Explanation:
    """Explain the best slate for a request."""
    best = planner.best(request)
    slate = planner.slate_of(request, best)
    optimum = planner.slate_of(request, planner.best(request._replace(optimizer="exact"))).total
    decisions: list[Decision]
    if best is None:
        nothing = np.zeros((0, len(planner.catalog)))
        start, decisions, by_size = Outlook(0.0, 0.0, nothing, nothing.sum(axis=0)), [], {}
    else:
        start, decisions = _replay(planner, request, best, slate)
        by_size = dict(_totals_by_size(planner, request, best))
    return Explanation(
        slate, request.optimizer, planner.catalog.names, start, tuple(decisions), by_size,
        max(optimum, slate.total), lambda: _left_out(planner, request, slate),
    )  # fmt: skip


def _totals_by_size(
    planner: Planner, request: Request, best: Settled
) -> Iterator[tuple[int, float]]:
    rules = planner.rules
    for n, first in best.board.first_row.items():
        chances, sizes = best.chances[:, first : first + n].copy(), np.array([n])
        out = solve(request.optimizer, chances, request.bids, sizes, rules.groups, rules.caps)
        if out[0, 0] >= 0:
            yield n, out.item(0)


def _replay(
    planner: Planner, request: Request, best: Settled, slate: Slate
) -> tuple[Outlook, list[Decision]]:
    """The outlook before any decision, and each decision, in the size that won."""
    rules, n = planner.rules, len(slate.ads)
    chances = best.chances[0, best.board.first_row[n] :][:n]
    values, work = np.empty(chances.shape), kernel.workspace(n, rules.groups, rules.caps)
    kernel.price(chances, request.bids, values)
    kernel.weigh(chances, request.bids, work)

    def outlook(state: Ints, seats: Ints) -> Outlook:
        shown = _spread(chances, state, seats)
        revenues = (shown * np.maximum(values, 0)).sum(axis=0)
        force = (shown * work.floats[kernel.FORCES :]).sum()
        return Outlook(float(revenues.sum()), float(force), shown, revenues)

    chosen = best.board.cells(slate.ads)[1]
    steps = _entropic_steps(values, work) if request.optimizer == "entropic" else []
    if not steps or steps[-1].seats.tolist() != chosen:  # Another optimizer chose the slate.
        steps = list(_seatings(chosen, len(request.bids)))
    start = before = outlook(np.full(len(request.bids), kernel.UNDECIDED), np.full(n, kernel.OPEN))
    decisions = []
    for kind, ad, k, state, seats in steps:
        after = outlook(state, seats)
        action = _ACTIONS[
            kernel.PLACE if kind == kernel.FORCED and ad not in rules.pinned else kind
        ]
        position = None if k == kernel.OPEN else int(k) + 1
        changes = after.revenue - before.revenue, after.force - before.force
        decisions.append(Decision(action, planner.catalog.names[ad], position, *changes, after))
        before = after
    return start, decisions


def _entropic_steps(values: Floats, work: kernel.Work) -> list[_Step]:
    """The decisions of the pass that won; none if it met a dead end."""
    log: list[tuple[int, int, int, Ints]] = []
    _, dropped = kernel.best_fill(values, kernel.ENTROPIC, work)
    if kernel.fill(values, kernel.ENTROPIC, dropped, work, log) < 0:
        return []
    n, ads = values.shape
    return [
        _Step(kind, ad, k, ints[kernel.STATE, :ads], ints[kernel.SLATE, :n])
        for kind, ad, k, ints in log
    ]


def _seatings(chosen: list[int], ads: int) -> Iterator[_Step]:
    state, seats = np.full(ads, kernel.UNDECIDED), np.full(len(chosen), kernel.OPEN)
    for k, ad in enumerate(chosen):
        state[ad], seats[k] = kernel.PLACED, ad
        yield _Step(kernel.PLACE, ad, k, state.copy(), seats.copy())


def _spread(chances: Floats, state: Ints, seats: Ints) -> Floats:
    """The chance that each ad ends at each position, if what is undecided were left to luck."""
    shown, free = np.zeros(chances.shape), seats == kernel.OPEN
    shown[~free, seats[~free]] = 1
    if free.any():
        included = state == kernel.IN
        undecided = (state == kernel.UNDECIDED) & (chances[free] >= 0).any(axis=0)
        odds = (free.sum() - included.sum()) / max(undecided.sum(), 1)
        shown[free] = (included + undecided * odds) / free.sum()
    return shown


def _left_out(planner: Planner, request: Request, slate: Slate) -> tuple[LeftOut, ...]:
    """Every other ad, the nearest to getting in first."""
    lost, barred = losses(planner, request, slate), refusals(planner, request)
    chances = top_chances(planner, request)
    hopeful = sorted(
        lost.keys() - barred.keys(), key=lambda ad: (-chances[ad] * request.bids[ad], ad)
    )
    searched = max(20, _BID_SEARCH_CELLS // max(len(planner.board.placements) * len(chances), 1))
    weakest = min((row["revenue"] for row in slate.rows), default=planner.policy.min_revenue)
    entry = {
        ad: _entry_bid(planner, request, ad, weakest / chances[ad])
        for ad in hopeful[:searched]
        if chances[ad] > 0
    }
    reasons = lost | barred
    return tuple(
        LeftOut(planner.catalog.names[ad], reasons[ad], request.bids.item(ad), entry.get(ad))
        for ad in (*hopeful, *sorted(barred))
    )


def _entry_bid(planner: Planner, request: Request, ad: int, guess: float) -> float | None:
    """The least bid, to a part in a thousand, at which the optimizer shows `ad`."""

    def shows(bid: float, optimizer: str) -> bool:
        bids = request.bids.copy()
        bids[ad] = bid
        best = planner.best(request._replace(bids=bids, optimizer=optimizer))
        return best is not None and ad in best.out[0, 1:].tolist()

    low = request.bids.item(ad)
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
