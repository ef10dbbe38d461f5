"""Adding a log to counts, so that the result is what one count of both would give."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

from bnads.core.errors import InputError
from bnads.core.progress import Progress, quiet
from bnads.core.states import off_scale_notices
from bnads.logs.delays import merge_delays
from bnads.logs.history import History
from bnads.logs.ingested import days_within
from bnads.logs.manifest import ENTRY, by_day, overlapping_days
from bnads.logs.options import LogOptions
from bnads.logs.outcomes.statistics import ORPHAN
from bnads.logs.pipeline.counting import count_shards
from bnads.logs.pipeline.reading import Reading, read_log
from bnads.logs.pipeline.summarising import summarise
from bnads.logs.requests import merge_rows
from bnads.logs.tables.sources import Sources
from bnads.logs.tables.times import INSTANT

_SIZED = {"ad_count", "placement", "request"}  # roles that give each slate its own size
_PART_OF_A_DAY = timedelta(hours=1)
_RESTATE = "Pass --restate to replace those days."


def update_history(
    counts: History,
    sources: Sources,
    options: LogOptions,
    *,
    restate: bool = False,
    progress: Progress = quiet,
) -> History:
    """Add the rows that `counts` does not hold yet. `restate` replaces the log's days instead."""
    with read_log(sources, options, counts.layout, progress) as reading:
        if not restate:
            reading.skip_ingested(counts.manifest)
        new = count_shards(reading)
    if restate:
        counts = _without_days(counts, new.manifest, reading)
    else:
        _check_ingested(counts.manifest, new.manifest, reading)
    for signal in (signal for signal in reading.layout.signals if signal.knots):
        numbers = np.concatenate([[], *(part[f"s:{signal.name}"].to_numpy() for part in new.rows)])
        reading.remarks += off_scale_notices(signal.name, numbers, signal.knots)
    parts = [counts.rows, *new.rows]
    if not _SIZED & reading.layout.roles.keys():
        size = pl.concat([part["ad_count"] for part in parts]).max()
        parts = [part.with_columns(ad_count=pl.lit(size, pl.Int16)) for part in parts]
    rows = merge_rows(parts, reading.layout)
    manifest = pl.concat(
        [_aged(counts.manifest, reading), _filed(counts.manifest, new.manifest, reading)]
    )
    delays = merge_delays([counts.delays, new.delays])
    return History(
        reading.layout,
        rows,
        delays,
        manifest,
        summarise(reading, rows, delays, manifest, new.found),
    )


def _fresh(manifest: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """The entries with new rows, with `ingested` and the `file` that each source grew from."""
    entries = manifest.join(reading.ingested, on=ENTRY, how="left", nulls_equal=True)
    entries = entries.with_columns(pl.col("ingested").fill_null(0), pl.min("file").over("source"))
    return entries.filter(pl.col("rows") > pl.col("ingested")).sort(ENTRY)


def _check_ingested(earlier: pl.DataFrame, manifest: pl.DataFrame, reading: Reading) -> None:
    """Refuse, or remark on, a log that revises what the model holds rather than adding to it."""
    fresh = _fresh(manifest, reading)
    unmatched = fresh.filter(pl.col("ingested") == 0, pl.col("day").is_not_null())
    for (source, file), days in unmatched.drop_nulls("file").group_by("source", "file"):
        for day in overlapping_days(earlier.filter(source=file), days)["day"].sort():
            raise InputError(
                f"{reading.files.logs[source].table.name} is a file that the model holds, but "
                f"its rows of {day} have changed, so adding them would count some twice. {_RESTATE}"
            )
    for source, day in days_within(earlier, fresh.filter(ingested=0), reading.layout):
        raise InputError(
            f"The model holds some of the rows of {reading.files.logs[source].table.name}, but not "
            "as its first rows. Remove those, or "
            + (f"give {day} whole and pass --restate." if day else "fit again on the whole log.")
        )
    if changed := reading.ingested.filter("changed")["day"].n_unique():
        if fresh.is_empty():
            raise InputError(f"The model holds these impressions with other outcomes. {_RESTATE}")
        reading.remarks.append(f"Days whose ingested rows have new outcomes: {changed}. {_RESTATE}")
    elif reading.found.joins.rows[ORPHAN]:
        reading.remarks.append(
            "If the orphans are late outcomes of earlier days, update with those days' "
            "impressions and --restate."
        )
    if shared := overlapping_days(earlier, unmatched).height:
        reading.remarks.append(
            f"Days that had rows for the same hours, and now have both: {shared:,}. "
            "If this log revises them, update again with --restate."
        )


def _filed(earlier: pl.DataFrame, manifest: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """The new entries. Those of a file that has grown are filed under its old number."""
    unused = earlier.select(pl.max("source") + 1).item() or 0
    source = pl.coalesce("file", pl.col("source") + unused)
    return _fresh(manifest, reading).with_columns(source=source).select(manifest.columns)


def _aged(earlier: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """If the new outcomes have nothing for the earlier rows, those are now known for longer."""
    missed = reading.found.joins.rows[ORPHAN] or reading.ingested["changed"].any()
    if missed or not reading.files.outcomes:
        return earlier
    current = pl.col("horizon") == pl.max("horizon")
    later = pl.max_horizontal("horizon", pl.lit(reading.horizon, INSTANT))
    return earlier.with_columns(horizon=pl.when(current).then(later).otherwise("horizon"))


def _without_days(counts: History, manifest: pl.DataFrame, reading: Reading) -> History:
    """The counts less the days that `manifest` restates."""
    if manifest["day"].has_nulls() or counts.manifest["day"].has_nulls():
        raise InputError(
            "--restate replaces days, so every row of this log and of the model's needs a time. "
            "Fit again on the whole log instead."
        )
    days = by_day(counts.manifest).join(by_day(manifest), on="day", suffix="_now").sort("day")
    starts_late = pl.lit(manifest["first"].min()) - pl.col("first") > _PART_OF_A_DAY
    ends_early = pl.col("last") - pl.lit(manifest["last"].max()) > _PART_OF_A_DAY
    partial = days.filter(starts_late | ends_early, pl.col("shown_now") < pl.col("shown"))
    for day in partial.iter_rows(named=True):
        raise InputError(
            f"--restate replaces whole days (UTC), but of the {day['shown']:,.0f} impressions of "
            f"{day['day']} this log has {day['shown_now']:,.0f}, from {day['first_now']:%H:%M} "
            f"to {day['last_now']:%H:%M}. Add the rest of that day, or leave it out."
        )
    reading.remarks.append(
        f"Days restated: {days.height:,}, which had {days['shown'].sum():,.0f} impressions "
        f"and now have {days['shown_now'].sum():,.0f}."
    )
    kept = ~pl.col("day").is_in(days["day"].implode())
    rows, delays, rest = (f.filter(kept) for f in (counts.rows, counts.delays, counts.manifest))
    return replace(counts, rows=rows, delays=delays, manifest=rest)
