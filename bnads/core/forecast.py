"""The seam between those that know probabilities and those that use them.

A fitted network, a challenger and a simulator's truth are each a `Forecaster`, so any of them can
drive any optimizer and any evaluation.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from bnads.core.catalog import IMPRESSION
from bnads.core.signals import Signals

if TYPE_CHECKING:
    import polars as pl
    from numpy.typing import NDArray

    from bnads.core.arrays import Floats, Ints
    from bnads.core.catalog import Ad
    from bnads.core.features import Given
    from bnads.core.placements import Placement
    from bnads.core.signals import Offers

    # [visitor, column], in the forecaster's own coding. Equal rows get equal forecasts.
    Visitors = NDArray[Any]


class Encoder(Protocol):
    """Turns what is known of visitors into rows. `Vocabulary` is the usual one."""

    @property
    def names(self) -> tuple[str, ...]: ...

    def __contains__(self, name: str) -> bool: ...

    def encode(self, given: Given) -> tuple[Visitors, tuple[str, ...]]: ...

    def encode_table(self, visitors: pl.DataFrame) -> tuple[Visitors, tuple[str, ...]]: ...


class Forecast(Protocol):
    """Probabilities for a fixed list of ads and placements, prepared once and asked often."""

    def __call__(self, visitors: Visitors, offers: Offers | None = None) -> Floats:
        """Chance per impression, under do(placement), that each ad reaches the stage asked for.

        The result is [visitor, placement, ad] and C-contiguous. Callers must not change it.
        Unknown features and signals are summed over; with no `offers`, every signal is unknown.
        """

    def sampling_error(self, visitor: Visitors, offers: Offers | None = None) -> Floats | None:
        """Standard errors, [placement, ad], if one visitor's answer was sampled; else None."""


class Forecaster(Protocol):
    """Gives stage probabilities by ad and placement. A subclass has no signals unless it says."""

    @property
    def stages(self) -> tuple[str, ...]: ...

    @property
    def vocabulary(self) -> Encoder: ...

    @property
    def signals(self) -> Signals:
        """What a request may say of each offer."""
        return _NO_SIGNALS

    @property
    def standing_slopes(self) -> Floats:
        """The first stage's log-odds per unit of each signal's standing, alike for all ads.

        Where all are zero, a slate earns the sum of what its ads would earn apart.
        """
        return np.zeros(len(self.signals))

    def forecast(
        self, ads: Sequence[Ad], placements: Sequence[Placement], stage: str | None = None
    ) -> Forecast:
        """Prepare to answer for `stage`, or else for the stage that each ad pays on.

        An ad may be listed more than once. Bids play no part.
        """

    def caveats(self, ads: Sequence[Ad], placements: Sequence[Placement]) -> tuple[str, ...]:
        """What a reader should know of these answers: new ads, placements never logged."""


@runtime_checkable
class Uncertain(Protocol):
    """A forecaster that knows how sure it is."""

    def draws(
        self,
        visitor: Visitors,
        ads: Sequence[Ad],
        placements: Sequence[Placement],
        offers: Offers | None = None,
        stage: str | None = None,
    ) -> Floats:
        """Posterior draws, [draw, i], of the forecast for ads[i] at placements[i].

        Draw d is the same posterior draw in every call, so answers may be combined draw by draw.
        """

    def sample(self, seed: int) -> Forecaster:
        """One whole posterior draw, as a forecaster of its own."""


_NO_SIGNALS = Signals()


def depths_of(ads: Sequence[Ad], stages: Sequence[str], stage: str | None = None) -> Ints:
    """How many stages each ad must pass to reach `stage`, or else to be paid."""
    depth = {name: index for index, name in enumerate((IMPRESSION, *stages))}
    return np.array([depth[stage or ad.pays_on] for ad in ads], np.intp)


def interval(draws: Floats) -> Floats:
    """The ends of the 90% interval of posterior draws, [draw, ...], as [end, ...]."""
    return np.quantile(draws, [0.05, 0.95], axis=0)
