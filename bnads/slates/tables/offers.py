"""A table of offers, checked and matched to its visitors and to the catalog."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from bnads.core.errors import QueryError, listed
from bnads.core.labels import as_text
from bnads.core.limits import MAX_BID

if TYPE_CHECKING:
    from bnads.core.arrays import Floats, Ints
    from bnads.core.catalog import Catalog
    from bnads.core.signals import Signals


class OfferTable:
    """Arrays with a row an offer, in the table's order: its visitor's row, its ad, and so on."""

    def __init__(
        self, frame: pl.DataFrame, visitors: pl.DataFrame, catalog: Catalog, signals: Signals,
        bids: Floats,
    ) -> None:  # fmt: skip
        self.frame, self._ad_count = frame, len(catalog)
        self.visitors = _visitor_rows(_ids(frame, "offers", "request"), visitors)
        names = _ids(frame, "offers", "ad")
        distinct = names.unique(maintain_order=True)
        self.ads = _mapped(names, distinct, [_index(catalog, name) for name in distinct])
        self.bids = _bids(frame, bids[self.ads])
        self.codes, self.notices = signals.encode_table(frame)
        keys = self.visitors * self._ad_count + self.ads
        self._order = np.argsort(keys, kind="stable")
        self._keys = keys[self._order]
        for twice in self._order[1:][np.diff(self._keys) == 0][:1].tolist():
            raise QueryError(
                f"The offers list the ad {names[twice]!r} twice for the request "
                f"{as_text(frame['request'][twice])!r}. Keep one row."
            )
        self.counts = np.bincount(self.visitors, minlength=visitors.height)
        self._starts = self.counts.cumsum() - self.counts

    def of(self, visitors: Ints) -> tuple[Ints, Ints]:
        """The offers of these visitors, and for each its visitor's place in `visitors`."""
        return members(visitors, self._order, self._starts, self.counts)

    def rows_of(self, slates: Ints) -> Ints:
        """The offer behind each [visitor, position] of slates of catalog indexes; −1 stays."""
        rows, used = np.full(slates.shape, -1), slates >= 0
        keys = used.nonzero()[0] * self._ad_count + slates[used]
        rows[used] = self._order[np.searchsorted(self._keys, keys)]
        return rows


def members(groups: Ints, order: Ints, starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """The members of some groups, and each one's place in `groups`. `order` lists all by group."""
    places = np.repeat(np.arange(len(groups)), counts[groups])
    shifts = starts[groups] - (counts[groups].cumsum() - counts[groups])
    return order[np.arange(len(places)) + shifts[places]], places


def _index(catalog: Catalog, name: str) -> int:
    try:
        return catalog.index(name)
    except QueryError as error:
        raise QueryError(
            f"In the offers: {error} A new ad needs a row in the catalog (--ads, or with_ads)."
        ) from None


def _ids(table: pl.DataFrame, what: str, column: str) -> pl.Series:
    """A column of ids as text, in which 7 and 7.0 are the same."""
    if column not in table.columns:
        raise QueryError(
            f"The {what} have no column {column!r}; theirs are {listed(table.columns) or 'none'}. "
            "Offers need `request` and `ad`, and their visitors need `request`."
        )
    cells = table[column]
    if cells.dtype.is_nested() or cells.dtype == pl.Object:
        raise QueryError(f"The column {column!r} must hold one value a row.")
    if cells.dtype.is_float():
        cells = pl.Series([None if id_ is None else as_text(id_) for id_ in cells.fill_nan(None)])
    if cells.null_count():
        raise QueryError(
            f"Row {cells.is_null().arg_true()[0] + 1:,} of the {what} has no {column}."
        )
    return cells.cast(pl.String)


def _visitor_rows(requests: pl.Series, visitors: pl.DataFrame) -> Ints:
    known = _ids(visitors, "visitors", "request")
    if len(twice := known.filter(known.is_duplicated())):
        raise QueryError(f"The visitors list the request {twice[0]!r} twice. Keep a row a request.")
    rows = _mapped(requests, known, range(len(known)))
    if len(strays := requests.filter(rows < 0).unique(maintain_order=True)):
        raise QueryError(
            f"The offers name requests that the visitors lack: {listed(strays, 3)}. "
            f"The visitors have {listed(known, 3) or 'none'}."
        )
    return rows


def _mapped(cells: pl.Series, values: pl.Series, indexes: list[int] | range) -> Ints:
    if not len(values):
        return np.full(len(cells), -1)
    new = pl.Series(indexes, dtype=pl.Int64)
    return cells.replace_strict(values, new, default=-1, return_dtype=pl.Int64).to_numpy()


def _bids(frame: pl.DataFrame, usual: Floats) -> Floats:
    """Each offer's own bid, or the usual one where it is blank."""
    if "bid" not in frame.columns:
        return usual
    cells = frame["bid"].fill_nan(None) if frame["bid"].dtype.is_float() else frame["bid"]
    given, bids = cells.is_not_null().to_numpy(), cells.cast(pl.Float64, strict=False).to_numpy()
    for row in np.flatnonzero(given & ~((bids >= 0) & (bids <= MAX_BID)))[:1].tolist():
        raise QueryError(
            f"The bid in row {row + 1:,} of the offers must be a number from 0 up to "
            f"{MAX_BID:g}, not {cells[row]!r}."
        )
    return np.where(given, bids, usual)
