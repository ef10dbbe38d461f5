"""A checked log kept row by row, for evaluation and the challengers."""

from dataclasses import dataclass, replace
from datetime import datetime

import polars as pl
from msgspec import structs

from bnads.core.arrays import Bools
from bnads.logs.delays import count_delays
from bnads.logs.history import History
from bnads.logs.layout import Layout
from bnads.logs.manifest import entries, merge_entries, stated_totals
from bnads.logs.requests import merge_rows
from bnads.logs.summary import Summary
from bnads.logs.tables.times import INSTANT


@dataclass(frozen=True, eq=False)
class Rows:
    """A log in its own order, a row for each of its rows that has impressions.

    `frame` has the columns of `History.rows`, with no label masked. But `request` is the log's own
    id, and the number that a request's rows share is `request_index`. It also has `user`, `time`
    and `propensity` (null if the log has none); `raw:<column>`, unbinned, for each column that
    plays no role; and `event:<kind>` for each outcome that is no stage. The rest serve `count`.
    """

    layout: Layout
    frame: pl.DataFrame
    summary: Summary
    horizon: datetime | None = None  # the time up to which outcomes are known

    def count(self, mask: Bools | pl.Series | None = None) -> History:
        """The history of these rows, or of those where `mask` is true."""
        part = self if mask is None else replace(self, frame=self.frame.filter(mask))
        stages, manifest = self.layout.stages, part.manifest()
        summary = structs.replace(
            self.summary, rows=part.frame.height, totals=stated_totals(manifest, stages)
        )
        rows = merge_rows([part.frame.with_columns(request="request_index")], self.layout)
        return History(self.layout, rows, count_delays(part.frame, stages), manifest, summary)

    def manifest(self) -> pl.DataFrame:
        """What identifies these rows, by file and day."""
        manifest = merge_entries([entries(self.frame, self.layout.stages)], self.layout.stages)
        return manifest.with_columns(horizon=pl.lit(self.horizon, INSTANT))
