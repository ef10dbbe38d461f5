"""The chance of each ad's paid event for visitors whose features are known.

Log-odds add, so odds multiply: a visitor costs a few vector products and no exponential.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints, compiled
from bnads.core.placements import Placement
from bnads.network.parameters import LEVEL, Parameters, term_starts

_CERTAIN = 1e150  # odds whose probability is exactly 1: the stages after the paid one


class LogOdds(NamedTuple):
    """Some networks' terms, side by side. An `ad` here is one row, or one draw of a row."""

    effects: Floats  # [ad, stage, term]
    placement: Floats  # [placement, ad]
    pairs: Ints  # [interaction, 4]: ad, stage, first feature, second feature
    tables: Floats  # [interaction, first's label, second's label]

    @classmethod
    def of(cls, parameters: Parameters, rows: Ints, placements: Sequence[Placement]) -> "LogOdds":
        """The fitted terms of these rows."""
        chosen, owner = parameters.interactions.of(rows)
        return cls(
            parameters.effects.mean[rows],
            parameters.placement.at(rows, placements),
            np.column_stack([owner, parameters.interactions.where[chosen, 1:]]),
            parameters.interactions.table[chosen],
        )


class Odds:
    """`LogOdds` laid out for the kernel. An ad is paid once it passes `depths[ad]` stages."""

    def __init__(self, terms: LogOdds, depths: Ints, sizes: Sequence[int]) -> None:
        ads, stages, _ = terms.effects.shape
        counted = np.arange(stages) < depths[:, None]
        effects = terms.effects * counted[:, :, None]
        live = counted[terms.pairs[:, 0], terms.pairs[:, 1]]
        pairs, starts = terms.pairs[live], term_starts(sizes)

        moves = np.logical_or.reduceat((effects != 0).any(axis=1), [0, *starts[:-1]], axis=1)
        self.depends: Bools = moves[:, 1:]  # [ad, feature]
        self.depends[pairs[:, :1], pairs[:, 2:]] = True
        self.shape = terms.placement.shape

        factors = np.exp(effects)
        factors[~counted, LEVEL] = _CERTAIN
        used = np.flatnonzero(self.depends.any(axis=0))
        self._fill = partial(
            _fill,
            np.ascontiguousarray(factors.transpose(2, 1, 0)).reshape(-1, stages * ads),
            np.column_stack([used, np.array(starts)[used]]),
            np.column_stack([pairs[:, 1] * ads + pairs[:, 0], pairs[:, 2:]]).astype(
                np.uint32, order="C"
            ),
            np.exp(terms.tables[live], order="C"),
            np.exp(terms.placement, order="C"),
        )

    def chances(self, visitors: Ints) -> tuple[Floats, int]:
        """Chances, [visitor, placement, ad], and the number of visitors left without them.

        Those visitors lack a feature that matters. Their chances are NaN.
        """
        placements, ads = self.shape
        paid = np.empty((len(visitors), placements, ads))
        return paid, self._fill(visitors, paid)


@compiled
def _fill(
    factors: Floats,  # [term, stage * ad]
    used: Ints,  # [.., 2]: a feature that matters, and its first term
    pairs: Ints,  # [interaction, 3]: column of `factors`, first feature, second feature
    tables: Floats,
    placement: Floats,
    visitors: Ints,
    paid: Floats,
) -> int:
    placements, ads = placement.shape
    odds, later = np.empty(factors.shape[1]), np.empty(ads)
    skipped = 0
    for visitor in range(len(visitors)):
        states = visitors[visitor]
        if not _multiply_out(factors, used, pairs, tables, states, odds):
            paid[visitor] = np.nan
            skipped += 1
            continue
        later[:] = 1.0
        for start in range(ads, len(odds), max(ads, 1)):
            stage = odds[start : start + ads]
            for ad in range(ads):
                later[ad] *= stage[ad] / (1.0 + stage[ad])
        for place in range(placements):
            for ad in range(ads):
                first = odds[ad] * placement[place, ad]
                paid[visitor, place, ad] = later[ad] * first / (1.0 + first)
    return skipped


@compiled
def _multiply_out(
    factors: Floats, used: Ints, pairs: Ints, tables: Floats, states: Ints, odds: Floats
) -> bool:
    """Fill in one visitor's odds, unless a feature that matters is unknown."""
    for column in range(len(odds)):
        odds[column] = factors[LEVEL, column]
    for i in range(len(used)):
        state = states[used[i, 0]]
        if state < 0:
            return False
        factor = factors[used[i, 1] + state]
        for column in range(len(odds)):
            odds[column] *= factor[column]
    for i in range(len(pairs)):
        odds[pairs[i, 0]] *= tables[i, states[pairs[i, 1]], states[pairs[i, 2]]]
    return True
