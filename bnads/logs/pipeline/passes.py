"""The passes over a log's shards that follow reading it. A worker runs each on one shard."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl

from bnads.core.threads import in_threads
from bnads.logs.delays import count_delays
from bnads.logs.features.labelling import code_signal, label_feature
from bnads.logs.features.profile import Profile, depth_reached, profile_columns
from bnads.logs.ingested import ingested_rows, run_digests
from bnads.logs.layout import Blanks, Layout
from bnads.logs.manifest import entries, fingerprint
from bnads.logs.outcomes.joining import apply_events, imply_events, join_events, other_events
from bnads.logs.outcomes.statistics import ORPHAN, JoinStatistics
from bnads.logs.outcomes.statuses import PaidStages
from bnads.logs.outcomes.unattributed import ad_totals, spread_unattributed
from bnads.logs.parsing.placements import Numbering, group_requests
from bnads.logs.parsing.shards import Shards
from bnads.logs.parsing.stages import complete_funnel, count_blanks
from bnads.logs.pipeline.repeats import find_repeats
from bnads.logs.requests import compact_rows
from bnads.logs.tables.labels import by_value, distinct, folded, spelt_once

Total = TypeVar("Total", Blanks, Profile)


def added(first: dict[str, Total], second: dict[str, Total]) -> dict[str, Total]:
    """Two dicts as one, with the sum wherever both have a key."""
    return first | {
        key: first[key] + total if key in first else total for key, total in second.items()
    }


@dataclass
class Findings:
    """What a pass found, in one shard or in all."""

    notes: Counter[str] = field(default_factory=Counter)
    joins: JoinStatistics = field(default_factory=JoinStatistics)
    blanks: dict[str, Blanks] = field(default_factory=dict)
    profiles: dict[str, Profile] = field(default_factory=dict)
    requests: int = 0
    shared_requests: int = 0  # those with more than one row
    impressions: float = 0
    ad_rows: Counter[str] = field(default_factory=Counter)

    def merge(self, other: Findings) -> None:
        """Add another shard's findings to these."""
        self.notes += other.notes
        self.joins += other.joins
        self.blanks = added(self.blanks, other.blanks)
        self.profiles = added(self.profiles, other.profiles)
        self.requests += other.requests
        self.shared_requests += other.shared_requests
        self.impressions += other.impressions
        self.ad_rows.update(other.ad_rows)


@dataclass(frozen=True)
class Joining:
    """Sizes each slate, joins the outcomes, and profiles the columns that may be features."""

    shards: Shards
    stages: tuple[str, ...]
    roles: Collection[str]
    numbering: Numbering
    before: datetime | None
    paid: PaidStages
    other_kinds: Collection[str]  # events that are no stage, to keep as columns
    profiled: Collection[str]

    def __call__(self, shard: int) -> Findings:
        found = Findings()
        rows, events = self.shards.get("rows", shard), self.shards.get("placed", shard)
        self.shards.forget("rows")
        if rows is None:
            if events is not None:
                found.joins.add(events, ORPHAN)
            return found
        rows = self.numbering.apply(rows, found.notes)
        rows = rows.with_columns(
            repeat=find_repeats(rows, self.roles, depth_reached(self.stages), found.notes)
        )
        repeats = rows.filter("repeat")  # Never counted, but the manifest knows each file whole.
        rows = self._grouped(rows.filter(~pl.col("repeat")), found)
        logged = [stage for stage in self.stages if stage in self.roles]
        found.blanks = {stage: count_blanks(rows, stage, self.stages) for stage in logged}
        depth = rows.select(depth_reached(self.stages)).to_series()
        if events is not None:
            joined = join_events(rows, events, self.stages, self.paid, found.joins)
            rows = apply_events(rows, joined, self.stages)
            rows = imply_events(rows, joined, self.stages, logged, found.notes)
            rows = rows.with_columns(other_events(joined, self.other_kinds, rows.height))
        if self.profiled:
            # A column leaks even where --as-of or a reversal takes its event away.
            deepest = pl.max_horizontal(depth, depth_reached(self.stages))
            found.profiles = profile_columns(
                rows.with_columns(depth=deepest), self.profiled, len(self.stages)
            )
            ads = distinct(rows["ad"])
            for ad, count in zip(folded(ads.values), np.bincount(ads.codes).tolist(), strict=True):
                found.ad_rows[ad] += count
        if repeats.height:
            rows = pl.concat([rows, repeats], how="diagonal")
        rows = self._as_known(rows, found.notes)
        self.shards.put("joined", shard, rows.drop("key", "click", "alone", "lead", strict=False))
        return found

    def _grouped(self, rows: pl.DataFrame, found: Findings) -> pl.DataFrame:
        if "request" in self.roles:
            placed = "position" in self.roles or "placement" in self.roles
            rows = group_requests(rows, placed=placed, notes=found.notes)
        else:
            rows = rows.with_columns(
                lead=pl.int_range(pl.len()), request_index=pl.lit(None, pl.Int64)
            )
        sizes = np.bincount(rows["lead"].to_numpy())
        found.requests, found.shared_requests = int((sizes > 0).sum()), int((sizes > 1).sum())
        found.impressions = float(rows["impressions"].sum())
        return rows

    def _as_known(self, rows: pl.DataFrame, notes: Counter[str]) -> pl.DataFrame:
        """Take back what the log's own columns date after --as-of, and all that followed it."""
        late = pl.repeat(False, rows.height, eager=True)
        for stage in self.stages if self.before else ():
            stated = pl.col(f"stated:{stage}")
            if f"when:{stage}" in rows:
                late |= (rows[f"when:{stage}"] >= self.before).fill_null(False)
            undone = late & (rows[f"stated:{stage}"] > 0).fill_null(False)
            notes[f"Events of {stage} left out as dated after --as-of"] += int(undone.sum())
            rows = rows.with_columns(
                pl.when(late).then(0.0).otherwise(stated).alias(f"stated:{stage}"),
                revenue=pl.when(undone).then(0.0).otherwise("revenue"),
            )
        return rows


@dataclass(frozen=True)
class Part:
    """The counts of one shard, or of all."""

    rows: list[pl.DataFrame]  # to be merged
    delays: pl.DataFrame
    manifest: pl.DataFrame
    found: Findings


@dataclass(frozen=True)
class Counting:
    """Labels a shard's rows by a layout, and counts those that no earlier fit holds."""

    shards: Shards
    layout: Layout
    pending: Collection[str]  # stages in which a blank is pending
    shown: Collection[str]  # the ads that have impressions, folded
    ingested: pl.DataFrame
    fold: bool  # whether the log is known to be too large to keep its requests
    shares: pl.DataFrame | None = None  # of outcomes given by ad alone

    def rows(self, shard: int, notes: Counter[str]) -> pl.DataFrame | None:
        """The shard's rows with a history's columns, and `new`: whether each is to be counted."""
        rows = self.shards.get("joined", shard)
        if rows is None:
            return None
        stages = self.layout.stages
        labels = in_threads(partial(label_feature, rows), self.layout.features)
        labels += in_threads(partial(code_signal, rows), self.layout.signals)
        ingested = (
            rows["nth"] < ingested_rows(rows, self.ingested) if self.ingested.height else False
        )
        rows = rows.with_columns(
            *labels,
            *(pl.lit(False).alias(f"unattributed:{stage}") for stage in stages),
            ad=by_value(rows["ad"], spelt_once),
            new=~(pl.col("repeat") | ingested),
        )
        rows = fingerprint(
            complete_funnel(rows, stages, self.pending, self.shown, notes), self.layout
        )
        return rows if self.shares is None else spread_unattributed(rows, self.shares, stages)

    def run_digests(self, manifest: pl.DataFrame, shard: int) -> pl.DataFrame | None:
        """Digests to compare with the manifest of an earlier fit."""
        rows = self.rows(shard, Counter())
        return None if rows is None else run_digests(rows, manifest, self.ingested)

    def ad_totals(self, shard: int) -> pl.DataFrame | None:
        """Each ad's new rows, over which to spread outcomes that have no id."""
        rows = self.rows(shard, Counter())
        return None if rows is None else ad_totals(rows.filter("new"), self.layout.stages)

    def __call__(self, shard: int) -> Part | None:
        found, stages = Findings(), self.layout.stages
        if (rows := self.rows(shard, found.notes)) is None:
            return None
        new = rows.filter("new")
        kept = compact_rows([new.rename({"request_index": "request"})], self.layout, fold=self.fold)
        return Part([kept], count_delays(new, stages), entries(rows, stages), found)
