"""Sorting the columns that play no role by their names alone, before any value is seen."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec import structs

from bnads.core.errors import InputError, listed
from bnads.core.limits import MAX_FEATURES, check_limit
from bnads.logs.features.selection import ID, Selection
from bnads.logs.layout import IGNORED, FeatureSpec, Layout
from bnads.logs.options import LogOptions
from bnads.logs.parsing.files import File
from bnads.logs.roles import BOOKKEEPING, PAGE, STAGE_NAMES
from bnads.logs.tables.table import column_key, column_keys

_NOT_CHOSEN = "not in --features"


@dataclass(frozen=True)
class Columns:
    """Which columns may be features, and why the others may not."""

    logs: Sequence[File]
    candidates: dict[str, str]  # key -> name
    readable: dict[str, str]  # key -> name, candidate or not
    left_out: dict[str, str]  # name -> why

    @classmethod
    def of(
        cls, logs: Sequence[File], options: LogOptions, earlier: Layout | None, page: str | None
    ) -> "Columns":
        """Sort a log's columns. Given an `earlier` layout, only those it uses are candidates."""
        specs = (*earlier.features, *earlier.signals) if earlier else options.declared
        fixed = [spec.name for spec in specs]
        chosen = [*(options.features or ()), *(options.signals or ())]
        names = _names(logs, [*chosen, *(earlier.left_out if earlier else ()), *fixed])
        wanted = column_keys([*chosen, *fixed, *([page] if page and not earlier else [])])
        ignored = column_keys(options.ignore)
        unreadable, unwanted = _unreadable(logs, page), names.keys() - wanted
        for key in sorted(wanted & unreadable.keys() - ignored):
            raise InputError(f"The column {names[key]!r} cannot be a feature: {unreadable[key]}.")
        why = {  # The later reason stands.
            **dict.fromkeys(unwanted if earlier else (), "not a feature of the model"),
            **dict.fromkeys(() if options.features is None else unwanted, _NOT_CHOSEN),
            **dict.fromkeys(unwanted & STAGE_NAMES, "an outcome that is not among the stages"),
            **dict.fromkeys(unwanted & BOOKKEEPING, "written by the service"),
            **unreadable,
            **dict.fromkeys(ignored, IGNORED),
            **dict.fromkeys(barred := column_keys(options.barred), "barred by the expert"),
        }
        columns = cls(
            logs,
            {key: name for key, name in names.items() if key not in why},
            {key: name for key, name in names.items() if key not in {*unreadable, *barred}},
            {name: why[key] for key, name in names.items() if key in why},
        )
        columns._check(options, names.keys() | column_keys(fixed if earlier else ()))
        if earlier and earlier.roles:
            columns._check_against(earlier, options, page)
        return columns

    def _check(self, options: LogOptions, keys: Collection[str]) -> None:
        remedy = "Choose some with --features A,B."
        check_limit("possible features", len(self.candidates), 10 * MAX_FEATURES, remedy)
        for option, names in (("features", options.features), ("signals", options.signals)):
            for name in (name for name in names or () if column_key(name) not in keys):
                raise InputError(f"{name!r} plays a role, so it cannot be in --{option} too.")
        features = column_keys([*(options.features or ()), *(f.name for f in options.declared)])
        for name in (name for name in options.signals or () if column_key(name) in features):
            raise InputError(f"{name!r} cannot be both a feature and a signal. Choose one.")

    def _check_against(self, earlier: Layout, options: LogOptions, page: str | None) -> None:
        names = [feature.name for feature in earlier.features]
        for kind, asked, own in (
            ("signals", options.signals, [signal.name for signal in earlier.signals]),
            ("features", options.features, names),
        ):
            paged = column_keys([page] if page else [])  # It is a feature, listed or not.
            if asked is not None and column_keys(asked) - paged != column_keys(own) - paged:
                raise InputError(
                    f"The model's {kind} are {listed(own) or 'none'}. To change them, fit again."
                )
        excused = column_keys([*earlier.absent, *(options.ignore or ())])
        for file in (file for file in self.logs if not file.table.sparse):
            for name in names:
                if column_key(name) not in {*file.others(), *excused}:
                    raise InputError(
                        f"{file.table.name} has no column for the model's feature {name!r}. "
                        f"Add it, or pass --ignore {name} to count it as blank."
                    )

    def layout(self, stages: tuple[str, ...], found: Selection) -> Layout:
        """The layout of a first fit."""
        return Layout(
            stages,
            tuple(found.features),
            dict(sorted({**self.left_out, **found.left_out}.items())),
            roles={"page": found.page} if found.page else {},
            ids=tuple(name for name, why in found.left_out.items() if why == ID),
            absent=self._absent(found.features),
            signals=tuple(found.signals),
            page=found.page,
        )

    def extend(self, earlier: Layout) -> Layout:
        """An earlier layout, with this log's new columns left out."""
        features = {spec.name for spec in (*earlier.features, *earlier.signals)}
        new = {name: why for name, why in self.left_out.items() if name not in features}
        absent = earlier.absent if earlier.roles else self._absent(earlier.features)
        left_out = dict(sorted((new | earlier.left_out).items()))
        return structs.replace(earlier, left_out=left_out, absent=absent)

    def unchosen(self, options: LogOptions, layout: Layout, *, requests: bool) -> Iterator[str]:
        """What else a first fit lost by naming its features. Only `requests` can have signals."""
        names = [name for name, why in self.left_out.items() if why == _NOT_CHOSEN]
        if names and requests and options.signals is None:
            yield (
                "With --features, no other column is a signal. To keep those that differ between "
                "a request's ads, name them with --signals A,B; or use --ignore in place of both."
            )
        if layout.page is None:
            for name in [name for name in names if column_key(name) in PAGE][:1]:
                yield f"{name} is not in --features, so there are no pages. Add it to keep them."

    def remarks(self, specs: Iterable[FeatureSpec]) -> list[str]:
        """What the summary should say of those of these columns that some file lacks."""
        absent = self._absent(specs)
        if not absent or all(file.table.sparse for file in self.logs):
            return []
        return [f"Blank where a file has no such column: {listed(absent)}."]

    def _absent(self, features: Iterable[FeatureSpec]) -> tuple[str, ...]:
        everywhere = set.intersection(*(set(file.others()) for file in self.logs))
        return tuple(f.name for f in features if column_key(f.name) not in everywhere)


def _names(logs: Sequence[File], spelt: Iterable[str]) -> dict[str, str]:
    """Key -> name of each column, whatever the order of the files. `spelt` names are kept."""
    found: dict[str, str] = {}
    for file in logs:
        for key, columns in file.others().items():
            found[key] = max(found.get(key, ""), *(file.table.header[i] for i in columns))
    found |= {column_key(name): name for name in spelt if column_key(name) in found}
    return dict(sorted(found.items()))


def _unreadable(logs: Sequence[File], page: str | None) -> dict[str, str]:
    found = {}
    for file in logs:
        for key, indexes in file.others().items():
            if len(indexes) > 1:
                found[key] = "two columns have this name"
            elif file.table.head[str(indexes[0])].dtype.is_nested():
                found[key] = "it holds lists"
            elif file.table.header[indexes[0]] == "placement" != page:
                found[key] = "its values are not like 3P1; rename it to make it a feature"
    return found
