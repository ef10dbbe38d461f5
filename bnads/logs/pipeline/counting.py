"""Counting a log, and reading it row by row."""

import polars as pl

from bnads.core.progress import Progress, quiet
from bnads.logs.delays import count_delays, merge_delays
from bnads.logs.features.labelling import raw_feature
from bnads.logs.history import History
from bnads.logs.ingested import copies
from bnads.logs.layout import Layout
from bnads.logs.manifest import entries, merge_entries
from bnads.logs.masking import mask_rare
from bnads.logs.options import LogOptions
from bnads.logs.pipeline.passes import Part
from bnads.logs.pipeline.reading import Reading, read_log
from bnads.logs.pipeline.summarising import summarise
from bnads.logs.requests import compact_rows, merge_rows
from bnads.logs.rows import Rows
from bnads.logs.tables.sources import Sources
from bnads.logs.tables.times import INSTANT

_CELLS_UNMERGED = 3_000_000
_OPTIONAL = {"request": pl.String, "user": pl.String, "propensity": pl.Float64}


def count_log(sources: Sources, options: LogOptions, *, progress: Progress = quiet) -> History:
    """Check a log, choose its features, and count it."""
    with read_log(sources, options, None, progress) as reading:
        whole = count_shards(reading)
        if (repeated := copies(whole.manifest, reading.layout)).height:
            reading.ingested = repeated
            whole = count_shards(reading)
    rows = merge_rows(whole.rows, reading.layout)
    summary = summarise(reading, rows, whole.delays, whole.manifest, whole.found)
    return History(reading.layout, rows, whole.delays, whole.manifest, summary)


def read_rows(sources: Sources, options: LogOptions, *, layout: Layout | None = None) -> Rows:
    """Check a log and keep its rows, labelled by a model's `layout` if one is given."""
    with read_log(sources, options, layout, quiet, whole=True) as reading:
        counting, found = reading.counting()
        frame = counting.rows(0, found.notes)
    reading.check_joins(reading.found.joins + found.joins)
    assert frame is not None  # A log with no rows was refused.
    stages = reading.layout.stages
    manifest = merge_entries([entries(frame, stages)], stages)
    frame = frame.with_columns(
        *(raw_feature(cells).alias(cells.name) for cells in frame.select("^raw:(?s).*$")),
        *(pl.lit(None, kind).alias(name) for name, kind in _OPTIONAL.items() if name not in frame),
    )
    frame = frame.filter("new", pl.col("impressions") > 0).drop(
        "nth", "tag", "repeat", strict=False
    )
    shown = mask_rare(frame.with_columns(request="request_index"), reading.layout)
    return Rows(
        reading.layout,
        frame,
        summarise(reading, shown, count_delays(frame, stages), manifest, found),
        reading.horizon,
    )


def count_shards(reading: Reading) -> Part:
    """The counts of every shard together."""
    counting, found = reading.counting()
    rows: list[pl.DataFrame] = []
    delays, manifests = merge_delays([]), []
    for part in reading.each_shard("counting", counting):
        rows += part.rows
        if sum(map(len, rows[1:])) > _CELLS_UNMERGED:
            rows = [compact_rows(rows, reading.layout, fold=counting.fold)]
        delays = merge_delays([delays, part.delays])
        manifests.append(part.manifest)
        found.merge(part.found)
    reading.check_joins(reading.found.joins + found.joins)
    manifest = merge_entries(manifests, reading.layout.stages)
    return Part(
        rows,
        delays,
        manifest.with_columns(horizon=pl.lit(reading.horizon, INSTANT)),
        found,
    )
