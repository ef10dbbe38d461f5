"""What placement does to the first stage: a curve, offsets, and departures by ad and by label."""

import numpy as np

from bnads.core.arrays import Floats, Ints, sums
from bnads.learning import priors
from bnads.learning.design import Effect, Entry, Rows, Space, Term, contrasts
from bnads.learning.priors import Belief
from bnads.learning.scales import Fixed, Learned
from bnads.learning.terms import intercepts
from bnads.network.columns import INTERCEPT, curve_basis, indexes
from bnads.network.parameters import Placements

_MOST_OFFSETS = 100  # The rarer placements lie on the curve.
_MOST_LABELS, _MOST_FEATURES = 12, 12  # of features, pages aside, whose labels may have own curves


def position_curve(
    space: Space, rows: Rows, placement: Ints, placements: Placements, belief: Belief | None
) -> Term:
    """`placement` is each row's index among the known placements."""
    columns, basis, count = space.columns, curve_basis(placements.known), len(placements.known)
    shown = sums(rows.ad, rows.trials, space.ads)
    at = basis[placement]
    usual = np.column_stack([sums(rows.ad, rows.trials * x, space.ads) for x in at.T])
    usual /= np.maximum(shown, 1e-300)[:, None]
    at = np.where(rows.attributed[:, None], at, usual[rows.ad])
    common = placements.shares > np.sort(np.append(placements.shares, 0))[::-1][:_MOST_OFFSETS][-1]
    common |= belief is not None
    loadings = np.eye(4 + count + 1)
    if belief is None:  # The offsets average zero, so they cannot stand in for the intercept.
        loadings[4:-1, 4:-1] -= placements.shares
    belief = belief or Belief(
        np.pad(priors.CURVE_MEAN, (0, count)),
        np.pad(priors.CURVE_SD, (0, count), constant_values=priors.OFF_CURVE_SD),
    )
    # The last offset is that of placements never logged, and a rare one's entry is zero there.
    kept = np.concatenate([np.ones(4, bool), common, [True]])
    sd, mean = np.append(belief.sd, priors.OFF_CURVE_SD)[kept], np.append(belief.mean, 0)[kept]
    offset = columns.offsets.start + np.where(common[placement], placement, count)
    entries = [Entry(columns.curve.start + i, at[:, i]) for i in range(4)]
    entries.append(Entry(offset, common[placement] * rows.attributed))

    centre = placements.shares @ basis[:, :2]
    own = np.array([INTERCEPT, columns.curve.start, columns.curve.start + 1])
    own_scale = Learned(priors.OWN_CURVE_SD, 2.0, np.arange(2))
    # Mundlak's correction: rankers put good ads on top, so only an ad's own moves say what position
    # does. An ad seen once or twice has no usual position, and there ads are compared after all.
    habit = (usual[:, :1] - centre[0]) * (shown / (shown + priors.USUAL_POSITION_ROWS))[:, None]
    shared = indexes(columns.curve, columns.offsets)[kept]
    effects = [
        Effect(shared, loadings[kept][:, kept], Fixed(sd), mean=mean),
        Effect(own, np.vstack([-centre, np.eye(2)]), own_scale, own=True),
        Effect(intercepts.COLUMN, habit[:, None], Fixed(priors.USUAL_POSITION_SD)),
    ]
    return Term(entries, effects)


def curves_by_label(
    space: Space, rows: Rows, depth: Floats, features: list[int], page: int | None
) -> list[Term]:
    """For each feature, a steeper or flatter curve by label. `depth` is ln k less the pivot."""
    few = [f for f in features if len(space.nodes[f].labels) <= _MOST_LABELS and f != page]
    chosen, terms = few[:_MOST_FEATURES] + [f for f in features if f == page], []
    for feature in chosen if depth.any() else ():
        part, shares = space.columns.slopes[feature], space.shares[space.columns.states[feature]]
        loadings, _ = contrasts(space.nodes[feature], shares)
        entry = Entry(part.start + rows.states[:, feature].astype(np.intp), depth * rows.attributed)
        if loadings.size:
            effect = Effect(indexes(part), loadings, Fixed(priors.LABEL_CURVE_SD))
            terms.append(Term([entry], [effect]))
    return terms
