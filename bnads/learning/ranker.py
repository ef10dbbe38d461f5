"""What the old ranker believed of each ad, read from whom it showed the ad to."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Floats, Ints, sums
from bnads.learning.cells import Cells
from bnads.learning.likelihood import Likelihood
from bnads.learning.population import Population
from bnads.learning.priors import StagePrior
from bnads.learning.rules import Rule
from bnads.learning.stage import Stage
from bnads.network.parameters import LEVEL

_MOST_SHOWN = 150_000  # pairs of ad and profile that were shown; more are thinned by profile
_NOT_SHOWN = 2  # pairs that were not shown, drawn for each that was
_WITHHELD_SD = 0.8  # at each stage, in log-odds
_SWEEPS = (3, 2, 2, 2)  # before the first search for rules, and after each


class Beliefs(NamedTuple):
    """The log-odds of being shown: [row, term], and the rules of each search."""

    effects: Floats
    rules: list[list[Rule]]


def fit_ranker(cells: Cells, rows: int, population: Population) -> Beliefs:
    """P(ad shown | features), by the same pooled model as a stage. Ad i is row i + 1."""
    row, profile, shown, requests = _trials(cells)
    likelihood = Likelihood(rows, row, cells.profiles[profile].T, cells.sizes, (shown, requests))
    stage = Stage(likelihood, replace(population, groups=()), StagePrior(ad_sd=1.0))
    # Where many ads suit a visitor, each is shown less. That says nothing of any one of them.
    rivalry, rules = np.zeros(len(cells.profiles)), []
    for search, sweeps in enumerate(_SWEEPS):
        if search:
            rules.append(stage.add_rules())
        for _ in range(sweeps):
            stage.sweep()
            slope, curvature = (sums(profile, x, len(rivalry)) for x in likelihood.cell_slopes())
            step = np.clip((slope - rivalry) / (curvature + 1), -1, 1)
            rivalry += step
            likelihood.scale_cells(np.exp(step)[profile])
    effects = stage.finish().mean
    # An ad that ran for only part of the log was not passed over in the rest.
    effects[1 : 1 + len(cells.ads), LEVEL] -= np.log(cells.running)
    return Beliefs(effects, rules)


def withheld_variance(cells: Cells, rows: int, population: Population) -> Floats:
    """Doubt, [row, term], about labels that an ad was kept from.

    The ranker may have known that the ad fails there, and no outcome in the log can say.
    """
    shown = np.zeros((rows, len(population.shares)))
    for states, block, size in zip(cells.profiles.T, population.blocks, cells.sizes, strict=True):
        index = (cells.ad + 1) * size + states[cells.profile]
        shown[:, block] = sums(index, cells.impressions, rows * size).reshape(rows, size)
    expected = (
        population.by_term(population.by_feature(shown / population.shares)) * population.shares
    )
    withheld = (expected > 20) & (shown < expected / 50)
    return withheld * _WITHHELD_SD**2 / (1 + shown / 100)


def _trials(cells: Cells) -> tuple[Ints, Ints, Floats, Floats]:
    """Pairs of row and profile, with the times shown and the requests that each stands for."""
    rng = np.random.default_rng(0)
    requests = cells.requests()
    first = np.flatnonzero(np.diff(cells.ad, prepend=-1) | np.diff(cells.profile, prepend=-1))
    ad, profile = cells.ad[first], cells.profile[first]
    shown = np.add.reduceat(cells.impressions, first)
    kept = rng.random(len(requests)) < _MOST_SHOWN / len(first)
    pool = np.flatnonzero(kept)
    bounds = np.searchsorted(ad, np.arange(len(cells.ads) + 1))
    parts = []
    for index in range(len(cells.ads)):
        mine = np.arange(bounds[index], bounds[index + 1])
        mine = mine[kept[profile[mine]]]
        others, weight = _others(pool, profile[mine], rng)
        trials = np.maximum(requests[profile[mine]], shown[mine])
        parts.append((np.full(len(mine), index + 1), profile[mine], shown[mine], trials))
        unshown = np.zeros(len(others))
        parts.append((np.full(len(others), index + 1), others, unshown, requests[others] * weight))
    row, profile, yes, trials = map(np.concatenate, zip(*parts, strict=True))
    return row, profile, yes, trials


def _others(pool: Ints, shown: Ints, rng: np.random.Generator) -> tuple[Ints, float]:
    """A sample of the profiles that never saw the ad, and how many each stands for."""
    unshown = len(pool) - len(shown)
    count = min(unshown, _NOT_SHOWN * len(shown) + 20)
    if count == 0:
        return pool[:0], 1.0
    picks = np.sort(rng.choice(unshown, count, replace=False))
    skipped = np.searchsorted(np.searchsorted(pool, shown) - np.arange(len(shown)), picks, "right")
    return pool[picks + skipped], unshown / count
