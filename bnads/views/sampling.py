"""Requests drawn from a model's own networks: visitors, and the signals of their offers."""

from typing import NamedTuple

import numpy as np
import polars as pl

from bnads.core.arrays import Ints
from bnads.core.features import UNKNOWN, Feature
from bnads.model import Model
from bnads.slates import Planner
from bnads.slates.scope import Scope

MOST_OFFERS = 100  # in a request with signals
_VISITORS, _FEWEST = 5000, 100
_CELLS = 4_000_000  # requests x offers x placements; with signals no two requests share the work


class Requests(NamedTuple):
    """As `Planner.slates` takes them. `offers` is None for a model with no signals."""

    visitors: pl.DataFrame
    offers: pl.DataFrame | None


def sample_requests(model: Model, planner: Planner, rng: np.random.Generator) -> Requests:
    """Visitors from the audience network, each offered the ads of their page."""
    parameters, count = model.content.parameters, _VISITORS
    if signalled := bool(parameters.signals and len(model.catalog)):
        cells = min(len(model.catalog), MOST_OFFERS) * sum(planner.sizes)
        count = int(np.clip(_CELLS // cells, _FEWEST, _VISITORS))
    nobody = np.full((1, len(model.features)), UNKNOWN, np.int16)
    states = parameters.audience.sample(nobody, count, rng)
    visitors = pl.DataFrame({"request": np.arange(count)}).with_columns(
        map(_labelled, model.features, states.T)
    )
    if not signalled:
        return Requests(visitors, None)
    scopes = (planner.router.scopes[page] for page in planner.router.route_table(visitors)[1])
    offered = [_candidates(scope, rng) for scope in scopes]
    request, ad = np.arange(count).repeat([*map(len, offered)]), np.concatenate(offered)
    offers = pl.DataFrame({"request": request, "ad": pl.Series(model.catalog.names).gather(ad)})
    learned = parameters.signal_tables
    tables = learned.of(np.array([model.networks.index.logged(one) for one in model.catalog]))
    for signal, parents, table in zip(parameters.signals, learned.parents, tables, strict=True):
        below = table[ad, *(states[request, parent] for parent in parents)].cumsum(axis=1)
        drawn = (below[:, :-1] < rng.random((len(ad), 1))).sum(axis=1)
        offers = offers.with_columns(_labelled(signal, drawn))
    return Requests(visitors, offers)


def _candidates(scope: Scope, rng: np.random.Generator) -> Ints:
    """A page's ads. Of too many, its pinned ones and a random few."""
    ads = np.flatnonzero(scope.on_page)
    if len(ads) <= MOST_OFFERS:
        return ads
    pinned = np.array([*map(scope.catalog.index, scope.policy.pins)], np.intp)
    return np.union1d(pinned, rng.choice(ads, MOST_OFFERS, replace=False))


def _labelled(feature: Feature, states: Ints) -> pl.Series:
    return pl.Series(feature.name, feature.labels).gather(states)
