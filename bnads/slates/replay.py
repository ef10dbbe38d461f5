"""Replaying an optimizer, to list the decisions that led to its slate."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnads.slates.explanation import Decision, Outlook
from bnads.slates.optimizers import kernel
from bnads.slates.optimizers.additive import solve_additive
from bnads.slates.optimizers.entropic import weigh
from bnads.slates.optimizers.exchanges import exchange, merge_terms, priced
from bnads.slates.optimizers.workspace import (
    ENTROPIC,
    FORCED,
    IN,
    OPEN,
    PLACE,
    PLACED,
    SLATE,
    STATE,
    UNDECIDED,
    workspace,
)
from bnads.slates.standing import click_chances, standing_terms

if TYPE_CHECKING:
    from bnads.core.arrays import Floats, Ints
    from bnads.slates.rules.constraints import Constraints
    from bnads.slates.solve import Solved

_ACTIONS = ("pin", "include", "exclude", "place", "exchange")  # by the kernel's kinds


class _Step(NamedTuple):
    """A decision as the kernel logs it, with each ad's state and each position's ad after it."""

    kind: int
    ad: int
    position: int
    state: Ints
    seats: Ints


def replay(best: Solved, optimizer: str) -> tuple[Outlook, list[Decision]]:
    """The outlook before any decision, and each decision, in the size that won."""
    chosen = [int(ad) for ad in best.out[0, 1:] if ad >= 0]
    n, names, constraints = len(chosen), best.pool.names, best.pool.constraints
    rows = slice(best.matrix.first_row[n], best.matrix.first_row[n] + n)
    chances, bids = best.chances[0, rows], best.problem.bids[0]
    additive = best.problem.is_additive(best.matrix)
    exchanges = [] if additive or optimizer != "entropic" else _exchanges(best, rows)
    seated = exchanges[0][1].tolist() if exchanges else chosen
    steps = _entropic_steps(chances, bids, constraints) if optimizer == "entropic" else []
    if not steps or steps[-1].seats.tolist() != seated:  # Another optimizer chose the slate.
        steps = list(_seatings(seated, len(bids)))

    undecided = np.full(len(bids), UNDECIDED)
    start = _outlook(chances, bids, _spread(chances, undecided, np.full(n, OPEN)))
    moves = []
    for kind, ad, k, state, seats in steps:
        action = _ACTIONS[PLACE if kind == FORCED and ad not in constraints.pinned else kind]
        moves.append(
            (action, names[ad], k, _outlook(chances, bids, _spread(chances, state, seats)))
        )
    for k, seats in [] if additive else exchanges or [(OPEN, np.array(chosen))]:
        shown = _spread(chances, undecided, seats)
        paid = best.problem.placed_chances(best.matrix, seats[None])[0]
        action, name = ("standing", "") if k == OPEN else ("exchange", names[seats[k]])
        moves.append((action, name, k, _outlook(shown * paid[:, None], bids, shown)))
    outlooks = pairwise([start, *(move[-1] for move in moves)])
    return start, [
        Decision(
            action, name, None if k == OPEN else int(k) + 1,
            after.revenue - before.revenue, after.force - before.force, after,
        )
        for (action, name, k, _), (before, after) in zip(moves, outlooks, strict=True)
    ]  # fmt: skip


def _outlook(chances: Floats, bids: Floats, shown: Floats) -> Outlook:
    """Revenue and force when each ad is at each position with the chance `shown`."""
    paid = np.maximum(chances, 0)
    values = shown * paid * bids
    force = -(values * np.log(np.where(paid > 0, paid, 1))).sum()
    return Outlook(float(values.sum()), float(force), shown, values.sum(axis=0))


def _exchanges(best: Solved, rows: slice) -> list[tuple[int, Ints]]:
    """The best additive slate, then each exchange under standing: its position, and the slate."""
    matrix, problem, constraints = best.matrix, best.problem, best.pool.constraints
    chances, clicks = best.chances[:, rows].copy(), click_chances(matrix, problem)[0, rows]
    out = solve_additive("entropic", chances, problem.bids, np.array([len(clicks)]), constraints)
    values = priced(chances[0], problem.bids[0])
    terms = merge_terms(standing_terms(matrix, problem)[0])
    slate = out[0, 1:].astype(np.int64)
    steps: list[tuple[int, Ints]] = [(OPEN, slate.copy())]
    while (
        k := exchange(values, clicks, terms, constraints.groups, constraints.caps, slate)
    ) != OPEN:
        steps.append((k, slate.copy()))
    return steps


def _entropic_steps(chances: Floats, bids: Floats, constraints: Constraints) -> list[_Step]:
    """The decisions of the pass that won; none if it met a dead end."""
    values = np.empty(chances.shape)
    work = workspace(len(chances), constraints.groups, constraints.caps)
    kernel.price(chances, bids, values)
    weigh(chances, bids, work)
    log: list[tuple[int, int, int, Ints]] = []
    _, dropped = kernel.best_fill(values, ENTROPIC, work)
    if kernel.fill(values, ENTROPIC, dropped, work, log) < 0:
        return []
    n, ads = chances.shape
    return [_Step(kind, ad, k, ints[STATE, :ads], ints[SLATE, :n]) for kind, ad, k, ints in log]


def _seatings(chosen: list[int], ads: int) -> Iterator[_Step]:
    state, seats = np.full(ads, UNDECIDED), np.full(len(chosen), OPEN)
    for k, ad in enumerate(chosen):
        state[ad], seats[k] = PLACED, ad
        yield _Step(PLACE, ad, k, state.copy(), seats.copy())


def _spread(chances: Floats, state: Ints, seats: Ints) -> Floats:
    """The chance that each ad ends at each position, if what is undecided were left to luck."""
    shown, free = np.zeros(chances.shape), seats == OPEN
    shown[~free, seats[~free]] = 1
    if free.any():
        included = state == IN
        undecided = (state == UNDECIDED) & (chances[free] >= 0).any(axis=0)
        odds = (free.sum() - included.sum()) / max(undecided.sum(), 1)
        shown[free] = (included + undecided * odds) / free.sum()
    return shown
