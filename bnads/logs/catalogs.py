"""The catalog: read from a table, or made from the log when there is none."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from bnads.core.catalog import IMPRESSION, Ad, Catalog
from bnads.core.errors import InputError, listed
from bnads.core.features import UNKNOWN, Feature
from bnads.core.labels import as_text, fold
from bnads.core.limits import MAX_ADS, MAX_BID, check_limit
from bnads.core.states import States
from bnads.core.values import DASHES
from bnads.logs.history import History
from bnads.logs.roles import (
    AD,
    BID,
    LOG,
    Roles,
    Spellings,
    known_names,
    match_own_roles,
    stage_named,
)
from bnads.logs.tables.batches import Batch, read_batches
from bnads.logs.tables.labels import by_value, folded, spelt_once, tidy
from bnads.logs.tables.listing import one_source
from bnads.logs.tables.notation import Notation
from bnads.logs.tables.numbers import to_numbers
from bnads.logs.tables.opening import open_table
from bnads.logs.tables.sources import Source
from bnads.logs.tables.table import ROW, column_key
from bnads.logs.visitors import named_columns

_ROLES: Roles = {
    "ad": AD,
    "bid": BID,
    "pays_on": Spellings.of("pays_on pay_on paid_on", "billing_event"),
    "advertiser": Spellings.of("advertiser", "advertiser_name"),
    "category": Spellings.of("category", "category_name vertical"),
}


def read_catalog(
    source: Source,
    stages: Sequence[str],
    *,
    columns: Mapping[str, str] | None = None,
    decimal: str | None = None,
    attributes: Iterable[Feature] = (),
) -> Catalog:
    """Read a catalog. It may name the ad and the stages by the log's `columns` (role -> name).

    `attributes` are those that a model has learned, which the catalog may spell in its own way.
    """
    columns = columns or {}
    table = open_table(one_source(source, "The catalog"), known_names(_ROLES, columns.values()))
    roles = match_own_roles(table, _ROLES, columns)
    if missing := [role for role in ("ad", "bid", "pays_on") if role not in roles]:
        raise InputError(
            f"{table.name} has no column for {listed(missing)}. A catalog needs ad, bid and "
            f"pays_on; its columns are {listed(map(repr, table.header)) or 'none'}."
        )
    rows: dict[str, int] = {}
    parts, others = [], named_columns(table, (), roles)
    texts: dict[str, list[pl.Series]] = {
        name: [] for name, index in others.items() if not table.head[str(index)].dtype.is_nested()
    }
    for batch in read_batches(
        Notation(table, decimal=decimal), roles, roles["ad"], short_rows=True
    ):
        check_limit("ads", len(rows) + batch.frame.height, MAX_ADS, "List only those to be served.")
        parts.append(_read_ads(batch, stages, columns, rows))
        for name, pieces in texts.items():
            pieces.append(tidy(batch.labels(others[name]).texts()))
    ads = pl.concat(parts)
    groups = (
        spelt_once(ads[n]).cast(pl.String).replace("", None).alias(n)
        for n in ("advertiser", "category")
    )
    learned = {column_key(attribute.name): attribute for attribute in attributes}
    values = {}
    for name in sorted(texts):
        cells, known = pl.concat(texts[name]), learned.get(column_key(name))
        if known is None:
            values[name] = _attribute(cells)
        else:
            values[name if fold(name) == known.name else known.name] = _as_learned(cells, known)
    return Catalog(
        Ad(**row, attributes=tuple((n, x) for n, v in values.items() if (x := v[at]) is not None))
        for at, row in enumerate(ads.with_columns(groups).rename({"ad": "name"}).to_dicts())
    )


def _attribute(texts: pl.Series, *, shared: bool = False) -> list[float | str | None]:
    """Each ad's value. Text that no two ads share, such as a headline, says nothing of others.

    It is kept if it is `shared` with the ads of another catalog.
    """
    numbers = to_numbers(texts)
    coded = texts.str.contains(r"^0\d+$").any()
    if not coded and numbers.is_finite().sum() >= numbers.is_nan().sum():
        return _numbers_or_words(texts, numbers)
    labels = spelt_once(texts).cast(pl.String).replace(["", *DASHES], None)
    shared = shared or labels.drop_nulls().is_duplicated().any()
    return labels.to_list() if shared else [None] * len(texts)


def _numbers_or_words(texts: pl.Series, numbers: pl.Series) -> list[float | str | None]:
    words = texts.set(~numbers.is_nan().fill_null(False), None)
    return [word or number for word, number in zip(words, numbers, strict=True)]


def _as_learned(texts: pl.Series, attribute: Feature) -> list[float | str | None]:
    """Each ad's value, with the model's own label for one that says the same, as Y does for yes."""
    if attribute.knots:
        return _numbers_or_words(texts, to_numbers(texts))
    states, values = States(attribute.labels, (), (), ()), _attribute(texts, shared=True)
    for at, (text, value) in enumerate(zip(texts, values, strict=True)):
        if value is not None and (state := int(states.find(text))) != UNKNOWN:
            label = attribute.labels[state]
            values[at] = value if fold(as_text(value)) == label else label
    return values


def _read_ads(
    batch: Batch, stages: Sequence[str], columns: Mapping[str, str], rows: dict[str, int]
) -> pl.DataFrame:
    """A batch's ads. `rows` remembers the row on which each was first listed."""
    names = batch.names("ad").texts()
    for key, row in zip(folded(names), batch.frame[ROW], strict=True):
        if (first := rows.setdefault(key, row)) != row:
            batch.refuse(
                batch.frame[ROW] == row, "ad", f"is listed twice, also on row {first:,}. Keep one."
            )
    bids = batch.numbers("bid")
    wrong = ~bids.is_between(0, MAX_BID).fill_null(False)
    batch.refuse(wrong, "bid", "is not a bid, which is an amount from 0 up. Fix the row.")
    words = batch.words("pays_on")
    pays_on = by_value(
        words, lambda texts: pl.Series([_paid(t, stages, columns) for t in texts], dtype=pl.String)
    )
    choices = listed((IMPRESSION, *stages))
    batch.refuse(
        pays_on.is_null(), "pays_on", f"is not a stage of this log. Choose from: {choices}."
    )
    groups = {
        role: by_value(batch.cells(role), tidy).replace(list(DASHES), "") if role in batch else ""
        for role in ("advertiser", "category")
    }
    return pl.DataFrame({"ad": names, "bid": bids, "pays_on": pays_on, **groups})


def _paid(text: str, stages: Sequence[str], columns: Mapping[str, str]) -> str | None:
    if column_key(text) in (IMPRESSION, *LOG["impressions"].usual):
        return IMPRESSION
    return stage_named(text, stages, columns)


def default_catalog(counts: History) -> Catalog:
    """Every logged ad, paid on the last stage at its mean revenue per such event.

    An ad with no such event yet gets the mean of all ads. With no revenue at all, each bid is 1.
    """
    last = counts.layout.stages[-1]
    sums = counts.cells.group_by("ad").agg(pl.sum("revenue", f"yes:{last}")).sort("ad")
    revenue, events = (float(column.sum()) for column in sums.drop("ad"))
    if revenue <= 0 or events <= 0:
        return Catalog(Ad(ad, 1.0, last) for ad in sums["ad"])
    return Catalog(
        Ad(ad, round(max(earned, 0) / paid if paid else revenue / events, 9), last)
        for ad, earned, paid in sums.iter_rows()
    )
