"""The seam between those that know probabilities and those that use them.

A fitted network, a challenger and a simulator's truth are each a `Forecaster`, so any of them can
drive any optimizer and any evaluation.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    import polars as pl
    from numpy.typing import NDArray

    from bnads.core.arrays import Floats
    from bnads.core.catalog import Ad
    from bnads.core.features import Given
    from bnads.core.placements import Placement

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

    def __call__(self, visitors: Visitors) -> Floats:
        """Chance per impression, under do(placement), that each ad reaches its `pays_on` stage.

        The result is [visitor, placement, ad] and C-contiguous. Callers must not change it.
        """

    def sampling_error(self, visitor: Visitors) -> Floats | None:
        """Standard errors, [placement, ad], if one visitor's answer was sampled; else None."""


class Forecaster(Protocol):
    """Gives stage probabilities by ad and placement for a visitor."""

    @property
    def stages(self) -> tuple[str, ...]: ...

    @property
    def vocabulary(self) -> Encoder: ...

    def forecast(self, ads: Sequence[Ad], placements: Sequence[Placement]) -> Forecast:
        """Prepare to answer for these ads. To ask of another stage, replace an ad's `pays_on`.

        An ad may be listed more than once. Bids play no part.
        """

    def caveats(self, ads: Sequence[Ad], placements: Sequence[Placement]) -> tuple[str, ...]:
        """What a reader should know of these answers: new ads, placements never logged."""


@runtime_checkable
class Uncertain(Protocol):
    """A forecaster that knows how sure it is."""

    def draws(
        self, visitor: Visitors, ads: Sequence[Ad], placements: Sequence[Placement]
    ) -> Floats:
        """Seeded posterior draws, [draw, i], of the paid chance of ads[i] at placements[i]."""

    def sample(self, seed: int) -> Forecaster:
        """One whole posterior draw, as a forecaster of its own."""
