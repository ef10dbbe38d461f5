"""What `effect` answers with."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import msgspec

from bnads.core.text import money, percent
from bnads.evaluation.sections import Interval, Section, Sectioned, shown, span, to_pandas

if TYPE_CHECKING:
    import pandas as pd


class SegmentEffect(msgspec.Struct, frozen=True):
    """The change per request, for some visitors. `clicks` is of the funnel's first stage."""

    segment: str
    share: float | None  # of the visitors in question
    clicks: float
    clicks_interval: Interval | None
    naive_clicks: float | None  # None where the log lacks the rows to compare
    revenue: float
    revenue_interval: Interval | None
    naive_revenue: float | None


class Effect(Sectioned, frozen=True):
    """What a change does, overall and for each label of the feature `by`. Intervals are 90%."""

    change: str  # in words
    stage: str
    overall: SegmentEffect
    by: str | None
    segments: tuple[SegmentEffect, ...]
    notices: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """A row for all visitors, and then one a segment."""
        return to_pandas((self.overall, *self.segments))

    def sections(self) -> Iterator[Section]:
        overall = self.overall
        yield Section(
            f"{self.change} changes the {self.stage} rate by {_points(overall.clicks)} points and "
            f"revenue by {money(overall.revenue)} per request."
        )
        rows = [
            (
                row.segment,
                shown(row.share, percent),
                *_cells(row.clicks, row.clicks_interval, row.naive_clicks, _points),
                *_cells(row.revenue, row.revenue_interval, row.naive_revenue, money),
            )
            for row in (overall, *self.segments)
        ]
        header = (self.by or "", "visitors", self.stage, "90%", "naive", "revenue", "90%", "naive")
        yield Section("Effects, beside the naive differences of the log's own rates:", header, rows)


def _points(share: float) -> str:
    return percent(share).removesuffix("%")


def _cells(
    value: float, interval: Interval | None, naive: float | None, style: Callable[[float], str]
) -> tuple[str, str, str]:
    return style(value), span(interval, style), shown(naive, style)
