"""Slates under standing: the best additive slate of each size, improved by exchanges."""

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.slates.matrix import ScoreMatrix
from bnads.slates.optimizers.additive import solve_additive
from bnads.slates.optimizers.exchanges import improve
from bnads.slates.optimizers.workspace import OPEN
from bnads.slates.pool import Problem
from bnads.slates.rules.constraints import Constraints


def improved_slates(
    matrix: ScoreMatrix, problem: Problem, chances: Floats, constraints: Constraints
) -> Ints:
    """A slate for each visitor, [visitor, position]; empty if none is legal."""
    starts = np.full((len(matrix.sizes), len(chances), matrix.sizes[-1]), OPEN)
    most = problem.eligible.sum(axis=1).max()
    for i, (n, first) in enumerate(matrix.first_row.items()):
        block = np.ascontiguousarray(chances[:, first : first + n])
        if n <= most:
            out = solve_additive(
                "entropic", block, problem.bids, matrix.sizes[i : i + 1], constraints
            )
            starts[i, :, :n] = np.where(out[:, :1] >= 0, out[:, 1:], OPEN)
    return improve(
        chances, click_chances(matrix, problem), problem.bids, standing_terms(matrix, problem),
        matrix.sizes, constraints.groups, constraints.caps, starts,
    )  # fmt: skip


def click_chances(matrix: ScoreMatrix, problem: Problem) -> Floats:
    """The first stage's chances at a standing of 0; 1 for an ad whose pay no click moves."""
    clicks = matrix.forecast(matrix.forecaster.stages[0])(problem.visitors, problem.offers())
    return np.where(matrix.paid_per_impression, 1.0, clicks)


def standing_terms(matrix: ScoreMatrix, problem: Problem) -> Floats:
    """Slope · number for each signal that has a slope, [visitor, ad, term]."""
    assert problem.codes is not None
    terms = matrix.forecaster.signals.numbers(problem.codes) * matrix.slopes
    return terms.compress(matrix.slopes != 0, axis=2)
