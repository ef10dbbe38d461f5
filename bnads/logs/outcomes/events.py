"""Reading an outcome file: each row is an event, with a payment status that may undo it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from difflib import get_close_matches
from typing import Any

import polars as pl

from bnads.core.errors import InputError, listed
from bnads.core.limits import MAX_EVENT_KINDS, check_limit
from bnads.core.values import CURRENCY, MISSING
from bnads.logs.outcomes.statistics import TOO_LATE, JoinStatistics
from bnads.logs.outcomes.statuses import undone
from bnads.logs.outcomes.vocabulary import REFUND, SALE, STATUSES, Status, event_kind
from bnads.logs.parsing import stages as funnel
from bnads.logs.parsing.files import File, Settings
from bnads.logs.parsing.impressions import hashed
from bnads.logs.parsing.shards import Shards
from bnads.logs.roles import stage_named
from bnads.logs.tables.batches import Batch
from bnads.logs.tables.labels import distinct, folded, words
from bnads.logs.tables.notation import currency_sign
from bnads.logs.tables.times import INSTANT

_SCHEMA: dict[str, Any] = {
    "file": pl.UInt32, "key": pl.UInt64, "click": pl.UInt64, "ad_key": pl.String,
    "transaction": pl.UInt64, "item": pl.UInt64, "status": pl.Int8, "time": INSTANT,
    "revenue": pl.Float64, "count": pl.Float64,
    "event": pl.String,  # null for the stage that the ad pays on
}  # fmt: skip
_STATUSES = dict.fromkeys(MISSING, Status.APPROVED.value) | STATUSES
_MAP_IT = "Give its stage with --map-event 'NAME=STAGE', or pass it over with 'NAME=none'"


@dataclass
class EventsReport:
    """What one outcome file held, besides the events that went to the shards."""

    kinds: Counter[str | None] = field(default_factory=Counter)  # event -> rows
    joins: JoinStatistics = field(default_factory=JoinStatistics)
    notes: Counter[str] = field(default_factory=Counter)
    latest: list[datetime] = field(default_factory=list)
    unattributed: list[pl.DataFrame] = field(default_factory=list)  # events given by ad, with no id
    currencies: set[str] = field(default_factory=set)
    mapped: dict[str, str] = field(default_factory=dict)  # an event's own name -> its stage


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


def is_site_events(file: File) -> bool:
    """Whether it is the site's own record, which on a quiet day may hold nothing but hides."""
    return file.table.sparse and file.roles.keys() >= {"request", "ad", "event"}


@dataclass(frozen=True)
class EventsPass:
    """Reads an outcome file into the shards."""

    settings: Settings
    shards: Shards

    def __call__(self, task: tuple[int, File, str | None]) -> EventsReport:
        number, file, key = task
        report = EventsReport()
        frames = self._frames(number, file, key, report)
        if key is None:
            report.unattributed.extend(frames)
        else:
            self.shards.deal("events", str(number), frames, by=["key", "click"])
        usable = report.kinds.keys() & {*self.settings.stages, None}
        if report.kinds and not usable and not is_site_events(file):
            raise InputError(
                f"{file.table.name}: none of its events ({listed(map(str, report.kinds))}) is a "
                f"stage ({listed(self.settings.stages)}). List the funnel with --stages A,B, or "
                "give an event's stage with --map-event 'NAME=STAGE'."
            )
        return report

    def _frames(
        self, number: int, file: File, key: str | None, report: EventsReport
    ) -> Iterator[pl.DataFrame]:
        before, anchor = self.settings.before, "event" if "event" in file.roles else key or "ad"
        for batch in self.settings.batches(file, anchor, report.notes):
            events = self._events(batch, number, key)
            if "event" in batch:
                events = self._named(batch, events, report, own=is_site_events(file))
            elif file.roles.keys() & self.settings.stages:
                events = self._from_stage_columns(batch, events)
            # A refund is of some sale's stage, so it brings no stage of its own to the funnel.
            sales = events.filter(
                (pl.col("revenue") >= 0).fill_null(True) | pl.col("event").is_not_null()
            )
            report.kinds.update(dict(sales["event"].value_counts(sort=True).iter_rows()))
            report.currencies |= _currencies(batch)
            _check_kinds(len(report.kinds))
            if before:
                report.joins.add(events.filter(pl.col("time") >= before), TOO_LATE)
                events = events.filter(pl.col("time") < before)
            report.latest.extend(events.select(pl.max("time").drop_nulls()).to_series())
            yield events

    def _events(self, batch: Batch, number: int, key: str | None) -> pl.DataFrame:
        columns: dict[str, Any] = {"file": number, "status": Status.APPROVED.value, "count": 1.0}
        for role, name in (("click_id", "click"), ("transaction", "transaction"), ("item", "item")):
            if role in batch:
                columns[name] = hashed(batch.ids(role))
        if key == "request":
            columns["key"] = hashed(batch.ids("request"))
        if "ad" in batch:
            ads = batch.names("ad", blanks=True)
            columns["ad_key"] = ads.spread(folded(ads.values).replace("", None))
        if "status" in batch:
            status = batch.words("status").replace_strict(_STATUSES, default=None)
            why = "is not a status. Use pending, approved or reversed, or --ignore the column."
            batch.refuse(status.is_null(), "status", why)
            columns["status"] = status
        if "time" in batch:
            columns["time"] = self.settings.times(batch)
        if "revenue" in batch:
            columns["revenue"] = funnel.read_money(batch, "revenue")
        if "count" in batch:
            columns["count"] = funnel.read_money(batch, "count").fill_null(0)
        events = pl.DataFrame(height=batch.frame.height).with_columns(
            pl.lit(columns.get(name)).cast(kind).alias(name) for name, kind in _SCHEMA.items()
        )
        return _refunds(events, pl.col("count") < 0).with_columns(pl.col("count").abs())

    def _named(
        self, batch: Batch, events: pl.DataFrame, report: EventsReport, *, own: bool
    ) -> pl.DataFrame:
        """Give each event its stage, or the name of a kind that is no stage."""
        texts, stages = distinct(batch.cells("event")), self.settings.stages
        _check_kinds(len(texts.values))
        names = words(texts.values)
        kinds = pl.Series([event_kind(name, self.settings) for name in names], dtype=pl.String)
        if own or "revenue" not in batch:
            kinds = names.zip_with(kinds == SALE, kinds)
        batch.refuse(texts.spread(kinds == ""), "event", f"is not an event, such as {stages[-1]}.")
        for kind in sorted(set(kinds) - {*stages, SALE, REFUND, *self.settings.events}):
            rows = texts.spread(kinds == kind)
            for near in get_close_matches(kind, stages, n=1, cutoff=0.85):
                batch.refuse(rows, "event", f"is not a stage. Did you mean {near!r}?")
            if not own:
                ignore = f"--ignore '{batch.notation.table.header[batch.roles['event']]}'"
                why = f"pays, but is no stage. {_MAP_IT}. If every row is a sale, pass {ignore}."
                batch.refuse(rows & (events["revenue"] > 0), "event", why)
        pairs = zip(texts.values, kinds, strict=True)
        report.mapped |= {t: k for t, k in pairs if k in stages and not stage_named(t, stages, {})}
        kind, name = pl.lit(texts.spread(kinds)), pl.lit(texts.spread(names))
        # With no money on it, a return is a visitor who came back.
        refund = (kind == REFUND) & (pl.col("revenue").is_not_null() | (name != "return"))
        event = pl.when(refund | (kind == SALE)).then(None).when(kind == REFUND).then(name)
        return _refunds(events, refund).with_columns(event=event.otherwise(kind))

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
            if f"{stage}_time" in batch:
                part = part.with_columns(time=pl.coalesce(batch.times(f"{stage}_time"), "time"))
            parts.append(part.filter(pl.col("count") > 0))
            later |= part["count"] > 0
        return pl.concat(
            [*parts, events.filter(~later).with_columns(event=pl.lit(stage), count=0.0)]
        )


def _refunds(events: pl.DataFrame, where: pl.Expr) -> pl.DataFrame:
    """Make these rows' amounts negative. One with no amount undoes its whole sale."""
    revenue = pl.col("revenue")
    return events.with_columns(
        undone(where & (revenue.fill_null(0) == 0)),
        revenue=pl.when(where).then(-revenue.abs()).otherwise(revenue),
    )


def _currencies(batch: Batch) -> set[str]:
    """Those of the amounts, by their own column, their signs or their column's name."""
    if "currency" in batch:
        return set(map(currency_sign, batch.words("currency").unique())) - set(
            map(str.upper, MISSING)
        )
    name = batch.notation.table.header[batch.roles["revenue"]] if "revenue" in batch else ""
    return batch.notation.currencies or set(map(currency_sign, re.findall(CURRENCY, name)))


def _check_kinds(count: int) -> None:
    check_limit("kinds of event", count, MAX_EVENT_KINDS, "Check --column event=NAME.")
