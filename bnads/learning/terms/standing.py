"""What it does to the first stage that an offer's number is above those shown with it."""

from collections.abc import Collection

import numpy as np

from bnads.core.arrays import Floats
from bnads.learning.design import Effect, Entry, Rows, Space, Term
from bnads.learning.priors import STANDING_SD
from bnads.learning.scales import Fixed


def standings(space: Space, rows: Rows, standing: Floats, forbidden: Collection[int]) -> list[Term]:
    """A term for each signal that differs within slates. `standing` is [row, signal]."""
    first, features = space.columns.standing.start, len(space.columns.features)
    return [
        Term(
            [Entry(first + signal, values * rows.attributed)],
            [Effect(np.array([first + signal]), np.ones((1, 1)), Fixed(STANDING_SD))],
        )
        for signal, values in enumerate(standing.T)
        if values.any() and features + signal not in forbidden
    ]
