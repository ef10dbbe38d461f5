"""Running an optimizer by its name."""

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.errors import QueryError, unknown_name
from bnads.slates.kernel import DEAD_END, ENTROPIC, SLOT, choose

OPTIMIZERS = ("entropic", "exact", "slot")
_COMPILED = {"entropic": ENTROPIC, "slot": SLOT}


def solve(
    optimizer: str, chances: Floats, bids: Floats, sizes: Ints, groups: Ints, caps: Ints
) -> Floats:
    """A row a visitor: the total (NO_SLATE if no size is legal), then the ad at each position.

    A compiled optimizer that runs into a dead end hands that visitor to the exact one.
    """
    out = np.empty((len(chances), 1 + sizes[-1]))
    if optimizer == "exact":
        out[:, 0] = DEAD_END
    elif optimizer not in OPTIMIZERS:
        raise QueryError(unknown_name("optimizer", optimizer, OPTIMIZERS))
    elif not choose(chances, bids, sizes, groups, caps, _COMPILED[optimizer], out):
        return out
    for visitor in np.flatnonzero(out[:, 0] == DEAD_END):
        from bnads.slates.exact import best_slate  # SciPy takes a while to import.

        best_slate(chances[visitor], bids, sizes, groups, caps, out[visitor])
    return out
