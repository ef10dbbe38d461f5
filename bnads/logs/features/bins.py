"""Cutting a number into a few bins of like size, at round edges."""

import math

import numpy as np

from bnads.core.arrays import Floats

BINS = 6
_SLACK = 0.35  # of a bin's size, by which an edge may move to a rounder number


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


def _roundest(low: float, high: float, near: float) -> float:
    """The roundest number above `low` and up to `high`; of several, the closest to `near`."""
    power = math.floor(math.log10(max(abs(low), abs(high))))
    for step in (unit * 10.0 ** (power - shift) for shift in range(6) for unit in (1, 0.5)):
        multiples = (math.floor(near / step) + offset for offset in (0, 1))
        fitting = [edge for k in multiples if low < (edge := float(f"{k * step:.9g}")) <= high]
        if fitting:
            return min(fitting, key=lambda edge: abs(edge - near)) + 0.0
    return float(high)
