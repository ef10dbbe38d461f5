"""Timing things side by side, and printing durations."""

import time
from collections.abc import Callable, Mapping
from functools import partial


def seconds(work: Callable[[], object]) -> float:
    """Wall-clock time of one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(runners: Mapping[str, Callable[[int], object]], laps: int) -> dict[str, float]:
    """Each runner's best lap. They take turns, so that a busy spell slows all alike."""
    times = [[seconds(partial(run, lap)) for run in runners.values()] for lap in range(laps)]
    return dict(zip(runners, map(min, zip(*times, strict=True)), strict=True))


def duration(time_taken: float) -> str:
    """Seconds, in a fitting unit and to about three digits."""
    scale, unit = (
        (1, "s") if time_taken >= 1 else (1e3, "ms") if time_taken >= 1e-3 else (1e6, "µs")
    )
    amount = time_taken * scale
    return f"{amount:,.{1 if amount < 100 else 0}f} {unit}"


def times(ratio: float) -> str:
    """A ratio, to about two digits."""
    return f"{ratio:,.{2 if ratio < 1 else 1 if ratio < 20 else 0}f}×"
