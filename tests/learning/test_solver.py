"""The solver against finite differences and dense algebra, on terms of every shape."""

import numpy as np
import pytest

from bnads.core.features import Feature
from bnads.learning.design import Effect, Entry, Rows, Space, Term
from bnads.learning.priors import StagePrior
from bnads.learning.scales import Fixed
from bnads.learning.solver import fit_terms
from bnads.learning.terms.intercepts import COLUMN, intercepts
from bnads.learning.terms.states import state_effects
from bnads.network.columns import Columns, indexes

ADS, MODELLED, ROWS = 7, 4, 600


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    features = Feature("f", ("a", "b", "c")), Feature("g", ("x", "y"))
    signals = (Feature("s", ("0", "1", "3"), knots=(0.0, 1.0, 3.0)),)
    columns = Columns(features, signals, 0)
    shares = np.pad([1, 0.5, 0.3, 0.2, 0.5, 0.5, 0.25, 0.5, 0.25], (0, columns.width - 9))
    space = Space((*features, *signals), columns, shares, (0, 2), ADS, MODELLED)
    ad, states = np.sort(rng.integers(1, ADS, ROWS)), rng.integers((3, 2), size=(ROWS, 2))
    yes = rng.binomial(20, 0.1 + 0.05 * ad * (states[:, 0] == 1)).astype(float)
    rows = Rows(ad, states, yes, np.full(ROWS, 20.0), 1.0 * (rng.random(ROWS) < 0.9))
    first, standing = indexes(columns.features[0]), indexes(columns.standing)
    by_ad = [
        Effect(COLUMN, rng.normal(size=(ADS, 1, 2)), Fixed(0.5)),
        Effect(first, rng.normal(size=(MODELLED, 3, 2)), Fixed(0.5), mean=0.2),
        Effect(first, rng.normal(size=(MODELLED, 3, 1)), Fixed(0.5), own=True),
        Effect(standing, np.ones((1, 1)), Fixed(0.5)),
    ]
    terms = [
        intercepts(StagePrior()),
        state_effects(space, rows, 2 * rng.random((ROWS, 1)), StagePrior()),
        Term([Entry(standing[0], rng.normal(size=ROWS))], by_ad),
    ]
    return fit_terms(space, rows, terms, tolerance=1e-13)


def at(fit, flat):
    """The log-likelihood, and its dense gradient and negative Hessian as the solver has them."""
    shared, own = fit.hierarchy.coefficients(fit.mean.like(flat))
    log_odds = fit.likelihood.log_odds(shared, np.concatenate([part.ravel() for part in own]))
    height, residual, weight = fit.likelihood.at(log_odds)
    quadratic = fit.hierarchy.quadratic(fit.likelihood.moments(residual, weight))
    gradient = np.concatenate([quadratic.gradient, *(b.gradient.ravel() for b in quadratic.blocks)])
    hessian, start = np.zeros((len(flat), len(flat))), len(quadratic.gradient)
    shared = slice(0, start)
    hessian[shared, shared] = quadratic.hessian
    for block in quadratic.blocks:
        for square, cross in zip(block.hessian, block.cross, strict=True):
            own, start = slice(start, start + len(square)), start + len(square)
            hessian[own, own], hessian[own, shared], hessian[shared, own] = square, cross, cross.T
    return height, gradient, hessian


def test_gradient_and_hessian_agree_with_finite_differences(fit):
    point = fit.mean.flat() + np.random.default_rng(1).normal(0, 0.1, len(fit.mean.flat()))
    _, gradient, hessian = at(fit, point)
    ends = [(at(fit, point + step), at(fit, point - step)) for step in 1e-5 * np.eye(len(point))]
    np.testing.assert_allclose([(up[0] - down[0]) / 2e-5 for up, down in ends], gradient, atol=1e-4)
    np.testing.assert_allclose([(down[1] - up[1]) / 2e-5 for up, down in ends], hessian, atol=1e-4)


def test_the_fit_is_the_posteriors_peak(fit):
    effects = fit.hierarchy.effects
    centre = fit.hierarchy.gather({e: np.zeros_like(fit.of(e)) + e.mean for e in effects}).flat()
    pull = (fit.mean.flat() - centre) / fit.prior_variances.flat()
    np.testing.assert_allclose(at(fit, fit.mean.flat())[1], pull, atol=1e-3)


def test_eliminating_each_ads_block_gives_the_dense_covariance(fit):
    hessian = at(fit, fit.mean.flat())[2]
    covariance = np.linalg.inv(hessian + np.diag(1 / fit.prior_variances.flat()))
    errors = fit.normal.errors(20_000, np.random.default_rng(0))
    drawn = np.vstack([errors.shared, *(own.reshape(-1, 20_000) for own in errors.own)])
    sd = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(
        np.cov(drawn / sd[:, None]), covariance / np.outer(sd, sd), atol=0.05
    )
    shared = fit.normal.variances().shared
    np.testing.assert_allclose(shared, covariance.diagonal()[: len(shared)], rtol=1e-3)
