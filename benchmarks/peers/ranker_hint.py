"""What the old ranker knew, as an input that any peer can take."""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.peers.rows import Rows
from bnads.core.arrays import Floats


def learn_hint(rows: Rows) -> Callable[[Rows], Floats]:
    """Fit P(ad shown | features) for each ad, and keep its centred ad-by-feature effects."""
    visitors, visitor = np.unique(rows.states, axis=0, return_inverse=True)
    requests = np.bincount(visitor, 1 / rows.ad_count)
    starts = np.cumsum([0, *rows.widths[:-1]])
    labels = np.zeros((len(visitors), sum(rows.widths)))
    np.put_along_axis(labels, visitors + starts, 1, axis=1)
    twice, shown_or_not = np.vstack([labels, labels]), np.repeat([1, 0], len(visitors))
    effects = np.zeros((rows.ads, labels.shape[1]))
    for ad in np.unique(rows.ad):
        shown = np.bincount(visitor[rows.ad == ad], minlength=len(visitors))
        weights = np.concatenate([shown, np.maximum(requests - shown, 0)])
        model = LogisticRegression(C=0.3, solver="newton-cholesky")
        effects[ad] = model.fit(twice, shown_or_not, weights).coef_[0]
    effects -= effects.mean(0)
    usual = effects @ np.average(labels, axis=0, weights=requests)
    return lambda new: effects[new.ad[:, None], new.states + starts].sum(1) - usual[new.ad]
