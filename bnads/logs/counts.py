"""Counts: all that learning needs of a log, in a form that adds across files and days."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec
import polars as pl

from bnads.core.errors import ModelFileError
from bnads.logs.cells import cell_schema, tally
from bnads.logs.delays import count_delays
from bnads.logs.layout import FeatureSpec, Layout
from bnads.logs.ledger import empty_ledger, stated_totals
from bnads.logs.summary import Summary

if TYPE_CHECKING:
    from bnads.logs.rows import Rows

_HEADER = "counts.json"
_FRAMES = ("cells", "delays", "ledger")


@dataclass(frozen=True, eq=False)
class Counts:
    """A log, counted by day, ad, placement and features.

    `cells` is sorted, and has `day` (null if unknown), `ad`, `ad_count`, `position`, `x:<feature>`
    and `loose:<stage>`; then `impressions`, `yes:<stage>`, `pending:<stage>` and `revenue`. A stage
    was reached by the yes of the stage before. `delays` and `ledger` have modules of their own.
    """

    layout: Layout
    cells: pl.DataFrame
    delays: pl.DataFrame
    ledger: pl.DataFrame
    summary: Summary

    @property
    def totals(self) -> dict[str, int | float]:
        """Impressions and each stage's events, as the log states them."""
        return stated_totals(self.ledger, self.layout.stages)

    @classmethod
    def empty(cls, stages: Iterable[str], features: Iterable[FeatureSpec] = ()) -> Counts:
        """No rows yet, for a network that an expert wrote."""
        layout = Layout(tuple(stages), tuple(features))
        ledger = empty_ledger(layout.stages)
        summary = Summary(totals=stated_totals(ledger, layout.stages))
        return cls(layout, tally([], layout), count_delays(pl.DataFrame(), ()), ledger, summary)

    def holds(self, rows: Rows) -> bool:
        """Whether some of these rows, read with this layout, were counted here.

        They were if, on some day, the cells of either are all among those of the other.
        """
        theirs = rows.ledger()
        span = [pl.min("first"), pl.max("last")]
        days = self.ledger.group_by("day").agg(span).join(
            theirs.group_by("day").agg(span), on="day", nulls_equal=True
        )  # fmt: skip
        apart = (pl.col("first") > pl.col("last_right")) | (pl.col("last") < pl.col("first_right"))
        days = days.filter(~apart.fill_null(False)).select("day")
        if days.is_empty():
            return False
        if theirs.join(
            self.ledger, on=["day", "rows", "digest", "outcomes"], nulls_equal=True
        ).height:
            return True
        own, other = (
            f.join(days, on="day", how="semi", nulls_equal=True) for f in (self.cells, rows.frame)
        )
        return _one_within_other(own, other, self.layout)

    def to_members(self) -> dict[str, bytes]:
        """The counts as named members of a model file."""
        members = {_HEADER: msgspec.json.encode((self.layout, self.summary))}
        for name in _FRAMES:
            buffer = io.BytesIO()
            getattr(self, name).write_parquet(buffer, compression_level=1, statistics=False)
            members[f"{name}.parquet"] = buffer.getvalue()
        return members

    @classmethod
    def from_members(cls, members: Mapping[str, bytes]) -> Counts:
        """The counts that `to_members` wrote."""
        try:
            layout, summary = msgspec.json.decode(members[_HEADER], type=tuple[Layout, Summary])
            cells, delays, ledger = (
                pl.read_parquet(members[f"{name}.parquet"]) for name in _FRAMES
            )
            keys, sums = cell_schema(layout)
            cells = cells.select(*keys, *sums)
        except (KeyError, OSError, msgspec.MsgspecError, pl.exceptions.PolarsError) as error:
            raise ModelFileError("The model's counts are damaged. Fit it again.") from error
        return cls(layout, cells, delays, ledger, summary)


def _one_within_other(own: pl.DataFrame, other: pl.DataFrame, layout: Layout) -> bool:
    """Whether, on some day, one frame has no more impressions than the other in every cell."""
    sides = [own, other.with_columns(-pl.col("impressions"))]
    both = tally([side.with_columns(pl.col("^loose:.*$") & False) for side in sides], layout)
    surplus = pl.col("impressions")
    days = both.group_by("day").agg(within=(surplus > -1e-6).all() | (surplus < 1e-6).all())
    return days["within"].any()
