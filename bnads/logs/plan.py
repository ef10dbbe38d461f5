"""Opening a log's files and settling, from their headers alone, how each will be read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from bnads.core.errors import InputError, listed, unknown_name
from bnads.core.limits import MAX_STAGES, check_limit
from bnads.logs import roles
from bnads.logs.layout import IGNORED, Layout
from bnads.logs.options import LogOptions, Source
from bnads.logs.tables.opening import open_table
from bnads.logs.tables.batches import Batch, read_batches
from bnads.logs.tables.notation import Notation
from bnads.logs.tables.table import Table, column_key
from bnads.logs.tables.times import orders_shown, to_times

OUTCOMES_ALONE = (
    "Outcomes cannot be read alone. Give the impressions as the log and this with --outcomes; "
    "to add late outcomes to a model, update with those days' impressions and --restate."
)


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
        found: dict[str, list[int]] = {}
        for index, name in self.table.named().items():
            if index not in self.roles.values():
                found.setdefault(column_key(name), []).append(index)
        return found


@dataclass(frozen=True)
class Settings:
    """What every file is read by. Small enough to send to a worker with each task."""

    stages: tuple[str, ...]  # those that may turn up
    named: dict[str, str]  # role -> column
    excluded: frozenset[str]  # keys of columns that play no role, whatever their names
    dates: str | None
    decimal: str | None
    before: datetime | None  # nothing from this instant on is known

    @classmethod
    def of(cls, options: LogOptions, layout: Layout | None) -> Settings:
        """Check the options against each other, and against an earlier fit's layout."""
        stages = layout.stages if layout else tuple(options.stages or roles.STANDARD_STAGES)
        _check_stages(stages)
        if (
            layout
            and options.stages
            and list(map(column_key, options.stages)) != list(map(column_key, stages))
        ):
            raise InputError(f"The model's stages are {listed(stages)}. To change them, fit again.")
        known = {
            column_key(r): r for r in (*roles.LOG, *roles.OUTCOMES, *roles.stage_roles(stages))
        }
        named = dict(layout.roles) if layout else {}
        for role, name in (options.columns or {}).items():
            if column_key(str(role)) not in known:
                raise InputError(unknown_name("role", role, known.values()))
            named = {r: n for r, n in named.items() if column_key(n) != column_key(str(name))}
            named[known[column_key(str(role))]] = str(name)
        for name, uses in Counter(map(str, (options.columns or {}).values())).items():
            if uses > 1:
                raise InputError(f"The column {name!r} is named for two roles. Choose one.")
        excluded = [*(options.ignore or ()), *(options.features or ())]
        if layout:
            excluded += [name for name, why in layout.left_out.items() if why == IGNORED]
            excluded += [feature.name for feature in layout.features]
        keys = frozenset(map(column_key, excluded))
        return cls(stages, named, keys, options.dates, options.decimal, _cutoff(options))

    def open(self, kind: roles.Roles, source: Source) -> File:
        """Open a log or an outcome file, as `kind` says."""
        wanted = {**kind, **roles.stage_roles(self.stages)}
        table = open_table(source, roles.known_names(wanted, self.named.values()))
        return File(table, roles.match_roles(table, wanted, self.named, self.excluded))

    def batches(self, file: File, anchor: str, notes: Counter[str]) -> Iterator[Batch]:
        """A file's data rows, which fill the role `anchor`. What is left out goes in `notes`."""
        notation = Notation(file.table, self.dates, self.decimal, file.roles.get("impressions"))
        return read_batches(notation, file.roles, file.roles[anchor], dropped=notes)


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


def check_names(
    options: LogOptions, logs: Sequence[File], outcomes: Sequence[File], layout: Layout | None
) -> None:
    """Refuse an option that names a column which no file has."""
    everywhere = [name for file in (*logs, *outcomes) for name in file.table.header if name]
    everywhere += [feature.name for feature in layout.features] if layout else []
    in_logs = [name for file in logs for name in file.table.header if name]
    for given, names in (
        ([*map(str, (options.columns or {}).values()), *(options.ignore or ())], everywhere),
        (options.features or (), in_logs),
    ):
        for name in given:
            if column_key(name) not in map(column_key, names):
                cause = unknown_name("column", name, dict.fromkeys(names))
                raise InputError(f"{logs[0].table.name}: {cause}")


def check_roles(logs: Sequence[File], layout: Layout | None) -> None:
    """Refuse a file that lacks a role which the log cannot do without."""
    seen = {role for file in logs for role in file.roles}.union(layout.roles if layout else ())
    for file in logs:
        keys = set(map(column_key, file.table.header))
        if keys & roles.OUTCOMES["event"].usual and not file.roles.keys() & _IMPRESSION_ROLES:
            if keys & roles.OUTCOMES["status"].usual or not _has_stage(file):
                raise InputError(f"{file.table.name} looks like an outcome file. {OUTCOMES_ALONE}")
        if "ad" not in file.roles:
            hint = (
                f" {OUTCOMES_ALONE}"
                if "click_id" in file.roles and "position" not in file.roles
                else ""
            )
            raise InputError(missing_role(file.table, "ad") + hint)
        if seen & _PLACED and not file.roles.keys() & _PLACED:
            raise InputError(missing_role(file.table, "position"))
        if "ad_count" in file.roles and not file.roles.keys() & _PLACED:
            raise InputError(missing_role(file.table, "position", ", or --ignore ad_count"))


_PLACED = {"position", "placement"}
_IMPRESSION_ROLES = {*_PLACED, "impressions", "propensity"}


def _has_stage(file: File) -> bool:
    return bool(file.roles.keys() - roles.LOG.keys())


def missing_role(table: Table, role: str, otherwise: str = "") -> str:
    """Say that a table has no column for a role."""
    columns = listed(repr(name[:40]) for name in table.named().values()) or "none"
    return (
        f"{table.name} has no column for {role}. Its columns are {columns}. "
        f"Name it with --column {role}=NAME{otherwise}."
    )


def settle_stages(
    settings: Settings,
    logs: Sequence[File],
    events: Iterable[str] | None,
    *,
    fixed: bool,
    new: bool,
) -> tuple[str, ...]:
    """The funnel: the `fixed` stages, or else the standard ones among the columns and `events`."""
    joined = set(events or ())
    present = joined.union(*(file.roles for file in logs))
    stages = tuple(stage for stage in settings.stages if fixed or stage in present)
    if not stages:
        raise InputError(
            missing_role(logs[0].table, "click", ", list the funnel's columns with --stages A,B, "
            "or join them with --outcomes FILE")
        )  # fmt: skip
    for stage in stages:
        # A model's rarer stages need not turn up in each day's outcomes.
        supplied = stage in joined or (events is not None and not new)
        for file in logs:
            if stage not in file.roles and not supplied:
                raise InputError(
                    missing_role(file.table, stage, ", or join it with --outcomes FILE")
                )
    return stages


def role_columns(logs: Sequence[File]) -> dict[str, str]:
    """The name of each role's column, whatever the order of the files."""
    found: dict[str, str] = {}
    for file in logs:
        for role in file.roles:
            found[role] = max(found.get(role, ""), file.column(role))
    return found


def other_columns(logs: Sequence[File], spelt: Iterable[str]) -> Mapping[str, str]:
    """Key -> name of each column that plays no role. Names in `spelt` keep their spelling."""
    found: dict[str, str] = {}
    for file in logs:
        for key, columns in file.others().items():
            found[key] = max(found.get(key, ""), *(file.table.header[i] for i in columns))
    found |= {column_key(name): name for name in spelt if column_key(name) in found}
    return dict(sorted(found.items()))
