"""The intercept: the general one, and each ad's departure from it."""

import numpy as np

from bnads.learning.design import Effect, Entry, Term
from bnads.learning.priors import StagePrior
from bnads.learning.scales import Fixed, Learned
from bnads.network.columns import INTERCEPT

COLUMN = np.array([INTERCEPT])


def intercepts(prior: StagePrior) -> Term:
    """Its effects are the general intercept, and then each ad's own."""
    one, spread = np.ones((1, 1)), Learned(prior.ad_sd, prior.ad_sd_worth, np.zeros(1, np.intp))
    general = Effect(COLUMN, one, Fixed(prior.intercept_sd), mean=prior.intercept)
    return Term([Entry(INTERCEPT, 1.0)], [general, Effect(COLUMN, one, spread, own=True)])
