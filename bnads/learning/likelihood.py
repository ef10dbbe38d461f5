"""The binomial likelihood of some rows. This is the only code that passes over them.

Columns are numbered with those that may differ by ad first. An ad has the first `widths[ad]` as its
own, and a pass yields their rows of the Hessian for each ad, beside the sum over all ads.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Floats, Ints, compiled
from bnads.core.threads import in_threads
from bnads.learning.design import Entry, Rows

_PARTS, _PARALLEL_ROWS = 4, 50_000


class Moments(NamedTuple):
    """Sums over rows of weight × x xᵀ and of residual × x. Ads' own columns lie end to end."""

    gradient: Floats  # [column]
    hessian: Floats  # [column, column]
    own_gradient: Floats  # [own]
    own_hessian: Floats  # [own, column]


class Likelihood:
    """`number` gives each column of the entries its place here."""

    def __init__(self, rows: Rows, entries: Sequence[Entry], number: Ints, widths: Ints) -> None:
        self.rows, self._width, self._widths = rows, int(number.max()) + 1, widths
        self._starts = np.concatenate([[0], widths.cumsum()])
        self._bounds = np.searchsorted(rows.ad, np.arange(len(widths) + 1))
        # The kernel needs each row's own columns before its others, and the intercept first of all.
        ordered = sorted(entries, key=lambda entry: number[entry.column].min(initial=self._width))
        shape = len(rows.ad), len(entries)
        self._columns, self._values = np.empty(shape, np.uint16), np.empty(shape, np.float32)
        for slot, entry in enumerate(ordered):
            self._columns[:, slot], self._values[:, slot] = number[entry.column], entry.value
        parts = _PARTS if len(rows.ad) > _PARALLEL_ROWS else 1
        cuts = np.searchsorted(self._bounds, np.linspace(0, len(rows.ad), parts + 1)[1:-1])
        self._parts = list(pairwise([0, *cuts.tolist(), len(widths)]))

    def log_odds(self, shared: Floats, own: Floats) -> Floats:
        """Each row's, from the coefficients that all ads share and what each ad adds to its own."""
        log_odds = np.empty(len(self.rows.ad))
        _log_odds(self._columns, self._values, self._bounds, self._starts, shared, own, log_odds)
        return log_odds

    def at(self, log_odds: Floats) -> tuple[float, Floats, Floats]:
        """The log-likelihood, and each row's residual and weight."""
        yes, trials = self.rows.yes, self.rows.trials
        odds = np.exp(-np.abs(log_odds))  # of the rarer outcome
        rarer, likely = odds / (1 + odds), log_odds > 0
        total = -trials @ np.log1p(odds) - np.where(likely, trials - yes, yes) @ np.abs(log_odds)
        expected = trials * rarer
        residual = np.where(likely, expected - (trials - yes), yes - expected)
        return float(total), residual, expected * (1 - rarer)

    def moments(self, residual: Floats, weight: Floats) -> Moments:
        """The gradient and the Hessian, for the residuals and weights of `at`."""
        width, own = self._width, self._starts[-1]
        own_gradient, own_hessian = np.zeros(own), np.zeros((own, width))

        def add(ads: tuple[int, int]) -> Floats:
            sums = np.zeros((1 + width, width))
            _add_moments(
                self._columns, self._values, self._bounds, self._starts, *ads, residual, weight,
                sums[-1], sums, own_gradient, own_hessian,
            )  # fmt: skip
            return sums

        sums = sum(in_threads(add, self._parts)) if len(self._parts) > 1 else add(self._parts[0])
        assert isinstance(sums, np.ndarray)
        return Moments(sums[-1], sums[:-1] + sums[:-1].T, own_gradient, own_hessian)


@compiled
def _log_odds(
    columns: Ints, values: np.ndarray, bounds: Ints, starts: Ints, shared: Floats, own: Floats,
    log_odds: Floats,
) -> None:  # fmt: skip
    coefficients = shared.copy()
    for ad in range(len(bounds) - 1):
        width = starts[ad + 1] - starts[ad]
        for column in range(width):
            coefficients[column] += own[starts[ad] + column]
        for row in range(bounds[ad], bounds[ad + 1]):
            total = 0.0
            for slot in range(columns.shape[1]):
                total += coefficients[columns[row, slot]] * values[row, slot]
            log_odds[row] = total
        for column in range(width):
            coefficients[column] = shared[column]


@compiled
def _add_moments(
    columns: Ints, values: np.ndarray, bounds: Ints, starts: Ints, first: int, last: int,
    residual: Floats, weight: Floats,
    gradient: Floats, half: Floats, own_gradient: Floats, own_hessian: Floats,
) -> None:  # fmt: skip
    """Each pair of entries is added once, so the Hessian is `half` plus its transpose."""
    slots = columns.shape[1]
    for ad in range(first, last):
        start, width = starts[ad], starts[ad + 1] - starts[ad]
        for row in range(bounds[ad], bounds[ad + 1]):
            at, by = columns[row], values[row]
            for i in range(slots):
                if by[i] == 0:
                    continue
                if at[i] < width:
                    own_gradient[start + at[i]] += residual[row] * by[i]
                    sums = own_hessian[start + at[i]]
                else:
                    gradient[at[i]] += residual[row] * by[i]
                    sums = half[at[i]]
                scaled = weight[row] * by[i]
                sums[at[i]] += 0.5 * scaled * by[i]
                for j in range(np.uint64(i + 1), np.uint64(slots)):
                    sums[at[j]] += scaled * by[j]
        for i in range(width):
            gradient[i] += own_gradient[start + i]
            for j in range(len(gradient)):
                half[i, j] += own_hessian[start + i, j]
        for i in range(width):
            for j in range(i + 1):
                both = own_hessian[start + i, j] + own_hessian[start + j, i]
                own_hessian[start + i, j] = own_hessian[start + j, i] = both
