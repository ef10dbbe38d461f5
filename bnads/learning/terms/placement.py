"""What placement does to the first stage: a curve, offsets, and departures by ad and by label."""

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints, sums
from bnads.learning import priors
from bnads.learning.design import Effect, Entry, Rows, Space, Term, contrasts
from bnads.learning.priors import Belief
from bnads.learning.scales import Fixed, Learned
from bnads.learning.terms import intercepts
from bnads.network.columns import INTERCEPT, Columns, curve_basis, indexes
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
    # The last offset is that of placements never logged, and a rare one's entry is zero there.
    offset = columns.offsets.start + np.where(common[placement], placement, count)
    entries = [Entry(columns.curve.start + i, at[:, i]) for i in range(4)]
    entries.append(Entry(offset, common[placement] * rows.attributed))

    centre = placements.shares @ basis[:, :2]
    own = np.array([INTERCEPT, columns.curve.start, columns.curve.start + 1])
    own_scale = Learned(priors.OWN_CURVE_SD, 2.0, np.arange(2))
    # Mundlak's correction: rankers put good ads on top, so only an ad's own moves say what position
    # does. An ad seen once or twice has no usual position, and there ads are compared after all.
    habit = (usual[:, :1] - centre[0]) * (shown / (shown + priors.USUAL_POSITION_ROWS))[:, None]
    effects = [
        *_shared_curve(columns, np.append(placements.shares, 0), np.append(common, True), belief),
        Effect(own, np.vstack([-centre, np.eye(2)]), own_scale, own=True),
        Effect(intercepts.COLUMN, habit[:, None], Fixed(priors.USUAL_POSITION_SD)),
    ]
    return Term(entries, effects)


def _shared_curve(
    columns: Columns, shares: Floats, common: Bools, belief: Belief | None
) -> list[Effect]:
    """The curve, and the offsets from it of the `common` placements."""
    curve, offsets = indexes(columns.curve), indexes(columns.offsets)[common]
    if belief:
        sd, mean = np.append(belief.sd, priors.OFF_CURVE_SD), np.append(belief.mean, 0)
        return [Effect(np.append(curve, offsets), np.eye(len(sd)), Fixed(sd), mean=mean)]
    scale = Learned(priors.OFF_CURVE_SD, priors.OFF_CURVE_WORTH, np.zeros(len(offsets), np.intp))
    # The offsets average zero, so that they cannot stand in for the intercept.
    return [
        Effect(curve, np.eye(4), Fixed(priors.CURVE_SD), mean=priors.CURVE_MEAN),
        Effect(offsets, np.eye(len(offsets)) - shares[common], scale),
    ]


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
