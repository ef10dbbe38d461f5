"""Every prior of the model. Sizes are standard deviations in log-odds."""

from dataclasses import dataclass, field

import numpy as np

from bnads.core.arrays import Floats

# A heavy-tailed effect is normal with one of these sizes. How common each is gets learned.
SCALES = np.array([0.01, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6])
SHARED_SCALES = np.array([0.32, 0.14, 0.15, 0.16, 0.13, 0.07, 0.03])  # an effect on all ads
OWN_SCALES = np.array([0.52, 0.16, 0.12, 0.09, 0.07, 0.03, 0.01])  # one ad's departure from it
SCALES_WORTH = 6.0  # the ads that these shares count for

# The position curve, on ln k, ln n, k - 1 and ln k · ln n: position 2 has about two thirds of the
# odds of position 1, and a longer slate costs each ad a little.
CURVE_MEAN = np.array([-0.6, -0.1, 0.0, 0.0])
CURVE_SD = np.array([0.35, 0.25, 0.03, 0.08])
OFF_CURVE_SD, OFF_CURVE_WORTH = 0.1, 0.5  # of a placement, and the placements this counts for
OWN_CURVE_SD = 0.05  # of an ad's own slopes on ln k and ln n
LABEL_CURVE_SD = 0.2  # of a label's slope on ln k
# An ad's usual position may say anything of its quality, once it has been shown often.
USUAL_POSITION_SD, USUAL_POSITION_ROWS = 4.0, 50.0

STANDING_SD = 0.2  # for each knot
ATTRIBUTE_BY_LABEL_SD = 0.25  # of what an attribute does for the visitors with one label
PAYOUT_SIZE = 2.0  # A slope on the log of the payout is this many times one of SCALES.
WITHHELD_SD = 0.8  # of an ad's effect on a label that it was kept from
FACTOR_SD, FACTOR_NOISE_SD = 0.15, 0.1  # of a factor's effect on a label, and of what it leaves
FACTOR_AMOUNT_SD = 0.15  # of ads' amounts of a factor, until the log says: most logs have none

# Slopes on the logging policy's covariates, as a change in the log of revenue.
COVARIATE_MEAN, COVARIATE_SD = 0.15, 0.3  # A policy is usually somewhat right.
COVARIATE_PART_SD = 0.15  # by how much one part of its beliefs is truer than the whole
COVARIATE_DRIFT_SD = 0.15  # of a slope from one stage to the next
OWN_COVARIATE_SD, COVARIATE_WORTH = 0.2, 1.0  # of an ad's own slope, and the ads this counts for
FREE_COVARIATE_SHARE = 0.1  # of that variance, which no later stage makes up for
EXCESS_MEAN, EXCESS_SD = -0.8, 0.3  # of the slope on what earlier stages had too much of

JUMP_MEAN, JUMP_SD = 0.5, 1.5  # of an interaction
INTERACTION_SHARE, INTERACTION_WORTH = 0.03, 5.0  # of ads that have one, and the ads it counts for

# Of these, the log chooses one.
CONCENTRATIONS = (0.3, 3.0, 30.0, 300.0, 3000.0)  # rows that the usual shares of a signal count for
RIDGES = (1e6, 30.0, 10.0, 3.0, 1.0, 0.3)  # penalties, when attributes predict an ad's covariates

WITHIN_BIN_SD = 12**-0.5  # of a number's place in its bin, in bins: it is anywhere alike

LEAST_EVIDENCE = 2.0  # the log Bayes factor that a term needs, if it is not always in the model
EDGE_SD = 0.04  # an effect this large over the audience keeps its edge, however few the ad's rows

UNSTATED_SD = 0.4  # of the effect of a label that an expert left out
FIRM_SD = 0.2  # the most by which an ad departs from a belief, until the log outweighs it
EXPERT_ADS = 30.0  # that a belief counts for, so that one ad at odds with it does not undo it
EXPERT_OUTWEIGHED = 3.0  # by a log this many times its worth, after which ads differ freely


@dataclass(frozen=True)
class Belief:
    """A normal prior on some log-odds."""

    mean: Floats
    sd: Floats


@dataclass(frozen=True)
class StagePrior:
    """What is believed of one stage: very little, unless an expert says more."""

    intercept: float = -2.0
    intercept_sd: float = 4.0
    ad_sd: float = 0.3  # how far ads are expected to lie from the intercept
    ad_sd_worth: float = 2.0  # the ads that this expectation counts for
    effects: dict[int, Belief] = field(default_factory=dict)  # by feature
    placement: Belief | None = None  # of the curve's coefficients, then each placement's offset
    firm: frozenset[int] = frozenset()  # of `effects`, those that hold for each ad as well
    required: frozenset[int] = frozenset()  # edges, by feature or signal
    forbidden: frozenset[int] = frozenset()
