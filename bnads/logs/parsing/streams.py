"""Event streams, in which a ranking holds its list of items and a click is a later event.

Metarank's events name their ranking. GA4's do not, so each goes to the last list in which that
user saw the item. A stream is turned into a log and an outcome file, in memory.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from bnads.core.errors import InputError
from bnads.core.labels import as_number, as_text
from bnads.logs.roles import AD, KEYS
from bnads.logs.tables.opening import records_of
from bnads.logs.tables.records import open_records
from bnads.logs.tables.table import Record, Table, column_key

Fields = dict[str, Any]

_RANKINGS = (None, "ranking", "view_item_list", "impression", "impressions")
_METADATA = ("item", "user")
_CLICKS = ("select_item", "select_promotion")
_PAIRS = ("fields", "event_params", "item_params", "user_properties")
# For each role, the keys that state it, the surest first.
_EVENT = ("event", "event_name", "event_type", "type")
_USER = ("user_pseudo_id", "client_id", "user", "user_id")
_TIME = ("event_timestamp", "timestamp_micros", "timestamp", "time", "event_date")
_ITEM = ("item_id", "id", "item", "ad", "item_name")
_POSITION = ("position", "item_list_index", "index")
_LIST = ("item_list_name", "item_list_id")


def is_stream(table: Table) -> bool:
    """Whether a log has lists of items, or events that name a ranking, in place of an ad a row."""
    keys = {column_key(name): table.head[str(i)] for i, name in enumerate(table.header)}
    if keys.keys() >= {"event", "ranking"}:
        return True
    listed = "items" in keys and keys["items"].dtype.is_nested()
    return listed and not keys.keys() & (AD.usual | AD.fallback) - {"item"}


def split_streams(streams: Sequence[Table], first_stage: str) -> tuple[list[Table], list[Table]]:
    """The impressions of each file that has rankings, and the events of each that has others."""
    parsed = [[_Event(*record) for record in records_of(table)] for table in streams]
    seen: dict[tuple[Any, Any], list[tuple[_Event, Any]]] = defaultdict(list)
    for ranking in (event for events in parsed for event in events if event.is_ranking):
        for item in ranking.items:
            seen[ranking.user, item["ad"]].append((ranking, item.get("page")))
    logs, outcomes = [], []
    for table, events in zip(streams, parsed, strict=True):
        if shown := [row for event in events if event.is_ranking for row in event.impressions()]:
            logs.append(open_records(shown, table.name, table.notes))
        others = (event for event in events if not event.is_ranking and event.kind not in _METADATA)
        if done := [row for event in others for row in event.outcomes(seen, first_stage)]:
            outcomes.append(open_records(done, table.name))
    if streams and not logs:
        raise InputError(
            f"{streams[0].name} holds no ranking: an event with a list of items that is named "
            "ranking or view_item_list. Give the file of those too."
        )
    return logs, outcomes


class _Event:
    """One record, with the keys that play a role taken out of its `fields`."""

    def __init__(self, row: int, record: Fields) -> None:
        self.row, self.fields = row, _flattened(record)
        fields = self.fields
        self.kind = fields.get("type") if fields.get("event") == "interaction" else None
        self.kind = self.kind or _take(fields, _EVENT)
        self.is_ranking = self.kind in _RANKINGS and "ranking" not in fields and "items" in fields
        self.user, self.time = _take(fields, _USER), _take(fields, _TIME)
        own = [
            key
            for key in fields
            if column_key(key) in KEYS["request"].usual | KEYS["request"].fallback
        ]
        self.request = _take(fields, ["ranking", *own, *(["id"] if self.is_ranking else [])])
        if self.is_ranking and self.request is None:
            self.request = f"{self.user}@{self.time or row}"
        page = _take(fields, _LIST)
        items = fields.pop("items", None) or ([fields.pop("item")] if "item" in fields else [])
        self.items = [_item(item, page) for item in items]
        self.lists = list(dict.fromkeys(item.get("page") for item in self.items))

    def _request(self, page: Any) -> Any:
        """One event may hold several lists, each a slate of its own."""
        return self.request if len(self.lists) < 2 else f"{self.request}/{page}"

    def impressions(self) -> Iterator[Record]:
        places: dict[Any, int] = defaultdict(int)
        own = {"time": self.time, "user": self.user}
        shared = self.fields | {role: value for role, value in own.items() if value is not None}
        for item in self.items:
            places[page := item.get("page")] += 1
            yield (
                self.row,
                {**shared, "position": places[page], **item, "request": self._request(page)},
            )

    def outcomes(
        self, seen: dict[tuple[Any, Any], list[tuple["_Event", Any]]], first_stage: str
    ) -> Iterator[Record]:
        for item in self.items:
            request = self.request
            if request is None:
                earlier = [
                    (_order(ranking), ranking._request(page))
                    for ranking, page in seen.get((self.user, item["ad"]), ())
                    if _order(ranking) <= _order(self) and item.get("page") in (None, page)
                ]
                request = max(earlier, default=(None, None))[1]
            row = {"request": request, "ad": item["ad"], "time": self.time}
            row |= {"event": first_stage if self.kind in _CLICKS else self.kind}
            yield self.row, row | {"revenue": item.get("item_revenue", self.fields.get("revenue"))}


def _order(event: _Event) -> tuple[float, str, int]:
    """Times are numbers or ISO text. Events with none come in the order of their rows."""
    return as_number(event.time) or 0, str(event.time), event.row


def _item(item: Any, page: Any) -> Fields:
    fields = _flattened(item) if isinstance(item, dict) else {"id": item}
    ad, position = _take(fields, _ITEM), _take(fields, _POSITION)
    roles = {"position": position, "page": _take(fields, _LIST) or page}
    given = {role: value for role, value in roles.items() if value is not None}
    return {**fields, **given, "ad": "" if ad is None else as_text(ad)}


def _take(fields: Fields, keys: Sequence[str]) -> Any:
    """Remove these keys, and give the value of the first that is there."""
    return next(iter([fields.pop(key) for key in keys if key in fields]), None)


def _flattened(record: Fields) -> Fields:
    """The keys that are set, with lists of names and values as keys of their own."""
    fields = {key: value for key, value in record.items() if key not in _PAIRS}
    for pairs in (record[key] for key in _PAIRS if type(record.get(key)) is list):
        for pair in (pair for pair in pairs if type(pair) is dict):
            value = pair.get("value")
            if type(value) is dict:  # GA4 has a key for each type.
                value = next((typed for typed in value.values() if typed is not None), None)
            fields.setdefault(str(pair.get("name", pair.get("key"))), value)
    return {key: value for key, value in fields.items() if value not in (None, "(not set)")}
