"""Joining events to the impressions that they name, a shard at a time."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf

import polars as pl

from bnads.core.errors import InputError
from bnads.logs.outcomes.statistics import ORPHAN, JoinStatistics
from bnads.logs.outcomes.statuses import IS_PENDING, PAID, STANDS, PaidStages, resolve_statuses
from bnads.logs.parsing.shards import Shards
from bnads.logs.parsing.stages import implied_note
from bnads.logs.tables.labels import by_value, folded


@dataclass(frozen=True)
class Links:
    """Sends events that name only a click id on to the shard of that click's request."""

    shards: Shards

    def gather(self, shard: int) -> None:
        """Deal out, by click id, the request and ad that the log or an event gives for each."""
        self.shards.deal("links", str(shard), self._links(shard), by=["click"])

    def _links(self, shard: int) -> Iterator[pl.DataFrame]:
        rows, events = self.shards.get("rows", shard), self.shards.get("events", shard)
        if rows is not None and "click" in rows:
            yield rows.select("click", "key", ad_key=pl.lit(None, pl.String)).drop_nulls("click")
        if events is not None:
            yield events.select("click", "key", "ad_key").drop_nulls(["click", "key"])

    def follow(self, shard: int) -> None:
        """Give this shard's events their request, and deal them out by it."""
        events, links = self.shards.get("events", shard), self.shards.get("links", shard)
        if events is None:
            return
        if links is not None:
            wanted = links.join(events.filter(pl.col("key").is_null()), on="click", how="semi")
            found = wanted.group_by("click").agg(
                pl.col("key", "ad_key").max(), requests=pl.n_unique("key")
            )
            if shared := int((found["requests"] > 1).sum()):
                raise InputError(
                    f"At least {shared:,} click ids belong to more than one request, so their "
                    "outcomes cannot be placed. Name a unique id with --column click_id=NAME."
                )
            events = events.join(found.drop("requests"), on="click", how="left").select(
                pl.coalesce(name, f"{name}_right") if name in ("key", "ad_key") else name
                for name in events.columns
            )
        self.shards.deal("placed", str(shard), [events], by=["key"])


def join_events(
    rows: pl.DataFrame,
    events: pl.DataFrame,
    stages: Sequence[str],
    paid: PaidStages,
    joins: JoinStatistics,
) -> pl.DataFrame:
    """One row for each impression and kind of event: `at`, `event`, `yes`, `pending`, ..."""
    events = _placed(rows, events)
    joins.add(events.filter(pl.col("at").is_null()), ORPHAN)
    latest = resolve_statuses(
        paid.fill(events.drop_nulls("at"), "at"), ["at", "event"], stages, joins
    )
    return latest.group_by("at", "event").agg(
        yes=pl.col("count").filter(STANDS).sum().clip(0, 1),
        pending=IS_PENDING.any(),
        when=pl.col("since").filter(STANDS).min(),
        revenue=pl.col("credited").filter(STANDS | (PAID & pl.col("refund"))).sort().sum(),
        priced=pl.col("credited").is_not_null().any(),
    )


def _placed(rows: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Events with `at`, the index of the impression that each names; null for an orphan."""
    shown = rows.select(
        "key", "position", "impressions", shown="time", at=pl.int_range(pl.len()),
        shown_ad=by_value(rows["ad"], folded),
        shown_click=pl.col("click") if "click" in rows else pl.lit(None, pl.UInt64),
    )  # fmt: skip
    events = events.with_row_index("id")
    same_click = pl.col("click") == pl.col("shown_click")
    same_ad = pl.col("ad_key") == pl.col("shown_ad")
    pairs = events.join(shown, on="key").with_columns(by_click=same_click.fill_null(False))
    named = pl.col("by_click").any().over("id")
    pairs = pairs.filter(pl.when(named).then("by_click").otherwise(same_ad.fill_null(True)))
    pairs = pairs.filter(same_ad.fill_null(True) | (pl.len().over("id") == 1))
    _check_pairs(pairs)
    # Where an id was used again, an event belongs to the last impression before it.
    wait = (pl.col("time") - pl.col("shown")).dt.total_microseconds()
    best = pairs.sort(wait < 0, wait.abs(), "shown", "position").unique("id", keep="first")
    return events.drop("ad_key").join(
        best.select("id", "at", ad_key="shown_ad"), on="id", how="left"
    )


def _check_pairs(pairs: pl.DataFrame) -> None:
    if (pairs["impressions"] > 1).any():
        raise InputError(
            "Outcomes cannot be joined by id to count rows. Give them by ad and day, with no id."
        )
    vague = pairs.group_by("id").agg(ads=pl.n_unique("shown_ad")).filter(pl.col("ads") > 1)
    if vague.height:
        raise InputError(
            f"At least {vague.height:,} outcomes name an id under which several ads were shown. "
            "Add an ad column to the outcome file, or join on a click_id."
        )


def apply_events(rows: pl.DataFrame, joined: pl.DataFrame, stages: Sequence[str]) -> pl.DataFrame:
    """Write joined events over what the log says."""
    logged_revenue, event_revenue = pl.col("revenue"), pl.lit(0.0)
    changes = []
    for stage in stages:
        event = _by_row(joined, stage, rows.height)
        stated, known = pl.col(f"stated:{stage}"), event["yes"].is_not_null()
        waiting = pl.when(event["pending"]).then(inf).otherwise(0.0)
        when = pl.coalesce(event["when"], *(c for c in [f"when:{stage}"] if c in rows))
        changes += [
            pl.coalesce(event["yes"], stated).alias(f"stated:{stage}"),
            pl.when(known).then(waiting).otherwise(f"waiting:{stage}").alias(f"waiting:{stage}"),
            when.alias(f"when:{stage}"),
        ]
        # The log's money for an event is replaced where the outcome prices or undoes that event.
        restated = (stated > 0) & (pl.lit(event["priced"]) | (pl.lit(event["yes"]) == 0))
        logged_revenue = pl.when(restated).then(0.0).otherwise(logged_revenue)
        event_revenue += pl.lit(event["revenue"]).fill_null(0)
    return rows.with_columns(*changes, revenue=logged_revenue + event_revenue)


def imply_events(
    rows: pl.DataFrame,
    joined: pl.DataFrame,
    stages: Sequence[str],
    logged: Collection[str],
    notes: Counter[str],
) -> pl.DataFrame:
    """State the stages before a pending event, and those not `logged` before one that stands."""
    for earlier, later in reversed(list(pairwise(stages))):
        proof = pl.lit(_by_row(joined, later, rows.height)["pending"]).cast(pl.Float64)
        if earlier not in logged:
            proof = pl.max_horizontal(proof, f"stated:{later}")
        stated = pl.col(f"stated:{earlier}")
        implied = proof > stated.fill_null(0)
        notes[implied_note(earlier)] += rows.select(implied.sum()).item()
        rows = rows.with_columns(
            pl.when(implied).then(proof).otherwise(stated).alias(f"stated:{earlier}")
        )
    return rows


def other_events(joined: pl.DataFrame, kinds: Collection[str], height: int) -> list[pl.Series]:
    """A column `event:<kind>` for each kind of event that is no stage."""
    return [
        _by_row(joined, k, height)["yes"].fill_null(0).alias(f"event:{k}") for k in sorted(kinds)
    ]


def _by_row(joined: pl.DataFrame, kind: str, height: int) -> pl.DataFrame:
    """One kind's events beside the impressions; nulls where an impression has none."""
    events = joined.filter(pl.col("event") == kind)
    index = pl.repeat(None, height, dtype=pl.UInt32, eager=True)
    index = index.scatter(events["at"], pl.int_range(events.height, dtype=pl.UInt32, eager=True))
    return events.select(pl.col("yes", "pending", "when", "revenue", "priced").gather(index))
