"""JSON Lines, in which keys may differ from line to line and a crash may have cut a line short."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from bnads.core.errors import InputError
from bnads.logs.tables.table import BATCH_ROWS, HEAD_ROWS, ROW, Table
from bnads.logs.tables.text import open_text

_NAN = re.compile(r'(":\s*)NaN(?=\s*[,}])')
_RECORD = msgspec.json.Decoder(dict[str, Any])


def open_json_lines(path: Path, name: str, encoding: str) -> Table:
    """A JSON Lines file. The keys of a nested object become columns too."""
    plain: dict[str, None] = {}
    nested: dict[str, dict[str, None]] = {}
    skipped: dict[int, bool] = {}  # line -> whether it was cut short, rather than empty
    count = 0
    with open_text(path, encoding) as text:
        for count, line in _lines(text):
            record = _record(line, name, count)
            if record is None:
                skipped[count] = bool(line.strip())
                continue
            for key, value in record.items():
                if type(value) is dict:
                    nested.setdefault(key, {}).update(dict.fromkeys(value))
                else:
                    plain[key] = None
    flat = tuple(key for key in plain if key not in nested)
    inner = {key: tuple(fields) for key, fields in nested.items() if fields}
    uses = Counter(chain(flat, *inner.values()))
    fields = [f if uses[f] == 1 else f"{key}.{f}" for key in inner for f in inner[key]]
    file = _File(path, encoding, flat, inner, count, frozenset(skipped))
    head = next(file.batches(HEAD_ROWS), pl.DataFrame())
    torn = sum(skipped.values())
    notes = (f"Lines of {name} that were cut short, and left out: {torn:,}.",) if torn else ()
    return Table(name, (*flat, *fields), file.batches, head, count, sparse=True, notes=notes)


def _lines(text: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Numbered lines, with null for the NaN that Python writes where a value is missing."""
    for number, line in enumerate(text, 1):
        yield number, (_NAN.sub(r"\1null", line) if "NaN" in line else line).rstrip()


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


@dataclass(frozen=True)
class _File:
    path: Path
    encoding: str
    flat: tuple[str, ...]
    inner: dict[str, tuple[str, ...]]
    lines: int  # A service may still be writing; only the lines that were checked are read.
    skipped: frozenset[int]

    def batches(self, rows: int = BATCH_ROWS) -> Iterator[pl.DataFrame]:
        schema: dict[str, Any] = dict.fromkeys(self.flat, pl.String)
        cells = [pl.nth(i) for i in range(len(self.flat))]
        for key, fields in self.inner.items():
            cells += [pl.nth(len(schema)).struct[i] for i in range(len(fields))]
            schema[key] = pl.Struct(dict.fromkeys(fields, pl.String))
        with open_text(self.path, self.encoding) as text:
            kept = (p for p in islice(_lines(text), self.lines) if p[0] not in self.skipped)
            while schema and (block := dict(islice(kept, rows))):
                frame = pl.read_ndjson("\n".join(block.values()).encode(), schema=schema)
                batch = frame.select(cell.alias(str(i)) for i, cell in enumerate(cells))
                yield batch.with_columns(pl.Series(ROW, list(block)))
