"""How long outcomes took, counted so that learning can allow for those still to come."""

from collections.abc import Sequence

import polars as pl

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
