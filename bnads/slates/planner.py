"""A forecaster, a catalog and a policy, prepared once to answer for many visitors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from bnads.core.errors import PolicyError
from bnads.slates.board import Board
from bnads.slates.kernel import OPEN
from bnads.slates.policy import Policy
from bnads.slates.requests import bids_with, candidate_mask, own_slate
from bnads.slates.rules import Rules
from bnads.slates.slate import Slate, Slates
from bnads.slates.solve import solve

if TYPE_CHECKING:
    import polars as pl

    from bnads.core.arrays import Bools, Floats, Ints
    from bnads.core.catalog import Catalog
    from bnads.core.features import Given
    from bnads.core.forecast import Forecaster, Visitors

Seed = int | np.random.Generator | None


class Planner:
    """Chooses and prices slates. `sizes`, those that the log holds, are the policy's default."""

    def __init__(
        self, forecaster: Forecaster, catalog: Catalog, policy: Policy | None, sizes: Iterable[int]
    ) -> None:
        policy = Policy() if policy is None else policy
        if not isinstance(policy, Policy):
            raise PolicyError(
                "`policy` must be a bnads.Policy. Read a file with Policy.load(path)."
            )
        self.forecaster, self.catalog, self.policy = forecaster, catalog, policy
        self.sizes = policy.sizes(sizes)
        self.rules = Rules(policy, catalog, forecaster, self.sizes)
        self.board = Board(forecaster, catalog, self.sizes)
        shortest = max([self.sizes[0], *policy.pins.values()])
        shorter = range(min(shortest - 1, len(catalog)), 0, -1)
        self._boards = [self.board, *(Board(forecaster, catalog, [n]) for n in shorter)]

    def slate(
        self,
        given: Given | None = None,
        *,
        optimizer: str = "entropic",
        candidates: Iterable[str] | None = None,
        bids: Mapping[str, float] | None = None,
        seed: Seed = None,
    ) -> Slate:
        """The slate to show one visitor. `seed` matters only to a policy that explores."""
        given = {} if given is None else given
        visitor, notices = self.forecaster.vocabulary.encode(self.rules.eligibility.modelled(given))
        prices = bids_with(self.catalog, bids)
        opens = candidate_mask(self.catalog, candidates) & self.rules.eligibility.opens(given)
        for _, board, _, out in self.settle(visitor, opens[None], prices, optimizer):
            total, *ads = out[0].tolist()
            names = tuple(self.catalog.names[int(ad)] for ad in ads if ad != OPEN)
            return Slate(names, total, dict(given), board, visitor, prices, notices)
        return Slate((), 0.0, dict(given), self.board, visitor, prices, notices)

    def revenue(
        self,
        ads: Iterable[str],
        given: Given | None = None,
        *,
        bids: Mapping[str, float] | None = None,
    ) -> Slate:
        """What a slate of the caller's own would earn, whatever the policy's rules and sizes."""
        given = {} if given is None else given
        visitor, notices = self.forecaster.vocabulary.encode(self.rules.eligibility.modelled(given))
        names, prices = own_slate(self.catalog, ads), bids_with(self.catalog, bids)
        if not names:
            return Slate((), 0.0, dict(given), self.board, visitor, prices, notices)
        board = self.board.around(names)
        if board.catalog is not self.catalog:
            prices = prices[[self.catalog.index(name) for name in board.catalog.names]]
        values = board.forecast(visitor)[0] * prices
        total = sum(values.item(k, board.catalog.index(name)) for k, name in enumerate(names))
        return Slate(names, total, dict(given), board, visitor, prices, notices)

    def slates(
        self,
        visitors: pl.DataFrame,
        *,
        optimizer: str = "entropic",
        candidates: Iterable[str] | None = None,
        bids: Mapping[str, float] | None = None,
        seed: Seed = None,
    ) -> Slates:
        """The slate for each row of a table. Columns that are not features are ignored."""
        from bnads.slates.batch import plan_table

        mask, prices = candidate_mask(self.catalog, candidates), bids_with(self.catalog, bids)
        return plan_table(self, visitors, mask, prices, optimizer, seed)

    def settle(
        self, visitors: Visitors, opens: Bools, bids: Floats, optimizer: str
    ) -> Iterator[tuple[Ints, Board, Floats, Floats]]:
        """Solve in the policy's sizes, then ever shorter for visitors who have no legal slate."""
        rules, rows = self.rules, np.arange(len(visitors))
        opens = opens & ~rules.excluded
        for board in self._boards if len(self.catalog) else ():
            if self.policy.min_approval:
                opens = opens & (board.approval(visitors) >= self.policy.min_approval)
            chances = board.forecast(visitors)
            if rules.bars or not opens.all():
                chances = rules.bar(
                    chances, bids, opens, board.sizes, short=board is not self.board
                )
            out = solve(optimizer, chances, bids, board.sizes, rules.groups, rules.caps)
            found = out[:, 0] >= 0
            if found.all():
                yield rows, board, chances, out
                return
            if found.any():
                yield rows[found], board, chances[found], out[found]
            rows, visitors, opens = rows[~found], visitors[~found], opens[~found]
