"""Target policies that choose among each request's own offers, with their signals and bids."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from bnads.core.arrays import Floats, Ints, sums
from bnads.core.errors import PolicyError
from bnads.evaluation.candidates import Candidates
from bnads.evaluation.forecasts import Placed
from bnads.evaluation.targets import Plan, Question, page_mix
from bnads.slates import Planner


class Choice(NamedTuple):
    """A target's plan, and where it puts each of the question's offers."""

    plan: Plan
    position: Ints  # [offer]: 0 if it is not shown, not at the logged size, or only by chance
    notices: tuple[str, ...] = ()


class OfferQuestion:
    """A `Question` and the offers of its requests, both numbered from 0 within it."""

    def __init__(self, question: Question, candidates: Candidates) -> None:
        self._question, self._log = question, question.log
        self._candidates, rows = candidates, question.rows
        of_row = (self._log.slate if candidates.only_shown else self._log.request)[rows]
        self._ids, self._first, self._of_row = np.unique(
            of_row, return_index=True, return_inverse=True
        )
        self.offers = np.flatnonzero(np.isin(candidates.request, self._ids))
        self._request = np.searchsorted(self._ids, candidates.request[self.offers])
        self._ad, self._bid = candidates.ad[self.offers], candidates.bid[self.offers]
        self._table = candidates.table[self.offers]
        self._codes, self.notices = question.reward_model.encode(self._table)
        own_row = np.full(len(self._log.ad) + 1, -1)
        own_row[rows] = np.arange(len(rows))
        self._row = own_row[candidates.row[self.offers]]  # [offer]: among `rows`, or -1

    def row_codes(self) -> Floats | None:
        """The signals, [row, signal], that the offers give each logged impression."""
        if self._codes is None:
            return None
        codes = np.full((len(self._of_row), self._codes.shape[1]), np.nan)
        codes[self._row[self._row >= 0]] = self._codes[self._row >= 0]
        return codes

    def of_policy(self, planner: Planner, visitors: pl.DataFrame, optimizer: str) -> Choice:
        """A planner's choices. `visitors` has a row for each of the question's visitors."""
        table, offers = self._tables(visitors, np.ones(len(self._ids), bool))
        slates = planner.slates(table, candidates=offers, optimizer=optimizer, seed=0)
        choice = self._of_slates(slates.ads)._replace(notices=slates.notices)
        if not planner.policy.explores:
            return choice
        chance, shown = np.zeros(len(self._of_row)), self._question.logged(self._of_row)
        for block in planner.exposure(table, candidates=offers, optimizer=optimizer):
            shown.add_chances(chance, block)
        return Choice(choice.plan._replace(chance=chance), 0 * choice.position, slates.notices)

    def of_slate(self, ads: Sequence[int]) -> Choice:
        """The same slate for everyone, less the ads that a request does not offer."""
        offered = self._offers_of(np.tile(ads, (len(self._ids), 1))) >= 0
        closed_up = np.argsort(~offered, axis=1, kind="stable")
        return self._of_slates(np.take_along_axis(np.where(offered, ads, -1), closed_up, axis=1))

    def of_uniform(self) -> Choice:
        """Every offer equally likely at every position, in slates of the page's sizes."""
        log, rows, rng = self._log, self._question.rows, np.random.default_rng(0)
        (listed, sizes), page = page_mix(log), log.page[rows[self._first]]
        usable = listed[page[self._request], self._ad]
        count = np.bincount(self._request[usable], minlength=len(page))
        at_least = sizes[:, ::-1].cumsum(axis=1)[:, ::-1]  # [page, size]
        size = np.minimum((rng.random((len(page), 1)) < at_least[page, 1:]).sum(axis=1), count)
        order = np.lexsort((rng.random(len(usable)), ~usable, self._request))
        request = self._request[order]
        slot = np.arange(len(order)) - np.searchsorted(request, request)
        ads, shown = np.full((len(page), max(size.max(), 1)), -1), slot < size[request]
        ads[request[shown], slot[shown]] = self._ad[order[shown]]
        # One drawn slate a request gives the forecast without bias. The chances are exact.
        choice, chance = self._of_slates(ads), np.zeros(len(rows))
        offer = np.flatnonzero(usable & (self._row >= 0))
        row, most = self._row[offer], count[self._request[offer]]
        logged = log.page[rows[row]], log.ad_count[rows[row]]
        size_chance = np.where(logged[1] == most, at_least[logged], sizes[logged])
        chance[row] = size_chance * (logged[1] <= most) / most
        return Choice(choice.plan._replace(chance=chance), 0 * choice.position)

    def of_order(
        self,
        planner_of: Callable[[int], Planner],
        visitors: pl.DataFrame,
        optimizer: str,
        shown: Placed,
    ) -> Choice:
        """The logged slates, `shown`, reordered by the planner for slates of each size.

        A slate that the planner would not show whole keeps its order.
        """
        log, rows = self._log, self._question.rows
        count = np.bincount(self._request, minlength=len(self._ids))
        # Each slate's positions, top first. A log may skip some.
        places = shown.position[self._row[np.lexsort((shown.position[self._row], self._request))]]
        start, position = count.cumsum() - count, np.zeros(len(self._ad), np.intp)
        for size in np.unique(count[count > 1]).tolist():
            try:
                planner = planner_of(size)
            except PolicyError:  # Its pins do not fit a slate of this size.
                continue
            table, offers = self._tables(visitors, count == size)
            ads = planner.slates(table, candidates=offers, optimizer=optimizer, seed=0).ads
            whole = (ads >= 0).sum(axis=1) == size
            requests = np.flatnonzero(count == size)[whole]
            slots = start[requests, None] + np.arange(size)
            position[self._offers_of(ads[whole, :size], requests)] = places[slots]
        moved = shown.position.astype(np.intp)
        moved[self._row[position > 0]] = position[position > 0]
        paid = self._question.reward_model.chances(shown._replace(position=moved))
        per_request = log.impressions[rows] / log.requests[rows]
        direct = paid * log.bids[rows] * log.priced[shown.ad] * per_request
        plan = Plan((moved == shown.position).astype(float), direct, per_request, 0 * direct)
        return Choice(plan, position)

    def _of_slates(self, ads: Ints) -> Choice:
        """For one slate a request: ads [request, position], -1 where unused."""
        question, log = self._question, self._log
        placed = Placed.of_slates(ads, question.visitor[self._first])
        offer = self._offers_of(ads)[ads >= 0]
        codes = None if self._codes is None else self._codes[offer]
        paid = question.reward_model.chances(placed._replace(codes=codes))
        totals = sums(placed.slate, paid * self._bid[offer], len(ads))
        position = np.zeros(len(self._ad), np.intp)
        logged_size = log.ad_count[question.rows[self._first]][placed.slate]
        position[offer] = placed.position * (placed.ad_count == logged_size)
        return Choice(question.plan_of(ads, self._of_row, totals), position)

    def _offers_of(self, ads: Ints, requests: Ints | slice = slice(None)) -> Ints:
        """The offer at each [request, position] of these slates, or -1."""
        found = self._candidates.find(self._ids[requests, None], ads)
        return np.where(found < 0, -1, np.searchsorted(self.offers, found))

    def _tables(self, visitors: pl.DataFrame, wanted: np.ndarray) -> tuple[pl.DataFrame, ...]:
        """The visitors and the offers of the requests that are `wanted`, for a planner."""
        requests, offers = np.flatnonzero(wanted), wanted[self._request]
        table = visitors[self._question.visitor[self._first[requests]]]
        return (
            table.with_columns(request=requests),
            self._table.filter(offers).with_columns(request=self._request[offers]),
        )
