"""A log's files, and what their headers alone say of how to read them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import polars as pl

from bnads.core.errors import InputError, listed, unknown_name
from bnads.core.limits import MAX_STAGES, check_limit
from bnads.logs import roles
from bnads.logs.layout import IGNORED, Layout
from bnads.logs.options import LogOptions
from bnads.logs.tables.batches import Batch, read_batches
from bnads.logs.tables.labels import words
from bnads.logs.tables.notation import Notation
from bnads.logs.tables.opening import open_table
from bnads.logs.tables.sources import Source
from bnads.logs.tables.table import Table, column_key, column_keys
from bnads.logs.tables.times import orders_shown, to_times

_OUTCOMES_ALONE = (
    "Outcomes cannot be read alone. Give the impressions as the log and this with --outcomes; "
    "to add late outcomes to a model, update with those days' impressions and --restate."
)
_PLACED = {"position", "placement"}
_NARROWEST = 12  # Checked rows have about this many columns, however few the file has.


@dataclass(frozen=True)
class File:
    """One file or frame of a log or of outcomes, with its roles matched."""

    table: Table
    roles: dict[str, int]

    def column(self, role: str) -> str:
        """The name of a role's column."""
        return self.table.header[self.roles[role]]

    def others(self) -> dict[str, list[int]]:
        """The named columns that play no role, by key."""
        taken = set(self.roles.values())
        free = {key: sorted(set(found) - taken) for key, found in self.table.by_key().items()}
        return {key: indexes for key, indexes in free.items() if indexes}

    def lacks(self, role: str, otherwise: str = "", remedy: str = "") -> InputError:
        """The error for a role that this file has no column for."""
        columns = listed(repr(name[:40]) for name in self.table.header if name) or "none"
        remedy = remedy or f"Name it with --column {role}=NAME{otherwise}"
        return InputError(
            f"{self.table.name} has no column for {role}. Its columns are {columns}. {remedy}."
        )


@dataclass(frozen=True)
class Settings:
    """What every file is read by. Small enough to send to a worker with each task."""

    stages: tuple[str, ...]  # those that may turn up
    named: dict[str, str]  # role -> column
    chosen: dict[str, str]  # those of `named` that the user named this time
    ignored: frozenset[str]  # keys of columns that play no role in any file
    excluded: frozenset[str]  # those, and the keys of the log's features and signals
    events: dict[str, str]  # an event's folded name -> its stage, or itself if it is none
    dates: str | None
    decimal: str | None
    before: datetime | None  # nothing from this instant on is known
    one_ad: str | None  # the ad of a file that has no column for it

    @classmethod
    def of(cls, options: LogOptions, layout: Layout | None) -> Settings:
        """Check the options against each other, and against an earlier fit's layout."""
        stages = layout.stages if layout else tuple(options.stages or roles.STANDARD_STAGES)
        _check_stages(stages)
        if list(map(column_key, options.stages or stages)) != list(map(column_key, stages)):
            raise InputError(f"The model's stages are {listed(stages)}. To change them, fit again.")
        named = _named(options, stages, layout)
        ignored = [*(options.ignore or ())]
        used = [*(options.features or ()), *(options.signals or ())]
        used += [named["page"]] if "page" in named else []
        if layout:
            ignored += [name for name, why in layout.left_out.items() if why == IGNORED]
            used += [spec.name for spec in (*layout.features, *layout.signals)]
        return cls(
            stages,
            named,
            _named(options, stages, None),
            frozenset(column_keys(ignored)),
            frozenset(column_keys([*ignored, *used])),
            (layout.events if layout else {}) | _events(options, stages),
            options.dates,
            options.decimal,
            _cutoff(options),
            options.one_ad or (layout.one_ad if layout else None),
        )

    def open_log(self, source: Source) -> Table:
        """Open a table of impressions."""
        return open_table(source, roles.known_names(self._log_roles, self.named.values()))

    def open_outcomes(self, source: Source) -> Table:
        """Open a table of outcomes. A stage's name marks no header, as its rows hold those."""
        return open_table(source, roles.known_names(roles.OUTCOMES, self.chosen.values()))

    @property
    def _log_roles(self) -> roles.Roles:
        return {**roles.LOG, **roles.stage_roles(self.stages)}

    def log_file(self, table: Table) -> File:
        """A table of impressions, with its roles matched."""
        return self.file(
            table, roles.match_roles(table, self._log_roles, self.named, self.excluded)
        )

    def file(self, table: Table, found: dict[str, int]) -> File:
        """A table with these roles, and those that the options give it or need of it."""
        if self.one_ad and "ad" not in found and "ad" not in table.by_key():
            found = {"ad": len(table.header), **found}
            table = table.with_constants({"ad": str(self.one_ad)})
        if self.before and "time" not in found:
            raise File(table, found).lacks("time", ", which --as-of needs")
        return File(table, found)

    def batches(self, file: File, anchor: str, notes: Counter[str]) -> Iterator[Batch]:
        """A file's data rows, which fill the role `anchor`. What is left out goes in `notes`."""
        notation = Notation(file.table, self.dates, self.decimal, file.roles.get("impressions"))
        return read_batches(notation, file.roles, file.roles[anchor], dropped=notes)

    def times(self, batch: Batch) -> pl.Series:
        """When each row happened."""
        times = batch.times("time", "clock" if "clock" in batch else None)
        if self.before:
            batch.refuse(times.is_null(), "time", "is not a time, which --as-of needs.")
        return times


def _named(options: LogOptions, stages: Sequence[str], layout: Layout | None) -> dict[str, str]:
    """The column that the user names for each role, now or at the first fit."""
    every = (*roles.LOG, "page", *roles.OUTCOMES, *roles.stage_roles(stages))
    known = {column_key(role): role for role in every}
    named: dict[str, str] = {}
    for role, name in (options.columns or {}).items():
        if column_key(str(role)) not in known:
            raise InputError(unknown_name("role", role, known.values()))
        if str(name) in named.values():
            raise InputError(f"The column {name!r} is named for two roles. Choose one.")
        named[known[column_key(str(role))]] = str(name)
    taken = set(map(column_key, (*named.values(), *(options.ignore or ()))))
    earlier = layout.roles.items() if layout else ()
    return {role: name for role, name in earlier if column_key(name) not in taken} | named


def _events(options: LogOptions, stages: Sequence[str]) -> dict[str, str]:
    mapped = {}
    for name, target in (options.map_events or {}).items():
        key, stage = (
            words(pl.Series([str(name)])).item(),
            roles.stage_named(str(target), stages, {}),
        )
        if stage is None and column_key(str(target)) != "none":
            raise InputError(f"In --map-event: {unknown_name('stage', target, (*stages, 'none'))}")
        mapped[key] = stage or key
    return mapped


def _check_stages(stages: Sequence[str]) -> None:
    check_limit("stages", len(stages), MAX_STAGES, "Keep those that ads pay on.")
    taken = set(map(column_key, (*roles.LOG, *roles.OUTCOMES, "impression")))
    for stage in stages:
        if column_key(stage) in taken:
            raise InputError(
                f"{stage!r} cannot be a stage: it is listed twice, or is the name of a role. "
                "List the columns that follow the impression, each once."
            )
        taken.add(column_key(stage))


def _cutoff(options: LogOptions) -> datetime | None:
    """The first instant past `as_of`. A day counts whole."""
    if options.as_of is None:
        return None
    text = pl.Series([str(options.as_of)])
    shown, unsure = orders_shown(text)
    instant = to_times(text, lambda: (options.dates or min(shown, default=None)) == "dmy")[0]
    if instant is None or (unsure and not options.dates):
        raise InputError(f"Cannot read --as-of {text[0]!r}. Write it like 2024-03-31.")
    whole_day = ":" not in text[0] and instant.time() == datetime.min.time()
    return instant + (timedelta(days=1) if whole_day else timedelta(microseconds=1))


@dataclass(frozen=True)
class LogFiles:
    """The files of impressions, and those of outcomes to join to them."""

    logs: list[File]
    outcomes: list[File]

    def check(self, options: LogOptions, earlier: Layout | None) -> None:
        """Refuse a log that lacks a column which is needed, or that an option names."""
        if not self.logs:
            raise InputError(_OUTCOMES_ALONE if self.outcomes else "No log was given.")
        self._check_names(options, earlier)
        placed = bool(_PLACED & {*self.roles, *(earlier.roles if earlier else ())})
        for file in self.logs:
            _check_roles(file, placed=placed)

    @cached_property
    def roles(self) -> dict[str, str]:
        """The name of each role's column in the log, whatever the order of its files."""
        found: dict[str, str] = {}
        for file in self.logs:
            for role in file.roles:
                found[role] = max(found.get(role, ""), file.column(role))
        return found

    @property
    def size(self) -> int:
        """Roughly how many rows x columns there are."""
        tables = (file.table for file in (*self.logs, *self.outcomes))
        return sum(table.size * max(len(table.header), _NARROWEST) for table in tables)

    def funnel(
        self,
        settings: Settings,
        events: Collection[str],
        options: LogOptions,
        earlier: Layout | None,
    ) -> tuple[str, ...]:
        """The stages that were asked for, or else the standard ones among columns and `events`."""
        fixed = earlier is not None or options.stages
        stages = tuple(s for s in settings.stages if fixed or s in self.roles or s in events)
        join = ", or join it with --outcomes FILE"
        if not stages:
            raise self.logs[0].lacks("click", f", list the funnel with --stages A,B{join}")
        if earlier and self.outcomes:
            return stages  # A model's rarer stages need not turn up in each day's outcomes.
        for stage in stages:
            for file in self.logs:
                if stage not in file.roles and stage not in events:
                    raise file.lacks(stage, join)
        return stages

    def _check_names(self, options: LogOptions, earlier: Layout | None) -> None:
        """Refuse an option that names a column which no file has."""
        files = (*self.logs, *self.outcomes)
        names = [name for file in files for name in file.table.header if name]
        names += [spec.name for spec in (*earlier.features, *earlier.signals)] if earlier else []
        keys, given = set(map(column_key, names)), map(str, (options.columns or {}).values())
        chosen = (*(options.features or ()), *(options.signals or ()))
        for name in (*given, *(options.ignore or ()), *chosen):
            if column_key(name) not in keys:
                cause = unknown_name("column", name, dict.fromkeys(names))
                raise InputError(f"{self.logs[0].table.name}: {cause}")


def _check_roles(file: File, *, placed: bool) -> None:
    keys, found = file.table.by_key().keys(), file.roles.keys()
    event, status = (keys & roles.OUTCOMES[role].usual for role in ("event", "status"))
    has_stages = found - roles.LOG.keys()
    unshown = not found & {*_PLACED, "impressions", "propensity"}
    if unshown and event and (status or not has_stages):
        raise InputError(f"{file.table.name} looks like an outcome file. {_OUTCOMES_ALONE}")
    if "ad" not in found:
        keyed = unshown and found & roles.KEYS.keys()
        one = ", or pass --one-ad NAME if every row shows the same ad"
        raise file.lacks("ad", f"{one}. {_OUTCOMES_ALONE[:-1]}" if keyed else one)
    if (placed or "ad_count" in found) and not found & _PLACED:
        raise file.lacks("position")
