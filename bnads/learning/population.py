"""What all stages share: the audience's labels, and each row's advertiser and category."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints
from bnads.network.parameters import LEVEL, term_slices, term_starts


@dataclass(frozen=True)
class Population:
    """Terms and rows are as in `network.parameters`."""

    sizes: tuple[int, ...]  # each feature's number of labels
    shares: Floats  # [term]: each label's share of the audience
    covariance: Floats  # [term, term]: of the labels' indicators
    groups: tuple[Ints, ...]  # each [row]; -1 for none

    @cached_property
    def blocks(self) -> list[slice]:
        """Each feature's terms."""
        return term_slices(self.sizes)

    @cached_property
    def correlation(self) -> Floats:
        """Between the labels of different features; a little less, so that it stays definite."""
        scale = np.sqrt(np.maximum(self.shares, 1e-4))
        correlation = 0.95 * self.covariance / np.outer(scale, scale)
        for block in self.blocks:
            correlation[block, block] = 0
        return correlation

    def by_feature(self, values: Floats) -> Floats:
        """The audience's average of `values`, from [.., term] to [.., feature]."""
        starts = [LEVEL, *term_starts(self.sizes)[:-1]]
        return np.add.reduceat(values * self.shares, starts, axis=-1)[..., 1:]

    def by_term(self, values: Floats | Bools) -> Floats:
        """`values`, [.., feature], repeated for each label. The level's term gets zero."""
        return np.insert(np.repeat(values, self.sizes, axis=-1), LEVEL, 0, axis=-1).astype(float)

    def centred(self, effects: Floats) -> Floats:
        """`effects`, [.., term], with each feature's average taken out and no level."""
        centred = effects - self.by_term(self.by_feature(effects))
        centred[..., LEVEL] = 0
        return centred
