"""The policies that can be evaluated, each as its chance of showing any ad at any placement."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from bnads.core.arrays import Bools, Floats, Ints, sums
from bnads.core.forecast import Forecast
from bnads.core.placements import Placement, placements_of
from bnads.evaluation.forecasts import Placed, RewardModel
from bnads.evaluation.impressions import Impressions
from bnads.slates import Planner

_BLOCK = 2**18  # visitors x placements x ads at a time

# Some visitors, some placements, and the chance [visitor, placement, ad] of each showing.
Block = tuple[Ints, Sequence[Placement], Floats]


class Plan(NamedTuple):
    """What a target does with some of a log's rows. Arrays are [row]."""

    chance: Floats  # that it shows the row's visitor that ad at that placement
    direct: Floats  # the reward model's forecast of what its whole slate earns from that visitor
    slots: Floats  # ads in that slate
    unlogged: Floats  # those of them at a placement where the log never has them


@dataclass(frozen=True, eq=False)
class Question:
    """Some rows of a log, their visitors, and the model that prices what a target shows them."""

    log: Impressions
    rows: Ints
    visitor: Ints  # [row of `rows`]
    reward_model: RewardModel

    def of_policy(
        self, planner: Planner, visitors: pl.DataFrame, optimizer: str
    ) -> tuple[Plan, tuple[str, ...]]:
        """A planner's choices, and its notices."""
        if planner.policy.explores:
            return self._of_chances(planner.exposure(visitors, optimizer=optimizer)), ()
        slates = planner.slates(visitors, optimizer=optimizer)
        own = slates.totals if planner.forecaster is self.reward_model.forecaster else None
        return self._of_slates(slates.ads, own), slates.notices

    def of_slate(self, ads: Sequence[int]) -> Plan:
        """The same slate for everyone."""
        return self._of_slates(np.tile(ads, (len(self.reward_model.visitors), 1)))

    def of_uniform(self) -> Plan:
        """Each of a page's ads equally likely at every position, in slates of the page's sizes."""
        page = np.zeros(len(self.reward_model.visitors), np.intp)
        page[self.visitor] = self.log.page[self.rows]

        def blocks() -> Iterator[Block]:
            for index, (listed, shares) in enumerate(zip(*page_mix(self.log), strict=True)):
                ads, here = np.count_nonzero(listed), np.flatnonzero(page == index)
                sizes = np.bincount(np.minimum(np.arange(len(shares)), ads), shares)
                placements = placements_of(np.flatnonzero(sizes).tolist())
                chance = np.outer([sizes[n] / ads for n, _ in placements], listed)
                for some in np.array_split(here, 1 + len(here) * chance.size // _BLOCK):
                    if len(some) and placements:
                        yield some, placements, np.broadcast_to(chance, (len(some), *chance.shape))

        return self._of_chances(blocks())

    def plan_of(self, ads: Ints, slate: Ints, totals: Floats) -> Plan:
        """For slates `ads`, [slate, position], that earn `totals`. Each row gets its `slate`."""
        log, sizes = self.log, (ads >= 0).sum(axis=1)
        shown_in, slot = np.nonzero(ads >= 0)
        used = np.flatnonzero(np.bincount(sizes))
        placement = (used.cumsum() - used)[np.searchsorted(used, sizes)][shown_in] + slot
        missing = self._unlogged(placements_of(used.tolist()))[placement, ads[shown_in, slot]]
        unlogged = np.bincount(shown_in, missing, len(ads))
        there = ads[slate, np.minimum(log.position[self.rows], ads.shape[1]) - 1]
        match = (sizes[slate] == log.ad_count[self.rows]) & (there == log.ad[self.rows])
        return Plan(*np.array([match, totals[slate], sizes[slate], unlogged[slate]], float))

    def logged(self, owner: Ints) -> "LoggedRows":
        """The rows, to be looked up in chances that are given for each `owner`, [row]."""
        return LoggedRows(self.log, self.rows, owner)

    def _of_slates(self, ads: Ints, totals: Floats | None = None) -> Plan:
        """For a target with one slate a visitor: ads [visitor, position], -1 where unused."""
        if totals is None:
            placed = Placed.of_slates(ads, np.arange(len(ads)))
            earned = self.reward_model.chances(placed) * self.log.catalog.bids[placed.ad]
            totals = sums(placed.slate, earned, len(ads))
        return self.plan_of(ads, self.visitor, totals)

    def _of_chances(self, blocks: Iterable[Block]) -> Plan:
        """For a target that draws its slates at random."""
        log, reward_model = self.log, self.reward_model
        chance, shown = np.zeros(len(self.rows)), self.logged(self.visitor)
        totals = np.zeros((3, len(reward_model.visitors)))

        @cache
        def prepared(placements: tuple[Placement, ...]) -> tuple[Forecast, Bools]:
            forecast = reward_model.forecaster.forecast(log.catalog.ads, placements)
            return forecast, self._unlogged(placements)

        for block in blocks:
            visitors, placements, chances = block
            forecast, unlogged = prepared(tuple(placements))
            paid = np.einsum("vpa,vpa->va", chances, forecast(reward_model.visitors[visitors]))
            totals[0, visitors] += paid @ log.catalog.bids
            totals[1, visitors] += chances.sum(axis=(1, 2))
            totals[2, visitors] += chances[:, unlogged].sum(axis=1)
            shown.add_chances(chance, block)
        return Plan(chance, *totals[:, self.visitor])

    def _unlogged(self, placements: Sequence[Placement]) -> Bools:
        """Where, [placement, ad], the whole log has no row with a known outcome."""
        log = self.log
        logged = np.zeros((len(log.placements) + 1, len(log.names)), bool)
        logged[log.placement, log.ad] = True
        place = [log.placements.index(p) if p in log.placements else -1 for p in placements]
        return ~(logged[place] & log.priced)[:, : len(log.catalog)]


class LoggedRows:
    """Some rows of a log, grouped by the visitor or request that owns each."""

    def __init__(self, log: Impressions, rows: Ints, owner: Ints) -> None:
        self._log, self._rows = log, rows
        self._order, self._count = np.argsort(owner, kind="stable"), np.bincount(owner)
        self._start = self._count.cumsum() - self._count

    def add_chances(self, chance: Floats, block: Block) -> None:
        """Add to `chance`, [row], the block's chance of each row's own ad and placement."""
        log, (owners, placements, chances) = self._log, block
        count = self._count[owners]
        owner = np.arange(len(owners)).repeat(count)
        rank = np.arange(len(owner)) - (count.cumsum() - count)[owner]
        at = self._order[self._start[owners][owner] + rank]
        index = {placement: number for number, placement in enumerate(placements)}
        place = np.array([index.get(placement, -1) for placement in log.placements])
        ad, placement = log.ad[self._rows[at]], place[log.placement[self._rows[at]]]
        possible = (ad < len(log.catalog)) & (placement >= 0)
        chance[at[possible]] += chances[owner[possible], placement[possible], ad[possible]]


def page_mix(log: Impressions) -> tuple[Bools, Floats]:
    """The catalog's ads that each page shows, [page, ad], and its shares of sizes, [page, size].

    A log with no pages may show the whole catalog.
    """
    listed = np.full((log.page.max() + 1, len(log.names)), log.layout.page is None)
    listed[log.page, log.ad] = True
    span = int(log.ad_count.max()) + 1
    sizes = sums(log.page * span + log.ad_count, log.requests, len(listed) * span).reshape(-1, span)
    return listed[:, : len(log.catalog)], sizes / sizes.sum(axis=1, keepdims=True)
