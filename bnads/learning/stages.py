"""The terms of each stage of the funnel. Stages are fitted in turn, and each informs the next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import Ad
from bnads.core.forecast import depths_of
from bnads.learning import priors
from bnads.learning.cells import Cells
from bnads.learning.design import Effect, Rows, Space, Term
from bnads.learning.interaction_search import find_interactions
from bnads.learning.logging_policy import fit_beliefs
from bnads.learning.priors import Belief, StagePrior
from bnads.learning.solver import Fit, fit_terms
from bnads.learning.terms.attributes import Described, attribute_intercepts, attributes_by_label
from bnads.learning.terms.covariates import covariate_slopes, covariates_of
from bnads.learning.terms.earlier import earlier_stages
from bnads.learning.terms.interactions import Layer, layered, own_interactions
from bnads.learning.terms.intercepts import intercepts
from bnads.learning.terms.placement import curves_by_label, position_curve
from bnads.learning.terms.standing import standings
from bnads.learning.terms.states import state_effects
from bnads.learning.terms.withheld import withheld_effects, withheld_labels
from bnads.network.columns import INTERCEPT, curve_basis
from bnads.network.parameters import Placements

_ROUGHLY = 1.0  # the tolerance of a fit that is only searched from
_MOST_SEARCHES = 4
_STRONG = 25.0  # an interaction's size, in squared standard errors, at which it may hide another


@dataclass(frozen=True)
class StageFit:
    """A stage's posterior, and the interactions behind its columns past `Columns.width`."""

    fit: Fit
    layers: list[Layer]


def fit_stages(
    cells: Cells,
    space: Space,
    ads: Sequence[Ad | None],
    described: Described,
    placements: Placements,
    stage_priors: Sequence[StagePrior],
) -> Iterator[StageFit]:
    """`ads` holds each numbered ad's entry in the catalog, if it has one."""
    beliefs, withheld = fit_beliefs(cells, space), withheld_labels(cells, space)
    covariates = beliefs and covariates_of(beliefs, space)
    slopes = covariates and covariates.prior
    earlier: list[Floats] = []
    unlisted = Ad("", 0.0, cells.stages[-1])
    depths = depths_of([ad or unlisted for ad in ads], cells.stages)
    for stage, prior in enumerate(stage_priors):
        reached = np.flatnonzero(cells.trials[stage] > 0)
        rows = _rows(cells, stage, reached)
        by_ad, by_state = intercepts(prior), state_effects(space, rows, cells.codes[reached], prior)
        own = by_state.effects[1]
        labels = own.columns[own.columns < space.columns.labels.stop]
        terms = [by_ad, by_state, attribute_intercepts(described, prior)]
        terms += [
            withheld_effects(withheld, labels),
            earlier_stages(earlier, np.append(INTERCEPT, labels)),
        ]
        optional, layers, own_effects = [], [], [by_ad.effects[1], own]
        if stage == 0 and placements.known:
            placed = cells.placement[reached]
            terms.append(position_curve(space, rows, placed, placements, prior.placement))
            depth = curve_basis(placements.known)[placed, 0] - placements.pivot
            allowed = [feature for feature in cells.order if feature not in prior.forbidden]
            optional += curves_by_label(space, rows, depth, allowed, cells.page)
            optional += standings(space, rows, cells.standing[reached], prior.forbidden)
        if covariates and slopes:
            # A unit of log-odds is worth less to the log of revenue where the rate is already high.
            worth = max(1 - (rows.yes.sum() + 0.5) / (rows.trials.sum() + 2), 0.3)
            share = (stage < depths) / np.maximum(depths, 1) / worth
            terms.append(guided := covariate_slopes(space, rows, covariates, labels, share, slopes))
            layers = [layer.within(space, labels) for layer in covariates.layers]
            own_effects.append(guided.effects[2])

        fit = fit_terms(space, rows, terms, tolerance=_ROUGHLY)
        terms.append(attributes_by_label(space, described, fit, own))
        fit = _search(space, rows, fit, terms, optional, layers, own, labels)
        yield StageFit(fit, layers)
        earlier += [
            _departure(space, fit, effect) for effect in own_effects if effect in fit.evidence
        ]
        if covariates:
            slopes = _carried(fit, guided.effects[:2])


def _rows(cells: Cells, stage: int, reached: Ints) -> Rows:
    return Rows(
        cells.ad[reached],
        cells.profiles[cells.profile[reached]],
        cells.yes[stage, reached],
        cells.trials[stage, reached],
        1.0 - cells.unattributed[stage, reached],
    )


def _search(
    space: Space, rows: Rows, fit: Fit, terms: list[Term], optional: list[Term],
    layers: list[Layer], own: Effect, labels: Ints,
) -> Fit:  # fmt: skip
    """The fit with the `optional` terms that the rows support. Interactions join `layers`."""
    if optional:
        tried = fit_terms(space, rows, terms + optional, fit, tolerance=np.inf)
        kept = [x for x in optional if tried.support(x.effects[0]) > priors.LEAST_EVIDENCE]
        terms = terms + kept
    for search in range(1, _MOST_SEARCHES + 1):
        found = layered(find_interactions(space, fit, own), space.columns.width + len(layers))
        added = [own_interactions(space, rows, layer, labels) for layer in found]
        layers += found
        terms = terms + added
        fit = fit_terms(space, rows, terms, fit)
        evidence = (fit.evidence[term.effects[0]] for term in added)
        if search == _MOST_SEARCHES or not any(
            (score**2 > _STRONG * (information + 1)).any() for score, information in evidence
        ):
            break
    return fit


def _departure(space: Space, fit: Fit, effect: Effect) -> Floats:
    """What an own effect adds to the intercept and the labels, [modelled ad, column]."""
    part = np.zeros((space.modelled, max(effect.columns.max() + 1, space.columns.labels.stop)))
    part[:, effect.columns] = fit.part(effect)[: space.modelled]
    return part


def _carried(fit: Fit, effects: Sequence[Effect]) -> Belief:
    """The next stage's prior of the covariates' slopes."""
    fitted, variances = [e for e in effects if e in fit.evidence], fit.normal.variances()
    mean, variance = (
        np.concatenate([fit.hierarchy.of(effect, of)[0] for effect in fitted])
        for of in (fit.mean, variances)
    )
    return Belief(mean, np.sqrt(variance + priors.COVARIATE_DRIFT_SD**2))
