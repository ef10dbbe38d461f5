"""Reading a log from end to end: running each pass, and deciding what lies between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import TypeVar

import polars as pl
from msgspec import structs

from bnads.core.errors import InputError, listed
from bnads.core.progress import Progress
from bnads.logs.features.columns import Columns
from bnads.logs.features.selection import FeatureSelector
from bnads.logs.ingested import match_runs, nothing_ingested
from bnads.logs.layout import Layout
from bnads.logs.options import LogOptions
from bnads.logs.outcomes.events import EventsPass, EventsReport, is_site_events, join_key
from bnads.logs.outcomes.joining import Links
from bnads.logs.outcomes.statistics import ORPHAN, JoinStatistics
from bnads.logs.outcomes.statuses import PaidStages
from bnads.logs.outcomes.unattributed import ad_totals, unattributed_shares
from bnads.logs.parsing.files import File, LogFiles, Settings
from bnads.logs.parsing.impressions import FileReport, FirstPass
from bnads.logs.parsing.placements import Numbering
from bnads.logs.parsing.shards import Shards, make_shards
from bnads.logs.parsing.stages import pending_blanks
from bnads.logs.parsing.workers import Workers, start_workers
from bnads.logs.pipeline.opening import open_files, paid_stages
from bnads.logs.pipeline.passes import Counting, Findings, Joining, added
from bnads.logs.requests import folds
from bnads.logs.roles import KEYS
from bnads.logs.tables.sources import Sources

Result = TypeVar("Result")
_MANY_ORPHANS = 20  # With so many and no other outcome, the ids are of different kinds.


@contextmanager
def read_log(
    sources: Sources,
    options: LogOptions,
    earlier: Layout | None,
    progress: Progress,
    *,
    whole: bool = False,
) -> Iterator[Reading]:
    """Check a log and decide its layout. `whole` keeps every column, in one shard in memory."""
    settings = Settings.of(options, earlier)
    with ExitStack() as stack:
        workers = stack.enter_context(start_workers(None if whole else options.cluster))
        files = open_files(sources, options, settings, earlier, workers)
        shards = stack.enter_context(make_shards(0 if whole else files.size, workers))
        reading = Reading(options, settings, files, workers, shards, progress, whole)
        reading.prepare(earlier)
        yield reading


@dataclass
class Reading:
    """A log on its way from files to counts."""

    options: LogOptions
    settings: Settings
    files: LogFiles
    workers: Workers
    shards: Shards
    progress: Progress
    whole: bool
    found: Findings = field(default_factory=Findings)
    remarks: list[str] = field(default_factory=list)  # notes that are more than a count
    reports: list[FileReport] = field(default_factory=list)  # by file of the log
    unattributed: list[pl.DataFrame] = field(default_factory=list)  # outcomes given by ad alone
    times: list[datetime] = field(default_factory=list)  # the latest that each batch mentions
    ingested: pl.DataFrame = field(default_factory=nothing_ingested)
    events: list[EventsReport] = field(default_factory=list)  # by outcome file
    currency: str | None = None  # of the outcomes, if they say
    paid: PaidStages = field(init=False)
    layout: Layout = field(init=False)

    @property
    def horizon(self) -> datetime | None:
        """The time up to which outcomes are known."""
        return max(self.times, default=None)

    def prepare(self, earlier: Layout | None) -> None:
        """Run the passes that come before counting, and set `layout`."""
        columns = Columns.of(
            self.files.logs, self.options, earlier, self.settings.named.get("page")
        )
        kinds = self._read_outcomes()
        stages = self.files.funnel(self.settings, kinds, self.options, earlier)
        self._read_logs(stages, columns.readable if self.whole else columns.candidates)
        numbering = Numbering.of([report.positions for report in self.reports], earlier)
        others = sorted(kinds.keys() - stages)
        self.found.notes.update({f"Events of {k!r}, which is no stage": kinds[k] for k in others})
        joining = Joining(
            self.shards,
            stages,
            set(self.files.roles),
            numbering,
            self.settings.before,
            self.paid,
            other_kinds=others if self.whole else (),
            profiled=() if earlier else list(columns.candidates.values()),
        )
        for found in self.each_shard("checking requests", joining):
            self.found.merge(found)
        layout = columns.extend(earlier) if earlier else self._first_layout(stages, columns)
        self.remarks += columns.remarks((*(() if earlier else layout.features), *layout.signals))
        self.layout = structs.replace(
            layout,
            roles=layout.roles | self.files.roles,
            zero_based_top=numbering.zero_based_top,
            blank=self.options.blank or layout.blank,
            one_ad=self.settings.one_ad,
            events=self.settings.events,
            blanks=added(layout.blanks, self.found.blanks),
        )

    def skip_ingested(self, manifest: pl.DataFrame) -> None:
        """Find the first run of rows that `manifest` holds, and then any run that follows it."""
        days = {day for report in self.reports for day in report.per_day}
        while days.intersection(manifest["day"]):
            task = partial(self._plain_counting().run_digests, manifest)
            digests = list(self.each_shard("looking for rows already ingested", task))
            ingested = match_runs(digests, manifest, self.ingested, self.layout)
            if ingested["ingested"].sum() == self.ingested["ingested"].sum():
                return
            self.ingested = ingested

    def counting(self) -> tuple[Counting, Findings]:
        """The last pass, and what was found in preparing it."""
        counting, found, stages = self._plain_counting(), Findings(), self.layout.stages
        if self.unattributed:
            totals = ad_totals(pl.concat(self.each_shard(None, counting.ad_totals)), stages)
            shares = unattributed_shares(
                pl.concat(self.unattributed), totals, stages, self.paid, found.joins, found.notes
            )
            counting = replace(counting, shares=shares)
        return counting, found

    def each_shard(
        self, step: str | None, task: Callable[[int], Result | None]
    ) -> Iterator[Result]:
        """Run a pass. Shards with no rows give no result."""
        count = self.shards.count
        results = self.workers.map(task, range(count))
        for number in range(1, count + 1):
            if step:
                self.progress(f"{step}: {number} of {count}" if count > 1 else step)
            if (result := next(results)) is not None:
                yield result

    def _each_file(self, files: Sequence[File], results: Iterator[Result]) -> Iterator[Result]:
        for file in files:
            self.progress(f"reading {file.table.name}")
            yield next(results)

    def _plain_counting(self) -> Counting:
        # Blanks are judged on every log so far, but only where this one has some to judge.
        blanks = {s: self.layout.blanks[s] for s, own in self.found.blanks.items() if own.blanks}
        pending = pending_blanks(blanks, self.layout.blank)
        fold = self.ingested.is_empty() and folds(self.found.impressions, self.layout)
        shown = set().union(*(report.shown for report in self.reports))
        return Counting(self.shards, self.layout, pending, shown, self.ingested, fold)

    def _read_outcomes(self) -> Counter[str]:
        """Read the outcome files, and count each kind of event."""
        files, roles = self.files.outcomes, self.files.roles
        tasks = [(i, file, join_key(file, roles, files)) for i, file in enumerate(files)]
        settings = replace(self.settings, named=self.settings.named | roles)
        self.events = list(
            self._each_file(files, self.workers.map(EventsPass(settings, self.shards), tasks))
        )
        kinds: Counter[str] = Counter()
        for report in self.events:
            kinds.update({kind: rows for kind, rows in report.kinds.items() if kind})
            self.found.merge(Findings(report.notes, report.joins))
            self.unattributed += report.unattributed
            self.times += report.latest
        self.paid = PaidStages({}, settings.stages[-1])
        if any(None in report.kinds for report in self.events):
            self.paid = paid_stages(self.options, settings, self.files)
            kinds.update([*self.paid.by_ad.values(), self.paid.otherwise])
        self._check_currencies()
        return kinds

    def _check_currencies(self) -> None:
        reports = zip(self.files.outcomes, self.events, strict=True)
        found = {sign: file.table.name for file, report in reports for sign in report.currencies}
        if len(found) > 1:
            where = listed(f"{sign} in {name}" for sign, name in sorted(found.items()))
            raise InputError(f"The outcomes mix currencies: {where}. Convert them to one.")
        self.currency = next(iter(found), None)

    def check_joins(self, joins: JoinStatistics) -> None:
        """Refuse an outcome file of which nothing joined, as the model would learn no outcomes."""
        for number, file in enumerate(self.files.outcomes):
            # A day of the site's own events may all be late ones, of impressions that are ingested.
            excused = (
                is_site_events(file)
                and not joins.rows[ORPHAN] == joins.rows.total() >= _MANY_ORPHANS
            )
            if (orphans := joins.only_orphans(number)) and not excused:
                keys = listed(repr(file.column(role)) for role in KEYS if role in file.roles)
                raise InputError(
                    f"None of the {orphans:,} outcomes in {file.table.name} names an impression of "
                    f"the log, by {keys}. Check that the files cover the same days and write their "
                    "ids alike, or name the right column with --column click_id=NAME."
                )

    def _read_logs(self, stages: tuple[str, ...], carried: Mapping[str, str]) -> None:
        logs, outcomes = self.files.logs, self.files.outcomes
        joined = any("click_id" in file.roles for file in outcomes)
        first = FirstPass(self.settings, stages, carried, self.shards, joined, self.whole)
        for report in self._each_file(logs, self.workers.map(first, enumerate(logs))):
            self.reports.append(report)
            self.found.notes.update(report.notes)
            self.times += report.latest
        if not any(report.per_day for report in self.reports):
            raise InputError(f"The log has no rows as of {self.options.as_of}. Give a later date.")
        if outcomes:
            links = Links(self.shards)
            if joined:
                list(self.each_shard("gathering click ids", links.gather))
            list(self.each_shard("joining outcomes", links.follow))

    def _first_layout(self, stages: tuple[str, ...], columns: Columns) -> Layout:
        selector = FeatureSelector(
            self.options,
            self.settings.named.get("page"),
            any(report.counted for report in self.reports),
            self.found.requests,
            self.found.shared_requests,
            self.found.ad_rows,
        )
        selection = selector.select(self.found.profiles)
        layout, shared = columns.layout(stages, selection), self.found.shared_requests > 0
        self.remarks += [
            *selection.doubts,
            *columns.unchosen(self.options, layout, requests=shared),
        ]
        return layout
