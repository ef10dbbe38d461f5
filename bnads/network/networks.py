"""The fitted networks as a `Forecaster`."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import Ad
from bnads.core.errors import listed
from bnads.core.features import Vocabulary
from bnads.core.forecast import Forecaster, depths_of
from bnads.core.placements import Placement
from bnads.core.signals import Offers, Signals
from bnads.network.coefficients import AdIndex
from bnads.network.columns import curve_basis
from bnads.network.inference import NetworkForecast
from bnads.network.odds import Odds
from bnads.network.parameters import GENERAL, Parameters
from bnads.network.sums import SampledSum, some_offers

_COMPLETIONS = 64  # of a visitor with unknown features or signals, under each draw
_DRAWN = 2**18  # coefficients drawn at a time, so that they stay in the cache


class Networks(Forecaster):
    """One network per logged ad, and the general network that new ads start from."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters, self.index = parameters, AdIndex(parameters)
        self._vocabulary = Vocabulary(parameters.features, parameters.ignored, parameters.page)
        self._signals = Signals(parameters.signals, parameters.ignored)
        self._draw: int | None = None  # of the posterior, in place of its centre

    @property
    def stages(self) -> tuple[str, ...]:
        return self.parameters.stages

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    @property
    def signals(self) -> Signals:
        return self._signals

    @property
    def standing_slopes(self) -> Floats:
        return self.parameters.coefficients[GENERAL, 0, self.parameters.columns.standing]

    def is_new(self, ad: Ad) -> bool:
        """Whether the log holds no row of this ad."""
        return not self.index.logged(ad)

    def row(self, ad: Ad | None) -> int:
        """The row of `parameters.edges` that is the ad's, or that it starts from."""
        return self.index.row(ad)

    def events(self, ad: Ad | None) -> Floats:
        """The logged impressions and each stage's events: of one ad, or of all."""
        events = self.parameters.events
        if ad is None or self.is_new(ad):
            return events.sum(axis=0) * (ad is None)
        return events[self.index.logged(ad) - 1]

    def forecast(
        self, ads: Sequence[Ad], placements: Sequence[Placement], stage: str | None = None
    ) -> NetworkForecast:
        """Prepare to give each ad's chance of `stage`, or of its paid event, at each placement."""
        depths, depth = depths_of(ads, self.stages, stage), curve_basis(placements)[:, :1]

        def odds_of(some: Ints) -> Odds:
            chosen = [ads[index] for index in some]
            if self._draw is None:
                coefficients = self.index.fitted(chosen)
            else:
                coefficients = self.index.drawn(chosen, np.array([self._draw]))
            return Odds(coefficients, coefficients.at(placements), depth, depths[some])

        return NetworkForecast(self.parameters.audience, len(ads), odds_of)

    def caveats(self, ads: Sequence[Ad], placements: Sequence[Placement]) -> tuple[str, ...]:
        """Say which of these ads are new, and which placements are extrapolated."""
        caveats = []
        if new := [ad for ad in ads if self.is_new(ad)]:
            described = self.parameters.groups or self.parameters.attributes.features
            source = "the ads that they are like" if described else "the general network"
            caveats.append(
                f"New ads, with no rows in the log, take their rates from {source}: "
                f"{listed(dict.fromkeys(ad.name for ad in new))}."
            )
        if unlogged := sorted(set(placements) - set(self.parameters.placement.known)):
            caveats.append(f"Placements never logged are extrapolated: {listed(unlogged)}.")
        return tuple(caveats)

    def draws(
        self,
        visitor: Ints,
        ads: Sequence[Ad],
        placements: Sequence[Placement],
        offers: Offers | None = None,
        stage: str | None = None,
    ) -> Floats:
        """Posterior draws, [draw, i], of the forecast for ads[i] at placements[i]."""
        total, parameters = self.index.draws, self.parameters
        if not ads:
            return np.zeros((total, 0))
        depths, depth = depths_of(ads, self.stages, stage), curve_basis(placements)[:, 0]
        vague = bool(parameters.signals) and (offers is None or np.isnan(offers.signals).any())
        completions = _COMPLETIONS if vague or (visitor < 0).any() else 1
        step = max(_DRAWN // (len(ads) * parameters.coefficients[GENERAL].size), 1)
        summed, parts = (
            SampledSum(parameters.audience, visitor, len(self._signals), completions),
            [],
        )
        for draws in np.split(np.arange(total), range(step, total, step)):
            drawn, own = self.index.drawn(ads, draws), np.tile(np.arange(len(ads)), len(draws))
            placed = drawn.at(placements)[None, own, np.arange(len(own))]
            odds = Odds(drawn, placed, depth[None, own], depths[own])
            parts.append(summed(odds, some_offers(offers, slice(None), own))[0])
        chances = np.hstack(parts).reshape(total, -1)
        # The forecast is the posterior's mean, which also corrects for the few completions.
        exact = self.forecast(ads, placements, stage)(visitor, offers)[0].diagonal()
        return np.minimum(chances * exact / np.maximum(chances.mean(axis=0), 1e-300), 1.0)

    def sample(self, seed: int) -> "Networks":
        """One posterior draw of every network."""
        drawn = copy(self)
        drawn._draw = seed % self.index.draws
        return drawn
