"""History: all that learning needs of a log, in a form that adds across files and days."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import msgspec
import polars as pl

from bnads.core.errors import ModelFileError
from bnads.logs.cells import tally
from bnads.logs.delays import merge_delays
from bnads.logs.ingested import cells_shared, has_ids, sample_shared
from bnads.logs.layout import FeatureSpec, Layout
from bnads.logs.manifest import merge_entries, stated_totals
from bnads.logs.requests import stack_rows
from bnads.logs.summary import Summary

_HEADER = "layout.json"
_FRAMES = ("rows", "delays", "manifest")


class _Rows(Protocol):
    """What recognising a log needs of it."""

    @property
    def frame(self) -> pl.DataFrame: ...

    @property
    def layout(self) -> Layout: ...

    def manifest(self) -> pl.DataFrame: ...


@dataclass(frozen=True, eq=False)
class History:
    """Every log so far.

    `rows` has `day` (null if unknown), `ad`, `ad_count`, `position`, `x:<feature>`,
    `unattributed:<stage>`, `request` and `s:<signal>`; then `impressions`, `yes:<stage>`,
    `pending:<stage>` and `revenue`. A stage was reached by the yes of the stage before. Count rows
    come first, with a null `request`; then requests, numbered from 0, each in order of position.
    Rare labels are masked. `delays` and `manifest` have modules of their own.
    """

    layout: Layout
    rows: pl.DataFrame
    delays: pl.DataFrame
    manifest: pl.DataFrame
    summary: Summary

    @cached_property
    def cells(self) -> pl.DataFrame:
        """The rows added up and sorted, without `request` and the signals."""
        if self.layout.signals or self.rows["request"].count():
            return tally(self.rows, self.layout)
        return self.rows.drop("request")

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
        return cls(layout, stack_rows([], layout), merge_delays([]), manifest, summary)

    def holds(self, rows: _Rows) -> bool:
        """Whether some of these rows, read with this layout, were counted here."""
        theirs, frame = rows.manifest(), rows.frame
        same = ["day", "rows", "digest", "outcomes"]
        # With ids, or times of day, two rows that are alike are the same row.
        told_apart = has_ids(rows.layout) or (frame["time"].dt.hour() > 0).any()
        return (
            theirs.join(self.manifest, on=same, nulls_equal=True).height > 0
            or (told_apart and sample_shared(self.manifest, frame))
            or cells_shared(self.cells, self.manifest, frame, theirs, self.layout)
        )

    def to_members(self) -> dict[str, bytes]:
        """The history as named members of a model file."""
        return dict(self._members)

    @cached_property
    def _members(self) -> Mapping[str, bytes]:
        members = {_HEADER: msgspec.json.encode((self.layout, self.summary))}
        for name in _FRAMES:
            frame, buffer = getattr(self, name).rechunk(), io.BytesIO()
            frame.write_parquet(buffer, compression_level=1, statistics=False)
            members[f"{name}.parquet"] = buffer.getvalue()
        return members

    @classmethod
    def from_members(cls, members: Mapping[str, bytes]) -> History:
        """The history that `to_members` wrote."""
        with reading_history():
            layout, summary = msgspec.json.decode(members[_HEADER], type=tuple[Layout, Summary])
            rows, delays, manifest = (pl.read_parquet(members[f"{n}.parquet"]) for n in _FRAMES)
            rows = rows.select(stack_rows([], layout).columns)
        history = cls(layout, rows, delays, manifest, summary)
        vars(history)["_members"] = dict(members)  # Saving with new bids need not encode it again.
        return history


@contextmanager
def reading_history() -> Iterator[None]:
    """Turn whatever a library says of damaged members into an error with a remedy."""
    try:
        yield
    except (KeyError, OSError, msgspec.MsgspecError, pl.exceptions.PolarsError) as error:
        raise ModelFileError("The model's history is damaged. Fit it again.") from error
