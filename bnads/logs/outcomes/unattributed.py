"""Outcomes given by ad and day, with no id: they say how many, but not whose.

Each ad's are spread evenly over its rows that reached the stage, and those rows are flagged
`unattributed:<stage>` so that learning takes the ad's intercept from them and nothing else.
"""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from bnads.logs.outcomes.statistics import ORPHAN, REVERSED, JoinStatistics
from bnads.logs.outcomes.statuses import IS_PENDING, PAID, PaidStages, resolve_statuses
from bnads.logs.tables.labels import by_value, folded


def ad_totals(rows: pl.DataFrame, stages: Sequence[str]) -> pl.DataFrame:
    """Each ad's impressions, events and first day. Totals of several shards go through it again."""
    if "ad_key" not in rows:
        rows = rows.with_columns(ad_key=by_value(rows["ad"], folded))
    sums = pl.col("impressions", *(f"yes:{stage}" for stage in stages)).sum()
    return rows.group_by("ad_key").agg(sums, pl.min("day"))


def unattributed_shares(
    events: pl.DataFrame,
    totals: pl.DataFrame,
    stages: Sequence[str],
    paid: PaidStages,
    joins: JoinStatistics,
    notes: Counter[str],
) -> pl.DataFrame:
    """By ad and stage: the shares of open rows that become yes and pending, and money a yes."""
    events = events.join(totals.select("ad_key", "day"), on="ad_key", how="left")
    early = (pl.col("time").dt.date() < pl.col("day")).fill_null(False)
    placed = pl.col("ad_key").is_in(totals["ad_key"].implode()).fill_null(False) & ~early
    joins.add(events.filter(~placed), ORPHAN)
    # Two rows alike may be two conversions. Only a transaction id shows that they are one.
    anonymous, revenue, count = pl.col("transaction").is_null(), pl.col("revenue"), pl.col("count")
    events = paid.fill(events.filter(placed), "ad_key").with_columns(
        own=pl.when(anonymous).then(pl.int_range(pl.len()))
    )
    # So a refund with no id takes one event away, and a day's counts may have lost money.
    losses = events.filter(lost := anonymous & (revenue < 0).fill_null(False))
    joins.add(losses, REVERSED)
    losses = losses.with_columns(credited=revenue, count=count.replace(1, -1))
    events = resolve_statuses(events.filter(~lost), ["ad_key", "event", "own"], stages, joins)
    events = pl.concat([events, losses], how="diagonal")
    for stage in stages:
        totals = totals.join(_sums(events, stage), on="ad_key", how="left")
        if given := totals[f"new:{stage}"].sum():
            note = (
                f"Events of {stage} given by ad alone, which set its rate but no feature's effect"
            )
            notes[note] += round(given)
    return _shares(totals, stages)


def _sums(events: pl.DataFrame, stage: str) -> pl.DataFrame:
    return events.filter(pl.col("event") == stage).group_by("ad_key").agg(
        pl.col("count").filter(PAID).sum().clip(0).alias(f"new:{stage}"),
        pl.col("count").filter(IS_PENDING).sum().clip(0).alias(f"waiting:{stage}"),
        pl.col("credited").filter(PAID).sum().alias(f"money:{stage}"),
    )  # fmt: skip


def _shares(totals: pl.DataFrame, stages: Sequence[str]) -> pl.DataFrame:
    goals: dict[str, pl.Expr] = {}
    later = pl.lit(0.0)
    for stage in reversed(stages):
        given = pl.col(f"yes:{stage}") + pl.col(f"new:{stage}").fill_null(0)
        goals[stage] = pl.max_horizontal(given, later).clip(0, pl.col("impressions"))
        later = goals[stage] + pl.col(f"waiting:{stage}").fill_null(0)
    shares, reached = {}, pl.col("impressions")
    for stage in stages:
        added, room = goals[stage] - pl.col(f"yes:{stage}"), reached - pl.col(f"yes:{stage}")
        shares[f"yes:{stage}"] = _ratio(added, room)
        shares[f"pending:{stage}"] = _ratio(pl.col(f"waiting:{stage}"), room - added).clip(0, 1)
        shares[f"money:{stage}"] = _ratio(pl.col(f"money:{stage}"), added)
        shares[f"unattributed:{stage}"] = added > 0
        reached = goals[stage]
    return totals.select("ad_key", **shares)


def _ratio(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    return pl.when(whole > 0).then(part.fill_null(0) / whole).otherwise(0.0)


def spread_unattributed(
    rows: pl.DataFrame, shares: pl.DataFrame, stages: Sequence[str]
) -> pl.DataFrame:
    """Give each row its share of its ad's outcomes."""
    keys = by_value(rows["ad"], folded).to_frame("ad_key")
    share = keys.join(shares, on="ad_key", how="left", maintain_order="left")
    reached = "impressions"
    for stage in stages:
        yes, pending = f"yes:{stage}", f"pending:{stage}"
        room = rows[reached] - rows[yes]
        added = room * share[yes]
        waiting = rows[pending] + (room - added) * share[pending]
        rows = rows.with_columns(
            pl.col(yes, f"stated:{stage}") + added,
            pl.min_horizontal(waiting, room - added).alias(pending),
            pl.col("revenue") + added * share[f"money:{stage}"],
            share[f"unattributed:{stage}"],
        )
        reached = yes
    return rows
