"""What the logging policy believed of each ad, read from whom it showed the ad to.

P(ad shown | features) is fitted by the same terms as a stage.
"""

from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints, sums
from bnads.learning.cells import Cells
from bnads.learning.design import Rows, Space
from bnads.learning.interaction_search import find_interactions
from bnads.learning.priors import StagePrior
from bnads.learning.solver import fit_terms
from bnads.learning.terms.interactions import Interaction, layered, own_interactions
from bnads.learning.terms.intercepts import intercepts
from bnads.learning.terms.states import state_effects
from bnads.network.columns import INTERCEPT

_MOST_SHOWN = 150_000  # pairs of ad and profile that were shown; more are thinned by profile
_NOT_SHOWN = 2  # pairs that were not shown, taken for each that was
_SEARCHES = 2  # for interactions
_TOLERANCE = 20.0  # Beliefs are only covariates, so they need not be exact.
_FEWEST_ADS = 3  # for the policy's choice among them to say anything
_GOLDEN = (5**0.5 - 1) / 2


class Beliefs(NamedTuple):
    """The log-odds of being shown."""

    favour: Floats  # [ad]: on average
    effects: Floats  # [modelled ad, the intercept and each label]: less any interactions
    interactions: list[list[tuple[Interaction, float]]]  # by search, each with its coefficient


def fit_beliefs(cells: Cells, space: Space) -> Beliefs:
    """All are zero if the log has too few ads to say anything."""
    effects, searches = np.zeros((space.modelled, space.columns.labels.stop)), []
    if len(cells.ads) < _FEWEST_ADS or not cells.impressions.any():
        return Beliefs(np.zeros(space.ads), effects, [])
    requests = cells.requests()
    page = cells.profiles[:, cells.page] if cells.page is not None else np.zeros(len(requests), int)
    on_page = np.zeros((space.ads, page.max() + 1), bool)
    on_page[cells.ad, page[cells.profile]] = True
    shown = sums(cells.ad, cells.impressions, space.ads) + 0.5
    # An ad that ran for only part of the log, or on some pages, was not passed over in the rest.
    chances = (on_page @ np.bincount(page, requests)) * cells.running
    favour = np.log(shown / np.maximum(chances - shown, shown / 20))
    if space.modelled <= _FEWEST_ADS or not cells.features:
        return Beliefs(favour, effects, [])

    rows, profile = _rows(cells, space, requests, on_page, page)
    prior = StagePrior(ad_sd=1.0, forbidden=frozenset({cells.page} - {None}))  # type: ignore[arg-type]
    by_state = state_effects(space, rows, np.zeros((len(profile), 0)), prior)
    own = by_state.effects[1]
    terms, column = [intercepts(prior), by_state], space.columns.width
    rivalry, fit = np.zeros(len(requests)), fit_terms(space, rows, terms, tolerance=_TOLERANCE)
    for search in range(1 + _SEARCHES):
        if search:
            layers = layered(find_interactions(space, fit, own), column)
            added = [own_interactions(space, rows, x, own.columns) for x in layers]
            searches.append(list(zip(layers, added, strict=True)))
            terms, column = terms + added, column + len(layers)
        # Where many ads suit a visitor, each is shown less. That says nothing of any one of them.
        slope, curvature = (sums(profile, x, len(rivalry)) for x in (fit.residual, fit.weight))
        rivalry += np.clip((slope - rivalry) / (curvature + 1), -1, 1)
        fit = fit_terms(space, rows, terms, fit, tolerance=_TOLERANCE, offset=rivalry[profile])
    effects, shown_at = fit.spread(own, effects.shape), fit.coefficients(1)[:, INTERCEPT]
    favour[1 : space.modelled] = (shown_at - np.log(cells.running[: space.modelled]))[1:]
    found = [
        [
            (m, m.sd * fit.of(term.effects[0])[m.ad, 0])
            for layer, term in each
            for m in layer.members
        ]
        for each in searches
    ]
    return Beliefs(favour, effects, found)


def _rows(
    cells: Cells, space: Space, requests: Floats, on_page: Bools, page: Ints
) -> tuple[Rows, Ints]:
    """Pairs of modelled ad and profile, with the times shown and the requests each stands for.

    Samples take even steps through the profiles, whose order owes nothing to any name.
    """
    bounds = np.searchsorted(cells.ad, np.arange(space.modelled + 1))
    new = np.diff(cells.ad, prepend=-1) | np.diff(cells.profile, prepend=-1)
    pairs = int(np.count_nonzero(new[: bounds[-1]]))
    pool = _evenly(np.arange(len(requests)), len(requests) * _MOST_SHOWN // pairs + 1)
    parts = []
    for ad in range(1, space.modelled):
        mine = slice(bounds[ad], bounds[ad + 1])
        shown = sums(cells.profile[mine], cells.impressions[mine], len(requests))
        seen, unseen = pool[shown[pool] > 0], pool[(shown[pool] == 0) & on_page[ad, page[pool]]]
        some = _evenly(unseen, _NOT_SHOWN * len(seen) + 20)
        profile = np.concatenate([seen, some])
        weight = np.repeat([1, len(unseen) / max(len(some), 1)], [len(seen), len(some)])
        trials = np.maximum(requests[profile] * weight, shown[profile])
        parts.append((np.full(len(profile), ad), profile, shown[profile], trials))
    ads, profile, yes, trials = map(np.concatenate, zip(*parts, strict=True))
    return Rows(ads, cells.profiles[profile], yes, trials, np.ones(len(ads))), profile


def _evenly(items: Ints, count: int) -> Ints:
    """At most `count` of the items, spread through them without falling into step with them."""
    if count >= len(items):
        return items
    steps = np.arange(count)
    return items[((steps + steps * _GOLDEN % 1) * len(items) / count).astype(np.intp)]
