"""A table of offers: the ads that each request may show, with their signals and bids."""

from collections.abc import Iterable, Mapping

import polars as pl

from bnads.core.errors import InputError
from bnads.core.features import Feature
from bnads.core.limits import MAX_BID
from bnads.logs.layout import FeatureSpec
from bnads.logs.parsing.files import File
from bnads.logs.roles import BID, KEYS, Roles, known_names, match_own_roles
from bnads.logs.tables.batches import Batch, read_batches
from bnads.logs.tables.labels import by_value, folded
from bnads.logs.tables.listing import list_sources
from bnads.logs.tables.notation import Notation
from bnads.logs.tables.opening import open_table
from bnads.logs.tables.sources import Source
from bnads.logs.tables.table import ROW, column_keys
from bnads.logs.visitors import named_columns, read_columns

_ROLES: Roles = {"request": KEYS["request"], "ad": KEYS["ad"], "bid": BID}


def read_offers(
    source: Source,
    signals: Iterable[Feature | FeatureSpec] = (),
    *,
    columns: Mapping[str, str] | None = None,
    decimal: str | None = None,
) -> pl.DataFrame:
    """A row a candidate: `request`, `ad`, any `bid`, `signals` by their own names, and the rest.

    `columns` (role -> name) are the log's, and serve where the table has no `request` or `ad`.
    A blank is null. A glob or a folder may hold many files, each with its own requests.
    """
    numeric = {signal.name: bool(signal.knots) for signal in signals}
    files = [_read_file(file, numeric, columns or {}, decimal) for file in list_sources(source)]
    if len(files) > 1:
        requests = pl.concat([offers["request"].unique() for offers in files])
        for request in requests.filter(requests.is_duplicated()).sort():
            raise InputError(f"Two files hold offers of the request {request!r}. Keep one.")
    return pl.concat(files, how="diagonal_relaxed")


def _read_file(
    source: Source, numeric: Mapping[str, bool], columns: Mapping[str, str], decimal: str | None
) -> pl.DataFrame:
    table = open_table(source, known_names(_ROLES, [*numeric, *columns.values()]))
    file = File(table, match_own_roles(table, _ROLES, columns, column_keys(numeric)))
    for role in ("request", "ad"):
        if role not in file.roles:
            raise file.lacks(role, remedy=f"A table of offers needs one named {role}")
    others = named_columns(table, numeric, file.roles)
    batches = read_batches(Notation(table, decimal=decimal), file.roles, file.roles["ad"])
    parts = [(_roles(batch), read_columns(batch, others, numeric)) for batch in batches]
    offers, rest = (pl.concat(part) for part in zip(*parts, strict=True))
    pairs = offers.select(ROW, "request", "ad", key=by_value(offers["ad"], folded))
    pairs = pairs.with_columns(first=pl.first(ROW).over("request", "key"))
    for row, request, ad, _, first in pairs.filter(pl.col(ROW) != pl.col("first")).iter_rows():
        raise InputError(
            f"{table.column(file.roles['ad'], row)}: {ad!r} is offered twice in request "
            f"{request!r}, also on row {first:,}. Keep one."
        )
    return offers.drop(ROW).with_columns(rest)


def _roles(batch: Batch) -> pl.DataFrame:
    request = batch.ids("request")
    batch.refuse(request.is_null(), "request", "is not a request's id. Fill it in.")
    cells = {ROW: batch.frame[ROW], "request": request, "ad": batch.names("ad").texts()}
    if "bid" in batch:
        cells["bid"] = bids = batch.numbers("bid")
        why = "is not a bid, which is an amount from 0 up. Fix the row."
        batch.refuse(~bids.is_between(0, MAX_BID), "bid", why)
    return pl.DataFrame(cells)
