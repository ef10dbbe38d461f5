"""The normal distribution function."""

from bnads.core.arrays import Floats


def normal_cdf(values: Floats) -> Floats:
    # SciPy is slow to import, and the other simulators seldom need it.
    from scipy.special import ndtr

    return ndtr(values)
