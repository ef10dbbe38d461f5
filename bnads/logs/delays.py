"""How long outcomes took, counted so that learning can weigh those still to come."""

from collections.abc import Sequence

import polars as pl

from bnads.logs.tables.labels import by_value, folded


def count_delays(rows: pl.DataFrame, stages: Sequence[str]) -> pl.DataFrame:
    """Events by `day` shown, `ad` (folded), `stage` and `delay` in days, where times are known."""
    schema = {
        "day": pl.Date,
        "ad": pl.String,
        "stage": pl.String,
        "delay": pl.Int32,
        "events": pl.Float64,
    }
    parts = [pl.DataFrame(schema=schema)]
    for stage in (stage for stage in stages if f"when:{stage}" in rows):
        delay = (pl.col(f"when:{stage}").dt.date() - pl.col("day")).dt.total_days().clip(0)
        events = rows.filter(pl.col(f"stated:{stage}") > 0).select(
            "day", "ad", stage=pl.lit(stage), delay=delay.cast(pl.Int32), events=f"stated:{stage}"
        )
        parts.append(
            events.drop_nulls().with_columns(ad=by_value(events.drop_nulls()["ad"], folded))
        )
    return merge_delays(parts)


def merge_delays(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Several tables of delays as one."""
    keys = ["day", "ad", "stage", "delay"]
    return pl.concat(parts).group_by(keys).agg(pl.sum("events").round(6)).sort(keys)
