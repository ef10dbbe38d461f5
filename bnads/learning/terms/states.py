"""What each state of a feature or a signal does: to all ads, and to each ad beyond that."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from bnads.core.arrays import Floats, Ints
from bnads.learning import priors
from bnads.learning.design import Effect, Entry, Rows, Space, Term, contrasts
from bnads.learning.priors import StagePrior
from bnads.learning.scales import Fixed, HeavyTailed
from bnads.network.columns import indexes


def state_effects(space: Space, rows: Rows, codes: Floats, prior: StagePrior) -> Term:
    """`codes` is [row, signal]. The effects are the shared one, the own one, and an expert's."""
    features = rows.states.shape[1]
    allowed = [node for node in range(features + codes.shape[1]) if node not in prior.forbidden]
    entries = []
    for node in allowed:
        part = space.columns.states[node]
        if node < features:
            entries.append(
                Entry(part.start + rows.states[:, node].astype(np.intp), rows.attributed)
            )
            continue
        beyond, low = np.modf(codes[:, node - features])
        column = part.start + low.astype(np.intp)
        entries.append(Entry(column, (1 - beyond) * rows.attributed))
        if beyond.any():
            entries.append(Entry(np.minimum(column + 1, part.stop - 1), beyond * rows.attributed))
    columns, loadings, blocks = _basis(space, [n for n in allowed if n not in prior.effects])
    effects = [Effect(columns, loadings, HeavyTailed(priors.SHARED_SCALES, blocks))]
    free = [node for node in allowed if node in space.varying and node not in prior.firm]
    columns, loadings, blocks = _basis(space, free)
    effects.append(Effect(columns, loadings, HeavyTailed(priors.OWN_SCALES, blocks), own=True))
    for node, belief in prior.effects.items():
        columns, loadings, _ = _basis(space, [node])
        effects.append(Effect(columns, np.eye(len(columns)), Fixed(belief.sd), mean=belief.mean))
        if node in prior.firm and node in space.varying:
            sd = min(belief.sd.mean(), priors.FIRM_SD)
            effects.append(Effect(columns, loadings, Fixed(sd), own=True))
    return Term(entries, effects)


def _basis(space: Space, nodes: Sequence[int]) -> tuple[Ints, Floats, Ints]:
    """The nodes' columns and contrasts, and each contrast's block: 2 × node, and 1 for a trend."""
    parts = [space.columns.states[node] for node in nodes]
    each = [contrasts(space.nodes[n], space.shares[p]) for n, p in zip(nodes, parts, strict=True)]
    blocks = (2 * node + trend for node, (_, trend) in zip(nodes, each, strict=True))
    loadings = block_diag(np.zeros((0, 0)), *(loadings for loadings, _ in each))
    return indexes(*parts), loadings, np.concatenate([np.zeros(0, np.intp), *blocks])
