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

from bnads.logs import ledger
from bnads.logs.cells import check_ads, tally
from bnads.logs.delays import count_delays
from bnads.logs.features.labelling import label_feature
from bnads.logs.features.profile import Profile, depth_reached, profile_columns
from bnads.logs.layout import Blanks, Layout
from bnads.logs.outcomes.events import Fates
from bnads.logs.outcomes.joining import apply_events, join_events, other_events
from bnads.logs.outcomes.loose import ad_totals, spread_loose
from bnads.logs.placements import group_requests
from bnads.logs.shards import Shards
from bnads.logs.stages import count_blanks, settle_funnel
from bnads.logs.tables.labels import by_value, spelt_once
from bnads.logs.workers import in_threads


Total = TypeVar("Total", Blanks, Profile)


def added(first: dict[str, Total], second: dict[str, Total]) -> dict[str, Total]:
    """Two dicts as one, with the sum wherever both have a key."""
    return first | {
        key: first[key] + total if key in first else total for key, total in second.items()
    }


@dataclass
class Findings:
    """What settling found, in one shard or in all."""

    notes: Counter[str] = field(default_factory=Counter)
    fates: Fates = field(default_factory=Fates)
    blanks: dict[str, Blanks] = field(default_factory=dict)
    requests: Counter[str] = field(default_factory=Counter)  # "all", and those "shared" by rows
    profiles: dict[str, Profile] = field(default_factory=dict)

    def merge(self, other: Findings) -> None:
        """Add another shard's findings to these."""
        self.notes.update(other.notes)
        self.fates.merge(other.fates)
        self.blanks = added(self.blanks, other.blanks)
        self.requests.update(other.requests)
        self.profiles = added(self.profiles, other.profiles)


@dataclass(frozen=True)
class Settling:
    """Sizes each slate, joins the outcomes, and profiles the columns that may be features."""

    shards: Shards
    stages: tuple[str, ...]
    roles: Collection[str]
    from_zero: list[bool]  # by source
    log_size: int  # the largest position, which is the slate's size where nothing else says
    unsized: list[bool]  # by source: whether it has neither requests nor sizes
    before: datetime | None
    other_kinds: Collection[str]  # events that are no stage, to keep as columns
    profiled: Collection[str]

    def __call__(self, shard: int) -> Findings:
        found = Findings()
        rows, events = self.shards.get("rows", shard), self.shards.get("placed", shard)
        self.shards.forget("rows")
        if rows is None:
            if events is not None:
                found.fates.add(events, "orphan")
            return found
        check_ads(rows["ad"].n_unique() // 2)  # Only to refuse early; spellings are merged later.
        rows = self._placed(rows, found)
        found.blanks = {
            s: count_blanks(rows, s, self.stages) for s in self.stages if s in self.roles
        }
        logged = rows.select(depth_reached(self.stages)).to_series()
        if events is not None:
            joined = join_events(rows, events, self.stages, found.fates)
            rows = apply_events(rows, joined, self.stages, self.roles, found.notes)
            rows = rows.with_columns(other_events(joined, self.other_kinds, rows.height))
        if self.profiled:
            # A column leaks even where --as-of or a reversal takes its event away.
            depth = pl.max_horizontal(logged, depth_reached(self.stages))
            found.profiles = profile_columns(rows.with_columns(depth=depth), self.profiled)
        rows = self._as_known(rows, found.notes)
        self.shards.put("settled", shard, rows.drop("key", "click", "lead", strict=False))
        return found

    def _placed(self, rows: pl.DataFrame, found: Findings) -> pl.DataFrame:
        shifted, unsized = (
            pl.Series(f).gather(rows["source"]) for f in (self.from_zero, self.unsized)
        )
        found.notes["Rows whose positions count from 0, read as from 1"] += int(shifted.sum())
        size = (
            pl.when(unsized).then(pl.col("ad_count").fill_null(self.log_size)).otherwise("ad_count")
        )
        rows = rows.with_columns(pl.col("position") + shifted.cast(pl.Int16), ad_count=size)
        if "request" in self.roles:
            placed = "position" in self.roles or "placement" in self.roles
            rows = group_requests(rows, placed=placed, notes=found.notes)
        else:
            rows = rows.with_columns(
                pl.col("ad_count").fill_null(self.log_size), lead=pl.int_range(pl.len())
            )
        sizes = np.bincount(rows["lead"].to_numpy())
        found.requests.update(all=np.count_nonzero(sizes), shared=np.count_nonzero(sizes > 1))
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
    """The counts of one shard."""

    cells: pl.DataFrame
    delays: pl.DataFrame
    entries: pl.DataFrame
    notes: Counter[str]


@dataclass(frozen=True)
class Counting:
    """Labels a shard's rows by a layout, and counts those that no earlier fit holds."""

    shards: Shards
    layout: Layout
    pending: Collection[str]  # stages in which a blank is pending
    held: pl.DataFrame = field(default_factory=ledger.nothing_held)
    shares: pl.DataFrame | None = None  # of outcomes given by ad alone

    def rows(self, shard: int, notes: Counter[str]) -> pl.DataFrame | None:
        """The shard's rows with the columns of cells, and `new`: whether each is to be counted."""
        rows = self.shards.get("settled", shard)
        if rows is None:
            return None
        stages = self.layout.stages
        labels = in_threads(partial(label_feature, rows), self.layout.features)
        rows = rows.with_columns(
            *labels,
            *(pl.lit(False).alias(f"loose:{stage}") for stage in stages),
            ad=by_value(rows["ad"], spelt_once),
            new=rows["nth"] >= ledger.held_rows(rows, self.held) if self.held.height else True,
        )
        rows = ledger.fingerprint(settle_funnel(rows, stages, self.pending, notes), self.layout)
        return rows if self.shares is None else spread_loose(rows, self.shares, stages)

    def prefixes(self, known: pl.DataFrame, shard: int) -> pl.DataFrame | None:
        """Digests to compare with the ledger of an earlier fit."""
        rows = self.rows(shard, Counter())
        return None if rows is None else ledger.prefix_digests(rows, known, self.held)

    def ad_totals(self, shard: int) -> pl.DataFrame | None:
        """Each ad's new rows, over which to spread outcomes that have no id."""
        rows = self.rows(shard, Counter())
        return None if rows is None else ad_totals(rows.filter("new"), self.layout.stages)

    def __call__(self, shard: int) -> Part | None:
        notes: Counter[str] = Counter()
        rows, stages = self.rows(shard, notes), self.layout.stages
        if rows is None:
            return None
        entries = ledger.entries(rows, stages, rows["new"] if self.held.height else True)
        rows = rows.filter("new")
        return Part(tally(rows, self.layout), count_delays(rows, stages), entries, notes)
