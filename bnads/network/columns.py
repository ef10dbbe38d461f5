"""The columns of a stage's coefficients. A row's log-odds are its values times these.

In order: the intercept; each feature's labels; each signal's states; each signal's standing; the
position curve; each known placement's offset from the curve, and one for all other placements; and
for each label, how much steeper its curve is. Only the first stage uses those from standing on.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.features import Feature
from bnads.core.placements import Placement

INTERCEPT = 0


class Columns:
    """Where each part lies. `states` has a slice for each feature, and then for each signal."""

    def __init__(
        self, features: Sequence[Feature], signals: Sequence[Feature], placements: int
    ) -> None:
        sizes = [len(feature.labels) for feature in (*features, *signals)]
        count = len(features)
        widths = [*sizes, len(signals), 4, placements + 1, *sizes[:count]]
        parts = [slice(*ends) for ends in pairwise(accumulate(widths, initial=1))]
        self.states, rest = parts[: len(sizes)], parts[len(sizes) :]
        self.features, self.signals = self.states[:count], self.states[count:]
        self.standing, self.curve, self.offsets, *self.slopes = rest
        self.labels = slice(1, 1 + sum(sizes[:count]))
        self.width = parts[-1].stop

    def by_node(self, values: Floats) -> Floats:
        """Sums of `values`, [..., column], over each feature's and each signal's states."""
        starts = [INTERCEPT, *(part.start for part in self.states)]
        return np.add.reduceat(values[..., : self.standing.start], starts, axis=-1)[..., 1:]

    def of_nodes(self, values: np.ndarray, rest: float = 0) -> np.ndarray:
        """`values`, [..., feature and signal], in each of their columns, and `rest` elsewhere."""
        spread = np.full((*values.shape[:-1], self.width), rest, values.dtype)
        sizes = [part.stop - part.start for part in self.states]
        spread[..., 1 : self.standing.start] = np.repeat(values, sizes, axis=-1)
        return spread


def indexes(*parts: slice) -> Ints:
    """The columns of these parts, end to end."""
    return np.array([column for part in parts for column in range(part.start, part.stop)], np.intp)


def curve_basis(placements: Sequence[Placement]) -> Floats:
    """The position curve's regressors, [placement, 4]: ln k, ln n, k - 1 and ln k · ln n."""
    n, k = np.array(placements, np.float64).reshape(-1, 2).T
    return np.column_stack([np.log(k), np.log(n), k - 1, np.log(k) * np.log(n)])


def state_weights(codes: Floats, states: int) -> Floats:
    """Codes as weights on states, [..., state]: a number's lie on two knots, NaN's on none."""
    return np.nan_to_num(np.maximum(1 - np.abs(codes[..., None] - np.arange(states)), 0))
