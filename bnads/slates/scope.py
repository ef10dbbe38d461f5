"""What holds on one page, or on a site without pages: its ads, its sizes and its policy."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from bnads.core.errors import PolicyError, listed
from bnads.core.forecast import Uncertain
from bnads.slates.matrix import FEW_ADS
from bnads.slates.pool import Pool, cells_an_ad
from bnads.slates.rules.constraints import Constraints
from bnads.slates.rules.eligibility import Eligibility

if TYPE_CHECKING:
    from bnads.core.arrays import Bools, Ints
    from bnads.core.catalog import Catalog
    from bnads.core.forecast import Forecaster
    from bnads.slates.rules.policy import Policy

OFF_PAGE = (
    "Candidates that their page does not show are left out: {}. "
    "A policy lists a page's ads under `ads` in [pages.NAME]."
)
_POOLS = 64  # lists of candidates kept prepared


class Scope:
    """`logged` are the default sizes. `on_page` masks the catalog; a pinned ad is on any page."""

    def __init__(
        self, forecaster: Forecaster, catalog: Catalog, policy: Policy, logged: Iterable[int],
        on_page: Bools | None = None,
    ) -> None:  # fmt: skip
        if policy.thompson_share and not isinstance(forecaster, Uncertain):
            raise PolicyError("thompson_share needs a model with a posterior. Use random_share.")
        self.forecaster, self.catalog, self.policy = forecaster, catalog, policy
        self.sizes, self.explores = policy.sizes(logged), policy.explores
        self.eligibility = Eligibility(policy, catalog, forecaster)
        self._constraints = Constraints.of(policy, catalog, self.sizes[-1])
        if policy.min_approval and len(forecaster.stages) < 2:
            raise PolicyError(
                "min_approval needs a funnel of two stages or more; this one has only "
                f"{listed(forecaster.stages)}."
            )
        self.on_page = np.ones(len(catalog), bool) if on_page is None else on_page.copy()
        self.pinned = self._constraints.pinned
        self.on_page[self.pinned] = True
        self.ad_count = int(self.on_page.sum())
        self.cells = self.ad_count * cells_an_ad(policy, self.sizes)  # of a decision among all
        self.narrows = self.ad_count > FEW_ADS  # whether candidates get a forecast of their own
        self._narrowed = lru_cache(_POOLS)(self._narrow)

    def __reduce__(self) -> tuple[Any, ...]:
        return Scope, (self.forecaster, self.catalog, self.policy, self.sizes, self.on_page)

    @cached_property
    def pool(self) -> Pool:
        """All of the page's ads."""
        return self._pool(np.flatnonzero(self.on_page), self.sizes)

    def pool_of(self, candidates: Bools) -> Pool:
        """A pool that holds those of the candidates that are on the page, and few other ads."""
        if not self.narrows:
            return self.pool
        ads = np.flatnonzero(candidates & self.on_page)
        return self.pool if len(ads) == self.ad_count else self._narrowed(ads.tobytes())

    def _narrow(self, packed: bytes) -> Pool:
        ads = np.frombuffer(packed, np.intp)
        return self._pool(ads, [n for n in self.sizes if n <= len(ads)] or self.sizes[:1])

    def _pool(self, ads: Ints, sizes: Sequence[int]) -> Pool:
        return Pool(self.forecaster, self.catalog, self._constraints, sizes, ads)
