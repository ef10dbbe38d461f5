"""History: all that learning needs of a log, in a form that adds across files and days."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec
import polars as pl

from bnads.core.errors import ModelFileError
from bnads.logs.cells import cell_schema, tally
from bnads.logs.delays import merge_delays
from bnads.logs.held import cells_shared, has_ids, sample_shared
from bnads.logs.layout import FeatureSpec, Layout
from bnads.logs.manifest import merge_entries, stated_totals
from bnads.logs.summary import Summary

if TYPE_CHECKING:
    from bnads.logs.rows import Rows

_HEADER = "counts.json"
_FRAMES = ("cells", "delays", "manifest")


@dataclass(frozen=True, eq=False)
class History:
    """A log, counted by day, ad, placement and features.

    `cells` is sorted, and has `day` (null if unknown), `ad`, `ad_count`, `position`, `x:<feature>`
    and `unattributed:<stage>`; then `impressions`, `yes:<stage>`, `pending:<stage>` and `revenue`.
    A stage
    was reached by the yes of the stage before. `delays` and `manifest` have modules of their own.
    """

    layout: Layout
    cells: pl.DataFrame
    delays: pl.DataFrame
    manifest: pl.DataFrame
    summary: Summary

    @property
    def totals(self) -> dict[str, int | float]:
        """Impressions and each stage's events, as the log states them."""
        return stated_totals(self.manifest, self.layout.stages)

    @classmethod
    def empty(cls, stages: Iterable[str], features: Iterable[FeatureSpec] = ()) -> History:
        """No rows yet, for a network that an expert wrote."""
        layout = Layout(tuple(stages), tuple(features))
        manifest = merge_entries([], layout.stages)
        summary = Summary(totals=stated_totals(manifest, layout.stages))
        return cls(layout, tally([], layout), merge_delays([]), manifest, summary)

    def holds(self, rows: Rows) -> bool:
        """Whether some of these rows, read with this layout, were counted here."""
        theirs = rows.manifest()
        same = ["day", "rows", "digest", "outcomes"]
        return (
            theirs.join(self.manifest, on=same, nulls_equal=True).height > 0
            or (_told_apart(rows) and sample_shared(self.manifest, rows.frame))
            or cells_shared(self.cells, self.manifest, rows.frame, theirs, self.layout)
        )

    def to_members(self) -> dict[str, bytes]:
        """The counts as named members of a model file."""
        members = {_HEADER: msgspec.json.encode((self.layout, self.summary))}
        for name in _FRAMES:
            buffer = io.BytesIO()
            getattr(self, name).write_parquet(buffer, compression_level=1, statistics=False)
            members[f"{name}.parquet"] = buffer.getvalue()
        return members

    @classmethod
    def from_members(cls, members: Mapping[str, bytes]) -> History:
        """The counts that `to_members` wrote."""
        try:
            layout, summary = msgspec.json.decode(members[_HEADER], type=tuple[Layout, Summary])
            cells, delays, manifest = (
                pl.read_parquet(members[f"{name}.parquet"]) for name in _FRAMES
            )
            keys, sums = cell_schema(layout)
            cells = cells.select(*keys, *sums)
        except (KeyError, OSError, msgspec.MsgspecError, pl.exceptions.PolarsError) as error:
            raise ModelFileError("The model's counts are damaged. Fit it again.") from error
        return cls(layout, cells, delays, manifest, summary)


def _told_apart(rows: Rows) -> bool:
    """Whether rows have ids, or times of day, so that two alike are the same row."""
    return has_ids(rows.layout) or (rows.frame["time"].dt.hour() > 0).any()
