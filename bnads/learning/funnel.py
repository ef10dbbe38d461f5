"""Fitting all stages of the funnel together, guided by what the old ranker knew."""

from collections.abc import Sequence

import numpy as np

from bnads.core.arrays import Bools, sums
from bnads.core.progress import Progress
from bnads.learning.cells import Cells
from bnads.learning.guides import Guides
from bnads.learning.hints import ranker_guides
from bnads.learning.likelihood import Likelihood
from bnads.learning.population import Population
from bnads.learning.priors import StagePrior
from bnads.learning.ranker import fit_ranker, withheld_variance
from bnads.learning.stage import Stage, StageFit
from bnads.network.parameters import PlacementEffects

_SWEEPS = 10
_TASTES_AT, _RULES_AT = 2, 5  # the sweeps at which they join in
_TASTES = 2
_FEWEST_ADS = 3  # for the ranker's choice among them to say anything


def fit_funnel(
    cells: Cells,
    paid: Bools,
    population: Population,
    priors: Sequence[StagePrior],
    progress: Progress,
) -> tuple[list[StageFit], PlacementEffects]:
    """Each stage's posterior. `paid` is [row, stage]: the stages that a row is paid through."""
    rows, ads, hints = len(paid), len(cells.ads), []
    if ads >= _FEWEST_ADS and cells.features and cells.impressions.any():
        progress("learning what the old ranker knew")
        hints = ranker_guides(fit_ranker(cells, rows, population), ads, population)
    progress("learning the funnel")
    tastes = min(_TASTES, ads // 4, sum(cells.sizes) // 4)
    stages = [
        Stage(_reached(cells, rows, index), population, prior, tastes)
        for index, prior in enumerate(priors)
    ]
    positions = stages[0].add_positions(cells.placements)
    guides = Guides(stages, paid, hints)
    for sweep in range(_SWEEPS):
        for stage in stages:
            if sweep == _TASTES_AT:
                stage.effects.guess_tastes()
            if sweep == _RULES_AT:
                stage.add_rules()
            stage.sweep()
        guides.update()
    for stage in stages:
        stage.settle()
    doubt = withheld_variance(cells, rows, population)
    fits = [stage.finish(guides.rules(index), doubt) for index, stage in enumerate(stages)]
    shown = sums(cells.placement, cells.impressions, len(cells.placements))
    return fits, positions.result(shown, stages[0].effects)


def _reached(cells: Cells, rows: int, stage: int) -> Likelihood:
    """The cells that reached a stage. Ad i is row i + 1."""
    reached = np.flatnonzero(cells.trials[stage] > 0)
    states, sizes = cells.profiles[cells.profile[reached]].T, cells.sizes
    if stage == 0:
        states = np.vstack([states, cells.placement[reached]], dtype=np.uint16, casting="unsafe")
        sizes = (*sizes, len(cells.placements))
    outcomes = cells.yes[stage, reached], cells.trials[stage, reached]
    return Likelihood(
        rows, cells.ad[reached] + 1, states, sizes, outcomes, cells.unattributed[stage, reached]
    )
