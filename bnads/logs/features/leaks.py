"""Telling a column that is written after the outcome from one that predicts it."""

import numpy as np
import polars as pl

from bnads.logs.features.profile import REACHED, Profile

_ODDS_RATIO = 500  # far beyond that of any fact known before the click


def leaks_exactly(profile: Profile, *, counted: bool) -> bool:
    """Rows where nothing happened all have one value, which is the usual one."""
    _, calm = profile.calm
    if len(calm) > 1:
        return False
    usual, rows = min(calm), profile.tallies["rows"]
    if usual == "":
        share = profile.tallies["nothing"] / rows
    elif profile.labels is not None:
        share = profile.labels.filter(pl.col("key") == usual)["rows"].item() / rows
        if share * rows < 2 * profile.labels["rows"].top_k(2).sort()[0]:
            return False  # It is one label among its like, and not the usual one.
    else:
        return False
    if (1 - share) * rows < min(2.5, rows / 1000):
        return False  # A row or two of many may differ by chance.
    # Among count rows few may be without events, and those few may agree by chance.
    return share < 1 and (not counted or share ** profile.tallies["calm"] < 0.01)


def leaks_nearly(profile: Profile) -> bool:
    """Some of its values all but mark a stage: those besides the usual, or past a threshold."""
    # Counts are [value, 1 + stage]: rows, and those that reached each stage.
    table = profile.values if profile.labels is None else profile.labels
    counts = table.sort("rows", table.columns[0]).select("rows", REACHED).to_numpy()
    total = counts.sum(axis=0)
    usual = counts[np.argmax(counts[:, 0] - counts[:, 1])]
    below = profile.numbers.select("rows", REACHED).to_numpy().cumsum(axis=0)
    marked = np.vstack([total - usual, below, below[-1:] - below]).astype(np.float64)
    hits, false_alarms = marked[:, 1:], marked[:, :1] - marked[:, 1:]
    misses, calm = total[1:] - hits, total[0] - total[1:]
    leaks = hits * (calm - false_alarms) >= _ODDS_RATIO * (misses + 1) * (false_alarms + 1)
    leaks &= (hits >= 10) & (false_alarms <= 0.1 * calm)
    # A real fact may be a condition of a later stage, but most who meet it do not get that far.
    leaks[:, 0] &= 3 * hits[:, 0] >= false_alarms[:, 0]
    leaks[:, 1:] &= hits[:, 1:] >= false_alarms[:, 1:]
    leaks[1:] &= hits[1:] >= 4 * misses[1:]  # The far tail of a real number may be as sure.
    return bool(leaks.any())
