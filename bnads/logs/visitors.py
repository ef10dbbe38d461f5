"""A table of visitors to choose slates for."""

from collections.abc import Iterable
from typing import Protocol

import polars as pl

from bnads.core.errors import InputError, listed
from bnads.core.labels import BLANK
from bnads.logs.options import Source
from bnads.logs.tables.labels import MISSING, distinct, is_text, tidy
from bnads.logs.tables.opening import frames_of, one_source, open_table
from bnads.logs.tables.batches import Batch, read_batches
from bnads.logs.tables.notation import Notation
from bnads.logs.tables.table import column_key, role_key


class Feature(Protocol):
    """As much of a feature as reading it needs."""

    @property
    def name(self) -> str: ...

    @property
    def edges(self) -> tuple[float, ...]: ...


def read_visitors(source: Source, features: Iterable[Feature] = ()) -> pl.DataFrame:
    """A row a visitor, with columns of `features` under their own names. A blank is unknown."""
    known = {column_key(feature.name): feature for feature in features}
    names = {role_key(feature.name) for feature in known.values()}
    table = open_table(one_source(source, "The visitors"), names, skip_empty_lines=True)
    columns: dict[str, list[int]] = {}
    for index, name in table.named().items():
        columns.setdefault(column_key(name), []).append(index)
    for key in columns.keys() & known.keys():
        if len(columns[key]) > 1:
            raise InputError(f"{table.name} has two columns for {known[key].name!r}. Keep one.")
    if known and table.exported and not columns.keys() & known.keys():
        raise InputError(
            f"{table.name} has no column for any feature ({listed(f.name for f in known.values())}). "
            f"Its columns are {listed(map(repr, table.header))}."
        )
    single = {key: found[0] for key, found in columns.items() if len(found) == 1}

    def read(batch: Batch) -> pl.DataFrame:
        cells = {
            known[key].name if key in known else table.header[index]: _column(
                batch, index, known.get(key)
            )
            for key, index in single.items()
        }
        return pl.DataFrame(cells) if cells else pl.DataFrame(height=batch.frame.height)

    notation = Notation(table)
    if table.exported:
        batches = read_batches(notation, {}, min(single.values(), default=0), blank_rows=True)
    else:
        batches = (Batch(notation, {}, frame) for frame in frames_of(table))
    return pl.concat(list(map(read, batches)) or [read(Batch(notation, {}, table.head))])


def _column(batch: Batch, index: int, feature: Feature | None) -> pl.Series:
    cells = batch.frame[str(index)] if feature is None else batch.cells(index)
    table = batch.notation.table
    if not is_text(cells) or not (table.exported or table.sparse):
        return cells  # A frame's values are as the caller made them.
    texts = batch.labels(index) if feature else distinct(cells)
    plain = texts.values.str.strip_chars().str.to_lowercase()
    absent = plain.is_in(MISSING if feature and feature.edges else ["", "--"])
    return texts.spread(tidy(texts.values).set(absent, None).set(plain == BLANK, BLANK))  # type: ignore[arg-type]
