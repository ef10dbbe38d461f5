"""The answers: one slate, and a slate for each of many visitors."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from bnads.core.forecast import Uncertain, interval
from bnads.core.placements import Placement, placements_of
from bnads.core.text import html_table, money, percent, text_table
from bnads.slates.signals import unknown_signals
from bnads.slates.valuation import placed_draws

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    from bnads.core.arrays import Bools, Floats, Ints
    from bnads.core.forecast import Visitors
    from bnads.slates.matrix import ScoreMatrix


class Slate(msgspec.Struct, frozen=True, dict=True, eq=False):
    """Ads in order, first position first, and the revenue expected of them per request.

    All but `ads` and `total` is worked out when asked for.
    """

    ads: tuple[str, ...]
    total: float
    given: dict[str, Any]
    _matrix: ScoreMatrix
    _visitor: Visitors
    _bids: Floats  # of the matrix's ads
    _notices: tuple[str, ...]
    _signals: Floats | None = None  # codes, [position, signal]
    _reasons: Callable[[Slate], Iterable[str]] | None = None
    explored: bool = False
    _propensities: tuple[float, ...] | None = None

    @property
    def placements(self) -> tuple[Placement, ...]:
        """Where each ad stands."""
        return placements_of([len(self.ads)])

    @property
    def propensities(self) -> tuple[float, ...]:
        """The chance that the policy shows this visitor each ad at its placement."""
        return self._propensities or (1.0,) * len(self.ads)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 90% interval of `total`; None if the model cannot say how sure it is."""
        kept = vars(self)  # On Python 3.11, `cached_property` would queue every slate's threads.
        if "interval" not in kept:
            kept["interval"] = self._draw_interval()
        return kept["interval"]

    def _draw_interval(self) -> tuple[float, float] | None:
        matrix, forecaster = self._matrix, self._matrix.forecaster
        if not isinstance(forecaster, Uncertain):
            return None
        if not self.ads:
            return 0.0, 0.0
        columns = matrix.cells(self.ads)[1]
        ads, signals = [matrix.ads[column] for column in columns], matrix.forecaster.signals
        draws = placed_draws(forecaster, signals, ads, self._visitor, self._signals)
        low, high = interval(draws @ self._bids[columns]).tolist()
        return min(low, self.total), max(high, self.total)

    @property
    def sampling_error(self) -> float | None:
        """The standard error of `total`, at most, if it was sampled; None if it is exact."""
        if not self.ads:
            return None
        offers = self._matrix.offers(self.ads, self._signals)
        errors = self._matrix.forecast().sampling_error(self._visitor, offers)
        if errors is None:
            return None
        rows, ads = self._matrix.cells(self.ads)
        return float(errors[rows, ads] @ self._bids[ads])

    @property
    def notices(self) -> tuple[str, ...]:
        """What a reader should know: unseen labels, new ads, why a slate is short."""
        notices = [*self._notices, *(self._reasons(self) if self._reasons else ())]
        if self.ads:
            notices += unknown_signals(self._matrix.forecaster.signals, self._signals)
        notices += self._matrix.caveats(self.ads)
        if (error := self.sampling_error) is not None:
            notices.append(
                "Too many features are unknown for an exact sum, so the answer is sampled, "
                f"with a standard error of {money(error)}."
            )
        return tuple(notices)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """`table` as a dict an ad."""
        if not self.ads:
            return []
        return self._matrix.table(self.ads, self._visitor, self._signals, self._bids)

    @property
    def table(self) -> pd.DataFrame:
        """A row an ad: its placement, its chance of reaching each stage, and its revenue."""
        import pandas as pd

        stages = self._matrix.forecaster.stages
        return pd.DataFrame(self.rows, columns=["ad", "placement", *stages, "revenue"])

    def to_dict(self, *, interval: bool = True) -> dict[str, Any]:
        """The slate as plain data. The interval is by far the slowest part."""
        return {
            "ads": list(self.ads),
            "total": self.total,
            "interval": list(self.interval) if interval and self.interval else None,
            "table": self.rows,
            "propensities": list(self.propensities),
            "explored": self.explored,
            "sampling_error": self.sampling_error,
            "notices": list(self.notices),
        }

    @property
    def headline(self) -> str:
        """The total, its interval and what was given, in one line."""
        line = f"{money(self.total)} per request"
        if self.ads and self.interval:
            line += f" (90%: {money(self.interval[0])} to {money(self.interval[1])})"
        known = [f"{name}={value}" for name, value in self.given.items() if value is not None]
        return f"{line}, given {', '.join(known)}" if known else line

    def __str__(self) -> str:
        table = text_table(*self._cells_as_text(), left=2) if self.ads else "No ads."
        return f"{table}\n{self.headline}"

    def __repr__(self) -> str:
        return f"Slate(ads={self.ads!r}, total={self.total!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Slate) and (self.ads, self.total) == (other.ads, other.total)

    def __hash__(self) -> int:
        return hash((self.ads, self.total))

    def _repr_html_(self) -> str:
        caption = " ".join((f"{self.headline}.", *self.notices))
        return html_table(*self._cells_as_text(), left=2, caption=caption)

    def _cells_as_text(self) -> tuple[list[str], list[list[str]]]:
        stages = self._matrix.forecaster.stages
        return ["placement", "ad", *stages, "revenue"], [
            [row["placement"], row["ad"], *(percent(row[s]) for s in stages), money(row["revenue"])]
            for row in self.rows
        ]


class Slates(msgspec.Struct, frozen=True, eq=False):
    """A slate a visitor. `ads` is [visitor, position]: indexes into `names`, or −1 if unused.

    `explored` and `propensities` (NaN if unused) are None unless the policy explores.
    `offer_rows` gives each shown ad's row in the table of offers, if there was one, or −1.
    """

    names: tuple[str, ...]
    ads: Ints
    totals: Floats
    notices: tuple[str, ...]
    explored: Bools | None = None
    propensities: Floats | None = None
    offer_rows: Ints | None = None
    _codes: Floats | None = None  # of the table of offers, [row, signal]

    @property
    def signals(self) -> Floats | None:
        """Codes of the shown ads' signals, [visitor, position, signal]; None with no offers."""
        if self.offer_rows is None or self._codes is None:
            return None
        codes, used = np.full((*self.ads.shape, self._codes.shape[1]), np.nan), self.ads >= 0
        codes[used] = self._codes[self.offer_rows[used]]
        return codes

    def __len__(self) -> int:
        return len(self.totals)

    def __repr__(self) -> str:
        return f"Slates({len(self):,} visitors)"

    def __str__(self) -> str:
        return f"{len(self):,} visitors, {money(self.to_dict()['mean_total'])} per request"

    def to_dict(self) -> dict[str, Any]:
        """A summary as plain data."""
        mean = float(self.totals.mean()) if len(self) else 0.0
        return {"visitors": len(self), "mean_total": mean, "notices": list(self.notices)}

    def to_frame(self) -> pl.DataFrame:
        """Columns ad_1 to ad_K (null if unused) and total; then any propensities."""
        import polars as pl

        names = pl.Series([*self.names, None], dtype=pl.String)  # Index −1 is the null.
        columns = {f"ad_{k}": names.gather(ads) for k, ads in enumerate(self.ads.T, 1)}
        columns["total"] = pl.Series(self.totals)
        if self.propensities is not None:
            for k, chances in enumerate(self.propensities.T, 1):
                columns[f"propensity_{k}"] = pl.Series(chances, nan_to_null=True)
            columns["explored"] = pl.Series(self.explored)
        return pl.DataFrame(columns)
