"""LightGBM and logistic regression on any matrix, each tuned on held-out requests."""

from collections.abc import Sequence
from functools import cache, partial

import lightgbm
import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmarks.peers.boosting import _LEAVES, _PARAMETERS
from benchmarks.peers.logistic import _SPREADS
from benchmarks.peers.rows import descend, summed_log_loss
from bnads.core.arrays import Bools, Floats, Ints

_PLENTY = 5000  # events past which one held-out fold is enough to tune on
_NOES_PER_YES = 2.5  # kept to tune on, where events are plenty
_STEP_COST = 0.5  # nats that a step of a penalty must gain, so that tuning does not chase noise
_WIDE = 0.5  # prior standard deviation of the block that is not tuned


def tuning_sample(yes: Floats, requests: Ints) -> tuple[Ints, Floats, list[tuple[Bools, Bools]]]:
    """Rows to tune on, their weights, and masks of training and held-out rows among them."""
    rng = np.random.default_rng(0)
    plenty = yes.sum() > _PLENTY
    kept = np.where(yes, 1, min(1, _NOES_PER_YES * yes.mean() / (1 - yes.mean())) if plenty else 1)
    rows = np.flatnonzero(rng.random(len(yes)) < kept)
    request = np.unique(requests[rows], return_inverse=True)[1]
    fold = rng.permutation(request.max() + 1)[request] % 4
    return rows, 1 / kept[rows], [(fold != k, fold == k) for k in range(1 if plenty else 4)]


def tuned_trees(
    matrix: Floats, labels: Sequence[int], yes: Floats, requests: Ints, **settings: object
) -> lightgbm.Booster:
    """Tune the leaves and the number of trees, and refit on all rows.

    `labels` are the columns that hold categories.
    """
    parameters = _PARAMETERS | settings
    dataset = partial(
        lightgbm.Dataset, categorical_feature=list(labels), params=parameters, free_raw_data=False
    )
    rows, weights, folds = tuning_sample(yes, requests)
    sample = dataset(matrix[rows], yes[rows], weight=weights)
    splits = [[np.flatnonzero(mask) for mask in fold] for fold in folds]

    @cache
    def losses(step: int) -> list[float]:
        stop = lightgbm.early_stopping(25, verbose=False)
        sized = parameters | {"num_leaves": _LEAVES[step]}
        return lightgbm.cv(sized, sample, 2000, splits, callbacks=[stop])[
            "valid binary_logloss-mean"
        ]

    step = descend(lambda step: losses(step)[-1], 1 + int(yes.sum() > _PLENTY), len(_LEAVES))
    sized = parameters | {"num_leaves": _LEAVES[step]}
    return lightgbm.train(sized, dataset(matrix, yes), len(losses(step)))


def tuned_ridge(
    blocks: Sequence[sparse.csr_array], likely: Sequence[float], yes: Floats, requests: Ints
) -> tuple[Floats, float]:
    """Weights of the blocks' columns side by side, and the intercept.

    Each block but the first has its own penalty, tuned in turn from the last. The search starts
    at its `likely` prior standard deviation.
    """
    design = sparse.hstack(blocks, format="csr")
    widths = [block.shape[1] for block in blocks]
    rows, weights, folds = tuning_sample(yes, requests)
    parts = [[(design[rows[m]], yes[rows[m]], weights[m]) for m in fold] for fold in folds]
    starts = [_SPREADS.index(spread) for spread in likely]
    fits = [_WarmFit() for _ in folds]

    def spreads(steps: Sequence[int]) -> Floats:
        return np.repeat([_WIDE, *(_SPREADS[step] for step in steps)], widths)

    @cache
    def loss(*steps: int) -> float:
        total = _STEP_COST * np.abs(np.subtract(steps, starts)).sum()
        for fit, (train, (held_out, went, weight)) in zip(fits, parts, strict=True):
            slopes, intercept = fit(*train, spreads(steps))
            total += summed_log_loss(expit(held_out @ slopes + intercept), weight, went * weight)
        return total

    steps = list(starts)
    for block in reversed(range(len(steps))):
        before, after = steps[:block], steps[block + 1 :]
        steps[block] = descend(
            lambda s, b=before, a=after: loss(*b, s, *a), steps[block], len(_SPREADS)
        )
    return fits[0](design, yes, np.ones(len(yes)), spreads(steps))


class _WarmFit:
    """Ridge logistic regression that starts from its last answer."""

    def __init__(self) -> None:
        self._model = LogisticRegression(solver="newton-cg", warm_start=True)
        self._spreads: Floats | None = None

    def __call__(
        self, design: sparse.csr_array, yes: Floats, weights: Floats, spreads: Floats
    ) -> tuple[Floats, float]:
        model = self._model
        if self._spreads is not None:
            model.coef_ *= np.minimum(self._spreads / spreads, spreads / self._spreads)
        self._spreads = spreads
        # With C = 1, scaling a column sets its prior standard deviation. scikit-learn's tolerance
        # is on the mean gradient, so more rows need a smaller one.
        scaled = design.copy()
        scaled.data *= spreads[scaled.indices]
        model.set_params(tol=0.2 / weights.sum()).fit(scaled, yes, weights)
        return model.coef_[0] * spreads, model.intercept_[0]
