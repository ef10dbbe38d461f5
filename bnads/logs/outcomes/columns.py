"""Which column of an outcome file plays which role, by what it holds and what it is called.

Partners' reports have dozens of columns and share few names. `keys` finds the ids among them.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice

import polars as pl

from bnads.core.values import MISSING
from bnads.logs import roles
from bnads.logs.outcomes.vocabulary import REFUND, STATUSES, VAGUE_STATUSES, event_kind
from bnads.logs.parsing.files import File, Settings
from bnads.logs.tables.labels import as_strings, words
from bnads.logs.tables.numbers import to_numbers
from bnads.logs.tables.opening import records_of
from bnads.logs.tables.records import open_records
from bnads.logs.tables.table import HEAD_ROWS, Record, Table, column_key, role_key

# Patterns of a column's key, the surest first.
_WHEN = r"(unix)?(date|time|datetime|timestamp|day|(?<=ed)at|(?<=ed)on)(utc|gmt|local)?"
_TIMES = (
    r"time|timestamp|datetime|ts|eventtime|conversiontime",
    r".*(decision|decided|approval|approved).*",
    rf"(event|conversion|action|transaction|trans|order|sale){_WHEN}|date|day|createdat",
    rf".*{_WHEN}|date.*",
)
_OTHER_TIME = r"click|refer|impression|lock|clear|pay|paid|birth|expir|start|cookie"
_DATED = r"^\d{4}-\d\d-\d\d|^\d{1,2}[./]\d{1,2}[./]\d{4}"
_PAY = r"(commission|payout|earning)s?"
_AMOUNTS = (
    rf"(pub|publisher|affiliate|partner){_PAY}.*",
    r"(revenue|payouts?|commissions?)(amount|value)*",
    rf"(total|net|approved|action){_PAY}",
    rf".*{_PAY}.*",
    r"amount|conversionvalue",
)
_NO_AMOUNT = r"^old|(rate|percent|percentage|id|count|date|time|type|status|currency)$"
_EVENTS = r"event|eventtype|eventname"
_TRACKERS = r"(action)?tracker(name)?|eventtypename|goal(name)?|stage"
_KINDS = r"action|type|(action|conversion|transaction|order)type"
_LINES = ("transaction(id)?", "(conversion|action|commission)id")
_ORDERS = ("order(id|ref|number|reference)?|oid", "originalactionid", *_LINES)
_ITEMS = (r"(item|product)?sku(number|code|id)?|(product|line|.+item)(id|code)", "product(name)?")
_STATUS = r"(payment|commission|conversion|action|transaction|validation)?status"
_FEW_STATUSES = 12
_VAGUE_KEYS = {"amount", "value", "id", "currency", "date", "time", "name", "type"}


def outcome_file(settings: Settings, table: Table) -> File:
    """A table of outcomes with its roles matched. Its ids are matched by name only, for now."""
    if any(kind == pl.Struct for kind in table.head.dtypes):
        table = open_records(records_of(table), table.name)
    table = _by_item(table)
    unspelt = dict.fromkeys(roles.OUTCOMES, roles.Spellings.of(""))  # taken only as the user names
    wanted = {**unspelt, **roles.stage_roles(settings.stages)}
    found = roles.match_roles(table, wanted, settings.named, settings.ignored)
    # A stage's own time goes with that stage's column. Without one, it is any date.
    own = {*roles.OUTCOMES, *settings.stages, *(f"{s}_time" for s in settings.stages if s in found)}
    matcher = _Matcher(table, settings, {role: i for role, i in found.items() if role in own})
    matcher.match()
    return settings.file(table, matcher.found)


def _by_item(table: Table) -> Table:
    """A row for each item, where a record's money is only in its list of items."""

    def has_money(keys: Iterable[str]) -> bool:
        return any(
            re.fullmatch("|".join(_AMOUNTS[:-1]), key) and not re.search(_NO_AMOUNT, key)
            for key in map(role_key, keys)
        )

    def by_item(record: Record) -> Iterator[Record]:
        number, fields = record
        for key, items in fields.items():
            if type(items) is list and items and type(items[0]) is dict and has_money(items[0]):
                lines = ({"line_id": i, **item} for i, item in enumerate(items))
                yield from ((number, {**fields, key: None, **line}) for line in lines)
                return
        yield record

    if table.records is None or has_money(map(_own_key, table.paths)):
        return table
    if all([record] == list(by_item(record)) for record in islice(table.records(), HEAD_ROWS)):
        return table
    return open_records(chain.from_iterable(map(by_item, table.records())), table.name)


def _own_key(path: tuple[str, ...]) -> str:
    """`Stat.datetime` is a datetime, but `saleAmount.amount` is no mere amount."""
    return role_key("".join(path[-2:]) if column_key(path[-1]) in _VAGUE_KEYS else path[-1])


def column_paths(table: Table) -> list[tuple[str, ...]]:
    """Each column's name, after those of the objects that it was nested in."""
    dotted = (n.split(".") if re.fullmatch(r"\w+(\.\w+)+", n) else [n] for n in table.header)
    return [*table.paths, *map(tuple, islice(dotted, len(table.paths), None))]


@dataclass(frozen=True)
class _Matcher:
    """Adds to the roles `found`, judging columns by their first rows."""

    table: Table
    settings: Settings
    found: dict[str, int]

    def match(self) -> None:
        for role, spellings in roles.KEYS.items():
            self._first(role, "|".join(spellings.usual), "|".join(spellings.fallback))
        self._event()
        self._status()
        self._time()
        for pattern in _AMOUNTS:
            sure = pattern == _AMOUNTS[1]
            columns = self._named(pattern, but=_NO_AMOUNT)
            self._only("revenue", [i for i in columns if sure or self._holds(i, _are_numbers)])
        self._currency()
        # Beside a column of events, a bare id more likely numbers the rows of a history.
        self._first("transaction", *_ORDERS, *(() if "event" in self.found else ["(stat)?id"]))
        self._first("item", *_ITEMS, _LINES[1])
        self._first("count", "count", "events|quantity|n")

    def _keys(self) -> Mapping[int, str]:
        """The key of each column that is free to play a role."""
        table = self.table
        return {
            i: _own_key(path)
            for i, path in enumerate(column_paths(table))
            if i not in self.found.values()
            and column_key(table.header[i]) not in self.settings.ignored
            and not table.head[str(i)].dtype.is_nested()
        }

    def _named(self, pattern: str, but: str = "^$") -> list[int]:
        keys = self._keys().items()
        return [i for i, key in keys if re.fullmatch(pattern, key) and not re.search(but, key)]

    def _values(self, column: int) -> pl.Series:
        texts = words(as_strings(self.table.head[str(column)]))
        return texts.filter(~texts.is_in(MISSING))

    def _holds(self, column: int, test: Callable[[pl.Series], pl.Series]) -> bool:
        passed = test(self._values(column))
        return 2 * passed.sum() > len(passed)

    def _first(self, role: str, *patterns: str) -> None:
        """Any of several will do: the surest that is filled in."""
        columns = [column for pattern in patterns for column in self._named(pattern)]
        for column in sorted(columns, key=lambda column: self._values(column).is_empty())[:1]:
            self.found.setdefault(role, column)

    def _only(self, role: str, columns: list[int]) -> None:
        if columns and role not in self.found:
            if len(columns) > 1 and (role == "status" or not self._alike(columns)):
                raise roles.tie(self.table, role, columns)
            self.found[role] = columns[0]

    def _alike(self, columns: list[int]) -> bool:
        return all(self._values(column).equals(self._values(columns[0])) for column in columns)

    def _event(self) -> None:
        """A column that names stages; or else one that tells events apart, which must be mapped."""

        def names_stages(column: int) -> bool:
            kinds = {event_kind(text, self.settings) for text in self._values(column).unique()}
            return bool(kinds & {*self.settings.stages, REFUND})

        usual, trackers, kinds = map(self._named, (_EVENTS, _TRACKERS, _KINDS))
        for columns in (
            *(list(filter(names_stages, columns)) for columns in (usual, trackers, kinds)),
            [column for column in usual if len(self._values(column))],
            [column for column in trackers if self._values(column).n_unique() > 1],
        ):
            self._only("event", columns)

    def _status(self) -> None:
        def has_status(column: int, key: str) -> bool:
            named = re.search("status|state", key)
            sure = [status for status in STATUSES if named or status not in VAGUE_STATUSES]
            return self._values(column).is_in(sure).any()

        some = [column for column, key in self._keys().items() if has_status(column, key)]
        self._only("status", [i for i in some if self._holds(i, lambda t: t.is_in([*STATUSES]))])
        # A status that is not understood must be refused, not taken for a payment.
        self._first("status", _STATUS)
        self._only("status", [i for i in some if self._values(i).n_unique() <= _FEW_STATUSES])

    def _time(self) -> None:
        def matching(shape: str, columns: list[int]) -> list[int]:
            return [
                i
                for i in columns
                if self._holds(i, lambda texts: texts.str.contains(f"(?i){shape}"))
            ]

        clocks = matching(roles.CLOCK, self._named(".*time(ofday)?", but=_OTHER_TIME))
        self._only("time", [i for i in self._named(_TIMES[0]) if i not in clocks])
        for pattern, shape in (*((pattern, roles.DATE) for pattern in _TIMES[1:]), (".*", _DATED)):
            self._only("time", matching(shape, self._named(pattern, but=_OTHER_TIME)))
        if "time" in self.found and len(clocks) > 1:
            stem = re.sub("date$", "", role_key(self.table.header[self.found["time"]]))
            clocks = [i for i in clocks if role_key(self.table.header[i]) == f"{stem}time"]
        if "time" in self.found and not matching(r"\d:\d", [self.found["time"]]):
            self._only("clock", clocks)

    def _currency(self) -> None:
        """The one beside a nested amount, or else the file's."""
        if "revenue" not in self.found:
            return
        paths = column_paths(self.table)
        own = paths[self.found["revenue"]]
        columns = self._named(r".*currency(id|code)?")
        beside = [i for i in columns if paths[i][:-1] == own[:-1][: len(paths[i]) - 1]]
        if not role_key(own[-1]).endswith("usd"):
            for column in sorted(beside, key=lambda i: -len(paths[i])):
                if self._holds(column, lambda texts: texts.str.contains(r"^[a-z]{3}$")):
                    self.found.setdefault("currency", column)


def _are_numbers(texts: pl.Series) -> pl.Series:
    return to_numbers(texts).is_finite()
