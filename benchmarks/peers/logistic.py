"""Logistic regression with ad x feature crosses, its penalties tuned on held-out rows."""

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from benchmarks.peers.rows import Predict, Rows, as_binary, descend, folds, summed_log_loss
from bnads.core.arrays import Floats

# Prior standard deviations. With C = 1, scaling a block of columns sets that block's penalty.
_SPREADS = (0.01, 0.04, 0.08, 0.14, 0.24, 0.4, 0.7, 1.2)


def learn(rows: Rows, trials: Floats, yes: Floats) -> Predict:
    """Tune the penalty of the crosses, then that of the main effects, and refit on all rows."""
    placements = rows.placement.max() + 1
    # scikit-learn's tolerance is on the mean gradient, so more rows need a smaller one.
    model = LogisticRegression(tol=0.2 / trials.sum(), solver="newton-cg", warm_start=True)

    def fit(keep: np.ndarray | slice, main: int, cross: int) -> Predict:
        source, labels, weights = as_binary(trials[keep], yes[keep])
        spreads = _SPREADS[main], _SPREADS[cross]
        model.fit(design(rows[keep][source], placements, *spreads), labels, weights)
        return lambda new: model.predict_proba(design(new, placements, *spreads))[:, 1]

    losses: dict[tuple[int, int], float] = {}

    def loss(*steps: int) -> float:
        if steps not in losses:
            losses[steps] = sum(
                summed_log_loss(fit(train, *steps)(rows[test]), trials[test], yes[test])
                for train, test in folds(len(rows))
            )
        return losses[steps]

    cross = descend(lambda step: loss(4, step), 3, len(_SPREADS))
    main = descend(lambda step: loss(step, cross), 4, len(_SPREADS))
    return fit(slice(None), main, cross)


def design(rows: Rows, placements: int, main: float, cross: float) -> sparse.csr_array:
    """Columns for the hint, the placement, the ad, each label, and each ad with each label."""
    labels = rows.states + np.cumsum([0, *rows.widths[:-1]])
    width = sum(rows.widths)
    starts = np.cumsum([1, placements, rows.ads, width, rows.ads * width])
    columns = np.column_stack(
        [
            np.zeros_like(rows.ad),
            starts[0] + rows.placement,
            starts[1] + rows.ad,
            starts[2] + labels,
            starts[3] + labels + width * rows.ad[:, None],
        ]
    ).astype(np.int32)
    features = len(rows.widths)
    values = np.tile([0, 0.5, main, *[main] * features, *[cross] * features], (len(rows), 1))
    values[:, 0] = rows.hint * 0.5
    ends = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
    return sparse.csr_array((values.ravel(), columns.ravel(), ends), (len(rows), starts[-1]))
