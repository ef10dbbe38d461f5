"""A checked log held row by row, for evaluation and the challengers."""

from dataclasses import dataclass

import polars as pl

from bnads.core.arrays import Bools
from bnads.logs.counts import Counts, tally
from bnads.logs.layout import Layout
from bnads.logs.summary import Summary


@dataclass(frozen=True, eq=False)
class Rows:
    """The cells' columns, plus `request`, `user`, `time`, `propensity` and `raw:<column>`."""

    layout: Layout
    frame: pl.DataFrame
    summary: Summary

    def count(self, mask: Bools | pl.Series | None = None) -> Counts:
        """Counts of these rows, or of those where `mask` is true."""
        cells = tally(self.frame if mask is None else self.frame.filter(mask), self.layout)
        totals = {"impressions": int(cells["impressions"].sum())}
        totals |= {s: int(cells[f"yes:{s}"].sum()) for s in self.layout.stages}
        return Counts(self.layout, cells, Summary(totals=dict(totals)))
