"""Upper bounds on what each slate size can earn, which let the kernel skip sizes."""

import numpy as np

from bnads.core.arrays import Floats, Ints, kernel_step
from bnads.slates.optimizers.workspace import (
    DUAL,
    MASKED,
    NO_KEY,
    SPOT_REVENUE,
    TAGS,
    WAITING,
    Work,
    sort_key,
)


@kernel_step
def bound_sizes(values: Floats, sizes: Ints, work: Work, bounds: Floats) -> None:
    """An upper bound on each size's revenue, from the dual of its assignment problem.

    Whatever dual price ≥ 0 each ad is given, no slate earns more than all those prices plus each
    position's best value net of price. Prices set from the bottom up, as in a second-price auction
    among the ads that a greedy pass picks, make that nearly tight.
    """
    (rows, ads), longest = values.shape, sizes[-1]
    if len(sizes) == 1 or ads < longest:
        for i in range(len(sizes)):
            bounds[i] = np.inf if sizes[i] <= ads else MASKED
        return
    ranked, duals, nets = work.ints[WAITING], work.floats[DUAL], work.floats[SPOT_REVENUE]
    for ad in range(ads):
        duals[ad] = 0.0
    for k in range(longest):
        ranked[k] = _top_net(values, rows - longest + k, duals)
        duals[ranked[k]] = np.inf
    first = 0
    for i in range(len(sizes)):
        for k in range(longest):
            duals[ranked[k]] = np.inf if k < sizes[i] else 0.0
        for k in range(sizes[i] - 1, -1, -1):
            rival = _top_net(values, first + k, duals)
            nets[k] = max(values[first + k, rival] - duals[rival], 0.0)
            duals[ranked[k]] = max(values[first + k, ranked[k]] - nets[k], 0.0)
        bounds[i] = 0.0
        for k in range(sizes[i]):
            for j in range(k):
                nets[k] = max(nets[k], values[first + k, ranked[j]] - duals[ranked[j]])
            bounds[i] += nets[k] + duals[ranked[k]]
        first += sizes[i]


@kernel_step
def _top_net(values: Floats, row: int, duals: Floats) -> int:
    """The ad with the best value net of its dual price, among those whose price is finite."""
    top = NO_KEY
    for ad in range(values.shape[1]):
        key = sort_key(max(values[row, ad] - duals[ad], 0.0), TAGS - ad)
        top = max(top, key if duals[ad] < np.inf else NO_KEY)
    return TAGS - (top & TAGS)
