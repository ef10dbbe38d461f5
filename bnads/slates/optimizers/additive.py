"""Running an optimizer by its name, on slates that earn the sum of their ads."""

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.errors import QueryError, unknown_name
from bnads.slates.optimizers.caps import Capped
from bnads.slates.optimizers.kernel import choose
from bnads.slates.optimizers.search import mask_impossible_sizes
from bnads.slates.optimizers.workspace import DEAD_END, ENTROPIC, SLOT

OPTIMIZERS = ("entropic", "exact", "slot")
_METHODS = {"entropic": ENTROPIC, "slot": SLOT}  # the compiled ones


def check_optimizer(name: str) -> None:
    """Refuse a name that is not an optimizer's."""
    if name not in OPTIMIZERS:
        raise QueryError(unknown_name("optimizer", name, OPTIMIZERS))


def solve_additive(
    optimizer: str, chances: Floats, bids: Floats, sizes: Ints, constraints: Capped
) -> Floats:
    """A row a visitor: the total (negative if no size is legal), then the ad at each position.

    At a dead end in a size that may be legal, the exact optimizer takes over that visitor.
    """
    groups, caps, method = constraints.groups, constraints.caps, _METHODS.get(optimizer)
    out = np.full((len(chances), 1 + sizes[-1]), DEAD_END)
    if method is not None and not choose(chances, bids, sizes, groups, caps, method, out):
        return out
    stuck = np.flatnonzero(out[:, 0] == DEAD_END)
    chances, bids, again = chances[stuck], bids[stuck], out[stuck]
    if len(stuck) and (method is not None or len(caps) > 1):
        mask_impossible_sizes(chances, sizes, groups, caps)
    if method is not None:
        choose(chances, bids, sizes, groups, caps, method, again)
    for visitor in np.flatnonzero(again[:, 0] == DEAD_END):
        from bnads.slates.optimizers.exact import best_slate  # SciPy takes a while to import.

        best_slate(chances[visitor], bids[visitor], sizes, groups, caps, again[visitor])
    out[stuck] = again
    return out
