"""Fitting every stage of the funnel, each with what the ranker and the stages before it showed."""

from collections.abc import Sequence

import numpy as np

from bnads.core.arrays import Floats
from bnads.core.progress import Progress
from bnads.learning.cells import Cells
from bnads.learning.guides import Guide
from bnads.learning.likelihood import Likelihood
from bnads.learning.priors import StagePrior
from bnads.learning.ranker import shown_likelihood
from bnads.learning.stage import Population, StageFit, T, fit_stage
from bnads.network.parameters import GENERAL, term_slices


def fit_funnel(
    cells: Cells,
    rows: int,
    population: Population,
    priors: Sequence[StagePrior],
    progress: Progress,
) -> list[StageFit]:
    """Each stage's posterior, on the rows that reached it."""
    seen: list[Guide] = []
    if T.get("ranker", 1) and len(cells.ads) > 2 and cells.features:
        progress("learning what the old ranker knew")
        fit = fit_stage(
            shown_likelihood(cells, rows), population, StagePrior(ad_sd=1.0), brief=True
        )
        seen += _departures(fit, population, len(cells.ads))
    fits = []
    for index, (stage, prior) in enumerate(zip(cells.stages, priors, strict=True)):
        progress(f"learning {stage}")
        guides, traits = list(seen), None
        if seen and T.get("rank", 2):
            traits, axes, smooth = _tastes(seen[0], population, len(cells.ads), T.get("rank", 2))
            if T.get("smooth", 1):
                guides.append(Guide(smooth))
            if T.get("axes", 1):
                guides += [Guide(axis) for axis in axes]
            if not T.get("traits", 0):
                traits = None
        placements = cells.placements if index == 0 else None
        fit = fit_stage(
            _likelihood(cells, rows, index),
            population,
            prior,
            placements=placements,
            guides=guides,
            traits=traits,
        )
        fits.append(fit)
        if T.get("earlier", 1):
            seen += _departures(fit, population, len(cells.ads))
    return fits


def _likelihood(cells: Cells, rows: int, stage: int) -> Likelihood:
    reached = np.flatnonzero(cells.trials[stage] > 0)
    states, sizes = cells.profiles[cells.profile[reached]].T, cells.sizes
    if stage == 0:
        states = np.vstack([states, cells.placement[reached]], dtype=np.uint16, casting="unsafe")
        sizes = (*sizes, len(cells.placements))
    outcomes = (side[stage, reached] for side in (cells.yes, cells.trials, cells.loose))
    return Likelihood(rows, cells.ad[reached] + 1, states, sizes, *outcomes)


def _departures(fit: StageFit, population: Population, ads: int) -> list[Guide]:
    """How each ad differs from the others, scaled to unit size; nothing if they hardly differ."""
    mean = fit.mean.copy()
    blocks = term_slices(population.sizes)
    for rule in fit.rules:
        first, second = (blocks[feature] for feature in rule.pair)
        mean[rule.row, first] += rule.table @ population.shares[second]
        mean[rule.row, second] += population.shares[first] @ rule.table
    pattern = population.centred(
        mean
        - mean[1 : 1 + ads].mean(axis=0) * (np.arange(len(mean)) <= ads)[:, None] * 0
        - mean[GENERAL]
    )
    power = (pattern[1 : 1 + ads] ** 2 @ population.shares).mean() if ads else 0.0
    if power < 0.02**2:
        return []
    return [Guide(pattern / np.sqrt(power + 0.1**2), fit.own_variance / (power + 0.1**2))]


def _tastes(
    guide: Guide, population: Population, ads: int, rank: int
) -> tuple[Floats, Floats, Floats]:
    weight = np.sqrt(population.shares)
    scaled = guide.pattern * weight
    _, axes = np.linalg.eigh(scaled.T @ scaled)
    axes = axes[:, ::-1][:, :rank]
    scores = scaled @ axes
    axes = axes.T / weight
    return scores / np.sqrt((scores[1 : 1 + ads] ** 2).mean(axis=0) + 1e-9), axes, scores @ axes
