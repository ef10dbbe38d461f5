"""Cutting a number into a few bins of like size, at round edges; and placing a signal's knots."""

import math
from statistics import NormalDist

import numpy as np

from bnads.core.arrays import Floats

BINS = 6
_SLACK = 0.35  # of a bin's size, by which an edge may move to a rounder number
_KNOTS = np.linspace(-2.05, 2.05, 7)  # normal scores, from the 2nd percentile to the 98th
_KNOT_SLACK = 0.15  # of a normal score, by which a knot may move to a rounder number


def round_edges(numbers: Floats, weights: Floats) -> tuple[float, ...]:
    """Edges for sorted distinct `numbers`. A value that fills a bin by itself gets one."""
    below = np.cumsum(weights)
    edges: list[float] = []
    start = 0
    for bins_left in range(BINS, 1, -1):
        done = below[start - 1] if start else 0.0
        size = (below[-1] - done) / bins_left
        low, best, high = np.searchsorted(below, done + size * (1 + np.array([-1, 0, 1]) * _SLACK))
        low = min(max(low, start), len(numbers) - 2)
        if low < start:
            break
        high = min(max(high, low) + 1, len(numbers) - 1)
        edges.append(_roundest(numbers[low], numbers[high], numbers[min(best + 1, high)]))
        start = int(np.searchsorted(numbers, edges[-1]))
    return tuple(edges)


def round_knots(numbers: Floats, weights: Floats) -> tuple[float, ...]:
    """Knots for sorted distinct `numbers`, which are closer where the numbers are dense."""
    # A value that most rows have, such as no discount, must leave some knots for the others.
    below = np.cumsum(np.minimum(weights, weights.sum() - weights.max()))
    knots = set()
    for score in _KNOTS:
        shares = [NormalDist().cdf(score + step * _KNOT_SLACK) for step in (-1, 0, 1)]
        low, near, high = np.searchsorted(below, below[-1] * np.array(shares))
        steps = high - low <= 2  # Among a few values, such as stars, a knot is one of them.
        knots.add(
            float(numbers[near]) + 0.0 if steps else _roundest(*numbers[[low, high, near]].tolist())
        )
    return tuple(sorted(knots))


def _roundest(low: float, high: float, near: float) -> float:
    """The roundest number above `low` and up to `high`; of several, the closest to `near`."""
    power = math.floor(math.log10(max(abs(low), abs(high))))
    for step in (unit * 10.0 ** (power - shift) for shift in range(6) for unit in (1, 0.5)):
        multiples = (math.floor(near / step) + offset for offset in (0, 1))
        fitting = [edge for k in multiples if low < (edge := float(f"{k * step:.9g}")) <= high]
        if fitting:
            return min(fitting, key=lambda edge: abs(edge - near)) + 0.0
    return float(high)
