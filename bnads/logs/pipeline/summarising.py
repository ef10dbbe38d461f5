"""The last look at a log as a whole, and the summary that comes of it."""

from collections.abc import Iterator

import polars as pl

from bnads.core.errors import InputError, listed
from bnads.core.labels import OTHER, bin_labels, is_masked
from bnads.core.limits import MAX_LABELS
from bnads.logs.layout import FeatureSpec
from bnads.logs.manifest import stated_totals
from bnads.logs.outcomes.events import JOIN_RESULTS
from bnads.logs.parsing.stages import check_order
from bnads.logs.pipeline.passes import Findings
from bnads.logs.pipeline.reading import Reading
from bnads.logs.summary import JoinCount, Summary
from bnads.logs.tables.labels import enum_labels


def summarise(
    reading: Reading, rows: pl.DataFrame, manifest: pl.DataFrame, found: Findings
) -> Summary:
    """Check the funnel's totals, and say what was read. `found` is what counting found."""
    layout, files = reading.layout, reading.files
    totals = stated_totals(manifest, layout.stages)
    if rows.is_empty():
        raise InputError("The log has no impressions. Check --column impressions=NAME.")
    check_order(totals)
    notes = reading.found.notes + found.notes
    joins = reading.found.joins + found.joins
    return Summary(
        rows=sum(report.rows for report in reading.reports),
        sources=tuple(file.table.name for file in files.logs),
        ads=rows["ad"].n_unique(),
        roles=layout.roles,
        features={f.name: _describe(f, rows[f"x:{f.name}"]) for f in layout.features},
        signals={s.name: _describe(s, rows[f"s:{s.name}"]) for s in layout.signals},
        left_out=layout.left_out,
        totals=totals,
        outcomes={
            f: JoinCount(joins.rows[f], round(joins.money[f], 6))
            for f in JOIN_RESULTS
            if joins.rows[f]
        },
        notes=(
            *_ingested(reading),
            *reading.remarks,
            *(note for file in (*files.logs, *files.outcomes) for note in file.table.notes),
            *(f"{what}: {count:,}." for what, count in sorted(notes.items())),
        ),
    )


def _ingested(reading: Reading) -> Iterator[str]:
    for source, rows in sorted(
        reading.ingested.group_by("source").agg(pl.sum("ingested")).iter_rows()
    ):
        name = reading.files.logs[source].table.name
        new = reading.reports[source].per_day.total() - rows
        added = f"only its {new:,} new rows were added" if new else "nothing was added"
        yield f"The model already holds {rows:,} rows of {name}, so {added}."


def _describe(spec: FeatureSpec, cells: pl.Series) -> str:
    if spec.knots:
        return f"a number, with knots at {listed(f'{knot:.12g}' for knot in spec.knots)}"
    every = enum_labels(cells).to_list()
    names = [label for label in every if not is_masked(label)]
    rare = f"; and {len(every) - len(names):,} rare" if len(every) > len(names) else ""
    if spec.edges:
        cuts = listed(f"{edge:.12g}" for edge in spec.edges)
        others = sorted(set(names) - set(bin_labels(spec.edges)))
        return f"binned at {cuts}" + (f"; also {listed(others, 3)}" if others else "") + rare
    if spec.kept or len(every) > MAX_LABELS:
        return f"{len(every):,} labels; the rare are pooled as {OTHER}"
    shown = listed(names, 6)
    return shown + rare if 0 < len(shown) <= 60 else f"{len(every):,} labels"
