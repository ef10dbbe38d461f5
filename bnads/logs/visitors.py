"""A table of visitors to choose slates for."""

from collections.abc import Iterable, Mapping

import polars as pl

from bnads.core.errors import InputError, listed
from bnads.core.features import Feature
from bnads.core.labels import BLANK
from bnads.core.values import CURRENCY, MISSING
from bnads.logs.layout import FeatureSpec
from bnads.logs.roles import KEYS, Roles, known_names, match_own_roles
from bnads.logs.tables.batches import Batch, read_batches
from bnads.logs.tables.labels import distinct, is_text, tidy
from bnads.logs.tables.listing import one_source
from bnads.logs.tables.notation import Notation
from bnads.logs.tables.numbers import to_numbers
from bnads.logs.tables.opening import frames_of, open_table
from bnads.logs.tables.sources import Source
from bnads.logs.tables.table import Table, column_key, column_keys, role_key

_ROLES: Roles = {"request": KEYS["request"]}
_UNIT = rf"(?i)^[(\[]?(in )?({CURRENCY}|[%#]|(year|yr|month|week|day|dollar|point)s?|km|mi)[)\]]?$"


def read_visitors(
    source: Source,
    features: Iterable[Feature | FeatureSpec] = (),
    *,
    columns: Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """A row a visitor, with the columns of `features` under their own names. A blank is null.

    The id of the request, if there is one, is the text `request`. `columns` (role -> name) are the
    log's, by which the table may name it.
    """
    binned, logged = {feature.name: bool(feature.edges) for feature in features}, columns or {}
    known = set(map(role_key, binned)) or known_names(_ROLES)
    table = open_table(one_source(source, "The visitors"), known, skip_empty_lines=True)
    roles = match_own_roles(table, _ROLES, logged, column_keys(binned))
    page = {"page": logged["page"]} if logged.get("page") in binned else {}
    found, notation = named_columns(table, binned, roles, page), Notation(table)
    if binned and table.exported and not roles and not found.keys() & binned.keys():
        raise InputError(
            f"{table.name} has no column for any feature ({listed(binned)}). "
            f"Its columns are {listed(map(repr, table.header))}."
        )
    if table.exported:
        anchor = min([*found.values(), *roles.values()], default=0)
        batches = read_batches(notation, roles, anchor, blank_rows=True)
    else:
        batches = (Batch(notation, roles, frame) for frame in frames_of(table))
    parts = [_read(batch, found, binned) for batch in batches]
    visitors = pl.concat(parts or [_read(Batch(notation, roles, table.head), found, binned)])
    if table.exported and _starts_with_units(visitors, (n for n in found if binned.get(n))):
        visitors = visitors[1:]
    if table.exported and visitors.columns:
        # A row of bare separators is an unknown visitor, unless the others have ids.
        blank = visitors.select(pl.all_horizontal(pl.all().is_null())).to_series()
        ids = (visitors[name] for name in visitors.columns if name not in binned)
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


def named_columns(
    table: Table,
    wanted: Iterable[str],
    roles: Mapping[str, int],
    aliases: Mapping[str, str] | None = None,
) -> dict[str, int]:
    """Name -> index of each column with no role and a name of its own, spelt as it is `wanted`."""
    spelt = {column_key(name): name for name in wanted}
    found = {k: i for k, i in table.by_key().items() if not set(i) & set(roles.values())}
    spelt |= {k: n for k, n in (aliases or {}).items() if column_key(n) not in found}
    for key in sorted(found.keys() & spelt.keys()):
        if len(found[key]) > 1:
            raise InputError(f"{table.name} has two columns for {spelt[key]!r}. Keep one.")
    single = {key: indexes[0] for key, indexes in found.items() if len(indexes) == 1}
    named = {spelt.get(key, table.header[index]): index for key, index in single.items()}
    return {name: index for name, index in named.items() if name not in roles}


def _read(batch: Batch, columns: Mapping[str, int], binned: Mapping[str, bool]) -> pl.DataFrame:
    cells = read_columns(batch, columns, binned)
    return cells.insert_column(0, batch.ids("request").alias("request")) if batch.roles else cells


def read_columns(
    batch: Batch, columns: Mapping[str, int], binned: Mapping[str, bool]
) -> pl.DataFrame:
    """Columns as a query would give them. `binned` says which of the model's own are numbers."""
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
