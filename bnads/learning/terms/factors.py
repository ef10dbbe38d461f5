"""Factors: tastes that divide the visitors, and that each ad appeals to by its own amount."""

import numpy as np

from bnads.core.arrays import Floats
from bnads.learning import priors
from bnads.learning.design import Effect, Space, Term
from bnads.learning.scales import Learned
from bnads.learning.solver import Fit

_FACTORS, _ADS_EACH, _STEPS = 2, 4, 20


def find_factors(space: Space, fit: Fit, own: Effect) -> Floats:
    """Patterns among the ads' `own` effects, [ad, column, factor], by probabilistic PCA.

    Each ad gets the patterns that the other ads show, so that it cannot fit its own noise.
    """
    score, information = fit.evidence.get(own, (np.zeros((0, 0)),) * 2)
    count = min(_FACTORS, min(score.shape) // _ADS_EACH)
    patterns = np.zeros((space.modelled, space.columns.standing.start, count))
    if not count:
        return patterns
    shrunk = 1 / (1 + information * priors.FACTOR_NOISE_SD**2)
    score, information = score * shrunk, information * shrunk
    whitened = score / np.sqrt(information.mean(axis=0) + 1)
    loadings = np.linalg.svd(whitened, full_matrices=False)[2][:count].T * priors.FACTOR_SD
    for _ in range(_STEPS):
        precision = np.einsum("ap,pi,pj->aij", information, loadings, loadings) + np.eye(count)
        covariance = np.linalg.inv(precision)
        factors = np.einsum("aij,aj->ai", covariance, score @ loadings)
        squares = covariance + factors[:, :, None] * factors[:, None]
        curvature = np.tensordot(information.T, squares, 1) + np.eye(count) / priors.FACTOR_SD**2
        loadings = np.linalg.solve(curvature, (score.T @ factors)[:, :, None])[:, :, 0]
    others = curvature - information[:, :, None, None] * squares[:, None]
    pull = score.T @ factors - score[:, :, None] * factors[:, None]
    patterns[:, own.columns] = own.loadings @ np.linalg.solve(others, pull[..., None])[..., 0]
    return patterns


def factor_effects(patterns: Floats, own: Effect) -> Term:
    """Each ad's amount of each pattern."""
    scale = Learned(priors.FACTOR_AMOUNT_SD, 1.0, np.arange(patterns.shape[-1]))
    return Term([], [Effect(own.columns, patterns[:, own.columns], scale, own=True)])
