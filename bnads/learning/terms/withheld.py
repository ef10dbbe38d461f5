"""An ad's effect on labels that it was kept from.

The logging policy may have known that the ad fails there, so these are not like its other effects.
"""

import numpy as np

from bnads.core.arrays import Bools, Ints, sums
from bnads.learning.cells import Cells
from bnads.learning.design import Effect, Space, Term
from bnads.learning.priors import WITHHELD_SD
from bnads.learning.scales import Fixed

_EXPECTED, _RATIO = 20, 50  # It was shown so many times less than at least so many impressions.
_MOST = 6  # parameters of an ad; its further labels share them


def withheld_labels(cells: Cells, space: Space) -> Bools:
    """[modelled ad, column]."""
    shown = np.zeros((space.ads, space.columns.labels.stop))
    for states, part, size in zip(
        cells.profiles.T, space.columns.features, cells.sizes, strict=True
    ):
        index = cells.ad.astype(np.intp) * size + states[cells.profile]
        shown[:, part] = sums(index, cells.impressions, space.ads * size).reshape(-1, size)
    expected = (
        sums(cells.ad, cells.impressions, space.ads)[:, None] * space.shares[: shown.shape[1]]
    )
    withheld = (expected > _EXPECTED) & (shown < expected / _RATIO)
    return withheld[: space.modelled]


def withheld_effects(withheld: Bools, labels: Ints) -> Term:
    """Only `labels` may differ by ad."""
    withheld = withheld[:, labels]
    count = min(withheld.sum(axis=1).max(initial=0), _MOST)
    parameter = withheld.cumsum(axis=1)[:, :, None] % _MOST
    loadings = withheld[:, :, None] & (parameter == (1 + np.arange(count)) % _MOST)
    return Term([], [Effect(labels, loadings.astype(np.float64), Fixed(WITHHELD_SD), own=True)])
