"""What an ad's departures at the stages before say of this one, which has fewer events.

They may carry on, as a taste does. They may also reverse: what the logging policy believed of the
ad's revenue and earlier stages do not explain, later ones must.
"""

from collections.abc import Sequence

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.learning.design import Effect, Term
from bnads.learning.priors import EARLIER_STAGE_SD
from bnads.learning.scales import Fixed


def earlier_stages(departures: Sequence[Floats], columns: Ints) -> Term:
    """A slope on each of `departures`, which are [modelled ad, column]."""
    if not departures:
        return Term([], [])
    loadings = np.stack([departure[:, columns] for departure in departures], axis=2)
    return Term([], [Effect(columns, loadings, Fixed(EARLIER_STAGE_SD))])
