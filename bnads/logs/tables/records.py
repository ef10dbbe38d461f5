"""JSON: a record a line, or a list of records anywhere in one document.

Keys may differ from record to record, and a crash may have cut a line short.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from bnads.core.errors import InputError
from bnads.logs.tables.table import BATCH_ROWS, HEAD_ROWS, ROW, Record, Table, role_key
from bnads.logs.tables.text import open_text

_NAN = re.compile(r'(":\s*)NaN(?=\s*[,}])')
_RECORD = msgspec.json.Decoder(dict[str, Any])

_Lines = Callable[[], Iterator[tuple[int, str]]]  # each record as JSON, after its row's number
_Fields = dict[str, Any]  # key -> str, list, the fields of an object, or None if always null


def open_json(path: Path, name: str, encoding: str, start: str, known: Collection[str]) -> Table:
    """A file of JSON whose first lines are `start`."""
    first, _, rest = (part.strip() for part in start.partition("\n"))
    whole = first.endswith("}") or (rest.startswith("{") and not first.endswith(("[", "{")))
    if first.startswith("{") and rest and whole:
        return _open_lines(partial(_lines, path, encoding), name)
    with open_text(path, encoding) as text:
        try:
            document = msgspec.json.decode(_NAN.sub(r"\1null", text.read()))
        except msgspec.DecodeError as error:
            raise InputError(f"Cannot read {name}: {error}. It may be cut off.") from error
    records = max(_lists_of_records(document), key=len, default=[])
    if type(document) is dict and _known(document, known) >= 2:
        records = [document]  # It is the one line of a file of lines, and no envelope.
    if not records:
        raise InputError(f"{name} holds no list of records. Export it again.")
    return open_records(enumerate(records, 1), name)


def open_records(records: Iterable[Record], name: str, notes: tuple[str, ...] = ()) -> Table:
    """Records in memory. The keys of nested objects are columns too."""
    lines = [(number, msgspec.json.encode(record).decode()) for number, record in records]
    return replace(_open_lines(partial(iter, lines), name), notes=notes)


def _lists_of_records(value: Any) -> Iterator[list[Any]]:
    if type(value) is dict:
        for inner in value.values():
            yield from _lists_of_records(inner)
    elif type(value) is list and all(type(record) is dict for record in value):
        yield value


def _known(record: dict[str, Any], known: Collection[str]) -> int:
    return sum(role_key(key) in known for key, v in record.items() if type(v) not in (list, dict))


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Numbered lines, with null for the NaN that Python writes where a value is missing."""
    with open_text(path, encoding) as text:
        for number, line in enumerate(text, 1):
            yield number, (_NAN.sub(r"\1null", line) if "NaN" in line else line).rstrip()


def _open_lines(lines: _Lines, name: str) -> Table:
    fields: _Fields = {}
    skipped: dict[int, bool] = {}  # line -> whether it was cut short, rather than empty
    count = 0
    for count, (number, line) in enumerate(lines(), 1):  # noqa: B007
        if (record := _record(line, name, number)) is None:
            skipped[number] = bool(line.strip())
        else:
            _add_fields(fields, record)
    file = _File(lines, count, frozenset(skipped), fields)
    paths = tuple(path for path, _ in _leaves(fields))
    uses = Counter(path[-1] for path in paths)
    header = tuple(path[-1] if uses[path[-1]] == 1 else ".".join(path) for path in paths)
    head = next(file.batches(HEAD_ROWS), pl.DataFrame())
    torn = sum(skipped.values())
    notes = (f"Lines of {name} that were cut short, and left out: {torn:,}.",) if torn else ()
    table = Table(name, header, file.batches, head, count, sparse=True, notes=notes)
    return replace(table, paths=paths, records=file.records)


def _record(line: str, name: str, number: int) -> dict[str, Any] | None:
    try:
        return _RECORD.decode(line)
    except (msgspec.DecodeError, UnicodeError) as error:
        text = line.strip()
        torn = text.startswith("{") and (not text.endswith("}") or "truncated" in str(error))
        if torn or not text.strip("\0"):
            return None
        raise InputError(
            f"{name}, row {number:,}: {error}. Each line must be one JSON object, in UTF-8."
        ) from error


def _add_fields(fields: _Fields, record: dict[str, Any]) -> None:
    """Of a key's values, an object stands against a plain one, and that against a list."""
    for key, value in record.items():
        kind = fields.setdefault(key)
        if type(value) is dict:
            fields[key] = kind = kind if type(kind) is dict else {}
            _add_fields(kind, value)
        elif value is not None and (kind is None or kind is list):
            fields[key] = list if type(value) is list else str


def _leaves(fields: _Fields, path: Sequence[str] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, kind in fields.items():
        yield from _leaves(kind, [*path, key]) if type(kind) is dict else [((*path, key), kind)]


def _schema(fields: _Fields) -> dict[str, Any]:
    nested = {key: _schema(kind) for key, kind in fields.items() if type(kind) is dict}
    return {key: pl.Struct(nested[key]) if nested.get(key) else pl.String for key in fields}


def _cells(frame: pl.DataFrame, path: Sequence[str], kind: Any) -> pl.Series:
    if kind is list:  # Only its type is looked at.
        return pl.Series(dtype=pl.List(pl.String)).clear(frame.height)
    cells = frame.get_column(path[0])
    return _cells(cells.struct.unnest(), path[1:], kind) if path[1:] else cells


@dataclass(frozen=True)
class _File:
    lines: _Lines
    count: int  # A service may still be writing; only the lines that were checked are read.
    skipped: frozenset[int]
    fields: _Fields

    def _kept(self) -> Iterator[tuple[int, str]]:
        return (line for line in islice(self.lines(), self.count) if line[0] not in self.skipped)

    def records(self) -> Iterator[Record]:
        return ((number, _RECORD.decode(line)) for number, line in self._kept())

    def batches(self, rows: int = BATCH_ROWS) -> Iterator[pl.DataFrame]:
        leaves, kept = list(_leaves(self.fields)), self._kept()
        while leaves and (block := list(islice(kept, rows))):
            numbers, lines = zip(*block, strict=True)
            frame = pl.read_ndjson("\n".join(lines).encode(), schema=_schema(self.fields))
            cells = (_cells(frame, *leaf).alias(str(i)) for i, leaf in enumerate(leaves))
            yield pl.DataFrame([*cells, pl.Series(ROW, numbers)])
