"""The terms of each stage of the funnel. Stages are fitted in turn, and each informs the next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bnads.core.arrays import Ints
from bnads.core.catalog import Ad
from bnads.core.forecast import depths_of
from bnads.learning import priors
from bnads.learning.cells import Cells
from bnads.learning.covariates import covariates_of
from bnads.learning.design import Effect, Rows, Space, Term
from bnads.learning.interaction_search import find_interactions
from bnads.learning.logging_policy import fit_beliefs
from bnads.learning.priors import StagePrior
from bnads.learning.solver import Fit, fit_terms
from bnads.learning.terms.attributes import Described, attribute_intercepts, attributes_by_label
from bnads.learning.terms.covariates import CovariateSlopes
from bnads.learning.terms.factors import factor_effects, find_factors
from bnads.learning.terms.interactions import Layer, layered, own_interactions
from bnads.learning.terms.intercepts import intercepts
from bnads.learning.terms.nonadditivity import nonadditivity
from bnads.learning.terms.payouts import payout_slopes, relative_payouts
from bnads.learning.terms.placement import curves_by_label, position_curve
from bnads.learning.terms.standing import standings
from bnads.learning.terms.states import state_effects
from bnads.learning.terms.withheld import withheld_effects, withheld_labels
from bnads.network.columns import curve_basis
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
    listed = [ad or Ad("", 0.0, cells.stages[-1]) for ad in ads]
    depths = depths_of(listed, cells.stages)
    payouts = relative_payouts(cells, depths, np.array([ad.bid for ad in listed]))
    covariates = covariates_of(fit_beliefs(cells, space), space)
    slopes = CovariateSlopes(space, covariates, depths)
    withheld = withheld_labels(cells, space)
    for stage, prior in enumerate(stage_priors):
        reached = np.flatnonzero(cells.trials[stage] > 0)
        rows = _rows(cells, stage, reached)
        by_state = state_effects(space, rows, cells.codes[reached], prior)
        own = by_state.effects[1]
        labels = own.columns[own.columns < space.columns.labels.stop]
        by_policy = slopes.term(stage, rows, labels)
        terms = [
            intercepts(prior),
            by_state,
            by_policy,
            attribute_intercepts(described, prior),
            payout_slopes(payouts, stage),
            withheld_effects(withheld, labels),
        ]
        optional = []
        if stage == 0 and placements.known:
            placed = cells.placement[reached]
            terms.append(position_curve(space, rows, placed, placements, prior.placement))
            depth = curve_basis(placements.known)[placed, 0] - placements.pivot
            allowed = [feature for feature in cells.order if feature not in prior.forbidden]
            optional += curves_by_label(space, rows, depth, allowed, cells.page)
            optional += standings(space, rows, cells.standing[reached], prior.forbidden)
        rough = fit_terms(space, rows, terms, tolerance=_ROUGHLY)
        if stage == 0:
            factors = find_factors(space, rough, own)
        terms += [
            attributes_by_label(space, described, rough, own),
            factor_effects(factors, own),
            nonadditivity(space, rough, own),
        ]
        if optional:
            tried = fit_terms(space, rows, terms + optional, rough, tolerance=np.inf)
            terms += [x for x in optional if tried.support(x.effects[0]) > priors.LEAST_EVIDENCE]
        layers = [layer.within(space, labels) for layer in covariates.layers]
        fitted = _with_interactions(space, StageFit(rough, layers), terms, own, labels)
        yield fitted
        slopes.learn(by_policy, fitted.fit)


def _rows(cells: Cells, stage: int, reached: Ints) -> Rows:
    return Rows(
        cells.ad[reached],
        cells.profiles[cells.profile[reached]],
        cells.yes[stage, reached],
        cells.trials[stage, reached],
        1.0 - cells.unattributed[stage, reached],
    )


def _with_interactions(
    space: Space, start: StageFit, terms: list[Term], own: Effect, labels: Ints
) -> StageFit:
    """The terms fitted to convergence, with the interactions that they miss."""
    fit, layers, rows = start.fit, start.layers, start.fit.likelihood.rows
    for _ in range(_MOST_SEARCHES):
        found = layered(find_interactions(space, fit, own), space.columns.width + len(layers))
        added = [own_interactions(space, rows, layer, labels) for layer in found]
        terms, layers = terms + added, layers + found
        fit = fit_terms(space, rows, terms, fit)
        evidence = (fit.evidence[term.effects[0]] for term in added)
        if not any((score**2 > _STRONG * (weight + 1)).any() for score, weight in evidence):
            break
    return StageFit(fit, layers)
