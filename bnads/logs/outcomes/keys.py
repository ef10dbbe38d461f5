"""Finding the columns that an outcome file is joined on: those whose values are in the log."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from bnads.logs.parsing.files import File, LogFiles, Settings
from bnads.logs.roles import KEYS, tie
from bnads.logs.tables.labels import as_strings, folded, tidy
from bnads.logs.tables.opening import frames_of
from bnads.logs.tables.table import column_key, role_key

_IDS = ("click_id", "request")
_PROOF = 20  # matched ids, after which the rest of the log need not be searched
_FEW_FILES = 4  # Of more, only the first rows of each are compared.
_COUNTER = r"^\d{1,6}$"  # Any two columns of these have values in common.
_PASSED_ON = r"sub|ref|u1|sid$|shopper|member|info|track|custom|param|ranking"


def match_keys(files: LogFiles, settings: Settings) -> LogFiles:
    """The files, with each outcome file's `click_id`, `request` and `ad` chosen by their values."""
    alike = defaultdict(list)
    for file in files.outcomes:
        alike[file.table.header, *file.roles.items()].append(file)
    searches = {key: _Search.of(group, settings) for key, group in alike.items()}
    # A file of clicks that has both ids links conversions to the log, so its ids count too.
    links = [file for file in files.outcomes if file.roles.keys() >= set(_IDS)]
    logged = _logged(files.logs, [] if "click_id" in files.roles else links)
    while (open_ := [s for s in searches.values() if not s.done]) and (keys := next(logged, None)):
        for search in open_:
            search.compare(keys)
    chosen = {key: search.roles() for key, search in searches.items()}
    outcomes = [File(f.table, chosen[f.table.header, *f.roles.items()]) for f in files.outcomes]
    return replace(files, outcomes=outcomes)


def _logged(logs: Sequence[File], links: Sequence[File]) -> Iterator[dict[str, pl.Series]]:
    """The log's ids and ads by role, a batch at a time."""
    for file in (*logs, *links):
        wanted = [role for role in (KEYS if file in logs else ["click_id"]) if role in file.roles]
        for frame in frames_of(file.table) if set(wanted) & set(_IDS) else ():
            yield {role: _texts(frame[str(file.roles[role])]) for role in wanted}


def _texts(cells: pl.Series) -> pl.Series:
    texts = tidy(as_strings(cells.clear() if cells.dtype.is_nested() else cells.unique()))
    return texts.filter(texts != "")


@dataclass
class _Search:
    """The search on behalf of some files with the same columns."""

    file: File
    values: dict[int, pl.Series]  # by column
    chosen: dict[str, int]  # by the user
    matched: dict[tuple[str, int], set[str]] = field(default_factory=lambda: defaultdict(set))

    @classmethod
    def of(cls, files: Sequence[File], settings: Settings) -> "_Search":
        file, header = files[0], files[0].table.header
        named = {role: column_key(name) for role, name in settings.chosen.items()}
        chosen = {r: i for r, i in file.roles.items() if column_key(header[i]) == named.get(r)}
        ids = {i for role, i in file.roles.items() if role in (*KEYS, "transaction", "item")}
        free = set(range(len(header))) - set(file.roles.values())
        columns = {i for i in free | ids if column_key(header[i]) not in settings.ignored}
        columns -= set(chosen.values())
        if columns <= {file.roles.get(role) for role in KEYS}:
            return cls(file, {}, chosen)  # There is nothing to choose between.
        few = len(files) <= _FEW_FILES
        rows = [next(frames_of(f.table), f.table.head) if few else f.table.head for f in files]
        values = {i: pl.concat(_texts(frame[str(i)]) for frame in rows) for i in sorted(columns)}
        return cls(file, values, chosen)

    @property
    def done(self) -> bool:
        ids = (found for (role, _), found in self.matched.items() if role in _IDS)
        return not self.values or any(len(found) >= _PROOF for found in ids)

    def compare(self, logged: dict[str, pl.Series]) -> None:
        for role, theirs in logged.items():
            same = folded if role == "ad" else pl.Series.clone
            known = same(theirs).implode()
            for column, ours in self.values.items():
                found = ours.filter(same(ours).is_in(known))
                name = role_key(self.file.table.header[column])
                passed_on = role != "ad" and re.search(_PASSED_ON, name)
                if self.file.roles.get(role) != column and not passed_on:
                    found = found.filter(~found.str.contains(_COUNTER))
                self.matched[role, column].update(found)

    def roles(self) -> dict[str, int]:
        """The file's roles, with each key on the column that matched."""
        best = {role: column for role, column in self.chosen.items() if role in KEYS}
        for role in (role for role in (*_IDS, "ad") if role not in best):
            # Beside a click id or the user's choice, a column is taken only for its usual name.
            spare = "click_id" in best or (role == "click_id" and "request" in best)
            best.update((role, column) for column in self._best(role, best, spare=spare))
        kept = {role: i for role, i in self.file.roles.items() if i not in best.values()}
        if self.values and best.keys() & set(_IDS):
            # A partner's own ids are of no use, but a file of clicks brings click ids to the log.
            kept = {role: i for role, i in kept.items() if role not in ("request", "ad")}
        return kept | best

    def _best(self, role: str, taken: dict[str, int], *, spare: bool) -> list[int]:
        """The column, if any, that matched over twice as many values as any other."""
        counts = {i: len(self.matched[role, i]) for i in self.values if i not in taken.values()}
        fitting = [i for i, count in counts.items() if 2 * count >= max(*counts.values(), 1)]
        for column in (column for column in fitting if column == self.file.roles.get(role)):
            if role == "ad" or role_key(self.file.table.header[column]) in KEYS[role].usual:
                return [column]
        if len(fitting) > 1 and not spare:
            raise tie(self.file.table, role, fitting)
        return [] if spare else fitting
