"""Checking a simulation's settings, and turning its seeds into independent random streams."""

from enum import IntEnum, auto

import numpy as np

from bnads.core.errors import InputError


class Stream(IntEnum):
    """What random numbers are for. Equal seeds give unrelated numbers in different streams."""

    MARKET = auto()
    RANKER = auto()
    VISITORS = auto()
    LOG = auto()
    OUTCOMES = auto()
    DELAYS = auto()
    FEEDBACK = auto()
    SITE = auto()


def generator(stream: Stream, *seeds: int) -> np.random.Generator:
    """The random numbers of one stream."""
    for seed in seeds:
        check_range("seed", seed, 0, 2**32 - 1)
    return np.random.default_rng([stream, *seeds])


def check_range(name: str, value: float, low: float, high: float) -> None:
    """Refuse a setting outside `low` to `high`."""
    if not low <= value <= high:
        raise InputError(f"{name} must be from {low:,} to {high:,}, not {value:,}.")
