"""Reading a log from end to end: opening its files, running each pass, and deciding between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import TypeVar

import polars as pl
from msgspec import structs

from bnads.core.errors import InputError, listed
from bnads.core.progress import Progress
from bnads.logs import ledger, plan, roles
from bnads.logs.features.choosing import ID, Columns, Judge, sort_columns
from bnads.logs.impressions import FileReport, FirstPass
from bnads.logs.layout import Layout
from bnads.logs.options import LogOptions, Sources
from bnads.logs.outcomes.events import EventsPass, EventsReport, join_key
from bnads.logs.outcomes.joining import Links
from bnads.logs.outcomes.loose import ad_totals, loose_shares
from bnads.logs.passes import Counting, Findings, Settling, added
from bnads.logs.placements import counted_from_zero
from bnads.logs.plan import File, Settings
from bnads.logs.shards import Shards, make_shards
from bnads.logs.stages import pending_blanks
from bnads.logs.tables.opening import list_sources
from bnads.logs.tables.table import column_key
from bnads.logs.workers import Workers, start_workers

Result = TypeVar("Result")


@contextmanager
def read_log(
    sources: Sources, options: LogOptions, earlier: Layout | None, progress: Progress,
    *, whole: bool = False,
) -> Iterator[Reading]:  # fmt: skip
    """Check a log and settle its layout. `whole` keeps every column, in one shard in memory."""
    settings = Settings.of(options, earlier)
    log_sources, outcome_sources = list_sources(sources), list_sources(options.outcomes)
    if not log_sources:
        raise InputError(plan.OUTCOMES_ALONE if outcome_sources else "No log was given.")
    with ExitStack() as stack:
        workers = stack.enter_context(start_workers(None if whole else options.cluster))
        logs = list(workers.map(partial(settings.open, roles.LOG), log_sources))
        outcomes = list(workers.map(partial(settings.open, roles.OUTCOMES), outcome_sources))
        plan.check_names(options, logs, outcomes, earlier)
        plan.check_roles(logs, earlier)
        cells = sum(
            file.table.size * max(len(file.table.header), 12) for file in (*logs, *outcomes)
        )
        shards = stack.enter_context(make_shards(0 if whole else cells, workers=workers.size))
        workers.check_shared(shards.folder)
        reading = Reading(options, settings, logs, outcomes, workers, shards, progress)
        reading.settle(earlier, whole=whole)
        yield reading


@dataclass
class Reading:
    """A log on its way from files to counts."""

    options: LogOptions
    settings: Settings
    logs: list[File]
    outcomes: list[File]
    workers: Workers
    shards: Shards
    progress: Progress
    found: Findings = field(default_factory=Findings)
    remarks: list[str] = field(default_factory=list)  # notes that carry no count
    files: list[FileReport] = field(default_factory=list)
    events: list[EventsReport] = field(default_factory=list)
    layout: Layout = field(init=False)

    def each_shard(
        self, step: str | None, task: Callable[[int], Result | None]
    ) -> Iterator[Result]:
        """Run a pass. Shards with no rows give no result."""
        count = self.shards.count
        if step and count == 1:
            self.progress(step)
        for done, result in enumerate(self.workers.map(task, range(count)), 1):
            if step and count > 1:
                self.progress(f"{step}: {done} of {count}")
            if result is not None:
                yield result

    def settle(self, earlier: Layout | None, *, whole: bool) -> None:
        """Run the passes that come before counting, and set `layout`."""
        named = plan.role_columns(self.logs)
        columns = sort_columns(self.logs, self.options, earlier)
        kinds = self._read_outcomes(named)
        stages = plan.settle_stages(
            self.settings, self.logs, kinds if self.outcomes else None,
            fixed=earlier is not None or bool(self.options.stages), new=earlier is None,
        )  # fmt: skip
        self._read_logs(stages, columns.readable if whole else columns.candidates, whole=whole)
        from_zero, top = counted_from_zero(
            [file.positions for file in self.files], earlier.zero_based_top if earlier else None
        )
        others = {kind: rows for kind, rows in sorted(kinds.items()) if kind not in stages}
        self.found.notes.update(
            {f"Events of {kind!r}, which is not a stage": n for kind, n in others.items()}
        )
        settling = Settling(
            self.shards, stages, set(named), from_zero,
            log_size=max(int(f.positions.top) + z for f, z in zip(self.files, from_zero, strict=True)),
            unsized=["request" not in file.roles for file in self.logs],
            before=self.settings.before,
            other_kinds=set(others) if whole else (),
            profiled=() if earlier else list(columns.candidates.values()),
        )  # fmt: skip
        for found in self.each_shard("checking requests", settling):
            self.found.merge(found)
        layout = self._extended(earlier, columns) if earlier else self._chosen(stages, columns)
        self.layout = structs.replace(
            layout, roles=layout.roles | named, zero_based_top=top,
            blank=self.options.blank or layout.blank, blanks=added(layout.blanks, self.found.blanks),
        )  # fmt: skip

    def _read_outcomes(self, named: dict[str, str]) -> Counter[str]:
        """Read the outcome files, and count each kind of event."""
        tasks = [
            (i, file, join_key(file, named, self.outcomes)) for i, file in enumerate(self.outcomes)
        ]
        reports = self.workers.map(EventsPass(self.settings, self.shards, named), tasks)
        for file in self.outcomes:
            self.progress(f"reading {file.table.name}")
            self.events.append(report := next(reports))
            self.found.merge(Findings(report.notes, report.fates))
        return sum((report.kinds for report in self.events), Counter())

    def _read_logs(self, stages: tuple[str, ...], carried: dict[str, str], *, whole: bool) -> None:
        for file in self.logs:
            if self.settings.before and "time" not in file.roles:
                raise InputError(plan.missing_role(file.table, "time", ", which --as-of needs"))
        joined = any("click_id" in file.roles for file in self.outcomes)
        first = FirstPass(self.settings, stages, carried, self.shards, joined, whole)
        reports = self.workers.map(first, enumerate(self.logs))
        for file in self.logs:
            self.progress(f"reading {file.table.name}")
            self.files.append(report := next(reports))
            self.found.notes.update(report.notes)
        if not any(file.per_day for file in self.files):
            raise InputError(f"The log has no rows as of {self.options.as_of}. Give a later date.")
        if self.outcomes:
            links = Links(self.shards)
            list(self.each_shard(None, links.gather))
            list(self.each_shard("joining outcomes", links.follow))

    def _chosen(self, stages: tuple[str, ...], columns: Columns) -> Layout:
        counted = any(file.counted for file in self.files)
        judge = Judge(
            self.options, counted, self.found.requests["all"], self.found.requests["shared"]
        )
        features, left_out, doubts = judge.choose(self.found.profiles)
        self.remarks += doubts
        everywhere = {
            f.name
            for f in features
            if all(column_key(f.name) in file.others() for file in self.logs)
        }
        absent = tuple(feature.name for feature in features if feature.name not in everywhere)
        if absent and not all(file.table.sparse for file in self.logs):
            self.remarks.append(f"Blank where a file has no such column: {listed(absent)}.")
        ids = tuple(name for name, why in left_out.items() if why == ID)
        reasons = dict(sorted((columns.left_out | left_out).items()))
        return Layout(stages, tuple(features), reasons, ids=ids, absent=absent)

    def _extended(self, earlier: Layout, columns: Columns) -> Layout:
        features = {feature.name for feature in earlier.features}
        new = {name: why for name, why in columns.left_out.items() if name not in features}
        absent = (
            earlier.absent
            if earlier.roles
            else tuple(sorted(features - set(columns.candidates.values())))
        )
        return structs.replace(
            earlier, left_out=dict(sorted((new | earlier.left_out).items())), absent=absent
        )

    def counting(self, known: pl.DataFrame | None = None) -> Counting:
        """The last pass, which leaves out rows that the ledger `known` holds."""
        counting = Counting(
            self.shards, self.layout, pending_blanks(self.layout.blanks, self.layout.blank)
        )
        if known is not None:
            counting = self._without_held(counting, known)
        if loose := [events for report in self.events for events in report.loose]:
            stages = self.layout.stages
            totals = ad_totals(pl.concat(self.each_shard(None, counting.ad_totals)), stages)
            shares = loose_shares(
                pl.concat(loose), totals, stages, self.found.fates, self.found.notes
            )
            counting = replace(counting, shares=shares)
        return counting

    def _without_held(self, counting: Counting, known: pl.DataFrame) -> Counting:
        """Skip the first run of rows that is held, and then any that follows it."""
        days = {day for file in self.files for day in file.per_day}
        identified = "request" in self.layout.roles or "click_id" in self.layout.roles
        while days.intersection(known["day"]):
            digests = list(
                self.each_shard("looking for rows held", partial(counting.prefixes, known))
            )
            held = ledger.match_prefixes(digests, known, counting.held, identified=identified)
            if held["held"].sum() == counting.held["held"].sum():
                break
            counting = replace(counting, held=held)
        return counting

    def horizon(self) -> datetime | None:
        """The time up to which outcomes are known: the last that any file mentions."""
        times = [time for report in (*self.events, *self.files) for time in report.latest]
        return max(times, default=None)
