"""One stage's rows under the current fit. This is the only code that passes over cells.

A *block* is a run of terms of which each cell has exactly one: the level, a feature's labels, or
the placements. Gradients and curvatures are those of the binomial log-likelihood in log-odds.
"""

from collections.abc import Sequence

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints, compiled


class Likelihood:
    """Cells sorted by row. `states` is [block, cell]; the level's block is implied."""

    def __init__(
        self,
        rows: int,
        row: Ints,
        states: Ints,
        sizes: Sequence[int],
        yes: Floats,
        trials: Floats,
        loose: Bools,
    ) -> None:
        self.rows, self.sizes = rows, tuple(sizes)
        self._bounds = np.searchsorted(row, np.arange(rows + 1))
        self._states = np.ascontiguousarray(states, np.uint16)
        self._flat = np.zeros(len(row), np.uint16)
        self._odds = np.ones(len(row))
        self._yes, self._trials = yes * ~loose, trials * ~loose
        self._loose = (yes * loose, trials * loose) if loose.any() else None
        self.yes, self.trials = (np.bincount(row, side, rows) for side in (yes, trials))

    def slopes(self, block: int | None) -> tuple[Floats, Floats]:
        """Gradient and curvature, [row, state], of a block or (None) of the level."""
        states, size = self._block(block)
        return _slopes(self._bounds, states, size, self._yes, self._trials, self._odds)

    def loose_slopes(self) -> tuple[Floats, Floats]:
        """The same, [row], from outcomes known by ad only. They bear on nothing but the level."""
        if self._loose is None:
            return np.zeros(self.rows), np.zeros(self.rows)
        gradient, curvature = _slopes(self._bounds, self._flat, 1, *self._loose, self._odds)
        return gradient[:, 0], curvature[:, 0]

    def shift(self, block: int | None, change: Floats) -> None:
        """Add `change`, [row, state], to the log-odds."""
        _scale(self._bounds, self._block(block)[0], np.exp(change, order="C"), self._odds)

    def pair_slopes(self, first: int, second: int) -> tuple[Floats, Floats]:
        """Gradient and curvature, [row, first's state, second's state]."""
        shape = (self.rows, self.sizes[first], self.sizes[second])
        joint = self._states[first] * np.uint16(shape[2]) + self._states[second]
        slopes = _slopes(
            self._bounds, joint, shape[1] * shape[2], self._yes, self._trials, self._odds
        )
        return slopes[0].reshape(shape), slopes[1].reshape(shape)

    def shift_pair(self, row: int, first: int, second: int, change: Floats) -> None:
        """Add a table, [first's state, second's state], to one row's log-odds."""
        cells = slice(self._bounds[row], self._bounds[row + 1])
        self._odds[cells] *= np.exp(change)[self._states[first, cells], self._states[second, cells]]

    def slopes_along(self, directions: Floats, starts: Ints) -> tuple[Floats, Floats]:
        """Gradient [row, k] and curvature [row, k, k] along `directions`, [row, term, k].

        Term 0 is the level, and block b's terms begin at starts[b].
        """
        arrays = self._bounds, self._states, self._yes, self._trials, self._odds
        return _slopes_along(*arrays, np.ascontiguousarray(directions), starts)

    def _block(self, block: int | None) -> tuple[Ints, int]:
        return (self._flat, 1) if block is None else (self._states[block], self.sizes[block])


@compiled
def _slopes(
    bounds: Ints, states: Ints, size: int, yes: Floats, trials: Floats, odds: Floats
) -> tuple[Floats, Floats]:
    gradient, curvature = np.zeros((len(bounds) - 1, size)), np.zeros((len(bounds) - 1, size))
    for row in range(len(bounds) - 1):
        for cell in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            no = 1.0 / (1.0 + odds[cell])
            expected = trials[cell] * odds[cell] * no
            gradient[row, states[cell]] += yes[cell] - expected
            curvature[row, states[cell]] += expected * no
    return gradient, curvature


@compiled
def _scale(bounds: Ints, states: Ints, factors: Floats, odds: Floats) -> None:
    for row in range(len(bounds) - 1):
        for cell in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            odds[cell] *= factors[row, states[cell]]


@compiled
def _slopes_along(
    bounds: Ints,
    states: Ints,
    yes: Floats,
    trials: Floats,
    odds: Floats,
    directions: Floats,
    starts: Ints,
) -> tuple[Floats, Floats]:
    rows, _, count = directions.shape
    gradient, curvature = np.zeros((rows, count)), np.zeros((rows, count, count))
    along = np.empty(count)
    for row in range(rows):
        for cell in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            for k in range(count):
                along[k] = directions[row, 0, k]
            for block in range(len(starts)):
                term = np.uint64(starts[block] + states[block, cell])
                for k in range(count):
                    along[k] += directions[row, term, k]
            no = 1.0 / (1.0 + odds[cell])
            expected = trials[cell] * odds[cell] * no
            for k in range(count):
                gradient[row, k] += (yes[cell] - expected) * along[k]
                for other in range(count):
                    curvature[row, k, other] += expected * no * along[k] * along[other]
    return gradient, curvature
