"""Slates for a table of visitors: each distinct visitor once, in chunks, on every core."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from bnads.core.distinct import distinct_rows
from bnads.core.errors import QueryError
from bnads.core.features import UNKNOWN
from bnads.core.labels import fold
from bnads.core.threads import in_threads
from bnads.slates.exploration import Mix
from bnads.slates.kernel import OPEN
from bnads.slates.requests import Bids, Seed, bids_with, candidate_mask, luck
from bnads.slates.slate import Slates
from bnads.slates.solve import Settled, check_optimizer, settle

if TYPE_CHECKING:
    from collections.abc import Callable

    from bnads.core.arrays import Bools, Floats, Ints
    from bnads.core.forecast import Visitors
    from bnads.core.placements import Placement
    from bnads.slates.planner import Planner

_CHUNK_CELLS = 2**18  # numbers at a time: 2 MB, which stays in the cache


class Batch:
    """A table's rows, sorted into kinds: those alike to the model and to the rules."""

    def __init__(
        self,
        planner: Planner,
        table: pl.DataFrame,
        optimizer: str,
        candidates: Iterable[str] | None,
        bids: Bids | None,
    ) -> None:
        check_optimizer(optimizer)
        self._planner, self._optimizer = planner, optimizer
        eligibility = planner.rules.eligibility
        self._mask = candidate_mask(planner.catalog, candidates) & ~eligibility.excluded
        self._bids = bids_with(planner.catalog, bids)
        visitors, notices = planner.forecaster.vocabulary.encode_table(table)
        classes, self._gates = eligibility.classify(table)
        columns = [*visitors.T, *classes.T] or [np.zeros(table.height)]
        firsts, self._kinds = distinct_rows(*columns)
        self._visitors, self._classes = visitors[firsts], classes[firsts]
        self.notices = (*notices, *eligibility.table_notices(table))
        _check_spelling(table.columns, planner)
        self._step = max(1, _CHUNK_CELLS // max(1, planner.cells))

    def best_slates(self) -> Slates:
        """The best slate for each row."""
        ads, totals = self._blank(len(self._visitors))

        def keep(kinds: Ints, best: Settled) -> None:
            totals[kinds] = best.out[:, 0]
            ads[kinds, : best.out.shape[1] - 1] = best.out[:, 1:]

        self._each(keep)
        ads, totals = ads[self._kinds], totals[self._kinds]
        return Slates(self._planner.catalog.names, ads, totals, self._summary(ads))

    def drawn_slates(self, seed: Seed) -> Slates:
        """A slate for each row, drawn by a policy that explores."""
        ads, totals = self._blank(len(self._kinds))
        explored, propensities = np.zeros(len(ads), bool), np.full(ads.shape, np.nan)
        numbers = luck(seed, len(ads))

        def draw(kinds: Ints, best: Settled) -> None:
            rows, visitors = self._members(kinds)
            served = self._mix(best).serve(visitors, numbers[rows])
            totals[rows], explored[rows] = served.totals, served.explored
            ads[rows, : served.ads.shape[1]] = served.ads
            propensities[rows, : served.ads.shape[1]] = served.propensities

        self._each(draw)
        names = self._planner.catalog.names
        return Slates(names, ads, totals, self._summary(ads), explored, propensities)

    def exposure(self) -> Iterator[tuple[Ints, tuple[Placement, ...], Floats]]:
        """Rows, placements and the propensities of those rows, [row, placement, ad]."""
        for start in range(0, len(self._visitors), self._step):
            for best in self._settle(start):
                rows, visitors = self._members(start + best.rows)
                exposure = self._mix(best).exposure
                for first in range(0, len(rows), self._step):
                    part = slice(first, first + self._step)
                    yield rows[part], best.board.placements, exposure[visitors[part]]

    def values(self) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Each row with each ad that it may be shown, and that ad's revenue at each placement."""
        board, floor = self._planner.board, self._planner.policy.min_approval
        for start in range(0, len(self._visitors), self._step):
            visitors, opens = self._chunk(start)
            if floor:
                opens &= board.approval(visitors) >= floor
            rows, kinds = self._members(start + np.arange(len(visitors)))
            members, ads = np.nonzero(opens[kinds])
            values = board.forecast(visitors) * self._bids
            yield rows[members], ads, values[kinds[members], :, ads]

    def _blank(self, count: int) -> tuple[Ints, Floats]:
        return np.full((count, self._planner.sizes[-1]), OPEN, np.int32), np.zeros(count)

    def _each(self, use: Callable[[Ints, Settled], None]) -> None:
        def run(start: int) -> None:
            for best in self._settle(start):
                use(start + best.rows, best)

        starts = range(0, len(self._visitors), self._step)
        for start in starts[:1]:  # Alone, so that forecasts are prepared only once.
            run(start)
        in_threads(run, starts[1:], most=32)

    def _settle(self, start: int) -> Iterator[Settled]:
        planner = self._planner
        return settle(
            planner.boards, planner.rules, *self._chunk(start), self._bids, self._optimizer
        )

    def _chunk(self, start: int) -> tuple[Visitors, Bools]:
        """Some kinds of visitor, and the eligible candidates of each."""
        chunk = slice(start, start + self._step)
        visitors = self._visitors[chunk]
        opens = np.tile(self._mask, (len(visitors), 1))
        for gate, classes in zip(self._gates, self._classes[chunk].T, strict=True):
            opens &= gate[classes]
        return visitors, opens

    def _mix(self, best: Settled) -> Mix:
        return Mix(best, self._planner.rules, self._bids, self._optimizer)

    def _members(self, kinds: Ints) -> tuple[Ints, Ints]:
        """The rows of these kinds, and for each its kind's place in `kinds`."""
        order, counts, starts = self._by_kind
        places = np.repeat(np.arange(len(kinds)), counts[kinds])
        shifts = starts[kinds] - (counts[kinds].cumsum() - counts[kinds])
        return order[np.arange(len(places)) + shifts[places]], places

    @cached_property
    def _by_kind(self) -> tuple[Ints, Ints, Ints]:
        counts = np.bincount(self._kinds)
        return np.argsort(self._kinds, kind="stable"), counts, counts.cumsum() - counts

    def _summary(self, ads: Ints) -> tuple[str, ...]:
        """Notices of the whole table: short slates, new ads, extrapolation and sampling."""
        planner, notices = self._planner, list(self.notices)
        if short := np.count_nonzero(ads[:, planner.sizes[0] - 1] == OPEN):
            notices.append(
                f"{short:,} of {len(self._kinds):,} visitors get fewer than {planner.sizes[0]} "
                "ads: no more may be shown to them."
            )
        shown = np.flatnonzero(np.bincount(ads.ravel() + 1)[1:])
        if len(shown):
            offers = [planner.catalog.ads[ad] for ad in shown]
            notices += planner.forecaster.caveats(offers, planner.board.placements)
            vaguest = self._visitors[[np.argmax((self._visitors == UNKNOWN).sum(axis=1))]]
            if planner.board.forecast.sampling_error(vaguest) is not None:
                notices.append(
                    "Some visitors have so many unknown features that their totals are sampled."
                )
        return tuple(notices)


def _check_spelling(columns: list[str], planner: Planner) -> None:
    """Refuse a column that is nearly the name of a feature that the table lacks."""
    vocabulary, ruled = planner.forecaster.vocabulary, set(map(fold, planner.policy.features))
    absent = (set(map(fold, vocabulary.names)) | ruled) - set(map(fold, columns))
    for column in columns:
        alike = sorted(name for name in absent if name[:1] == fold(column)[:1])
        if column not in vocabulary and fold(column) not in ruled:
            for near in get_close_matches(fold(column), alike, n=1, cutoff=0.8):
                raise QueryError(
                    f"The column {column!r} is not a feature. Did you mean {near!r}? "
                    "If not, rename it or drop it."
                )
