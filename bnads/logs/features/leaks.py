"""Telling a column that is written after the outcome from one that predicts it."""

import numpy as np
import polars as pl

from bnads.core.arrays import Floats
from bnads.logs.features.profile import REACHED, Profile

_ODDS_RATIO = 500  # far beyond that of any fact known before the click
_EXPECTED_REQUESTS = 10  # that would be quiet by chance, of which none is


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


def leaks_by_request(profile: Profile, requests: int) -> bool:
    """Requests in which nothing happened all have one value, as they do a session's clicks."""
    table = _by_value(profile)
    rows, usual = table["rows"].sum(), table.filter(pl.col("quiet") > 0)
    if usual.height != 1:
        return False
    quiet, others = usual["quiet"].item() / rows, 1 - usual["rows"].item() / rows
    return quiet * others * requests >= _EXPECTED_REQUESTS


def first_stage_odds_ratio(profile: Profile) -> float:
    """The most that some of its values, which mark most first-stage events, raise their odds."""
    hits, false_alarms, misses, rejections = (counts[:, 0] for counts in _splits(profile))
    # The other side of a split is a split too.
    marked = np.r_[hits, misses]
    ratios = np.r_[
        hits * rejections / ((misses + 1) * (false_alarms + 1)),
        misses * false_alarms / ((hits + 1) * (rejections + 1)),
    ]
    return float(ratios[(marked >= 10) & (marked >= np.r_[misses, hits])].max(initial=0))


def leaks_nearly(profile: Profile) -> bool:
    """Some of its values all but mark a stage."""
    hits, false_alarms, misses, rejections = _splits(profile)
    leaks = hits * rejections >= _ODDS_RATIO * (misses + 1) * (false_alarms + 1)
    leaks &= (hits >= 10) & (false_alarms <= 0.1 * (false_alarms + rejections))
    # A real fact may be a condition of a later stage, but most who meet it do not get that far.
    leaks[:, 0] &= 3 * hits[:, 0] >= false_alarms[:, 0]
    leaks[:, 1:] &= hits[:, 1:] >= false_alarms[:, 1:]
    leaks[1:] &= hits[1:] >= 4 * misses[1:]  # The far tail of a real number may be as sure.
    return bool(leaks.any())


def _by_value(profile: Profile) -> pl.DataFrame:
    return profile.values if profile.labels is None else profile.labels


def _splits(profile: Profile) -> tuple[Floats, Floats, Floats, Floats]:
    """Hits, false alarms, misses and correct rejections, [split, stage], were it a classifier.

    The first split marks the values besides the usual; the others, those either side of a number.
    """
    # Counts are [value, 1 + stage]: rows, and those that reached each stage.
    table = _by_value(profile)
    counts = table.sort("rows", table.columns[0]).select("rows", REACHED).to_numpy()
    total = counts.sum(axis=0)
    usual = counts[np.argmax(counts[:, 0] - counts[:, 1])]
    below = profile.numbers.select("rows", REACHED).to_numpy().cumsum(axis=0)
    marked = np.vstack([total - usual, below, below[-1:] - below]).astype(np.float64)
    hits, false_alarms = marked[:, 1:], marked[:, :1] - marked[:, 1:]
    return hits, false_alarms, total[1:] - hits, total[0] - total[1:] - false_alarms
