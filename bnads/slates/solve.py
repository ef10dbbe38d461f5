"""The best slates for some requests, in the policy's sizes or else in shorter ones."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnads.slates.optimizers.additive import solve_additive
from bnads.slates.optimizers.workspace import NO_SLATE, OPEN
from bnads.slates.standing import improved_slates

if TYPE_CHECKING:
    from bnads.core.arrays import Bools, Floats, Ints
    from bnads.slates.matrix import ScoreMatrix
    from bnads.slates.pool import Pool, Problem
    from bnads.slates.rules.constraints import Constraints
    from bnads.slates.rules.eligibility import Offered
    from bnads.slates.scope import Scope


class Solved(NamedTuple):
    """The requests, `rows` of those asked about, whose best slates lie in one matrix."""

    rows: Ints
    pool: Pool
    problem: Problem
    matrix: ScoreMatrix
    chances: Floats  # [visitor, placement, ad] at a standing of 0, negative where masked
    out: Floats  # as from `optimize`
    gaps: Floats


class Request(NamedTuple):
    """One visitor's request, checked and in the optimizers' terms."""

    scope: Scope
    given: dict[str, Any]
    offered: Offered
    candidates: Bools  # over the catalog
    named: bool  # whether the caller listed them
    notices: tuple[str, ...]
    pool: Pool
    problem: Problem
    optimizer: str

    def best(self) -> Solved | None:
        """The optimizer's answer; None if no ad may be shown."""
        return next(solve(self.pool, self.problem, self.optimizer), None)


def solve(pool: Pool, problem: Problem, optimizer: str) -> Iterator[Solved]:
    """Solve in the policy's sizes, then in each shorter one for those who had no legal slate.

    Requests that may be shown no ad are never yielded.
    """
    rows, constraints = np.arange(len(problem.visitors)), pool.constraints
    for matrix in _matrices(pool, problem):
        offers = problem.offers()
        if floor := constraints.policy.min_approval:
            approved = matrix.approval(problem.visitors, offers) >= floor
            problem = problem._replace(eligible=problem.eligible & approved)
        chances = constraints.mask(
            matrix.forecast()(problem.visitors, offers), problem.bids, problem.eligible,
            matrix.sizes, short=matrix is not pool.matrix,
        )  # fmt: skip
        out, gaps = optimize(optimizer, matrix, problem, chances, constraints)
        found = out[:, 0] >= 0
        if found.all():
            yield Solved(rows, pool, problem, matrix, chances, out, gaps)
            return
        if found.any():
            answers = chances[found], out[found], gaps[found]
            yield Solved(rows[found], pool, problem.take(found), matrix, *answers)
        rows, problem = rows[~found], problem.take(~found)


def optimize(
    optimizer: str, matrix: ScoreMatrix, problem: Problem, chances: Floats, constraints: Constraints
) -> tuple[Floats, Floats]:
    """A row a visitor: the total (negative if no size is legal), then the ad at each position.

    Also how much more each visitor's best slate may earn, where `exact` gave up its proof.
    """
    gaps = np.zeros(len(chances))
    if problem.is_additive(matrix):
        return solve_additive(optimizer, chances, problem.bids, matrix.sizes, constraints), gaps
    slates: Ints
    if optimizer == "slot":
        out = solve_additive(optimizer, chances, problem.bids, matrix.sizes, constraints)
        slates = np.where(out[:, :1] >= 0, out[:, 1:], OPEN).astype(np.int64)
    else:
        slates = improved_slates(matrix, problem, chances, constraints)
    legal, totals = slates[:, 0] != OPEN, problem.totals(matrix, slates)
    if optimizer == "exact":
        from bnads.slates.exact_standing import Search  # SciPy takes a while to import.

        for visitor in np.flatnonzero(legal).tolist():
            one = problem.take(np.array([visitor]))
            search = Search(matrix, one, chances[visitor], constraints)
            gaps[visitor] = search.prove(slates[visitor], totals[visitor])
            slates[visitor] = OPEN
            slates[visitor, : len(search.slate)] = search.slate
        totals = problem.totals(matrix, slates)
    return np.column_stack([np.where(legal, totals, NO_SLATE), slates]), gaps


def _matrices(pool: Pool, problem: Problem) -> Iterator[ScoreMatrix]:
    if len(pool.ads):
        yield pool.matrix
        yield from pool.shorter(problem.eligible.sum(axis=1).max())
