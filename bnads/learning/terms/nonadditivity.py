"""Tukey's term for non-additivity: an effect may be larger for ads whose rates are low.

A lender who refuses most people and one who refuses few both accept the pre-approved.
"""

import numpy as np

from bnads.learning import priors
from bnads.learning.design import Effect, Space, Term
from bnads.learning.scales import HeavyTailed
from bnads.learning.solver import Fit
from bnads.network.columns import INTERCEPT
from bnads.network.parameters import GENERAL


def nonadditivity(space: Space, fit: Fit, own: Effect) -> Term:
    """For each node of `own`, a slope on its shared effect times the ad's intercept in `fit`."""
    coefficients = fit.coefficients(space.columns.width)
    nodes = space.columns.of_nodes(np.eye(len(space.nodes)))[:, own.columns]
    shared = (nodes * coefficients[GENERAL, own.columns])[nodes.any(axis=1)].T
    departures = coefficients[:, INTERCEPT] - coefficients[GENERAL, INTERCEPT]
    scale = HeavyTailed(priors.SHARED_SCALES, np.arange(shared.shape[1]))
    return Term([], [Effect(own.columns, departures[:, None, None] * shared, scale)])
