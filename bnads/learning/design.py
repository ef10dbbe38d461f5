"""What a term is made of. The solver knows these words, and no term by name.

A row's log-odds are the sum over its entries of value × the ad's coefficient of that column. The
coefficients are the sum of the effects. Ad 0 is the general network, an ad with no rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.features import Feature
from bnads.core.labels import as_number
from bnads.learning.scales import Scale
from bnads.network.columns import Columns

_MOST_ORDERED = 15  # More numbers than this are codes, such as of regions.


class Entry(NamedTuple):
    """One column of each row, and its value."""

    column: Ints | int
    value: Floats | float


@dataclass(frozen=True, eq=False)
class Effect:
    """Normal parameters, which add `loadings` @ parameters to the coefficients of `columns`.

    Loadings are [column, parameter], or [ad, column, parameter] where they differ by ad. An `own`
    effect has parameters for each ad. Thin ads may differ only in the intercept.
    """

    columns: Ints
    loadings: Floats
    scale: Scale
    own: bool = False
    mean: Floats | float = 0.0


class Term(NamedTuple):
    """One kind of effect: the entries that it adds to each row, and their coefficients' prior."""

    entries: Sequence[Entry]
    effects: Sequence[Effect]


@dataclass(frozen=True)
class Space:
    """What all stages share. A node is a feature or a signal."""

    nodes: tuple[Feature, ...]
    columns: Columns
    shares: Floats  # [column]: each state's share of the audience; 1 for the intercept
    varying: tuple[int, ...]  # the nodes whose effects may differ by ad
    ads: int  # the general network, the modelled ads and the thin ones
    modelled: int  # the first so many have coefficients of their own


class Rows(NamedTuple):
    """The rows that one model is fitted on, sorted by ad."""

    ad: Ints
    states: Ints  # [row, feature]
    yes: Floats
    trials: Floats
    attributed: Floats  # 0 where the outcome is known by ad only, and so says nothing of features


def contrasts(node: Feature, shares: Floats) -> tuple[Floats, Ints]:
    """Loadings [state, parameter] whose effects average zero; and 1 for a trend, 0 for the rest.

    Labels are exchangeable. A number gets a trend and then bends, each smaller than the last.
    """
    numbers = sum(as_number(label) is not None for label in node.labels)  # They come first.
    size, ordered = len(shares), len(node.edges) + 1 if node.edges else numbers * (numbers > 2)
    ordered = len(node.knots) or ordered * (ordered <= _MOST_ORDERED)
    centring = np.eye(size) - shares
    if ordered < 2:
        return _decorrelated(centring, shares), np.zeros(size - 1, np.intp)
    curves = np.linalg.qr(np.vander(np.linspace(-1, 1, ordered), increasing=True))[0][:, 1:]
    sizes = 1 / np.arange(1, ordered)
    sizes[0] = np.sqrt(ordered / 2)
    loadings = np.hstack(
        [np.pad(curves * sizes, ((0, size - ordered), (0, 0))), np.eye(size)[:, ordered:]]
    )
    return centring @ loadings, (np.arange(size - 1) == 0).astype(np.intp)


def _decorrelated(centring: Floats, shares: Floats) -> Floats:
    """An orthonormal basis of differences, along which the data's errors are independent."""
    even = np.eye(len(shares)) - 1 / len(shares)
    spread = np.diag(shares) - np.outer(shares, shares)
    return centring @ np.linalg.eigh(spread + even).eigenvectors[:, 1:]
