"""Counts: all that learning needs of a log, in a form that adds across files and days."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec
import polars as pl

from bnads.logs.layout import FeatureSpec, Layout
from bnads.logs.summary import Summary

if TYPE_CHECKING:
    from bnads.logs.rows import Rows


def tally(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Add up rows into cells."""
    keys = ["day", "ad", "ad_count", "position", *(f"x:{f.name}" for f in layout.features)]
    keys += [f"loose:{s}" for s in layout.stages]
    sums = ["impressions", *(f"{k}:{s}" for k in ("yes", "pending") for s in layout.stages)]
    return frame.group_by(keys).agg(pl.col(*sums, "revenue").sum()).sort(keys)


@dataclass(frozen=True, eq=False)
class Counts:
    """A log, counted by day, ad, placement and features."""

    layout: Layout
    cells: pl.DataFrame
    summary: Summary

    @property
    def totals(self) -> dict[str, int | float]:
        """Impressions and each stage's events, as the log states them."""
        return dict(self.summary.totals)

    @classmethod
    def empty(cls, stages: Iterable[str], features: Iterable[FeatureSpec] = ()) -> Counts:
        """No rows yet, for a network that an expert wrote."""
        layout = Layout(tuple(stages), tuple(features))
        schema = {"day": pl.Date, "ad": pl.String, "ad_count": pl.Int16, "position": pl.Int16}
        schema |= {f"x:{f.name}": pl.String for f in layout.features}
        schema |= {f"loose:{s}": pl.Boolean for s in layout.stages}
        schema |= {f"{k}:{s}": pl.Float64 for k in ("yes", "pending") for s in layout.stages}
        schema |= {"impressions": pl.Float64, "revenue": pl.Float64}
        totals: dict[str, int | float] = dict.fromkeys(("impressions", *layout.stages), 0)
        return cls(layout, tally(pl.DataFrame(schema=schema), layout), Summary(totals=totals))

    def holds(self, rows: Rows) -> bool:
        """Whether some of these rows were counted here."""
        return rows.count().totals == self.totals

    def to_members(self) -> dict[str, bytes]:
        """The counts as named members of a model file."""
        cells = io.BytesIO()
        self.cells.write_parquet(cells)
        header = msgspec.json.encode((self.layout, self.summary))
        return {"counts.json": header, "cells.parquet": cells.getvalue()}

    @classmethod
    def from_members(cls, members: Mapping[str, bytes]) -> Counts:
        """The counts that `to_members` wrote."""
        layout, summary = msgspec.json.decode(members["counts.json"], type=tuple[Layout, Summary])
        return cls(layout, pl.read_parquet(members["cells.parquet"]), summary)
