"""The rows of a table that share a page, cut into problems of bounded size."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol

import numpy as np

from bnads.core.distinct import distinct_rows
from bnads.slates.matrix import FEW_ADS
from bnads.slates.pool import Problem, cells_an_ad
from bnads.slates.tables.offers import members

if TYPE_CHECKING:
    import polars as pl

    from bnads.core.arrays import Bools, Floats, Ints
    from bnads.core.forecast import Visitors
    from bnads.slates.pool import Pool
    from bnads.slates.scope import Scope
    from bnads.slates.tables.offers import OfferTable

CHUNK_CELLS = 2**18  # numbers at a time: 2 MB, which stays in the cache


class Chunks(Protocol):
    """Rows sorted into kinds, each of which is solved once."""

    scope: Scope

    def cuts(self) -> Iterator[Ints]:
        """The kinds of each chunk."""

    def problem(self, kinds: Ints) -> tuple[Pool, Problem]:
        """One chunk in the optimizers' terms."""

    def members(self, kinds: Ints) -> tuple[Ints, Ints]:
        """The table's rows of these kinds, and for each its kind's place in `kinds`."""


class SharedCandidates:
    """Rows with the same candidates and bids. A kind is those alike to the model and the rules."""

    def __init__(
        self, scope: Scope, table: pl.DataFrame, visitors: Visitors, rows: Ints,
        candidates: Bools, bids: Floats,
    ) -> None:  # fmt: skip
        self.scope, self._rows, self._pool = scope, rows, scope.pool_of(candidates)
        ads = self._pool.ads
        self._eligible, self._bids = (candidates & ~scope.eligibility.excluded)[ads], bids[ads]
        gates = [gate.of_visitors(table) for gate in scope.eligibility.gates.values()]
        columns = [*visitors.T, *(classes for classes, _ in gates)] or [np.zeros(table.height)]
        firsts, self._kinds = distinct_rows(*(column[rows] for column in columns))
        self._visitors = visitors[rows[firsts]]
        self._gates = [(classes[rows[firsts]], passed[:, ads]) for classes, passed in gates]

    def cuts(self) -> Iterator[Ints]:
        count, step = len(self._visitors), max(1, CHUNK_CELLS // max(1, self._pool.cells))
        return (np.arange(start, min(start + step, count)) for start in range(0, count, step))

    def problem(self, kinds: Ints) -> tuple[Pool, Problem]:
        shape = len(kinds), 1
        eligible, bids = np.tile(self._eligible, shape), np.tile(self._bids, shape)
        for classes, passed in self._gates:
            eligible &= passed[classes[kinds]]
        return self._pool, Problem(self._visitors[kinds], eligible, bids)

    def members(self, kinds: Ints) -> tuple[Ints, Ints]:
        return members(kinds, *self._by_kind)

    @cached_property
    def _by_kind(self) -> tuple[Ints, Ints, Ints]:
        counts = np.bincount(self._kinds)
        return self._rows[np.argsort(self._kinds, kind="stable")], counts.cumsum() - counts, counts


class OwnOffers:
    """Rows that each have their own offers, so that a kind is one row of the table."""

    def __init__(
        self, scope: Scope, table: pl.DataFrame, visitors: Visitors, rows: Ints, offers: OfferTable
    ) -> None:
        self.scope, self._visitors, self._offers = scope, visitors, offers
        self._rows = rows[offers.counts[rows] > 0]
        self._eligible = (scope.on_page & ~scope.eligibility.excluded)[offers.ads]
        for gate in scope.eligibility.gates.values():
            classes, passed = gate.of_visitors(table)
            passes = passed[classes[offers.visitors], offers.ads]
            if gate.of_offer:
                classes, passed = gate.classify(offers.frame)
                passes = np.where(classes > 0, passed[classes, offers.ads], passes)
            self._eligible &= passes

    def cuts(self) -> Iterator[Ints]:
        """As many rows as fit, when a large pool holds only the ads that they are offered."""
        scope, ends = self.scope, np.append(0, self._offers.counts[self._rows].cumsum())
        cells = cells_an_ad(scope.policy, scope.sizes) + 2 * self._offers.codes.shape[1]

        def size(start: int, stop: int) -> int:
            ads = ends.item(stop) - ends.item(start) if scope.narrows else FEW_ADS
            return (stop - start) * min(ads, scope.ad_count) * cells

        start = 0
        while start < len(self._rows):
            stop = bisect_right(range(len(ends)), CHUNK_CELLS, start + 2, key=partial(size, start))
            yield self._rows[start : stop - 1]
            start = stop - 1

    def problem(self, kinds: Ints) -> tuple[Pool, Problem]:
        offers = self._offers
        rows, places = offers.of(kinds)
        rows, places = rows[self._eligible[rows]], places[self._eligible[rows]]
        candidates = np.zeros(len(self.scope.catalog), bool)
        candidates[offers.ads[rows]] = True
        pool = self.scope.pool_of(candidates)
        shape, cells = (
            (len(kinds), len(pool.ads)),
            (places, pool.ads.searchsorted(offers.ads[rows])),
        )
        eligible, bids, codes = np.zeros(shape, bool), np.zeros(shape), None
        eligible[cells], bids[cells] = True, offers.bids[rows]
        if offers.codes.shape[1]:
            codes = np.full((*shape, offers.codes.shape[1]), np.nan)
            codes[cells] = offers.codes[rows]
        return pool, Problem(self._visitors[kinds], eligible, bids, codes)

    def members(self, kinds: Ints) -> tuple[Ints, Ints]:
        return kinds, np.arange(len(kinds))
