"""The last look at a log as a whole, and the summary that comes of it."""

from collections.abc import Iterator

import polars as pl

from bnads.core.errors import InputError, listed
from bnads.core.labels import OTHER, bin_labels, is_masked
from bnads.core.limits import MAX_LABELS
from bnads.logs.delays import typical_delays
from bnads.logs.layout import IGNORED, FeatureSpec
from bnads.logs.manifest import stated_totals
from bnads.logs.outcomes.statistics import RESULTS
from bnads.logs.parsing.stages import check_order
from bnads.logs.pipeline.passes import Findings
from bnads.logs.pipeline.reading import Reading
from bnads.logs.summary import JoinCount, Summary
from bnads.logs.tables.labels import enum_labels


def summarise(
    reading: Reading,
    rows: pl.DataFrame,
    delays: pl.DataFrame,
    manifest: pl.DataFrame,
    found: Findings,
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
            f: JoinCount(joins.rows[f], round(joins.money[f], 6)) for f in RESULTS if joins.rows[f]
        },
        outcome_columns=_outcome_columns(reading),
        currency=reading.currency,
        delays=typical_delays(delays, layout.stages),
        notes=(
            *_ingested(reading),
            *reading.remarks,
            *_outcome_notes(reading),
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


def _outcome_columns(reading: Reading) -> dict[str, dict[str, str]]:
    """Each column's role, under the name of the first file that has those columns."""
    found: dict[str, dict[str, str]] = {}
    for file in reading.files.outcomes:
        uses = {file.column(role): role for role in file.roles}
        uses |= {name: IGNORED for name in file.table.header if name and name not in uses}
        if uses not in found.values():
            name = file.table.name
            found[f"{name} ({len(found) + 1})" if name in found else name] = uses
    return found


def _outcome_notes(reading: Reading) -> list[str]:
    notes = []
    for file, report in zip(reading.files.outcomes, reading.events, strict=True):
        name = file.table.name
        notes += [
            f"The event {text!r} is read as {stage}." for text, stage in report.mapped.items()
        ]
        if None in report.kinds:
            notes.append(f"A row of {name} that names no stage is the one that its ad pays on.")
        if "time" in reading.files.roles and not any(role.endswith("time") for role in file.roles):
            notes.append(
                f"{name} has no date, so recent ads cannot be corrected for late outcomes. "
                "If it has one, name it with --column time=NAME."
            )
    if reading.currency not in (None, "$"):
        notes.append(f"Amounts are in {reading.currency}, and are not converted where $ is shown.")
    return sorted(set(notes))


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
