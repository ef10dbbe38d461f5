"""The score matrix: forecasts for some ads in every placement of some slate sizes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from bnads.core.catalog import IMPRESSION, Ad
from bnads.core.features import UNKNOWN
from bnads.core.forecast import Forecast, Forecaster, Uncertain
from bnads.core.placements import placements_of
from bnads.slates.valuation import Shown

if TYPE_CHECKING:
    from bnads.core.arrays import Bools, Floats, Ints
    from bnads.core.forecast import Visitors
    from bnads.core.signals import Offers

POSTERIOR_DRAWS = 32
# Up to these, forecasting it all costs less than preparing a forecast of what is asked about.
FEW_ADS, _FEW_UNKNOWN, _FEW_PLACEMENTS = 100, 3, 100

_DRAWS: WeakKeyDictionary[Forecaster, list[Forecaster]] = WeakKeyDictionary()
_placements = lru_cache(256)(placements_of)


class ScoreMatrix:
    """Prepares each forecast when it is first needed. Rows are placements, size by size."""

    def __init__(self, forecaster: Forecaster, ads: Sequence[Ad], sizes: Sequence[int]) -> None:
        self.forecaster, self.ads = forecaster, ads
        self.sizes = np.array(sizes, np.int64)
        self.placements = _placements(tuple(sizes))
        self.first_row = dict(zip(sizes, accumulate(sizes, initial=0), strict=False))
        self._forecasts: dict[str | None, Forecast] = {}
        self._narrowed = lru_cache(256)(self._narrow)

    def __reduce__(self) -> tuple[Any, ...]:
        return ScoreMatrix, (self.forecaster, self.ads, self.sizes.tolist())

    def forecast(self, stage: str | None = None) -> Forecast:
        """The chance of reaching `stage`, or else of each ad's paid event."""
        if (forecast := self._forecasts.get(stage)) is None:
            forecast = self.forecaster.forecast(self.ads, self.placements, stage)
            self._forecasts[stage] = forecast
        return forecast

    @cached_property
    def posterior(self) -> list[ScoreMatrix]:
        """The same matrix under each of some fixed posterior draws."""
        sizes = self.sizes.tolist()
        return [ScoreMatrix(draw, self.ads, sizes) for draw in _draws_of(self.forecaster)]

    @cached_property
    def first_rows(self) -> Ints:
        """`first_row` as an array, indexed by size."""
        rows = np.zeros(self.sizes[-1] + 1, np.int64)
        rows[self.sizes] = list(self.first_row.values())
        return rows

    @cached_property
    def slopes(self) -> Floats:
        """The forecaster's slopes of standing."""
        return self.forecaster.standing_slopes

    @cached_property
    def paid_per_impression(self) -> Bools:
        """Which ads earn the same whatever is clicked."""
        return np.array([ad.pays_on == IMPRESSION for ad in self.ads], bool)

    def rows_of(self, slates: Ints) -> Ints:
        """The row of each [request, position] of some slates, which hold −1 where unused."""
        used = slates >= 0
        return self.first_rows[used.sum(axis=1), None] + np.arange(slates.shape[1]) * used

    def cells(self, names: Sequence[str]) -> tuple[range, list[int]]:
        """The rows and the columns of a slate."""
        first = self.first_row[len(names)]
        return range(first, first + len(names)), [self._column[name] for name in names]

    def of_size(self, size: int) -> ScoreMatrix:
        """The same ads in slates of one size."""
        return self._narrowed(size, None)

    def holding(self, size: int) -> ScoreMatrix:
        """A matrix that holds slates of this size, and not many other placements."""
        return self.of_size(size) if size and len(self.placements) > _FEW_PLACEMENTS else self

    def around(self, names: Sequence[str], visitor: Visitors) -> ScoreMatrix:
        """A matrix that holds this slate, and is cheap to ask about it for this visitor."""
        cheap = len(self.ads) <= FEW_ADS and visitor.tolist()[0].count(UNKNOWN) <= _FEW_UNKNOWN
        return self._narrowed(len(names), None if cheap else frozenset(names))

    def offers(self, names: Sequence[str], codes: Floats | None) -> Offers | None:
        """What to tell a forecast of one slate, whose signals' codes are [position, signal]."""
        if codes is None:
            return None
        rows, columns = np.array(self.cells(names))[:, None]
        return Shown.of(self.forecaster.signals, rows, columns, codes[None]).offers(len(self.ads))

    def revenues(
        self, names: Sequence[str], visitor: Visitors, codes: Floats | None, bids: Floats
    ) -> list[float]:
        """What each ad of one slate earns. `bids` are those of this matrix's ads."""
        paid = self.forecast()(visitor, self.offers(names, codes))
        return [
            paid.item(0, row, ad) * bids.item(ad)
            for row, ad in zip(*self.cells(names), strict=True)
        ]

    def table(
        self, names: Sequence[str], visitor: Visitors, codes: Floats | None, bids: Floats
    ) -> list[dict[str, Any]]:
        """For each ad of one slate: its placement, its chance of each stage, and its revenue."""
        near = self.around(names, visitor)
        offers, stages = near.offers(names, codes), self.forecaster.stages
        reach = [(stage, near.forecast(stage)(visitor, offers)) for stage in stages]
        rows = []
        for k, revenue in enumerate(self.revenues(names, visitor, codes, bids)):
            row: dict[str, Any] = {"ad": names[k], "placement": near._labels[k]}
            for stage, chances in reach:
                row[stage] = chances.item(0, k, near._column[names[k]])
            row["revenue"] = revenue
            rows.append(row)
        return rows

    def caveats(self, names: Sequence[str]) -> tuple[str, ...]:
        """What the forecaster says of a slate: new ads, placements never logged."""
        if not (names and self._any_caveats):
            return ()
        ads = [self.ads[self._column[name]] for name in names]
        return self.forecaster.caveats(ads, _placements((len(names),)))

    def approval(self, visitors: Visitors, offers: Offers | None) -> Floats:
        """The chance that an applicant is approved, [visitor, ad], at its lowest placement."""
        stages = self.forecaster.stages
        last = stages.index("approve", 1) if "approve" in stages[1:] else len(stages) - 1
        applied, approved = (self.forecast(stages[i])(visitors, offers) for i in (last - 1, last))
        ratio = np.divide(approved, applied, out=np.zeros(applied.shape), where=applied > 0)
        return ratio.min(axis=1)

    @cached_property
    def _column(self) -> dict[str, int]:
        return {ad.name: index for index, ad in enumerate(self.ads)}

    @cached_property
    def _labels(self) -> list[str]:
        return list(map(str, self.placements))

    @cached_property
    def _any_caveats(self) -> bool:
        return bool(self.forecaster.caveats(self.ads, self.placements))

    def _narrow(self, size: int, names: frozenset[str] | None) -> ScoreMatrix:
        if names is None:
            return ScoreMatrix(self.forecaster, self.ads, [size])
        columns = sorted(self._column[name] for name in names)
        return ScoreMatrix(self.forecaster, [self.ads[column] for column in columns], [size])


def _draws_of(forecaster: Forecaster) -> list[Forecaster]:
    """Drawing whole models is slow, so the matrices of all pages and candidates share the draws."""
    if forecaster not in _DRAWS:
        sample = cast(Uncertain, forecaster).sample
        _DRAWS[forecaster] = [sample(seed) for seed in range(POSTERIOR_DRAWS)]
    return _DRAWS[forecaster]
