"""The true probabilities of a simulated marketplace, as a `Forecaster`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import Ad, Catalog
from bnads.core.features import UNKNOWN, Vocabulary
from bnads.core.forecast import Forecaster, depths_of
from bnads.core.placements import Placement
from bnads.core.signals import Offers
from bnads.simulation.audience import Audience
from bnads.simulation.response import STAGES, Attention, Response

_BLOCK_CELLS = 60_000  # visitors x ads worked on at once, to stay in the processor's cache


@dataclass(frozen=True, eq=False, repr=False)
class Truth(Forecaster):
    """Exact stage probabilities for any ad, placement and evidence."""

    catalog: Catalog
    audience: Audience
    response: Response
    attention: Attention

    @property
    def stages(self) -> tuple[str, ...]:
        return STAGES

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.audience.features)

    def forecast(
        self, ads: Sequence[Ad], placements: Sequence[Placement], stage: str | None = None
    ) -> "TrueForecast":
        """Prepare to answer for these ads and placements."""
        return TrueForecast(self, ads, placements, stage)

    def caveats(self, ads: Sequence[Ad], placements: Sequence[Placement]) -> tuple[str, ...]:
        """The truth has none."""
        return ()

    def blocks(self, visitors: int) -> Iterator[slice]:
        """Slices that cover this many visitors, each small enough to hold against every ad."""
        step = max(1, _BLOCK_CELLS // len(self.catalog))
        return (slice(start, start + step) for start in range(0, visitors, step))

    def reach(self, states: Ints) -> Floats:
        """`Response.reach`, with each visitor's unknown features summed over."""
        reach = self.response.reach(np.maximum(states, 0))
        for row in np.flatnonzero((states == UNKNOWN).any(1)):
            reach[row] = self.averaged(states[row])[0]
        return reach

    def averaged(self, visitor: Ints) -> tuple[Floats, Floats]:
        """Mean and standard error [depth, ad] of reach over a partly known visitor's completions.

        The error means something only where the completions were sampled.
        """
        key = tuple(visitor.tolist())
        if key not in self._averages:
            states, weights = self.audience.completions(visitor)
            moments = np.zeros((2, len(STAGES) + 1, len(self.catalog)))
            for block in self.blocks(len(states)):
                reach = self.response.reach(states[block])
                moments += [np.tensordot(weights[block], power, 1) for power in (reach, reach**2)]
            variance = np.maximum(moments[1] - moments[0] ** 2, 0)
            self._averages[key] = moments[0], np.sqrt(variance * (weights @ weights))
        return self._averages[key]

    @cached_property
    def _averages(self) -> dict[tuple[int, ...], tuple[Floats, Floats]]:
        return {}


class TrueForecast:
    """The truth for a fixed list of ads and placements."""

    def __init__(
        self, truth: Truth, ads: Sequence[Ad], placements: Sequence[Placement], stage: str | None
    ) -> None:
        self._truth = truth
        self._ads = np.array([truth.catalog.index(ad.name) for ad in ads], np.int64)
        self._depths = depths_of(ads, STAGES, stage)
        ad_count, position = np.array(placements).reshape(-1, 2).T[:, :, None]
        looked_at = truth.attention(ad_count, position, self._ads)
        self._attention = np.where(self._depths > 0, looked_at, 1.0)  # [placement, ad]

    def __call__(self, visitors: Ints, offers: Offers | None = None) -> Floats:
        chances = np.empty((len(visitors), *self._attention.shape))
        for block in self._truth.blocks(len(visitors)):
            reach = self._truth.reach(visitors[block])[:, self._depths, self._ads]
            np.multiply(reach[:, None], self._attention, out=chances[block])
        return chances

    def sampling_error(self, visitor: Ints, offers: Offers | None = None) -> Floats | None:
        states = visitor.ravel()
        if not self._truth.audience.is_sampled(states):
            return None
        return self._truth.averaged(states)[1][self._depths, self._ads] * self._attention
