"""Reading an outcome file: each row is an event, with a payment status that may undo it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from difflib import get_close_matches
from enum import IntEnum
from typing import Any

import polars as pl

from bnads.core.errors import InputError, listed
from bnads.core.limits import MAX_EVENT_KINDS, check_limit
from bnads.core.values import MISSING
from bnads.logs.parsing import stages as funnel
from bnads.logs.parsing.files import File, Settings
from bnads.logs.parsing.impressions import hashed
from bnads.logs.parsing.shards import Shards
from bnads.logs.roles import stage_named
from bnads.logs.tables.batches import Batch
from bnads.logs.tables.labels import by_value, distinct, label_keys, words
from bnads.logs.tables.times import INSTANT

JOIN_RESULTS = (
    "used",
    "pending",
    "duplicate",
    "reversed",
    "orphan",
    "not a stage",
    "after --as-of",
)
USED, PENDING, DUPLICATE, REVERSED, ORPHAN, NO_STAGE, TOO_LATE = JOIN_RESULTS


class Status(IntEnum):
    """A payment's statuses in the order that they come, which breaks ties in time."""

    PENDING = 0
    APPROVED = 1
    LOCKED = 2
    UNDONE = 3


_STATUSES = {
    **dict.fromkeys(funnel.PENDING, Status.PENDING.value),
    **dict.fromkeys((*MISSING, *funnel.APPROVED), Status.APPROVED.value),
    **dict.fromkeys(funnel.LOCKED, Status.LOCKED.value),
    **dict.fromkeys(funnel.UNDONE, Status.UNDONE.value),
}
_SCHEMA: dict[str, Any] = {
    "key": pl.UInt64, "click": pl.UInt64, "ad_key": pl.String, "transaction": pl.UInt64,
    "event": pl.String, "status": pl.Int8, "time": INSTANT, "revenue": pl.Float64,
    "count": pl.Float64,
}  # fmt: skip


@dataclass
class JoinStatistics:
    """What became of outcome rows, and of the money on them."""

    rows: Counter[str] = field(default_factory=Counter)
    money: dict[str, float] = field(default_factory=lambda: dict.fromkeys(JOIN_RESULTS, 0.0))

    def add(self, events: pl.DataFrame, result: str | pl.Expr, money: str = "revenue") -> None:
        """Record each event's `result`, and the amount in its column `money`."""
        joins = events.with_columns(result=pl.lit(result) if isinstance(result, str) else result)
        for name, rows, amount in joins.group_by("result").agg(pl.len(), pl.sum(money)).iter_rows():
            self.rows[name] += rows
            self.money[name] += amount

    def __add__(self, other: JoinStatistics) -> JoinStatistics:
        money = {result: self.money[result] + other.money[result] for result in JOIN_RESULTS}
        return JoinStatistics(self.rows + other.rows, money)


@dataclass
class EventsReport:
    """What one outcome file held, besides the events that went to the shards."""

    kinds: Counter[str] = field(default_factory=Counter)  # event -> rows
    joins: JoinStatistics = field(default_factory=JoinStatistics)
    notes: Counter[str] = field(default_factory=Counter)
    latest: list[datetime] = field(default_factory=list)
    unattributed: list[pl.DataFrame] = field(default_factory=list)  # events given by ad, with no id


def join_key(file: File, log_roles: Collection[str], outcomes: Sequence[File]) -> str | None:
    """What a file's events are joined on: "request", "click_id", or None for the ad alone."""
    linked = "request" in log_roles and any(
        {"request", "click_id"} <= o.roles.keys() for o in outcomes
    )
    if "request" in file.roles and "request" in log_roles:
        return "request"
    if "click_id" in file.roles and ("click_id" in log_roles or linked):
        return "click_id"
    for role in ("click_id", "request"):
        if role in file.roles:
            raise InputError(
                f"{file.table.name} is joined on {file.column(role)!r}, but the log has no {role} "
                f"column. Name it with --column {role}=NAME, or pass --ignore {file.column(role)} "
                "to use these outcomes by ad alone."
            )
    if "ad" not in file.roles:
        raise file.lacks("click_id", ", or give it request and ad")
    return None


@dataclass(frozen=True)
class EventsPass:
    """Reads an outcome file into the shards."""

    settings: Settings
    shards: Shards
    columns: dict[str, str]  # the log's roles

    def __call__(self, task: tuple[int, File, str | None]) -> EventsReport:
        number, file, key = task
        stages = set(self.settings.stages)
        if "event" not in file.roles and not file.roles.keys() & stages:
            raise file.lacks("event", ", or add one that holds the stage")
        report = EventsReport()
        frames = self._frames(file, key, report)
        if key is None:
            report.unattributed.extend(frames)
        else:
            self.shards.deal("events", str(number), frames, by=["key", "click"])
        # The service's file for a quiet day may hold nothing but hides.
        if report.kinds and not file.table.sparse and not report.kinds.keys() & stages:
            raise InputError(
                f"{file.table.name}: none of its events ({listed(report.kinds)}) is a stage "
                f"({listed(self.settings.stages)}). List the funnel with --stages A,B."
            )
        return report

    def _frames(self, file: File, key: str | None, report: EventsReport) -> Iterator[pl.DataFrame]:
        before, anchor = self.settings.before, "event" if "event" in file.roles else key or "ad"
        for batch in self.settings.batches(file, anchor, report.notes):
            events = self._events(batch, key)
            report.kinds.update(dict(events["event"].value_counts(sort=True).iter_rows()))
            _check_kinds(len(report.kinds))
            if before:
                report.joins.add(events.filter(pl.col("time") >= before), TOO_LATE)
                events = events.filter(pl.col("time") < before)
            report.latest.extend(events.select(pl.max("time").drop_nulls()).to_series())
            yield events

    def _events(self, batch: Batch, key: str | None) -> pl.DataFrame:
        columns: dict[str, Any] = {"status": Status.APPROVED.value, "count": 1.0}
        for role, name in (("click_id", "click"), ("transaction", "transaction")):
            if role in batch:
                columns[name] = hashed(batch.ids(role))
        if key == "request":
            columns["key"] = hashed(batch.ids("request"))
        if "ad" in batch:
            columns["ad_key"] = by_value(batch.cells("ad"), label_keys).replace("", None)
        if "status" in batch:
            status = batch.words("status").replace_strict(_STATUSES, default=None)
            why = "is not a status. Use pending, approved, locked, reversed or declined."
            batch.refuse(status.is_null(), "status", why)
            columns["status"] = status
        if "time" in batch:
            columns["time"] = self.settings.times(batch)
        if "revenue" in batch:
            columns["revenue"] = funnel.read_money(batch, "revenue")
        if "count" in batch:
            columns["count"] = funnel.read_count(batch, "count")
        events = pl.DataFrame(height=batch.frame.height).with_columns(
            pl.lit(columns.get(name)).cast(kind).alias(name) for name, kind in _SCHEMA.items()
        )
        if "event" in batch:
            return events.with_columns(event=self._kinds(batch))
        return self._from_stage_columns(batch, events)

    def _kinds(self, batch: Batch) -> pl.Series:
        """Each row's stage, or the name of an event that is no stage."""
        texts, stages = distinct(batch.cells("event")), self.settings.stages
        _check_kinds(len(texts.values))
        kinds = pl.Series([stage_named(w, stages, self.columns) or w for w in words(texts.values)])
        batch.refuse(texts.spread(kinds == ""), "event", f"is not an event, such as {stages[-1]}.")
        for kind in sorted(set(kinds) - set(stages)):
            for near in get_close_matches(kind, stages, n=1, cutoff=0.85):
                batch.refuse(
                    texts.spread(kinds == kind), "event", f"is not a stage. Did you mean {near!r}?"
                )
        return texts.spread(kinds)

    def _from_stage_columns(self, batch: Batch, events: pl.DataFrame) -> pl.DataFrame:
        """With a column a stage: an event for each that happened, the last with the money."""
        parts = []
        later = pl.repeat(False, events.height, eager=True)
        for stage in (stage for stage in reversed(self.settings.stages) if stage in batch):
            stated, waiting = funnel.read_stage(batch, stage, counted=True)
            pending = (stated + waiting).is_infinite()
            part = events.with_columns(
                event=pl.lit(stage),
                count=stated + pending,
                status=pl.when(pending)
                .then(Status.PENDING.value)
                .otherwise("status")
                .cast(pl.Int8),
                revenue=pl.when(~later).then("revenue"),
            )
            parts.append(part.filter(pl.col("count") > 0))
            later |= part["count"] > 0
        return pl.concat(
            [*parts, events.filter(~later).with_columns(event=pl.lit(stage), count=0.0)]
        )


def _check_kinds(count: int) -> None:
    check_limit("kinds of event", count, MAX_EVENT_KINDS, "Check --column event=NAME.")
