"""How well a model predicted the impressions that were logged."""

import numpy as np

from bnads.core.arrays import Floats
from bnads.evaluation.impressions import Impressions
from bnads.evaluation.intervals import Payments
from bnads.evaluation.metrics import calibration, log_loss
from bnads.evaluation.result import AdRevenue, StageFit


def stage_fits(log: Impressions, reach: Floats) -> tuple[StageFit, ...]:
    """Log loss and calibration of each stage, from the chance [depth, row] of getting that far."""
    fits = []
    for depth, stage in enumerate(log.layout.stages):
        decided = log.decided[depth]
        rows = np.flatnonzero((decided > 0) & (reach[depth] > 0) & (log.ad < len(log.catalog)))
        if len(rows):
            yes, trials = log.reached[depth + 1, rows], decided[rows]
            chance = reach[depth + 1, rows] / reach[depth, rows]
            fits.append(_stage_fit(stage, yes, chance, trials))
    return tuple(fits)


def _stage_fit(stage: str, yes: Floats, chance: Floats, trials: Floats) -> StageFit:
    count, events = float(trials.sum()), float(yes.sum())
    return StageFit(
        stage,
        count,
        predicted=float(chance @ trials / count),
        observed=events / count,
        log_loss=log_loss(yes, chance, trials),
        base_log_loss=log_loss([events], events / count, count),
        calibration=calibration(yes, chance, trials),
    )


def ad_revenues(log: Impressions, payments: Payments) -> tuple[AdRevenue, ...]:
    """Predicted against earned revenue of each logged ad that has a price."""
    columns = payments.impressions, payments.expected, payments.earned
    sums = (np.bincount(log.ad, column, len(log.names)).tolist() for column in columns)
    rows = map(AdRevenue, log.names, *sums)
    kept = (row for row, priced in zip(rows, log.priced, strict=True) if priced and row.impressions)
    return tuple(sorted(kept, key=lambda row: -row.predicted))
