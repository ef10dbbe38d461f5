"""What is believed of a stage before any data: very little, unless an expert says more."""

from dataclasses import dataclass, field

import numpy as np

from bnads.core.arrays import Floats

# The prior curve, on the regressors ln k, ln n, k - 1 and ln k · ln n: position 2 has about two
# thirds of the odds of position 1, and a longer slate costs each ad a little.
CURVE_MEAN = np.array([-0.6, -0.1, 0.0, 0.0])
CURVE_SD = np.array([0.35, 0.25, 0.03, 0.08])


@dataclass(frozen=True)
class Belief:
    """A normal prior on some log-odds."""

    mean: Floats
    sd: Floats


@dataclass(frozen=True)
class StagePrior:
    """Features are named by index."""

    level: float = -2.0
    level_sd: float = 4.0  # of the general level
    ad_sd: float = 0.3  # how far ads are expected to lie from it
    ad_sd_worth: float = 2.0  # the ads that this expectation counts for
    effects: dict[int, Belief] = field(default_factory=dict)
    placement: Belief | None = None  # of the curve's coefficients, then each placement's offset
    firm: frozenset[int] = frozenset()  # of `effects`, those that hold for each ad as well
    required: frozenset[int] = frozenset()
    forbidden: frozenset[int] = frozenset()
