"""LightGBM, stopped early, with its tree size tuned on held-out rows."""

import lightgbm
import numpy as np

from benchmarks.peers.rows import Predict, Rows, as_binary, descend, folds
from bnads.core.arrays import Floats

_LEAVES = (2, 4, 8, 16, 32, 64, 128)
_PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.1,
    "lambda_l2": 20.0,
    "extra_trees": True,  # Random splits overfit rare events less, and earned more on tuning seeds.
    "min_data_per_group": 20,
    "num_threads": 1,
    "force_row_wise": True,
    "deterministic": True,
    "verbose": -1,
}


def learn(rows: Rows, trials: Floats, yes: Floats) -> Predict:
    """Tune the leaves and the number of trees, and refit on all rows."""
    booster = train(rows, trials, yes)
    return lambda new: booster.predict(matrix(new), num_threads=1)


def train(rows: Rows, trials: Floats, yes: Floats) -> lightgbm.Booster:
    """The booster behind `learn`."""
    source, labels, weights = as_binary(trials, yes)
    data = lightgbm.Dataset(
        matrix(rows[source]),
        labels,
        weight=weights,
        categorical_feature=list(range(3, 4 + len(rows.widths))),
        params=_PARAMETERS,
        free_raw_data=False,
    )
    # Fold the original rows, so that a count row's yeses and noes stay together.
    splits = [[np.flatnonzero(mask[source]) for mask in fold] for fold in folds(len(rows))]
    trees = {}

    def loss(step: int) -> float:
        parameters = _PARAMETERS | {"num_leaves": _LEAVES[step]}
        stop = lightgbm.early_stopping(25, verbose=False)
        losses = lightgbm.cv(parameters, data, 2000, splits, callbacks=[stop])
        trees[step] = len(losses["valid binary_logloss-mean"])
        return losses["valid binary_logloss-mean"][-1]

    likely = int(np.clip(np.log10(yes.sum() + 1) - 1, 1, len(_LEAVES) - 1))
    step = descend(loss, likely, len(_LEAVES))
    return lightgbm.train(_PARAMETERS | {"num_leaves": _LEAVES[step]}, data, trees[step])


def matrix(rows: Rows) -> np.ndarray:
    """Three numbers, then the ad and the features as categories."""
    columns = [rows.hint, rows.ad_count, rows.position, rows.ad, rows.states]
    return np.column_stack(columns).astype(np.float32)
