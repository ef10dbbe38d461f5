"""The forecasts for a catalog's ads in every placement of some slate sizes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from msgspec.structs import replace

from bnads.core.catalog import Catalog
from bnads.core.features import UNKNOWN
from bnads.core.forecast import Forecast, Forecaster, Uncertain
from bnads.core.placements import placements_of

if TYPE_CHECKING:
    from bnads.core.arrays import Floats
    from bnads.core.forecast import Visitors
    from bnads.slates.policy import Policy

_POSTERIOR_DRAWS = 32
# Up to these, forecasting every ad costs less than preparing a forecast for each slate.
_FEW_ADS, _FEW_UNKNOWN = 100, 3


class Board:
    """Prepares each forecast when it is first needed. Rows are placements, size by size."""

    def __init__(self, forecaster: Forecaster, catalog: Catalog, sizes: Sequence[int]) -> None:
        self.forecaster, self.catalog = forecaster, catalog
        self.sizes = np.array(sizes, np.int64)
        self.placements = placements_of(sizes)
        self.first_row = dict(zip(sizes, accumulate(sizes, initial=0), strict=False))
        self.columns = ["ad", "placement", *forecaster.stages, "revenue"]
        self._labels = list(map(str, self.placements))
        self._narrowed = lru_cache(256)(self._narrow)

    def cells_a_visitor(self, policy: Policy) -> int:
        """How many numbers one decision under `policy` holds, which bounds its time too."""
        drawn = _POSTERIOR_DRAWS if policy.thompson_share else 0
        random = int(self.sizes[-1]) if policy.random_share else 0
        return len(self.placements) * len(self.catalog) * (1 + drawn + random)

    def __reduce__(self) -> tuple[Any, ...]:
        return Board, (self.forecaster, self.catalog, self.sizes.tolist())

    @cached_property
    def forecast(self) -> Forecast:
        """The chance of each ad's paid event."""
        return self.forecaster.forecast(self.catalog.ads, self.placements)

    @cached_property
    def posterior(self) -> list[Forecast]:
        """The same under each of some fixed posterior draws."""
        draws = map(cast(Uncertain, self.forecaster).sample, range(_POSTERIOR_DRAWS))
        return [draw.forecast(self.catalog.ads, self.placements) for draw in draws]

    def around(self, names: Sequence[str], visitor: Visitors) -> Board:
        """A board that holds this slate, and is cheap to ask about it for this visitor."""
        cheap = len(self.catalog) <= _FEW_ADS and visitor.tolist()[0].count(UNKNOWN) <= _FEW_UNKNOWN
        return self._narrowed(len(names), None if cheap else frozenset(names))

    def cells(self, names: Sequence[str]) -> tuple[range, list[int]]:
        """The rows and the columns of a slate."""
        first = self.first_row[len(names)]
        return range(first, first + len(names)), [self._column[name] for name in names]

    def rows(self, names: Sequence[str], visitor: Visitors, bids: Floats) -> list[dict[str, Any]]:
        """A slate's table: for each ad its placement, its chance of each stage and its revenue."""
        near, paid = self.around(names, visitor), self.forecast(visitor)
        stages, reach = self.forecaster.stages, near._funnel(visitor)
        rows = []
        for k, (name, row, ad) in enumerate(zip(names, *self.cells(names), strict=True)):
            line: dict[str, Any] = {"ad": name, "placement": self._labels[row]}
            for column, stage in enumerate(stages, near._column[name] * len(stages)):
                line[stage] = reach.item(0, k, column)
            line["revenue"] = paid.item(0, row, ad) * bids.item(ad)
            rows.append(line)
        return rows

    def caveats(self, names: Sequence[str]) -> tuple[str, ...]:
        """What the forecaster says of a slate: new ads, placements never logged."""
        if not (names and self._any_caveats):
            return ()
        ads = [self.catalog[name] for name in names]
        return self.forecaster.caveats(ads, placements_of([len(names)]))

    def approval(self, visitors: Visitors) -> Floats:
        """The chance that an applicant is approved, [visitor, ad], at its lowest placement."""
        applied, approved = np.split(self._last_steps(visitors), 2, axis=2)
        ratio = np.divide(approved, applied, out=np.zeros(applied.shape), where=applied > 0)
        return ratio.min(axis=1)

    @cached_property
    def _column(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.catalog.names)}

    @cached_property
    def _any_caveats(self) -> bool:
        return bool(self.forecaster.caveats(self.catalog.ads, self.placements))

    @cached_property
    def _funnel(self) -> Forecast:
        stages = self.forecaster.stages
        ads = [replace(ad, pays_on=stage) for ad in self.catalog for stage in stages]
        return self.forecaster.forecast(ads, self.placements)

    @cached_property
    def _last_steps(self) -> Forecast:
        stages = self.forecaster.stages
        last = stages.index("approve", 1) if "approve" in stages[1:] else len(stages) - 1
        steps = stages[last - 1 : last + 1]
        ads = [replace(ad, pays_on=stage) for stage in steps for ad in self.catalog]
        return self.forecaster.forecast(ads, self.placements)

    def _narrow(self, size: int, names: frozenset[str] | None) -> Board:
        catalog = self.catalog if names is None else Catalog(self.catalog[name] for name in names)
        return Board(self.forecaster, catalog, [size])
