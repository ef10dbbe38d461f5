"""The textbook network: a table per ad and stage, with the parents that BIC chooses.

The score is pgmpy's BIC, computed from counts because pgmpy's takes no weights. Thin cells lean on
the ad's own rate, which serves better than pgmpy's 50%.
"""

import numpy as np

from benchmarks.peers.rows import Predict, Rows, summed_log_loss
from bnads.core.arrays import Floats, Ints

_PRIOR_TRIALS = 10.0


def learn(rows: Rows, trials: Floats, yes: Floats) -> Predict:
    """One table for each ad, from that ad's rows alone."""
    widths = np.array([*rows.widths, rows.placement.max() + 1])
    candidates = np.column_stack([rows.states, rows.placement])
    overall = (yes.sum() + 0.5) / (trials.sum() + 1)
    tables = []
    for ad in range(rows.ads):
        own = rows.ad == ad
        columns, counts = candidates[own], (trials[own], yes[own])
        parents = _parents(columns, widths, *counts)
        rate = (counts[1].sum() + _PRIOR_TRIALS * overall) / (counts[0].sum() + _PRIOR_TRIALS)
        cell = _cells(columns, widths, parents)
        tried, won = (np.bincount(cell, count, widths[parents].prod()) for count in counts)
        tables.append((parents, (won + _PRIOR_TRIALS * rate) / (tried + _PRIOR_TRIALS)))

    def predict(new: Rows) -> Floats:
        columns, chances = np.column_stack([new.states, new.placement]), np.empty(len(new))
        for ad, (parents, table) in enumerate(tables):
            own = new.ad == ad
            chances[own] = table[_cells(columns[own], widths, parents)]
        return chances

    return predict


def bic(columns: Ints, trials: Floats, yes: Floats) -> float:
    """The BIC of a yes-or-no node whose parents are these columns."""
    cell = _cells(columns, columns.max(0) + 1, list(range(columns.shape[1])))
    tried, won = np.bincount(cell, trials), np.bincount(cell, yes)
    parameters = np.prod([np.count_nonzero(np.bincount(column)) for column in columns.T])
    fit = -summed_log_loss(won / np.maximum(tried, 1e-12), tried, won)
    return fit - parameters * np.log(trials.sum()) / 2


def _parents(columns: Ints, widths: Ints, trials: Floats, yes: Floats) -> list[int]:
    """Climb by adding or dropping one parent at a time."""
    parents: set[int] = set()
    while len(trials):
        moves = [parents, *(parents ^ {column} for column in np.flatnonzero(widths > 1))]
        best = max(moves, key=lambda move: bic(columns[:, sorted(move)], trials, yes))
        if best == parents:
            break
        parents = best
    return sorted(parents)


def _cells(columns: Ints, widths: Ints, parents: list[int]) -> Ints:
    cell = np.zeros(len(columns), np.int64)
    for parent in parents:
        cell = cell * widths[parent] + columns[:, parent]
    return cell
