"""How long outcomes took, counted so that learning can allow for those still to come."""

from collections.abc import Sequence

import polars as pl

from bnads.logs.summary import Delay
from bnads.logs.tables.labels import by_value, folded

_KEYS = {"day": pl.Date(), "ad": pl.String(), "stage": pl.String(), "hours": pl.Int32()}


def count_delays(rows: pl.DataFrame, stages: Sequence[str]) -> pl.DataFrame:
    """Timed `events` by the `day` shown, `ad` (folded), `stage`, and whole `hours` taken."""
    parts = []
    for stage in (stage for stage in stages if f"when:{stage}" in rows):
        hours = (pl.col(f"when:{stage}") - pl.col("time")).dt.total_hours().clip(0).cast(pl.Int32)
        events = rows.select(
            "day", "ad", stage=pl.lit(stage), hours=hours, events=f"stated:{stage}"
        )
        events = events.filter(pl.col("events") > 1e-6).drop_nulls()
        parts.append(events.with_columns(ad=by_value(events["ad"], folded)))
    return merge_delays(parts)


def merge_delays(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Any number of tables of delays as one."""
    delays = pl.concat([pl.DataFrame(schema={**_KEYS, "events": pl.Float64}), *parts])
    return delays.group_by(*_KEYS).agg(pl.sum("events").round(6)).sort(*_KEYS)


def typical_delays(delays: pl.DataFrame, stages: Sequence[str]) -> dict[str, Delay]:
    """How long each stage's events took, where any took an hour or more."""

    def days(share: float) -> pl.Expr:
        within = pl.col("events").cum_sum() >= share * pl.sum("events")
        return (pl.col("hours").filter(within).first() / 24).round(2)

    found = {}
    for stage in stages:
        events = delays.filter(stage=stage).sort("hours")
        if events["hours"].max():
            by_ad = events.group_by("ad").agg(days(0.5)).sort("hours", "ad")
            found[stage] = Delay(*events.select(days(0.5), most=days(0.9)).row(0), *by_ad.row(-1))
    return found
