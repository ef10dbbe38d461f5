"""The last look at a log as a whole, and the summary that comes of it."""

from collections.abc import Iterator

import polars as pl

from bnads.core.errors import InputError, listed
from bnads.core.labels import OTHER, bin_labels
from bnads.core.limits import MAX_LABELS
from bnads.logs.layout import FeatureSpec
from bnads.logs.manifest import stated_totals
from bnads.logs.outcomes.events import FATES
from bnads.logs.passes import Findings
from bnads.logs.reading import Reading
from bnads.logs.stages import check_order
from bnads.logs.summary import Fate, Summary
from bnads.logs.tables.labels import enum_labels


def summarise(
    reading: Reading, cells: pl.DataFrame, manifest: pl.DataFrame, found: Findings
) -> Summary:
    """Check the funnel's totals, and say what was read. `found` is what counting found."""
    layout, files = reading.layout, reading.files
    totals = stated_totals(manifest, layout.stages)
    if cells.is_empty():
        raise InputError("The log has no impressions. Check --column impressions=NAME.")
    check_order(totals)
    notes = reading.found.notes + found.notes
    fates = reading.found.fates + found.fates
    return Summary(
        rows=sum(report.rows for report in reading.reports),
        sources=tuple(file.table.name for file in files.logs),
        ads=cells["ad"].n_unique(),
        roles=layout.roles,
        features={f.name: _describe(f, cells[f"x:{f.name}"]) for f in layout.features},
        left_out=layout.left_out,
        totals=totals,
        outcomes={f: Fate(fates.rows[f], round(fates.money[f], 6)) for f in FATES if fates.rows[f]},
        notes=(
            *_held(reading),
            *reading.remarks,
            *(note for file in (*files.logs, *files.outcomes) for note in file.table.notes),
            *(f"{what}: {count:,}." for what, count in sorted(notes.items())),
        ),
    )


def _held(reading: Reading) -> Iterator[str]:
    for source, rows in sorted(reading.held.group_by("source").agg(pl.sum("held")).iter_rows()):
        name = reading.files.logs[source].table.name
        new = reading.reports[source].per_day.total() - rows
        added = f"only its {new:,} new rows were added" if new else "nothing was added"
        yield f"The model already holds {rows:,} rows of {name}, so {added}."


def _describe(feature: FeatureSpec, labels: pl.Series) -> str:
    names = enum_labels(labels).to_list()
    if feature.edges:
        cuts = listed(f"{edge:.12g}" for edge in feature.edges)
        others = sorted(set(names) - set(bin_labels(feature.edges)))
        return f"binned at {cuts}" + (f"; also {listed(others, 3)}" if others else "")
    if feature.kept or len(names) > MAX_LABELS:
        return f"{len(names):,} labels; the rare are pooled as {OTHER}"
    shown = listed(names, 6)
    return shown if len(shown) <= 60 else f"{len(names):,} labels"
