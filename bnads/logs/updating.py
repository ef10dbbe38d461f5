"""Adding a log to counts, so that the result is what one count of both would give."""

from dataclasses import replace
from datetime import timedelta

import polars as pl

from bnads.core.errors import InputError
from bnads.core.progress import Progress, quiet
from bnads.logs.cells import tally
from bnads.logs.counting import count_shards, summarise
from bnads.logs.counts import Counts
from bnads.logs.delays import merge_delays
from bnads.logs.options import LogOptions, Sources
from bnads.logs.reading import Reading, read_log

_SIZED = {"ad_count", "placement", "request"}  # roles that give each slate its own size
_PART_OF_A_DAY = timedelta(hours=1)


def update_counts(
    counts: Counts, sources: Sources, options: LogOptions, *, restate: bool = False,
    progress: Progress = quiet,
) -> Counts:  # fmt: skip
    """Add the rows that `counts` does not hold yet. `restate` replaces the log's days instead."""
    with read_log(sources, options, counts.layout, progress) as reading:
        counting = reading.counting(None if restate else counts.ledger)
        cells, delays, ledger = count_shards(reading, counting)
    if restate:
        counts = _without_days(counts, ledger, reading)
    else:
        ledger = _report_held(counting.held, ledger, reading)
    parts = [counts.cells, cells]
    if not _SIZED & reading.layout.roles.keys():
        size = pl.concat([part["ad_count"] for part in parts]).max()
        parts = [part.with_columns(ad_count=pl.lit(size, pl.Int16)) for part in parts]
    cells = tally(parts, reading.layout)
    earlier = counts.ledger
    if reading.outcomes and not (
        reading.found.fates.rows["orphan"] or counting.held["changed"].any()
    ):
        # These outcomes have nothing more for the earlier rows, which are thus known for longer.
        current = pl.col("horizon") == pl.max("horizon")
        later = pl.max_horizontal("horizon", pl.lit(reading.horizon(), earlier["horizon"].dtype))
        earlier = earlier.with_columns(horizon=pl.when(current).then(later).otherwise("horizon"))
    first_source = earlier.select(pl.max("source") + 1).item() or 0
    ledger = pl.concat([earlier, ledger.with_columns(pl.col("source") + first_source)])
    delays = merge_delays([counts.delays, delays])
    return Counts(reading.layout, cells, delays, ledger, summarise(reading, cells, ledger))


def _report_held(held: pl.DataFrame, ledger: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """Say which rows were held already, and return the entries of days that bring new ones."""
    entries = ledger.join(held, on=["source", "day"], how="left", nulls_equal=True)
    fresh = entries.filter(pl.col("rows") > pl.col("held").fill_null(0))
    for source, rows in sorted(held.group_by("source").agg(pl.sum("held")).iter_rows()):
        name, new = reading.logs[source].table.name, reading.files[source].per_day.total() - rows
        added = f"only its {new:,} new rows were added" if new else "nothing was added"
        reading.remarks.append(f"The model already holds {rows:,} rows of {name}, so {added}.")
    if days := held.filter("changed")["day"].n_unique():
        remedy = "Pass --restate to replace those days."
        if fresh.is_empty():
            raise InputError(f"The model holds these impressions with other outcomes. {remedy}")
        reading.remarks.append(f"Days with held rows whose outcomes have changed: {days}. {remedy}")
    elif reading.found.fates.rows["orphan"]:
        reading.remarks.append(
            "If the orphans are late outcomes of earlier days, update with those days' impressions "
            "and --restate."
        )
    return fresh.select(ledger.columns)


def _without_days(counts: Counts, ledger: pl.DataFrame, reading: Reading) -> Counts:
    """The counts less the days that `ledger` restates."""
    if ledger["day"].has_nulls() or counts.ledger["day"].has_nulls():
        raise InputError(
            "--restate replaces days, so every row of this log and of the model's needs a time. "
            "Fit again on the whole log instead."
        )
    whole = [pl.sum("stated:impressions").alias("shown"), pl.min("first"), pl.max("last")]
    days = (
        counts.ledger.group_by("day")
        .agg(whole)
        .join(ledger.group_by("day").agg(whole), on="day", suffix="_now")
    )
    cut = (pl.min("first_now") - pl.col("first") > _PART_OF_A_DAY) | (
        pl.col("last") - pl.max("last_now") > _PART_OF_A_DAY
    )
    partial = days.filter(cut & (pl.col("shown_now") < pl.col("shown"))).sort("day")
    for day in partial.iter_rows(named=True):
        raise InputError(
            f"--restate replaces whole days (UTC), but this log has only {day['shown_now']:,.0f} "
            f"of the {day['shown']:,.0f} impressions of {day['day']}, from {day['first_now']:%H:%M} "
            f"to {day['last_now']:%H:%M}. Add the rest of that day, or leave it out."
        )
    reading.remarks.append(
        f"Days restated: {days.height:,}, which held {days['shown'].sum():,.0f} impressions "
        f"and now hold {days['shown_now'].sum():,.0f}."
    )
    kept = ~pl.col("day").is_in(days["day"].implode())
    return replace(
        counts, **{n: getattr(counts, n).filter(kept) for n in ("cells", "delays", "ledger")}
    )
