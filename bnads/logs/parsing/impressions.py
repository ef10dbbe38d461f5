"""The first pass: each file's rows, checked one by one and given types.

Columns of the result: `source` and `nth` (the row's rank in its file and day), `key` and `click`
(hashes to join on), `alone` (of no request), `day`, `time`, `ad`, `position`, `ad_count`,
`impressions`, `revenue`, `stated:<stage>` (null where blank), `waiting:<stage>`, `when:<stage>`
and `raw:<column>`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

import polars as pl

from bnads.logs.parsing.files import File, Settings
from bnads.logs.parsing.placements import Positions, read_placements, split_means
from bnads.logs.parsing.shards import Shards
from bnads.logs.parsing.stages import read_count, read_money, read_stage
from bnads.logs.tables.batches import Batch
from bnads.logs.tables.labels import folded
from bnads.logs.tables.table import ROW
from bnads.logs.tables.times import INSTANT


@dataclass
class FileReport:
    """What one file held, besides its rows."""

    rows: int = 0
    notes: Counter[str] = field(default_factory=Counter)
    positions: Positions = field(default_factory=Positions)
    per_day: Counter[date | None] = field(default_factory=Counter)
    latest: list[datetime] = field(default_factory=list)  # each batch's last times
    counted: bool = False  # whether some row stands for more than one impression
    shown: set[str] = field(default_factory=set)  # the ads that have impressions, folded


@dataclass(frozen=True)
class FirstPass:
    """Reads a file into the shards."""

    settings: Settings
    stages: tuple[str, ...]
    carried: Mapping[str, str]  # key -> name of the other columns that later passes need
    shards: Shards
    joined: bool  # whether outcomes will be joined on `click`
    whole: bool  # whether to keep what only evaluation needs

    def __call__(self, numbered: tuple[int, File]) -> FileReport:
        source, file = numbered
        report = FileReport()
        self.shards.deal("rows", str(source), self._frames(source, file, report), by=["key"])
        return report

    def _frames(self, source: int, file: File, report: FileReport) -> Iterator[pl.DataFrame]:
        others = {self.carried[k]: i[0] for k, i in file.others().items() if k in self.carried}
        for batch in self.settings.batches(file, "ad", report.notes):
            report.rows += batch.frame.height
            rows = pl.DataFrame(
                {
                    **self._keys(batch, source),
                    **read_placements(batch, report.positions),
                    **self._measures(batch),
                    **self._times(batch),
                    **self._labels(batch, others),
                }
            )
            rows = self._known(split_means(rows), report)
            report.counted |= (rows["impressions"] > 1).any()
            shown = rows["ad"].filter(rows["impressions"] > 0).unique()
            report.shown.update(folded(shown.cast(pl.String)))
            report.latest += self._latest(rows)
            if rows.height:
                yield _ranked(rows, source, report.per_day)

    def _labels(self, batch: Batch, others: Mapping[str, int]) -> dict[str, pl.Series]:
        labels = {f"raw:{name}": batch.labels(column) for name, column in others.items()}
        labels["ad"] = batch.names("ad")
        return {name: self.shards.stored(name, column) for name, column in labels.items()}

    def _keys(self, batch: Batch, source: int) -> dict[str, Any]:
        ids = {role: batch.ids(role) for role in ("request", "click_id") if role in batch}
        key = batch.frame[ROW].hash(source + 1)  # A row with no id is a request of its own.
        for role in reversed(ids):
            key = hashed(ids[role]).fill_null(key)
        alone = ids["request"].is_null() if "request" in ids else True
        columns: dict[str, Any] = {"key": key, "alone": alone}
        if self.joined and "click_id" in ids:
            columns["click"] = hashed(ids["click_id"])
        if ids:
            columns["tag"] = _tag(next(iter(ids.values())))
        if self.whole:
            columns |= {role: batch.ids(role) for role in ("request", "user") if role in batch}
        return columns

    def _measures(self, batch: Batch) -> dict[str, Any]:
        columns: dict[str, Any] = {"impressions": 1.0, "revenue": 0.0}
        if "impressions" in batch:
            columns["impressions"] = read_count(batch, "impressions")
        if "revenue" in batch:
            columns["revenue"] = read_money(batch, "revenue").fill_null(0)
        if "propensity" in batch:
            chance = batch.numbers("propensity")
            wrong = (chance <= 0) | (chance > 1)
            batch.refuse(
                wrong, "propensity", "is not a propensity, which is above 0 and at most 1."
            )
            if self.whole:
                columns["propensity"] = chance
        for stage in self.stages:
            stated: Any = 0.0
            waiting: Any = 0.0
            if stage in batch:
                stated, waiting = read_stage(batch, stage, counted="impressions" in batch)
            if f"{stage}_pending" in batch:
                waiting = read_count(batch, f"{stage}_pending")
            columns |= {f"stated:{stage}": stated, f"waiting:{stage}": waiting}
        return columns

    def _times(self, batch: Batch) -> dict[str, Any]:
        if "time" not in batch:
            return {"time": pl.repeat(None, batch.frame.height, dtype=INSTANT, eager=True)}
        time = self.settings.times(batch)
        timed = [stage for stage in self.stages if f"{stage}_time" in batch]
        return {"time": time, **{f"when:{stage}": batch.times(f"{stage}_time") for stage in timed}}

    def _latest(self, rows: pl.DataFrame) -> list[datetime]:
        times = pl.col(INSTANT)
        known = times.filter(times < self.settings.before) if self.settings.before else times
        return [time for time in rows.select(known.max()).row(0) if time]

    def _known(self, rows: pl.DataFrame, report: FileReport) -> pl.DataFrame:
        if self.settings.before is None:
            return rows
        known = rows.filter(pl.col("time") < self.settings.before)
        report.notes["Left out as shown after --as-of"] += rows.height - known.height
        return known


def hashed(ids: pl.Series) -> pl.Series:
    """Ids as 64-bit hashes, which hold within one run. A null stays null."""
    return ids.hash().set(ids.is_null(), None) if ids.has_nulls() else ids.hash()


def _tag(ids: pl.Series) -> pl.Series:
    """The ends of ids as numbers, which hold from one release of Polars to the next."""
    return ids.str.tail(8).str.pad_start(8).cast(pl.Binary).bin.reinterpret(dtype=pl.UInt64)


def _ranked(rows: pl.DataFrame, source: int, per_day: Counter[date | None]) -> pl.DataFrame:
    """Number each day's rows on from the batch before."""
    rows = rows.with_columns(day=pl.col("time").dt.date(), source=pl.lit(source, pl.UInt32))
    sizes = dict(rows["day"].value_counts().iter_rows())
    days = pl.Series(list(sizes), dtype=pl.Date)
    before = pl.col("day").replace_strict(
        days, pl.Series([per_day[day] for day in sizes], dtype=pl.UInt32)
    )
    per_day.update(sizes)
    return rows.with_columns(nth=pl.int_range(pl.len(), dtype=pl.UInt32).over("day") + before)
