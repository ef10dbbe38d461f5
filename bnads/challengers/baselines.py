"""What any model has to beat: one click rate for all, and each ad's own."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bnads.challengers.hybrid import ClickChances, HybridForecaster
from bnads.core.arrays import Floats
from bnads.core.catalog import Ad, Catalog
from bnads.core.forecast import Forecaster
from bnads.core.placements import Placement
from bnads.model import Model
from bnads.slates import Planner, Policy

_PRIOR_CLICKS = 2  # An ad's rate starts from the base rate, as if this many clicks backed it.


class Baseline(NamedTuple):
    """Enough of a Model to be scored and evaluated."""

    forecaster: Forecaster
    network: Model

    @property
    def catalog(self) -> Catalog:
        return self.network.catalog

    def planner(self, policy: Policy | None) -> Planner:
        """The same optimizers, sizes and pages that the network has."""
        network = self.network
        return Planner(self.forecaster, self.catalog, policy, network.sizes, network.pages)


def baselines(network: Model, ads: Catalog, shown: Floats, clicks: Floats) -> dict[str, Baseline]:
    """From each ad's impressions and clicks. Later stages are the network's."""
    base = (clicks.sum() + 0.5) / (shown.sum() + 1)
    rates = (clicks + _PRIOR_CLICKS) / (shown + _PRIOR_CLICKS / base)
    own = dict(zip(ads.names, rates.tolist(), strict=True))
    tables = {"base-rate": partial(_fixed, {}, base), "popularity": partial(_fixed, own, base)}
    return {
        name: Baseline(HybridForecaster(network.networks, table), network)
        for name, table in tables.items()
    }


def _fixed(
    rates: Mapping[str, float], base: float, ads: Sequence[Ad], placements: Sequence[Placement]
) -> ClickChances:
    row = np.array([rates.get(ad.name, base) for ad in ads])
    return lambda visitors, _codes: np.tile(row, (len(visitors), len(placements), 1))
