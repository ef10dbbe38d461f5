"""The evidence for every rule on one pair of features, under a quadratic likelihood.

A rule must beat what the two features' own departures could explain, so those are summed out:
either both are small and the rule explains all, or both are large and it adds only the corner.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Floats


class Size(NamedTuple):
    """One size that a feature's own departure may have."""

    chance: float
    variance: float


class Evidence(NamedTuple):
    """Arrays are [row, first's subset, second's subset]."""

    log_factor: Floats  # the log Bayes factor against no rule
    jump: Floats  # its posterior mean
    variance: Floats


def weigh_rules(
    gradient: Floats,
    curvature: Floats,
    subsets: tuple[Floats, Floats],
    sizes: tuple[list[Size], list[Size]],
    jump: tuple[float, float],
) -> Evidence:
    """The slopes are [row, first's label, second's label], with no rule and no departure.

    `subsets` are each feature's sets of labels, [subset, label]; `sizes` its small and its large
    departure; and `jump` the prior mean and variance of a rule's jump.
    """
    rows, *labels = gradient.shape
    gradient, curvature = gradient.reshape(rows, -1), curvature.reshape(rows, -1)
    first, second = np.indices(labels).reshape(2, -1)
    alone = np.column_stack(
        [np.ones(len(first)), np.eye(labels[0])[first], np.eye(labels[1])[second]]
    )
    weighted = curvature[:, None] * alone.T  # [row, the level and each label, cell]

    # Axis 0 runs over pairs of sizes, from both small to both large.
    pairs = list(product(*sizes))
    variance = np.array([np.repeat([1.0, a.variance, b.variance], [1, *labels]) for a, b in pairs])
    root = np.linalg.cholesky(weighted @ alone + np.eye(alone.shape[1]) / variance[:, None, None])
    whiten = np.linalg.inv(root)
    fitted = whiten @ (gradient @ alone)[:, :, None]
    no_rule = (fitted**2).sum(axis=(2, 3)) / 2 - np.log(np.einsum("crii->cri", root)).sum(axis=2)
    no_rule += (np.log([a.chance * b.chance for a, b in pairs]) - np.log(variance).sum(1) / 2)[
        :, None
    ]
    no_rule -= np.logaddexp.reduce(no_rule)

    alike = [0, -1]
    overlap = whiten[alike] @ weighted
    residual = gradient - (fitted[alike].mT @ overlap)[:, :, 0]
    inside = (subsets[0][:, None, first] * subsets[1][None, :, second]).reshape(-1, len(first)).T
    explained = (overlap.reshape(-1, len(first)) @ inside).reshape(*overlap.shape[:3], -1)
    left = np.maximum(curvature @ inside - np.einsum("crik,crik->crk", explained, explained), 0)
    posterior = 1 / (left + 1 / jump[1])
    pull = residual @ inside + jump[0] / jump[1]
    mean = pull * posterior
    gain = (pull * mean + np.log(posterior / jump[1]) - jump[0] ** 2 / jump[1]) / 2
    gain += no_rule[alike, :, None]
    top = gain.max(axis=0)
    weight = np.exp(gain - top)
    total = weight.sum(axis=0)
    parts = top + np.log(total), (weight * mean).sum(0) / total, (weight * posterior).sum(0) / total
    return Evidence(*(part.reshape(rows, len(subsets[0]), -1) for part in parts))
