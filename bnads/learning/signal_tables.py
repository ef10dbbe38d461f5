"""Learning P(signal | ad, features), by which a signal that is not given is summed over."""

import math

import numpy as np
from scipy.special import gammaln

from bnads.core.arrays import Floats, Ints, sums
from bnads.learning.cells import Cells
from bnads.learning.priors import CONCENTRATIONS
from bnads.network.parameters import SignalTables

_MOST_PARENTS, _MOST_CELLS = 2, 2**17
_LEAST_SHARE = 1e-4  # No state is impossible, and this survives rounding to half precision.


def learn_signal_tables(cells: Cells) -> tuple[SignalTables, list[Floats]]:
    """The tables, and the overall shares of each signal's states."""
    parents, tables, shares = [], [], []
    for signal in range(len(cells.signals)):
        counter, ads = _Counter(cells, signal), 1 + len(cells.ads)
        chosen = _choose_parents(cells, counter)
        overall = _normalised(counter.count(0, 1)[0] + _LEAST_SHARE)
        by_ad = _shrunk(counter.count(cells.ad, ads), overall)
        key, size = _key(cells, chosen)
        table = by_ad[:, None]
        if chosen:
            by_parents = _shrunk(counter.count(key, size), overall)
            counts = counter.count(cells.ad * size + key, ads * size).reshape(ads, size, -1)
            table = _shrunk(counts, _normalised(table * by_parents / overall))
        shape = (ads, *(cells.sizes[feature] for feature in chosen), -1)
        parents.append(chosen)
        tables.append(np.maximum(table, _LEAST_SHARE).astype(np.float16).reshape(shape))
        shares.append(overall)
    return SignalTables(tuple(parents), tuple(tables)), shares


class _Counter:
    """Counts one signal's states. A number counts toward the two knots that it lies between."""

    def __init__(self, cells: Cells, signal: int) -> None:
        self.states = len(cells.signals[signal].labels)
        beyond, low = np.modf(cells.codes[:, signal])
        self._low, self._above = low.astype(np.intp), beyond * cells.impressions
        self._at = cells.impressions - self._above

    def count(self, key: Ints | int, size: int) -> Floats:
        """[key, state]."""
        index, length = key * self.states + self._low, size * self.states
        counts = sums(index, self._at, length) + np.roll(sums(index, self._above, length), 1)
        return counts.reshape(size, self.states)


def _key(cells: Cells, parents: tuple[int, ...]) -> tuple[Ints, int]:
    sizes = [cells.sizes[feature] for feature in parents]
    if not parents:
        return np.zeros(len(cells.ad), np.intp), 1
    return np.ravel_multi_index(tuple(cells.profiles.T[list(parents)]), sizes)[
        cells.profile
    ], math.prod(sizes)


def _choose_parents(cells: Cells, counter: _Counter) -> tuple[int, ...]:
    """Add the feature that raises BIC most, while one does and the table has room."""
    room = _MOST_CELLS / (counter.states * (1 + len(cells.ads)))
    penalty = (counter.states - 1) * math.log(cells.impressions.sum() + 1) / 2

    def bic(parents: tuple[int, ...]) -> float:
        counts = counter.count(*_key(cells, parents)) + 1e-12
        return np.vdot(counts, np.log(_normalised(counts))) - penalty * len(counts)

    chosen: tuple[int, ...] = ()
    for _ in range(_MOST_PARENTS):
        wider = [(*chosen, feature) for feature in cells.order if feature not in chosen]
        fitting = [one for one in wider if math.prod(cells.sizes[f] for f in one) <= room]
        chosen = max([chosen, *fitting], key=bic)
    return chosen


def _shrunk(counts: Floats, prior: Floats) -> Floats:
    """The posterior mean under the Dirichlet around `prior` that has the most evidence."""

    def evidence(worth: float) -> float:
        each = gammaln(counts + worth * prior) - gammaln(worth * prior)
        return each.sum() - (gammaln(counts.sum(axis=-1) + worth) - gammaln(worth)).sum()

    return _normalised(counts + max(CONCENTRATIONS, key=evidence) * prior)


def _normalised(counts: Floats) -> Floats:
    return counts / counts.sum(axis=-1, keepdims=True)
