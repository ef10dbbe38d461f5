"""Which ads get coefficients of their own, and on which features and signals.

An ad's block of the Hessian grows with the square of its columns, so both have a budget.
"""

import numpy as np

from bnads.core.arrays import Floats, Ints, sums
from bnads.learning.cells import Cells
from bnads.learning.design import Space
from bnads.network.columns import INTERCEPT, Columns

_MOST_VARYING = 160  # states whose effects may differ by ad
_FEW_ADS, _FEWEST_IMPRESSIONS = 200, 30  # Of more ads than this, one with fewer rows is thin.
_MOST_CELLS = 2_500_000  # in all ads' blocks


def choose_space(cells: Cells, shares: list[Floats]) -> Space:
    """`shares` are those of each feature's and each signal's states."""
    nodes = (*cells.features, *cells.signals)
    columns = Columns(cells.features, cells.signals, len(cells.placements))
    whole = np.zeros(columns.width)
    whole[INTERCEPT : columns.standing.start] = np.concatenate([[1], *shares])
    sizes, varying = np.array(list(map(len, shares)), np.intp), np.arange(len(nodes))
    shown = cells.logged[:, 0]
    least = _FEWEST_IMPRESSIONS if len(shown) > _FEW_ADS else 0
    if not (shown >= least).any():
        varying = varying[:0]
    elif sizes.sum() > _MOST_VARYING:
        varying = np.argsort(
            [-_importance(cells, node) / sizes[node] for node in range(len(nodes))]
        )
        varying = np.sort(varying[sizes[varying].cumsum() <= _MOST_VARYING])
    room = _MOST_CELLS // max(sizes[varying].sum(), 30) ** 2
    # Ads with equal counts go in or stay out together, so that their names play no part.
    modelled = (shown >= least) & (shown > (shown[room] if room < len(shown) else -1))
    return Space(
        nodes, columns, whole, tuple(varying.tolist()), 1 + len(shown), 1 + int(modelled.sum())
    )


def _importance(cells: Cells, node: int) -> float:
    """By how much more than chance the outcomes of each ad differ among a node's states."""
    signal = node - len(cells.features)
    states: Ints = (
        cells.profiles[cells.profile, node] if signal < 0 else cells.codes[:, signal].astype(int)
    )
    size, ads, excess = int(states.max()) + 1, 1 + len(cells.ads), 0.0
    key = cells.ad.astype(np.intp) * size + states
    for outcomes in zip(cells.yes, cells.trials, strict=True):
        yes, trials = (sums(key, x, ads * size).reshape(ads, size) for x in outcomes)
        total = trials.sum(axis=1, keepdims=True) + 1e-9
        rate = yes.sum(axis=1, keepdims=True) / total
        variance = trials * rate * (1 - rate) * (1 - trials / total)
        excess += (((yes - trials * rate) ** 2 - variance) / (variance + 1)).sum()
    return excess
