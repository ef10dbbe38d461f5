"""Counts to networks."""

import numpy as np

from bnads.core.arrays import Bools, Ints
from bnads.core.catalog import IMPRESSION, Catalog
from bnads.core.progress import Progress
from bnads.core.threads import one_blas_thread
from bnads.learning.audience import label_moments, learn_audience
from bnads.learning.cells import Cells, number_cells
from bnads.learning.expert import Expert
from bnads.learning.expert_priors import audience_beliefs, stage_priors
from bnads.learning.funnel import fit_funnel
from bnads.learning.population import Population
from bnads.learning.structure import choose_edges
from bnads.logs.history import History
from bnads.network.networks import kin_of
from bnads.network.parameters import Kin, Parameters

_MOST_KIN = 500  # past this many, a pair of advertiser and category gets no network of its own


@one_blas_thread()
def learn(
    counts: History, catalog: Catalog, expert: Expert, half_life: float | None, progress: Progress
) -> Parameters:
    """Fit the audience network, the general network and one pooled network per ad."""
    cells = number_cells(counts, catalog, half_life, expert.labels, tuple(expert.placement_rates))
    progress("learning the audience")
    requests, beliefs = cells.requests(), audience_beliefs(expert, cells.features)
    audience = learn_audience(cells.profiles, requests, cells.sizes, beliefs)
    shares, covariance = label_moments(cells.profiles, requests, cells.sizes, beliefs)
    kin, groups = _kin(cells.ads, catalog)
    population = Population(cells.sizes, shares, covariance, groups)
    priors = stage_priors(expert, cells)
    fits, placement = fit_funnel(
        cells, _paid(cells, catalog, len(kin)), population, priors, progress
    )
    progress("choosing edges")
    effects, interactions, edges = choose_edges(fits, priors, population)
    return Parameters(
        stages=cells.stages,
        features=cells.features,
        ignored=tuple(sorted({*counts.layout.left_out, *expert.bar})),
        ads=cells.ads,
        kin=kin,
        audience=audience,
        label_shares=shares,
        events=cells.logged,
        effects=effects,
        interactions=interactions,
        placement=placement,
        edges=edges,
    )


def _kin(ads: tuple[str, ...], catalog: Catalog) -> tuple[tuple[Kin, ...], tuple[Ints, ...]]:
    """The kin networks to fit, and each row's advertiser and category, numbered.

    A kin network is fitted as an ad of that advertiser and category which has no rows yet.
    """
    of_ad = [kin_of(catalog[name]) if name in catalog else [] for name in ads]
    known = {kin for groups in of_ad for kin in groups}
    if len(known) > _MOST_KIN:
        known = {kin for kin in known if not all(kin)}
    kin = tuple(sorted(known, key=lambda pair: (pair[0] or "", pair[1] or "")))
    rows: list[Kin] = [(None, None), *(next(iter(groups), (None, None)) for groups in of_ad), *kin]
    groups = []
    for names in zip(*rows, strict=True):
        number = {name: index for index, name in enumerate(sorted(filter(None, set(names))))}
        if number:
            groups.append(np.array([number.get(name, -1) for name in names]))
    return kin, tuple(groups)


def _paid(cells: Cells, catalog: Catalog, kin: int) -> Bools:
    """[row, stage]: the stages that each row's visitors must pass for it to be paid."""
    funnel = (IMPRESSION, *cells.stages)
    pays_on = [catalog[name].pays_on if name in catalog else funnel[-1] for name in cells.ads]
    depths = np.pad(
        np.array([*map(funnel.index, pays_on)], int), (1, kin), constant_values=len(funnel)
    )
    return np.arange(len(cells.stages)) < depths[:, None]
