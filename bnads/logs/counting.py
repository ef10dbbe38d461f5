"""Counting a log, and reading it row by row."""

from collections import Counter

import polars as pl

from bnads.core.errors import InputError, listed
from bnads.core.labels import OTHER, bin_labels
from bnads.core.limits import MAX_LABELS
from bnads.core.progress import Progress, quiet
from bnads.logs.cells import tally
from bnads.logs.counts import Counts
from bnads.logs.delays import merge_delays
from bnads.logs.features.labelling import raw_feature
from bnads.logs.layout import FeatureSpec, Layout
from bnads.logs.ledger import entries, merge_entries, stated_totals
from bnads.logs.options import LogOptions, Sources
from bnads.logs.passes import Counting
from bnads.logs.reading import Reading, read_log
from bnads.logs.rows import Rows
from bnads.logs.stages import check_order
from bnads.logs.summary import Fate, Summary
from bnads.logs.tables.labels import enum_labels
from bnads.logs.tables.times import INSTANT

_CELLS_UNMERGED = 3_000_000
_FATES = ("used", "pending", "duplicate", "reversed", "orphan", "not a stage", "after --as-of")


def count_log(sources: Sources, options: LogOptions, *, progress: Progress = quiet) -> Counts:
    """Check a log, choose its features, and count it."""
    with read_log(sources, options, None, progress) as reading:
        cells, delays, ledger = count_shards(reading, reading.counting())
    return Counts(reading.layout, cells, delays, ledger, summarise(reading, cells, ledger))


def read_rows(sources: Sources, options: LogOptions, *, layout: Layout | None = None) -> Rows:
    """Check a log and keep its rows, labelled by a model's `layout` if one is given."""
    with read_log(sources, options, layout, quiet, whole=True) as reading:
        frame = reading.counting().rows(0, reading.found.notes)
    assert frame is not None  # A log with no rows was refused.
    stages = reading.layout.stages
    ledger = merge_entries([entries(frame, stages)], stages)
    absent = {"request": pl.String, "user": pl.String, "propensity": pl.Float64}
    frame = frame.with_columns(
        *(
            raw_feature(frame[name]).alias(name)
            for name in frame.columns
            if name.startswith("raw:")
        ),
        *(pl.lit(None, kind).alias(name) for name, kind in absent.items() if name not in frame),
    )
    frame = frame.filter(pl.col("impressions") > 0).drop("new", "nth", "tag", strict=False)
    return Rows(reading.layout, frame, summarise(reading, frame, ledger), reading.horizon())


def count_shards(
    reading: Reading, counting: Counting
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The cells, delays and ledger of every shard together."""
    cells: list[pl.DataFrame] = []
    delays, parts = [], []
    for part in reading.each_shard("counting", counting):
        cells.append(part.cells)
        if sum(map(len, cells[1:])) > _CELLS_UNMERGED:
            cells = [tally(cells, reading.layout)]
        delays = [merge_delays([*delays, part.delays])]
        parts.append(part.entries)
        reading.found.notes.update(part.notes)
    ledger = merge_entries(parts, reading.layout.stages)
    return (
        cells[0] if len(cells) == 1 else tally(cells, reading.layout),
        delays[0],
        ledger.with_columns(horizon=pl.lit(reading.horizon(), INSTANT)),
    )


def summarise(reading: Reading, cells: pl.DataFrame, ledger: pl.DataFrame) -> Summary:
    """Check the funnel as a whole, and say what was read."""
    layout, found = reading.layout, reading.found
    totals = stated_totals(ledger, layout.stages)
    if cells.is_empty():
        raise InputError("The log has no impressions. Check --column impressions=NAME.")
    if not any(report.loose for report in reading.events):
        check_order(totals)
    files = [*reading.logs, *reading.outcomes]
    fates = found.fates
    return Summary(
        rows=sum(file.rows for file in reading.files),
        sources=tuple(file.table.name for file in reading.logs),
        ads=cells["ad"].n_unique(),
        roles=layout.roles,
        features={f.name: _describe(f, cells[f"x:{f.name}"]) for f in layout.features},
        left_out=layout.left_out,
        totals=totals,
        outcomes={
            f: Fate(fates.rows[f], round(fates.money[f], 6)) for f in _FATES if fates.rows[f]
        },
        notes=(
            *reading.remarks,
            *(note for file in files for note in file.table.notes),
            *_sentences(found.notes),
        ),
    )


def _sentences(notes: Counter[str]) -> list[str]:
    return [f"{what}: {count:,}." for what, count in sorted(notes.items()) if count]


def _describe(feature: FeatureSpec, labels: pl.Series) -> str:
    names = enum_labels(labels).to_list()
    if feature.edges:
        cuts = listed(f"{edge:.12g}" for edge in feature.edges)
        others = [name for name in names if name not in bin_labels(feature.edges)]
        return f"binned at {cuts}" + (f"; also {listed(others, 3)}" if others else "")
    if feature.kept or len(names) > MAX_LABELS:
        return f"{len(names):,} labels; the rare are pooled as {OTHER}"
    shown = listed(names, 6)
    return shown if len(shown) <= 60 else f"{len(names):,} labels"
