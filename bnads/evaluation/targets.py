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
from bnads.evaluation.forecasts import RewardModel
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
        """Every ad equally likely at every position, in slates of the sizes that the log has."""
        ads = len(self.log.catalog)
        sizes = np.bincount(np.minimum(self.log.ad_count, ads), self.log.requests)
        placements = placements_of(np.flatnonzero(sizes).tolist())
        chance = np.array([[sizes[n] / sizes.sum() / ads] * ads for n, _ in placements])

        def blocks() -> Iterator[Block]:
            everyone = np.arange(len(self.reward_model.visitors))
            for some in np.array_split(everyone, 1 + len(everyone) * chance.size // _BLOCK):
                yield some, placements, np.broadcast_to(chance, (len(some), *chance.shape))

        return self._of_chances(block for block in blocks() if len(block[0]))

    def _of_slates(self, ads: Ints, totals: Floats | None = None) -> Plan:
        """For a target with one slate a visitor: ads [visitor, position], -1 where unused."""
        log, visitor = self.log, self.visitor
        sizes = (ads >= 0).sum(axis=1)
        shown_to, slot = np.nonzero(ads >= 0)
        shown = ads[shown_to, slot]
        used = np.flatnonzero(np.bincount(sizes))
        placements = placements_of(used.tolist())
        placement = (used.cumsum() - used)[np.searchsorted(used, sizes)][shown_to] + slot
        if totals is None:
            paid = self.reward_model.chances(shown_to, shown, placement, placements)
            totals = sums(shown_to, paid * log.catalog.bids[shown], len(ads))
        unlogged = np.bincount(shown_to, self._unlogged(placements)[placement, shown], len(ads))
        there = ads[visitor, np.minimum(log.position[self.rows], ads.shape[1]) - 1]
        match = (sizes[visitor] == log.ad_count[self.rows]) & (there == log.ad[self.rows])
        return Plan(*np.array([match, totals[visitor], sizes[visitor], unlogged[visitor]], float))

    def _of_chances(self, blocks: Iterable[Block]) -> Plan:
        """For a target that draws its slates at random."""
        log, reward_model = self.log, self.reward_model
        chance = np.zeros(len(self.rows))
        totals = np.zeros((3, len(reward_model.visitors)))
        by_visitor = np.argsort(self.visitor, kind="stable")
        count = np.bincount(self.visitor)
        start = count.cumsum() - count

        @cache
        def prepared(placements: tuple[Placement, ...]) -> tuple[Forecast, Bools, Ints]:
            place = [placements.index(p) if p in placements else -1 for p in log.placements]
            forecast = reward_model.forecaster.forecast(log.catalog.ads, placements)
            return forecast, self._unlogged(placements), np.array(place)

        for visitors, placements, chances in blocks:
            forecast, unlogged, place = prepared(tuple(placements))
            paid = np.einsum("vpa,vpa->va", chances, forecast(reward_model.visitors[visitors]))
            totals[0, visitors] += paid @ log.catalog.bids
            totals[1, visitors] += chances.sum(axis=(1, 2))
            totals[2, visitors] += chances[:, unlogged].sum(axis=1)
            # Gather the logged rows of these visitors, and look each up in its visitor's chances.
            owner = np.arange(len(visitors)).repeat(count[visitors])
            rank = np.arange(len(owner)) - (count[visitors].cumsum() - count[visitors])[owner]
            at = by_visitor[start[visitors][owner] + rank]
            ad, placement = log.ad[self.rows[at]], place[log.placement[self.rows[at]]]
            open_ = (ad < len(log.catalog)) & (placement >= 0)
            chance[at[open_]] += chances[owner[open_], placement[open_], ad[open_]]
        return Plan(chance, *totals[:, self.visitor])

    def _unlogged(self, placements: Sequence[Placement]) -> Bools:
        """Where, [placement, ad], the whole log has no row with a known outcome."""
        log = self.log
        logged = np.zeros((len(log.placements) + 1, len(log.names)), bool)
        logged[log.placement, log.ad] = True
        place = [log.placements.index(p) if p in log.placements else -1 for p in placements]
        return ~(logged[place] & log.priced)[:, : len(log.catalog)]
