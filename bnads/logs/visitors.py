"""A table of visitors to choose slates for."""

from collections.abc import Iterable, Mapping

import polars as pl

from bnads.core.errors import InputError, listed
from bnads.core.features import Feature
from bnads.core.labels import BLANK
from bnads.logs.layout import FeatureSpec
from bnads.logs.options import Source
from bnads.logs.tables.batches import Batch, read_batches
from bnads.logs.tables.labels import MISSING, distinct, is_text, tidy
from bnads.logs.tables.notation import Notation
from bnads.logs.tables.numbers import CURRENCY, to_numbers
from bnads.logs.tables.opening import frames_of, one_source, open_table
from bnads.logs.tables.table import Table, column_key, role_key

_UNIT = rf"(?i)^[(\[]?(in )?({CURRENCY}|[%#]|(year|yr|month|week|day|dollar|point)s?|km|mi)[)\]]?$"


def read_visitors(source: Source, features: Iterable[Feature | FeatureSpec] = ()) -> pl.DataFrame:
    """A row a visitor, with the columns of `features` under their own names. A blank is null."""
    binned = {feature.name: bool(feature.edges) for feature in features}
    known = set(map(role_key, binned))
    table = open_table(one_source(source, "The visitors"), known, skip_empty_lines=True)
    columns, notation = _columns(table, binned), Notation(table)
    if table.exported:
        batches = read_batches(notation, {}, min(columns.values(), default=0), blank_rows=True)
    else:
        batches = (Batch(notation, {}, frame) for frame in frames_of(table))
    parts = [_read(batch, columns, binned) for batch in batches]
    visitors = pl.concat(parts or [_read(Batch(notation, {}, table.head), columns, binned)])
    if table.exported and _starts_with_units(visitors, (n for n in columns if binned.get(n))):
        visitors = visitors[1:]
    if table.exported and columns.keys() - binned.keys():
        # A row of bare separators is an unknown visitor, unless the others have ids.
        blank = visitors.select(pl.all_horizontal(pl.all().is_null())).to_series()
        ids = (visitors[name] for name in columns if name not in binned)
        if any(
            cells.null_count() == blank.sum() and cells.drop_nulls().is_unique().all()
            for cells in ids
        ):
            return visitors.filter(~blank)
    return visitors


def _starts_with_units(visitors: pl.DataFrame, numeric: Iterable[str]) -> bool:
    """Whether the first row has `years` or `$`, say, where numbers belong, and no number."""
    cells = pl.Series([visitors[name][0] for name in numeric], dtype=pl.String)
    return cells.str.contains(_UNIT).any() and not to_numbers(cells).is_finite().any()


def _columns(table: Table, features: Iterable[str]) -> dict[str, int]:
    """Name -> index of each column whose name is its own."""
    spelt = {column_key(name): name for name in features}
    found = table.by_key()
    for key in sorted(found.keys() & spelt.keys()):
        if len(found[key]) > 1:
            raise InputError(f"{table.name} has two columns for {spelt[key]!r}. Keep one.")
    if spelt and table.exported and not found.keys() & spelt.keys():
        raise InputError(
            f"{table.name} has no column for any feature ({listed(spelt.values())}). "
            f"Its columns are {listed(map(repr, table.header))}."
        )
    single = {key: indexes[0] for key, indexes in found.items() if len(indexes) == 1}
    return {spelt.get(key, table.header[index]): index for key, index in single.items()}


def _read(batch: Batch, columns: Mapping[str, int], binned: Mapping[str, bool]) -> pl.DataFrame:
    table, cells = batch.notation.table, {}
    for name, index in columns.items():
        cells[name] = batch.cells(index) if name in binned else batch.frame[str(index)]
        if is_text(cells[name]) and (table.exported or table.sparse):
            texts = batch.labels(index) if name in binned else distinct(cells[name])
            cells[name] = texts.spread(_cleaned(texts.values, number=binned.get(name, False)))
    return pl.DataFrame(cells) if cells else pl.DataFrame(height=batch.frame.height)


def _cleaned(texts: pl.Series, *, number: bool) -> pl.Series:
    """A file's cells as a query would give them. Only `(blank)` asks for the blank label."""
    plain, labels = texts.str.strip_chars().str.to_lowercase(), tidy(texts)
    if number:
        numbers = to_numbers(labels)
        labels = tidy(numbers.cast(pl.String)).zip_with(
            numbers.is_finite().fill_null(False), labels
        )
    unknown = plain.is_in(MISSING if number else ["", "--"])
    return labels.set(unknown, None).set(plain == BLANK, BLANK)
