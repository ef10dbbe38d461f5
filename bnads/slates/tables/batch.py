"""Slates for a table of visitors: each distinct request once, in chunks, on every core."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from bnads.core.errors import QueryError, listed
from bnads.core.features import UNKNOWN
from bnads.core.labels import fold
from bnads.core.placements import placements_of
from bnads.core.threads import in_threads
from bnads.slates.exploration import Mix
from bnads.slates.optimizers.additive import check_optimizer
from bnads.slates.optimizers.workspace import OPEN
from bnads.slates.requests import Bids, Seed, bids_with, candidate_mask, luck
from bnads.slates.scope import OFF_PAGE
from bnads.slates.signals import unknown_signals
from bnads.slates.slate import Slates
from bnads.slates.solve import Solved, solve
from bnads.slates.tables.chunks import CHUNK_CELLS, Chunks, OwnOffers, SharedCandidates
from bnads.slates.tables.offers import OfferTable

if TYPE_CHECKING:
    from bnads.core.arrays import Bools, Floats, Ints
    from bnads.core.placements import Placement
    from bnads.slates.routing import Router


class Batch:
    """A table's rows, checked and sorted by page."""

    def __init__(
        self,
        router: Router,
        table: pl.DataFrame,
        optimizer: str,
        candidates: Iterable[str] | pl.DataFrame | None,
        bids: Bids | None,
    ) -> None:
        check_optimizer(optimizer)
        self._router, self._optimizer = router, optimizer
        forecaster, catalog = router.forecaster, router.catalog
        table, self._pages, of_pages = router.route_table(table)
        self._visitors, unseen = forecaster.vocabulary.encode_table(table)
        prices, self._offers, frame = bids_with(catalog, bids), None, None
        notices = [*unseen, *of_pages]
        if isinstance(candidates, pl.DataFrame):
            frame = candidates
            self._offers = OfferTable(frame, table, catalog, forecaster.signals, prices)
            notices += self._offers.notices
        else:
            mask = candidate_mask(catalog, candidates)
        self._parts: list[Chunks] = []
        for page in np.flatnonzero(np.bincount(self._pages)):
            scope, rows = router.scopes[page], np.flatnonzero(self._pages == page)
            notices += scope.eligibility.table_notices(table, frame)
            self._parts.append(
                SharedCandidates(scope, table, self._visitors, rows, mask, prices)
                if self._offers is None
                else OwnOffers(scope, table, self._visitors, rows, self._offers)
            )
        self.notices = (
            *dict.fromkeys(notices),
            *self._off_page(),
            *_misplaced(table, frame, router),
        )
        _check_spelling(table, frame, router)

    def slates(self, seed: Seed) -> Slates:
        """The best slate for each row, or a drawn one where the policy explores."""
        router, count = self._router, len(self._visitors)
        longest = max(scope.sizes[-1] for scope in router.scopes)
        ads, totals = np.full((count, longest), OPEN, np.int32), np.zeros(count)
        explores, unproven = router.policy.explores, np.zeros(count, bool)
        explored = np.zeros(count, bool) if explores else None
        propensities = np.full(ads.shape, np.nan) if explores else None
        numbers = luck(seed, count) if explores else totals

        def answer(part: Chunks, kinds: Ints) -> None:
            for best, rows, places in self._solved(part, kinds):
                width, unproven[rows] = best.out.shape[1] - 1, best.gaps[places] > 0
                if explored is None or propensities is None:
                    chosen = best.pool.in_catalog(best.out[:, 1:].astype(np.intp))
                    ads[rows, :width], totals[rows] = chosen[places], best.out[places, 0]
                    continue
                served = Mix(best, self._optimizer).serve(places, numbers[rows])
                ads[rows, :width], totals[rows] = best.pool.in_catalog(served.ads), served.totals
                propensities[rows, :width], explored[rows] = served.propensities, served.explored

        for part in self._parts:
            cuts = list(part.cuts())
            for kinds in cuts[:1]:  # Alone, so that forecasts are prepared only once.
                answer(part, kinds)
            in_threads(partial(answer, part), cuts[1:], most=32)
        offers = self._offers
        rows, codes = (None, None) if offers is None else (offers.rows_of(ads), offers.codes)
        notices = (*self.notices, *self._shortfalls(ads, unproven), *self._caveats(ads, rows))
        names = router.catalog.names
        return Slates(names, ads, totals, notices, explored, propensities, rows, codes)

    def exposure(self) -> Iterator[tuple[Ints, tuple[Placement, ...], Floats]]:
        """Rows, placements and the propensities of those rows, [row, placement, catalog ad]."""
        ad_count = len(self._router.catalog)
        for part, kinds in self._chunks():
            for best, rows, places in self._solved(part, kinds):
                exposure, placements = Mix(best, self._optimizer).exposure, best.matrix.placements
                step = max(1, CHUNK_CELLS // (len(placements) * ad_count))
                for start in range(0, len(rows), step):
                    some = wide = exposure[places[start : start + step]]
                    if len(best.pool.ads) < ad_count:
                        wide, (row, at, ad) = np.zeros((*some.shape[:2], ad_count)), some.nonzero()
                        wide[row, at, best.pool.ads[ad]] = some[row, at, ad]
                    yield rows[start : start + step], placements, wide

    def values(self) -> Iterator[tuple[Ints, Ints, tuple[Placement, ...], Floats]]:
        """Each row with each ad that it may be shown, and that ad's revenue at each placement."""
        for part, kinds in self._chunks():
            pool, problem = part.problem(kinds)
            matrix, eligible, offers = pool.matrix, problem.eligible, problem.offers()
            if floor := part.scope.policy.min_approval:
                eligible &= matrix.approval(problem.visitors, offers) >= floor
            rows, places = part.members(kinds)
            members, ads = np.nonzero(eligible[places])
            values = matrix.forecast()(problem.visitors, offers) * problem.bids[:, None]
            yield rows[members], pool.ads[ads], matrix.placements, values[places[members], :, ads]

    def _chunks(self) -> Iterator[tuple[Chunks, Ints]]:
        return ((part, kinds) for part in self._parts for kinds in part.cuts())

    def _solved(self, part: Chunks, kinds: Ints) -> Iterator[tuple[Solved, Ints, Ints]]:
        """Answers, each with the table's rows that it is for and their places in it."""
        for best in solve(*part.problem(kinds), self._optimizer):
            yield best, *part.members(kinds[best.rows])

    def _off_page(self) -> Iterator[str]:
        """A notice of the ads that are offered on a page that does not show them."""
        router, offers = self._router, self._offers
        if offers is not None and router.page_names:
            on_page = np.array([scope.on_page for scope in router.scopes])
            off = np.unique(offers.ads[~on_page[self._pages[offers.visitors], offers.ads]])
            if len(off):
                yield OFF_PAGE.format(listed(router.catalog.names[ad] for ad in off))

    def _shortfalls(self, ads: Ints, unproven: Bools) -> Iterator[str]:
        """Notices of visitors with no offers, of short slates and of unproven ones."""
        count = len(ads)
        offered = np.ones(count, bool) if self._offers is None else self._offers.counts > 0
        if empty := np.count_nonzero(~offered):
            yield f"{empty:,} of {count:,} visitors have no offers, so their slates are empty."
        wanted = np.array([scope.sizes[0] for scope in self._router.scopes])[self._pages]
        short = wanted[offered & (ads[np.arange(count), wanted - 1] == OPEN)]
        for size, visitors in zip(*np.unique(short, return_counts=True), strict=True):
            yield (
                f"{visitors:,} of {count:,} visitors get fewer than {size} ads: "
                "no more may be shown to them."
            )
        if stopped := np.count_nonzero(unproven):
            yield f"exact stopped at its step limit, so {stopped:,} slates are not proven best."

    def _caveats(self, ads: Ints, offer_rows: Ints | None) -> Iterator[str]:
        """Notices of unknown signals, new ads, extrapolation and sampling."""
        forecaster, catalog = self._router.forecaster, self._router.catalog
        shown = [catalog.ads[ad] for ad in np.flatnonzero(np.bincount(ads.ravel() + 1)[1:])]
        if not shown:
            return
        codes = None
        if self._offers is not None and offer_rows is not None:
            codes = self._offers.codes[offer_rows[offer_rows >= 0]]
        yield from unknown_signals(forecaster.signals, codes)
        sizes = sorted({size for part in self._parts for size in part.scope.sizes})
        yield from forecaster.caveats(shown, placements_of(sizes))
        vaguest = np.argmax((self._visitors == UNKNOWN).sum(axis=1))
        part = next(p for p in self._parts if p.scope is self._router.scopes[self._pages[vaguest]])
        for kinds in islice(part.cuts(), 1):
            pool, problem = part.problem(kinds[:1])
            visitor = self._visitors[[vaguest]]
            if (
                len(pool.ads)
                and pool.matrix.forecast().sampling_error(visitor, problem.offers()) is not None
            ):
                yield "Some visitors have so many unknown features that their totals are sampled."


def _misplaced(
    visitors: pl.DataFrame, offers: pl.DataFrame | None, router: Router
) -> Iterator[str]:
    """Notices of the features and signals that only the other table has."""
    forecaster = router.forecaster
    tables = {"visitors": visitors.columns, "offers": [] if offers is None else offers.columns}
    for kind, names, right, wrong in (
        ("Features", forecaster.vocabulary.names, "visitors", "offers"),
        ("Signals", forecaster.signals.names, "offers", "visitors"),
    ):
        only_there = set(map(fold, tables[wrong])) - set(map(fold, tables[right]))
        if unread := [name for name in names if fold(name) in only_there]:
            remedy = f"Put them in the {right}."
            yield f"{kind} among the {wrong} have no effect: {listed(unread)}. {remedy}"


def _check_spelling(visitors: pl.DataFrame, offers: pl.DataFrame | None, router: Router) -> None:
    """Refuse a column that is nearly the name of a feature or signal that the tables lack."""
    vocabulary, signals = router.forecaster.vocabulary, router.forecaster.signals
    columns = {"feature": visitors.columns, "signal": [] if offers is None else offers.columns}
    features, modelled = set(map(fold, vocabulary.names)), set(map(fold, signals.names))
    wanted = {"feature": features | router.ruled - modelled, "signal": modelled}
    for kind, names in columns.items():
        absent = wanted[kind] - set(map(fold, names))
        for column in names:
            alike = sorted(name for name in absent if name[:1] == fold(column)[:1])
            if not (column in vocabulary or column in signals or fold(column) in router.ruled):
                for near in get_close_matches(fold(column), alike, n=1, cutoff=0.8):
                    raise QueryError(
                        f"The column {column!r} is not a {kind}. Did you mean {near!r}? "
                        "If not, rename it or drop it."
                    )
