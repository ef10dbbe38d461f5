"""A forecaster, a catalog and a policy, prepared once to answer for many visitors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from bnads.core.errors import PolicyError
from bnads.core.limits import MAX_ADS, check_limit
from bnads.slates.exploration import Mix
from bnads.slates.matrix import ScoreMatrix
from bnads.slates.optimizers.additive import check_optimizer
from bnads.slates.plain import PlainPath
from bnads.slates.pool import Problem
from bnads.slates.reasons import slate_of
from bnads.slates.requests import Bids, Seed, bids_with, candidate_mask, luck, own_slate
from bnads.slates.routing import Router
from bnads.slates.rules.policy import Policy
from bnads.slates.signals import SignalReader
from bnads.slates.slate import Slate, Slates
from bnads.slates.solve import Request

if TYPE_CHECKING:
    import polars as pl

    from bnads.core.arrays import Floats, Ints
    from bnads.core.catalog import Catalog
    from bnads.core.features import Given
    from bnads.core.forecast import Forecaster
    from bnads.core.pages import Pages
    from bnads.core.placements import Placement
    from bnads.core.signals import GivenSignals
    from bnads.slates.explanation import Explanation


class Planner:
    """Chooses and prices slates. `sizes`, those that the log holds, are the policy's default.

    With `pages`, a request that names one gets that page's sizes and ads instead.
    A planner never changes, and threads may share one.
    """

    def __init__(
        self,
        forecaster: Forecaster,
        catalog: Catalog,
        policy: Policy | None,
        sizes: Iterable[int],
        pages: Pages | None = None,
    ) -> None:
        policy = Policy() if policy is None else policy
        if not isinstance(policy, Policy):
            raise PolicyError("`policy` must be a bnads.Policy. Policy.load(path) reads a file.")
        check_limit("ads", len(catalog), MAX_ADS, "Serve a smaller catalog.")
        self.forecaster, self.catalog, self.policy, self.pages = forecaster, catalog, policy, pages
        self.router = Router(forecaster, catalog, policy, sizes, pages)
        self._general = self.router.scopes[-1]
        self.sizes = self._general.sizes
        if not (len(forecaster.signals) or pages):
            # Requests will not narrow the catalog, so one that is too large is refused at once.
            self._general.pool  # noqa: B018
        self._matrix = ScoreMatrix(forecaster, catalog.ads, self.sizes)
        self._signals = SignalReader(forecaster, catalog, self.router.ruled)
        simple = not (policy.features or pages or len(forecaster.signals))
        self._plain = {
            scope: PlainPath(scope, (forecaster.vocabulary if simple else self.router).encode)
            for scope in self.router.scopes
            if PlainPath.serves(scope)
        }
        self._pageless = None if pages else self._plain.get(self._general)  # It needs no routing.

    def __reduce__(self) -> tuple[Any, ...]:
        return Planner, (self.forecaster, self.catalog, self.policy, self.sizes, self.pages)

    def slate(
        self,
        given: Given | None = None,
        *,
        optimizer: str = "entropic",
        candidates: Iterable[str] | None = None,
        bids: Bids | None = None,
        signals: GivenSignals | None = None,
        seed: Seed = None,
    ) -> Slate:
        """The slate to show one visitor. `seed` matters only to a policy that explores."""
        if candidates is None and bids is None and signals is None and optimizer == "entropic":
            plain, routed = self._pageless, given
            notices: tuple[str, ...] = ()
            if plain is None or routed is None:
                routed, scope, notices = self.router.route(given)
                plain = self._plain.get(scope)
            if plain is not None and (slate := plain.slate(routed, notices)) is not None:
                return slate
        request = self.request(given, optimizer, candidates, bids, signals)
        best = request.best()
        if best is None or not request.scope.explores:
            return slate_of(request, best)
        served = Mix(best, optimizer).serve(best.rows, luck(seed, 1))
        out = np.column_stack([served.totals, served.ads])
        propensities = tuple(served.propensities[served.ads >= 0].tolist())
        return slate_of(request, best._replace(out=out), served.explored.item(), propensities)

    def best(self, given: Given | None = None, *, optimizer: str = "entropic") -> Slate:
        """The best slate for one visitor, even under a policy that explores."""
        request = self.request(given, optimizer)
        return slate_of(request, request.best())

    def revenue(
        self,
        ads: Iterable[str],
        given: Given | None = None,
        *,
        bids: Bids | None = None,
        signals: GivenSignals | None = None,
    ) -> Slate:
        """What a slate of the caller's own would earn, whatever the policy's rules and sizes."""
        given, catalog = self.router.route(given)[0], self.catalog
        visitor, notices = self.router.encode(given)
        names, prices = own_slate(catalog, ads), bids_with(catalog, bids)
        said, codes = self._signals.read(signals), None
        notices += said.notices
        if not names:
            return Slate((), 0.0, {**given}, self._matrix, visitor, prices, notices)
        matrix = self._matrix.around(names, visitor)
        if matrix.ads is not catalog.ads:
            prices = prices[[catalog.index(ad.name) for ad in matrix.ads]]
        if said.codes is not None:
            codes = said.codes_of(np.array([catalog.index(name) for name in names]))
        total = sum(matrix.revenues(names, visitor, codes, prices))
        return Slate(names, total, {**given}, matrix, visitor, prices, notices, codes)

    def explain(
        self,
        given: Given | None = None,
        *,
        optimizer: str = "entropic",
        candidates: Iterable[str] | None = None,
        bids: Bids | None = None,
        signals: GivenSignals | None = None,
    ) -> Explanation:
        """How the best slate was chosen, and why each other ad is out. It never explores."""
        from bnads.slates.explain import explain

        request = self.request(given, optimizer, candidates, bids, signals)
        return explain(request, bids_with(self.catalog, bids))

    def slates(
        self,
        visitors: pl.DataFrame,
        *,
        optimizer: str = "entropic",
        candidates: Iterable[str] | pl.DataFrame | None = None,
        bids: Bids | None = None,
        seed: Seed = None,
    ) -> Slates:
        """The slate for each row of a table. Columns that are not features are ignored.

        `candidates` is a list of ads for all, or a table of offers: `request`, `ad`, any signals
        and optionally `bid`. Then `visitors` has `request` too.
        """
        from bnads.slates.tables.batch import Batch  # Polars takes a while to import.

        return Batch(self.router, visitors, optimizer, candidates, bids).slates(seed)

    def exposure(
        self,
        visitors: pl.DataFrame,
        *,
        optimizer: str = "entropic",
        candidates: Iterable[str] | pl.DataFrame | None = None,
    ) -> Iterator[tuple[Ints, tuple[Placement, ...], Floats]]:
        """Every propensity of the policy, in chunks: rows, placements and [row, placement, ad].

        Rows that get an empty slate are in no chunk.
        """
        from bnads.slates.tables.batch import Batch

        return Batch(self.router, visitors, optimizer, candidates, None).exposure()

    def request(
        self,
        given: Given | None,
        optimizer: str = "entropic",
        candidates: Iterable[str] | None = None,
        bids: Bids | None = None,
        signals: GivenSignals | None = None,
    ) -> Request:
        """Check one request, and put it in the optimizers' terms."""
        check_optimizer(optimizer)
        given, scope, of_page = self.router.route(given)
        visitor, notices = self.router.encode(given)
        mask, said = candidate_mask(self.catalog, candidates), self._signals.read(signals)
        named = candidates is not None
        pool = scope.pool_of(mask) if named else scope.pool
        eligible = mask & scope.eligibility.eligible(given, said.values)
        prices, codes = bids_with(self.catalog, bids)[pool.ads], said.codes_of(pool.ads)
        problem = Problem(
            visitor, eligible[pool.ads][None], prices[None], None if codes is None else codes[None]
        )
        notices += of_page + said.notices
        return Request(
            scope, {**given}, said.values, mask, named, notices, pool, problem, optimizer
        )
