"""Each logged request's candidates: a table of offers, or else the ads that it showed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from bnads import logs
from bnads.core.arrays import Floats, Ints
from bnads.core.errors import InputError, listed
from bnads.core.signals import Signals
from bnads.core.text import percent
from bnads.evaluation.forecasts import logged_signals
from bnads.evaluation.impressions import Impressions
from bnads.logs import Source
from bnads.logs.arrays import RowArrays


@dataclass(frozen=True, eq=False)
class Candidates:
    """Offers of the catalog's ads. Arrays are [offer]."""

    table: pl.DataFrame  # `ad`, and any `bid`, signals and other columns that rules may read
    request: Ints  # as the log numbers them
    ad: Ints
    bid: Floats
    row: Ints  # the log's row that showed the offer, or -1
    only_shown: bool  # if so, a policy may only reorder them
    notices: tuple[str, ...] = ()

    @classmethod
    def shown(cls, log: Impressions, signals: Signals) -> Candidates:
        """The logged ads that can be valued. The others keep their places."""
        rows = np.flatnonzero(log.priced[log.ad])
        table = logged_signals(log.frame, signals)[rows]
        ad = log.ad[rows]
        return cls(table, log.slate[rows], ad, log.catalog.bids[ad], rows, only_shown=True)

    @classmethod
    def read(
        cls,
        source: Source,
        log: Impressions,
        signals: Signals,
        columns: Mapping[str, str],
        decimal: str | None,
    ) -> Candidates:
        """The offers of the log's requests, from a table or a file."""
        if isinstance(source, list | tuple | set):
            raise InputError(
                "`candidates` must be one table or file of offers, with `request` and `ad`. "
                "To leave ads out of every request, use a policy's `exclude`."
            )
        if log.known_request is None:
            raise InputError(
                "Offers are matched to a log by request, so each row of the log must be one "
                "impression with a request's id. Name that column with --column request=NAME."
            )
        table = logs.read_offers(source, signals.features, columns=columns, decimal=decimal)
        ids = log.frame["request"].gather(np.unique(log.request, return_index=True)[1])
        if len(lacking := ids.filter(~ids.is_in(table["request"].unique().implode()))):
            raise InputError(
                f"{len(lacking):,} of the log's {len(ids):,} requests have no offers, such as "
                f"{lacking[0]!r}. List every request's candidates, or leave those out of the log."
            )
        table = table.filter(table["request"].is_in(ids.implode()))
        ads = RowArrays(table, log.stages, log.catalog.names)
        served = ads.ad < len(log.catalog)
        table, ad = table.filter(served), ads.ad[served]
        request = table["request"].replace_strict(ids, range(len(ids)), return_dtype=pl.Int64)
        keys = request.to_numpy() * len(log.names) + ad
        row = _find(keys, log.request * len(log.names) + log.ad)
        bid = log.catalog.bids[ad]
        if "bid" in table:
            bid = np.where(table["bid"].is_null().to_numpy(), bid, table["bid"].to_numpy())
        notices = tuple(_mismatches(log, row, ads.names[len(log.catalog) :], table, signals))
        return cls(table.drop("request"), request.to_numpy(), ad, bid, row, False, notices)

    def row_bids(self, log: Impressions) -> Floats:
        """The log's bids, [row], with each offer's in place of the catalog's."""
        bids, shown = log.bids.copy(), self.row >= 0
        bids[self.row[shown]] = self.bid[shown]
        return bids

    def find(self, request: Ints, ad: Ints) -> Ints:
        """The offer of each ad in its request; -1 if there is none, or the ad is -1."""
        span = max(self.ad.max(initial=0), ad.max(initial=0)) + 1
        return np.where(ad < 0, -1, _find(request * span + ad, self.request * span + self.ad))


def _find(keys: Ints, among: Ints) -> Ints:
    """Where each key is in `among`, or -1."""
    if not len(among):
        return np.full(keys.shape, -1)
    order = np.argsort(among)
    place = order[np.minimum(np.searchsorted(among[order], keys), len(among) - 1)]
    return np.where(among[place] == keys, place, -1)


def _mismatches(
    log: Impressions, row: Ints, unserved: tuple[str, ...], table: pl.DataFrame, signals: Signals
) -> Iterator[str]:
    if unserved:
        yield f"Offers of ads outside the catalog are left out: {listed(unserved, most=5)}."
    if unlisted := np.count_nonzero(log.ad < len(log.catalog)) - np.count_nonzero(row >= 0):
        yield (
            f"{percent(unlisted / len(log.ad))} of impressions are of ads that are not among their "
            "request's offers. They count for the logged policy only."
        )
    if absent := [name for name in signals.names if name not in table]:
        yield f"The offers have no column for {listed(absent)}, so the policy does without."
