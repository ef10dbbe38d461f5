"""An expert's beliefs as priors, each as firm as the impressions that it is said to be worth."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit

from bnads.core.arrays import Bools, Floats
from bnads.core.errors import InputError, listed, unknown_name
from bnads.core.features import Feature
from bnads.core.labels import BLANK, fold
from bnads.core.placements import Placement
from bnads.learning.cells import Cells
from bnads.learning.expert import BASE, PLACEMENT, Expert, Rates
from bnads.learning.priors import (
    CURVE_MEAN,
    CURVE_SD,
    EXPERT_ADS,
    EXPERT_OUTWEIGHED,
    OFF_CURVE_SD,
    UNSTATED_SD,
    Belief,
    StagePrior,
)
from bnads.network.columns import curve_basis

_TRACE = 1e-3  # of a request, so that no label is impossible


def audience_beliefs(expert: Expert, features: Sequence[Feature]) -> list[Floats]:
    """Pseudo-counts of each feature's labels."""
    stated = {fold(name): shares for name, shares in expert.audience.items()}
    beliefs = []
    for feature in features:
        shares = np.nan_to_num(_by_label(feature, stated.get(fold(feature.name), {})))
        belief = expert.worth * shares / shares.sum() if shares.any() else shares
        beliefs.append(np.maximum(belief, _TRACE))
    return beliefs


def stage_priors(expert: Expert, cells: Cells) -> list[StagePrior]:
    """The prior of each stage of the log's funnel."""
    names = [feature.name for feature in (*cells.features, *cells.signals)]
    rates = {_find("stage", stage, cells.stages): rate for stage, rate in expert.rates.items()}
    if expert.placement_rates and min(rates) > 0:
        raise InputError(f"Placement bears only on the first stage, which is {cells.stages[0]}.")
    barred = set(map(fold, expert.bar))

    def features_of(edges: Iterable[tuple[str, str]], stage: int) -> frozenset[int]:
        into = (f for f, to in edges if _find("stage", to, cells.stages) == stage)
        return frozenset(_find("feature", f, names) for f in into if fold(f) not in barred)

    priors, trials = [], expert.worth
    for stage in range(len(cells.stages)):
        prior = StagePrior()
        if stage in rates:
            prior = _believed(expert, rates[stage], trials, cells)
        trials /= 1 + np.exp(-prior.intercept)  # Later stages rest on those who got that far.
        required = features_of(expert.require, stage) | frozenset(prior.effects)
        forbidden = features_of(expert.forbid, stage)
        # Once the log far outweighs the beliefs, ads differ as much as it says that they do.
        firm = frozenset(
            prior.effects if cells.impressions.sum() < EXPERT_OUTWEIGHED * expert.worth else ()
        )
        priors.append(replace(prior, firm=firm, required=required, forbidden=forbidden))
    return priors


def _believed(expert: Expert, rates: Rates, trials: float, cells: Cells) -> StagePrior:
    tables = {name: table for name, table in rates.items() if isinstance(table, dict)}
    base = rates.get(BASE)
    if not isinstance(base, float):
        base = float(np.mean(list(next(iter(tables.values())).values())))
    intercept, shares = float(logit(base)), audience_beliefs(expert, cells.features)
    effects = {}
    for name, table in tables.items():
        if name != PLACEMENT:
            index = _find("feature", name, [feature.name for feature in cells.features])
            rate = _by_label(cells.features[index], table)
            _check_seen(cells, index, ~np.isnan(rate))
            sd = _sd(rate, trials * shares[index] / shares[index].sum())
            effects[index] = Belief(
                np.nan_to_num(logit(rate) - intercept), np.nan_to_num(sd, nan=UNSTATED_SD)
            )
    placement = None
    if PLACEMENT in tables:
        placement = _placement_belief(expert.placement_rates, intercept, trials, cells.placements)
    intercept_sd = float(
        _sd(np.array(base), 2 * trials)
    )  # the general intercept's and an ad's, each
    return StagePrior(
        intercept, intercept_sd, min(intercept_sd, StagePrior.ad_sd), EXPERT_ADS, effects, placement
    )


def _check_seen(cells: Cells, index: int, stated: Bools) -> None:
    """Rates for labels that the log never uses would apply to nobody."""
    feature, states = cells.features[index], np.unique(cells.profiles[:, index])
    seen = [feature.labels[state] for state in states if feature.labels[state] != BLANK]
    if seen and not stated[states].any():
        raise InputError(
            f"The expert's rates for {feature.name} name none of the log's labels "
            f"({listed(seen)}). Use those, or cut a number with [bins]."
        )


def _placement_belief(
    stated: Mapping[Placement, float],
    intercept: float,
    trials: float,
    placements: Sequence[Placement],
) -> Belief:
    """Stated placements are met exactly. The others lie on the curve that best fits them."""
    rate = np.array([stated.get(placement, np.nan) for placement in placements])
    known = ~np.isnan(rate)
    basis, effect = curve_basis(placements)[known], logit(rate[known]) - intercept
    design = np.column_stack([basis * CURVE_SD, np.full(len(basis), 10.0)]) / OFF_CURVE_SD
    missed = (effect - basis @ CURVE_MEAN) / OFF_CURVE_SD
    fitted = np.linalg.solve(design.T @ design + np.eye(5), design.T @ missed)
    curve = CURVE_MEAN + CURVE_SD * fitted[:4]
    offsets, sd = np.full(len(rate), 10.0 * fitted[4]), np.full(len(rate), OFF_CURVE_SD)
    offsets[known], sd[known] = effect - basis @ curve, _sd(rate[known], trials / len(stated))
    firmness = min(float(sd[known].mean()), 1.0)
    return Belief(np.concatenate([curve, offsets]), np.concatenate([CURVE_SD * firmness, sd]))


def _sd(rate: Floats, trials: Floats | float) -> Floats:
    """The standard error of log-odds that were measured on this many trials."""
    return np.minimum((trials * rate * (1 - rate)) ** -0.5, 2.0)


def _by_label(feature: Feature, table: Mapping[str, float]) -> Floats:
    values = {fold(label): value for label, value in table.items()}
    return np.array([values.get(fold(label), np.nan) for label in feature.labels])


def _find(kind: str, name: str, known: Sequence[str]) -> int:
    folded = [fold(candidate) for candidate in known]
    if fold(name) not in folded:
        raise InputError(f"In the expert's file: {unknown_name(kind, name, known)}")
    return folded.index(fold(name))
