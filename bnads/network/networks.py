"""The fitted networks as a `Forecaster`."""

from collections.abc import Sequence

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import Ad
from bnads.core.errors import listed
from bnads.core.features import Vocabulary
from bnads.core.forecast import Forecaster, depths_of
from bnads.core.labels import fold
from bnads.core.placements import Placement
from bnads.core.signals import Offers
from bnads.network.inference import NetworkForecast
from bnads.network.odds import LogOdds, Odds
from bnads.network.parameters import GENERAL, Kin, Parameters
from bnads.network.posterior import draw_parameters, draw_terms

_DRAWS = 1000  # posterior draws behind an interval
_COMPLETIONS = 64  # stand-ins for a visitor with unknown features, under each draw
_DRAWN_TERMS = 2**16  # numbers drawn at a time, so that they stay in the cache


def kin_of(ad: Ad) -> list[Kin]:
    """The groups that an ad belongs to, nearest first."""
    advertiser, category = (name and fold(name) for name in (ad.advertiser, ad.category))
    groups = dict.fromkeys([(advertiser, category), (advertiser, None), (None, category)])
    return [group for group in groups if any(group)]


class Networks(Forecaster):
    """One network per logged ad, and the general and kin networks that new ads start from."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self._vocabulary = Vocabulary(parameters.features, parameters.ignored)
        self._rows = {fold(name): row for row, name in enumerate(parameters.ads, start=1)}
        self._kin = {kin: row for row, kin in enumerate(parameters.kin, 1 + len(parameters.ads))}

    @property
    def stages(self) -> tuple[str, ...]:
        return self.parameters.stages

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    def is_new(self, ad: Ad) -> bool:
        """Whether the log holds no row of this ad."""
        return fold(ad.name) not in self._rows

    def row(self, ad: Ad | None) -> int:
        """The ad's network: its own, or else its nearest kin's, or else the general one."""
        if ad is None:
            return GENERAL
        if not self.is_new(ad):
            return self._rows[fold(ad.name)]
        return next((self._kin[kin] for kin in kin_of(ad) if kin in self._kin), GENERAL)

    def forecast(
        self, ads: Sequence[Ad], placements: Sequence[Placement], stage: str | None = None
    ) -> NetworkForecast:
        """Prepare to give the chance of each ad's paid event at each placement."""
        rows, depths = self._locate(ads, stage)
        audience = self.parameters.audience

        def odds_of(some: Ints) -> Odds:
            terms = LogOdds.of(self.parameters, rows[some], placements)
            return Odds(terms, depths[some], audience.sizes)

        return NetworkForecast(audience, len(ads), odds_of)

    def caveats(self, ads: Sequence[Ad], placements: Sequence[Placement]) -> tuple[str, ...]:
        """Say which of these ads are new, and which placements are extrapolated."""
        caveats = []
        if new := [ad for ad in ads if self.is_new(ad)]:
            from_kin = any(self.row(ad) != GENERAL for ad in new)
            source = "their advertiser or category" if from_kin else "the general network"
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
        """Seeded posterior draws, [draw, i], of the paid chance of ads[i] at placements[i]."""
        if not ads:
            return np.zeros((_DRAWS, 0))
        rng = np.random.default_rng(0)
        rows, depths = self._locate(ads, stage)
        audience = self.parameters.audience
        stand_ins = audience.sample(visitor, _COMPLETIONS if (visitor < 0).any() else 1, rng)
        step = max(_DRAWN_TERMS // self.parameters.effects.mean[rows].size, 1)
        parts = []
        for start in range(0, _DRAWS, step):
            count = min(step, _DRAWS - start)
            terms = draw_terms(self.parameters, rows, placements, count, rng)
            columns = np.arange(count * len(ads))
            terms = terms._replace(placement=terms.placement[None, columns % len(ads), columns])
            paid = Odds(terms, np.tile(depths, count), audience.sizes).chances(stand_ins)[0]
            parts.append(paid.mean(axis=0).reshape(count, -1))
        draws = np.concatenate(parts)
        # Centring on the exact answer removes the error of using a few stand-ins.
        exact = self.forecast(ads, placements, stage)(visitor)[0].diagonal()
        return np.minimum(draws * exact / draws.mean(axis=0), 1.0)

    def sample(self, seed: int) -> "Networks":
        """One posterior draw of every network."""
        return Networks(draw_parameters(self.parameters, np.random.default_rng(seed)))

    def _locate(self, ads: Sequence[Ad], stage: str | None) -> tuple[Ints, Ints]:
        rows = np.array([self.row(ad) for ad in ads], np.intp)
        return rows, depths_of(ads, self.stages, stage)
