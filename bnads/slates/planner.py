"""A forecaster, a catalog and a policy, prepared once to answer for many visitors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bnads.core.errors import PolicyError
from bnads.core.forecast import Uncertain
from bnads.core.limits import MAX_ADS, MAX_DECISION_CELLS, check_limit
from bnads.slates.board import Board
from bnads.slates.exploration import Mix
from bnads.slates.kernel import ENTROPIC, choose
from bnads.slates.policy import Policy
from bnads.slates.reasons import slate_notices
from bnads.slates.requests import Bids, Request, Seed, bids_with, candidate_mask, luck, own_slate
from bnads.slates.rules import Rules
from bnads.slates.slate import Slate, Slates
from bnads.slates.solve import Settled, check_optimizer, settle

if TYPE_CHECKING:
    import polars as pl

    from bnads.core.arrays import Floats, Ints
    from bnads.core.catalog import Catalog
    from bnads.core.features import Given
    from bnads.core.forecast import Forecaster
    from bnads.core.placements import Placement
    from bnads.slates.explain import Explanation


class Planner:
    """Chooses and prices slates. `sizes`, those that the log holds, are the policy's default.

    A planner never changes, and threads may share one.
    """

    def __init__(
        self, forecaster: Forecaster, catalog: Catalog, policy: Policy | None, sizes: Iterable[int]
    ) -> None:
        policy = Policy() if policy is None else policy
        if not isinstance(policy, Policy):
            raise PolicyError("`policy` must be a bnads.Policy. Policy.load(path) reads a file.")
        self.forecaster, self.catalog, self.policy = forecaster, catalog, policy
        if policy.thompson_share and not isinstance(forecaster, Uncertain):
            raise PolicyError("thompson_share needs a model with a posterior. Use random_share.")
        self.sizes = policy.sizes(sizes)
        self.rules = Rules(policy, catalog, forecaster, self.sizes)
        self.board = Board(forecaster, catalog, self.sizes)
        self.cells = self.board.cells_a_visitor(policy)
        check_limit("ads", len(catalog), MAX_ADS, "Serve a smaller catalog.")
        check_limit(
            "numbers in a decision (ads x placements x explored slates)",
            self.cells, MAX_DECISION_CELLS, "Allow fewer slate sizes, or serve fewer ads.",
        )  # fmt: skip
        shorter = range(min(max([self.sizes[0], *policy.pins.values()]) - 1, len(catalog)), 0, -1)
        self.boards = [self.board, *(Board(forecaster, catalog, [n]) for n in shorter)]
        self._plain = len(catalog) > 0 and not (self.rules.bars or policy.explores)
        self._encode = forecaster.vocabulary.encode
        self._shape = (1, 1 + self.sizes[-1])
        self._name_of = {float(index): name for index, name in enumerate(catalog.names)}.get

    def __reduce__(self) -> tuple[Any, ...]:
        return Planner, (self.forecaster, self.catalog, self.policy, self.sizes)

    def slate(
        self,
        given: Given | None = None,
        *,
        optimizer: str = "entropic",
        candidates: Iterable[str] | None = None,
        bids: Bids | None = None,
        seed: Seed = None,
    ) -> Slate:
        """The slate to show one visitor. `seed` matters only to a policy that explores."""
        given = {} if given is None else given
        if self._plain and candidates is None and bids is None and optimizer == "entropic":
            # An ad server's usual request, spared the steps that would do nothing for it.
            visitor, notices = self._encode(given)
            board, rules, prices = self.board, self.rules, self.catalog.bids
            chances, out = board.forecast(visitor), np.empty(self._shape)
            if not choose(chances, prices, board.sizes, rules.groups, rules.caps, ENTROPIC, out):
                total, *ads = out.tolist()[0]
                names = tuple(filter(None, map(self._name_of, ads)))
                return Slate(names, total, {**given}, board, visitor, prices, notices)
        request = self.request(given, optimizer, candidates, bids)
        best = self.best(request)
        if best is None or not self.policy.explores:
            return self.slate_of(request, best)
        mix = Mix(best, self.rules, request.bids, optimizer)
        served = mix.serve(best.rows, luck(seed, 1))
        out = np.concatenate([served.totals[:, None], served.ads], axis=1)
        propensities = tuple(served.propensities[served.ads >= 0].tolist())
        return self.slate_of(request, best._replace(out=out), served.explored.item(), propensities)

    def revenue(
        self,
        ads: Iterable[str],
        given: Given | None = None,
        *,
        bids: Bids | None = None,
    ) -> Slate:
        """What a slate of the caller's own would earn, whatever the policy's rules and sizes."""
        given = {} if given is None else given
        visitor, notices = self._encode(self.rules.eligibility.modelled(given))
        names, prices = own_slate(self.catalog, ads), bids_with(self.catalog, bids)
        if not names:
            return Slate((), 0.0, {**given}, self.board, visitor, prices, notices)
        board = self.board.around(names, visitor)
        if board.catalog is not self.catalog:
            prices = prices[[self.catalog.index(name) for name in board.catalog.names]]
        paid, cells = board.forecast(visitor), zip(*board.cells(names), strict=True)
        total = sum(paid.item(0, row, ad) * prices.item(ad) for row, ad in cells)
        return Slate(names, total, {**given}, board, visitor, prices, notices)

    def explain(
        self,
        given: Given | None = None,
        *,
        optimizer: str = "entropic",
        candidates: Iterable[str] | None = None,
        bids: Bids | None = None,
    ) -> Explanation:
        """How the best slate was chosen, and why each other ad is out. It never explores."""
        from bnads.slates.explain import explain

        return explain(
            self, self.request({} if given is None else given, optimizer, candidates, bids)
        )

    def slates(
        self,
        visitors: pl.DataFrame,
        *,
        optimizer: str = "entropic",
        candidates: Iterable[str] | None = None,
        bids: Bids | None = None,
        seed: Seed = None,
    ) -> Slates:
        """The slate for each row of a table. Columns that are not features are ignored."""
        from bnads.slates.batch import Batch

        batch = Batch(self, visitors, optimizer, candidates, bids)
        return batch.drawn_slates(seed) if self.policy.explores else batch.best_slates()

    def exposure(
        self, visitors: pl.DataFrame, *, optimizer: str = "entropic"
    ) -> Iterator[tuple[Ints, tuple[Placement, ...], Floats]]:
        """Every propensity of the policy, in chunks: rows, placements and [row, placement, ad].

        Rows that get an empty slate are in no chunk.
        """
        from bnads.slates.batch import Batch

        return Batch(self, visitors, optimizer, None, None).exposure()

    def request(
        self,
        given: Given,
        optimizer: str,
        candidates: Iterable[str] | None,
        bids: Bids | None,
    ) -> Request:
        """Check one request, and put it in the optimizers' terms."""
        check_optimizer(optimizer)
        visitor, notices = self._encode(self.rules.eligibility.modelled(given))
        mask = candidate_mask(self.catalog, candidates)
        opens = mask & self.rules.eligibility.opens(given)
        prices = bids_with(self.catalog, bids)
        return Request({**given}, visitor, notices, mask, opens[None], prices, optimizer)

    def best(self, request: Request) -> Settled | None:
        """The optimizer's answer to a request; None if no ad may be shown."""
        asked = request.visitor, request.opens, request.bids, request.optimizer
        return next(settle(self.boards, self.rules, *asked), None)

    def slate_of(
        self,
        request: Request,
        best: Settled | None,
        explored: bool = False,
        propensities: tuple[float, ...] | None = None,
    ) -> Slate:
        """An optimizer's answer as a `Slate`."""
        total, *ads = [0.0] if best is None else best.out[0].tolist()
        return Slate(
            tuple(filter(None, map(self._name_of, ads))), total, request.given,
            self.board if best is None else best.board, request.visitor, request.bids,
            request.notices, partial(slate_notices, self, request), explored, propensities,
        )  # fmt: skip
