"""From a history to networks."""

from collections.abc import Sequence

import numpy as np

from bnads.core.arrays import Floats, sums
from bnads.core.catalog import Catalog
from bnads.core.progress import Progress
from bnads.core.threads import one_blas_thread
from bnads.learning.audience import learn_audience
from bnads.learning.cells import Cells, number_cells
from bnads.learning.expert import Expert
from bnads.learning.expert_priors import audience_beliefs, stage_priors
from bnads.learning.posterior import Joint, StagePosterior
from bnads.learning.signal_tables import learn_signal_tables
from bnads.learning.space import choose_space
from bnads.learning.stages import fit_stages
from bnads.learning.structure import choose_edges
from bnads.learning.terms.attributes import Described
from bnads.logs.history import History
from bnads.network.columns import curve_basis
from bnads.network.parameters import (
    Attributes,
    Edges,
    Errors,
    Interactions,
    Parameters,
    Placements,
    ThinAds,
)

_DRAWN = 1_000_000  # errors that a model stores, in from 64 to 256 draws


@one_blas_thread()
def learn(
    history: History, catalog: Catalog, expert: Expert, half_life: float | None, progress: Progress
) -> Parameters:
    """Fit the audience network, the general network and one pooled network per ad."""
    cells = number_cells(history, catalog, expert, half_life)
    progress("learning the audience")
    requests, beliefs = cells.requests(), audience_beliefs(expert, cells.features)
    audience = learn_audience(cells.profiles, requests, cells.sizes, beliefs, cells.order)
    counts = [sums(x, requests, len(b)) + b for x, b in zip(cells.profiles.T, beliefs, strict=True)]
    signal_tables, signal_shares = learn_signal_tables(cells)
    space = choose_space(cells, [*(count / count.sum() for count in counts), *signal_shares])

    progress("learning the funnel")
    ads = [None, *(None if i is None else catalog.ads[i] for i in map(catalog.find, cells.ads))]
    described, placements = Described.of(ads), _placements(cells)
    priors = stage_priors(expert, cells)
    own = 3 + sum(len(space.nodes[node].labels) for node in space.varying)
    draws = int(np.clip(_DRAWN // (space.modelled * len(priors) * own), 64, 256))
    stages, edges = [], []
    for index, stage in enumerate(fit_stages(cells, space, ads, described, placements, priors)):
        stages.append(StagePosterior(space, stage, described, draws, seed=index))
        edges.append(choose_edges(space, stage.fit, stages[-1], priors[index]))
    present, departs, strength, coefficients, joints = zip(*edges, strict=True)
    return Parameters(
        stages=cells.stages,
        features=cells.features,
        signals=cells.signals,
        page=history.layout.page,
        ignored=tuple(sorted({*history.layout.left_out, *expert.bar})),
        ads=cells.ads,
        groups=(),
        events=cells.logged,
        audience=audience,
        signal_tables=signal_tables,
        shares=space.shares,
        placement=placements,
        coefficients=np.stack(coefficients, axis=1),
        errors=_errors(stages),
        thin=ThinAds(
            np.column_stack([stage.thin_intercepts for stage in stages]),
            np.column_stack([stage.thin_spreads for stage in stages]).astype(np.float32),
        ),
        attributes=Attributes(
            described.attributes,
            np.stack([stage.attribute_effects for stage in stages], axis=1, dtype=np.float32),
            np.stack([stage.attribute_errors for stage in stages], axis=2, dtype=np.float16),
        ),
        interactions=_interactions(joints, draws),
        edges=Edges(
            np.stack(present, axis=1), np.stack(departs, axis=1), np.stack(strength, 1, dtype="f4")
        ),
    )


def _placements(cells: Cells) -> Placements:
    shown = sums(cells.placement, cells.impressions, len(cells.placements)) + 1e-9
    shares = shown / shown.sum()
    return Placements(cells.placements, shares, float(shares @ curve_basis(cells.placements)[:, 0]))


def _errors(stages: Sequence[StagePosterior]) -> Errors:
    columns = np.unique(np.concatenate([stage.own_columns for stage in stages]))
    ads, _, draws = stages[0].own_errors.shape
    own = np.zeros((ads, draws, len(stages), len(columns)), np.float16)
    for index, stage in enumerate(stages):
        own[:, :, index, np.searchsorted(columns, stage.own_columns)] = stage.own_errors.mT
    return Errors(
        np.stack([stage.shared_errors.T for stage in stages], 1, dtype="f4"), own, columns
    )


def _interactions(by_stage: Sequence[Sequence[Joint]], draws: int) -> Interactions:
    joints = [(joint, stage) for stage, found in enumerate(by_stage) for joint in found]
    joints.sort(key=lambda each: each[0].interaction.ad)
    found = [joint.interaction for joint, _ in joints]
    size = max((max(interaction.joint.shape) for interaction in found), default=0)
    shapes, inside = np.zeros((len(found), size, size)), np.zeros((len(found), 2, size), np.bool_)
    for index, interaction in enumerate(found):
        first, second = interaction.joint.shape
        shapes[index, :first, :second] = interaction.joint
        inside[index, 0, :first], inside[index, 1, :second] = interaction.inside
    coefficients: Floats = np.array([joint.coefficient for joint, _ in joints])
    where = [(joint.interaction.ad, stage, *joint.interaction.pair) for joint, stage in joints]
    return Interactions(
        where=np.array(where, np.intp).reshape(-1, 4),
        table=shapes * coefficients[:, None, None],
        shape=shapes.astype(np.float32),
        errors=np.array([joint.errors for joint, _ in joints], np.float32).reshape(-1, draws),
        inside=inside,
        jump=np.array([joint.jump for joint, _ in joints]),
        chance=np.array([joint.chance for joint, _ in joints]),
    )
