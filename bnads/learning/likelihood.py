"""One stage's cells under the current fit. This is the only code that passes over them.

A *block* is a set of terms of which each cell has exactly one: a feature's labels, or the
placements. Gradients and curvatures are those of the binomial log-likelihood, in log-odds.
"""

from collections.abc import Sequence

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints, compiled, sums

LEVEL_BLOCK = -1  # the block of one term, which every cell has
_LONGEST_STEP = 2.0  # in log-odds


class Likelihood:
    """Cells sorted by `row`. `states` is [block, cell], and `sizes` counts each block's states."""

    def __init__(
        self,
        rows: int,
        row: Ints,
        states: Ints,
        sizes: Sequence[int],
        outcomes: tuple[Floats, Floats],
        loose: Bools | None = None,
    ) -> None:
        self.rows, self.sizes = rows, (*sizes, 1)
        self.yes, self.trials = (sums(row, side, rows) for side in outcomes)
        self._bounds = np.searchsorted(row, np.arange(rows + 1)).astype(np.uint64)
        self._states = np.zeros((len(self.sizes), len(row)), np.uint16)
        self._states[:LEVEL_BLOCK] = states
        self._odds, self._level = np.ones(len(row)), np.zeros(rows)
        self._outcomes, self._loose = outcomes, None
        if loose is not None and loose.any():
            yes, trials = outcomes
            self._outcomes, self._loose = (
                (yes * ~loose, trials * ~loose),
                (yes * loose, trials * loose),
            )

    def slopes(self, block: int) -> tuple[Floats, Floats]:
        """Gradient and curvature, [row, state]."""
        return self._block_slopes(block, self._outcomes)

    def loose_slopes(self) -> tuple[Floats, Floats]:
        """The same, [row], from outcomes known by ad only. They bear on nothing but the level."""
        if self._loose is None:
            return np.zeros(self.rows), np.zeros(self.rows)
        gradient, curvature = self._block_slopes(LEVEL_BLOCK, self._loose)
        return gradient[:, 0], curvature[:, 0]

    def pair_slopes(self, where: Ints, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
        """Gradient and curvature, [i, *shape], over the row and two blocks that where[i] names."""
        return self._slopes(where, shape, self._outcomes)

    def cell_slopes(self) -> tuple[Floats, Floats]:
        """Gradient and curvature, [cell]."""
        yes, trials = self._outcomes
        odds = self._odds * np.repeat(np.exp(self._level), np.diff(self._bounds).astype(np.intp))
        expected = trials * odds / (1 + odds)
        return yes - expected, expected / (1 + odds)

    def shift_levels(self, change: Floats) -> None:
        """Add `change`, [row], to the log-odds."""
        self._level += change

    def shift(self, block: int, change: Floats) -> None:
        """Add `change`, [row, state], to the log-odds."""
        self.shift_pairs(self._every_row(block), change[:, :, None])

    def shift_pairs(self, where: Ints, change: Floats) -> None:
        """Add the table change[i] to the log-odds of the row and two blocks that where[i] names."""
        factors = np.ascontiguousarray(np.exp(change))
        _scale(self._bounds, self._states, np.ascontiguousarray(where), factors, self._odds)

    def scale_cells(self, factors: Floats) -> None:
        """Multiply the odds by `factors`, [cell]."""
        self._odds *= factors

    def _every_row(self, block: int) -> Ints:
        where = np.full((self.rows, 3), LEVEL_BLOCK, np.int64)
        where[:, 0], where[:, 1] = np.arange(self.rows), block
        return where

    def _block_slopes(self, block: int, outcomes: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        gradient, curvature = self._slopes(self._every_row(block), (self.sizes[block], 1), outcomes)
        return gradient[:, :, 0], curvature[:, :, 0]

    def _slopes(
        self, where: Ints, shape: tuple[int, ...], outcomes: tuple[Floats, Floats]
    ) -> tuple[Floats, Floats]:
        slopes = np.zeros((len(where), *shape, 2))
        cells = self._bounds, self._states, *outcomes, self._odds
        _add_slopes(*cells, np.exp(self._level), np.ascontiguousarray(where), slopes)
        # Far from the data the curvature vanishes and Newton's step has no bound, as when a ranker
        # never shows an ad to some visitors. This floor bounds it, and moves no fixed point.
        gradient, curvature = slopes[..., 0], slopes[..., 1]
        return gradient, np.maximum(curvature, (np.abs(gradient) - 1) / _LONGEST_STEP)


@compiled
def _add_slopes(
    bounds: Ints,
    states: Ints,
    yes: Floats,
    trials: Floats,
    odds: Floats,
    level: Floats,
    where: Ints,
    slopes: Floats,
) -> None:
    for i in range(len(where)):
        row, first, second, table = where[i, 0], states[where[i, 1]], states[where[i, 2]], slopes[i]
        factor = level[row]
        for cell in range(bounds[row], bounds[row + 1]):
            no = 1.0 / (1.0 + odds[cell] * factor)
            expected = trials[cell] * odds[cell] * factor * no
            table[first[cell], second[cell], 0] += yes[cell] - expected
            table[first[cell], second[cell], 1] += expected * no


@compiled
def _scale(bounds: Ints, states: Ints, where: Ints, factors: Floats, odds: Floats) -> None:
    for i in range(len(where)):
        row, first, second, table = (
            where[i, 0],
            states[where[i, 1]],
            states[where[i, 2]],
            factors[i],
        )
        for cell in range(bounds[row], bounds[row + 1]):
            odds[cell] *= table[first[cell], second[cell]]
