"""An ad server's usual request, spared the steps that would do nothing for it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bnads.slates.optimizers.kernel import choose
from bnads.slates.optimizers.workspace import ENTROPIC
from bnads.slates.slate import Slate

if TYPE_CHECKING:
    from bnads.core.features import Given
    from bnads.core.forecast import Visitors
    from bnads.slates.scope import Scope

    Encode = Callable[[Given], tuple[Visitors, tuple[str, ...]]]


class PlainPath:
    """Entropic slates of a whole page, at the catalog's bids and with no signals given."""

    def __init__(self, scope: Scope, encode: Encode) -> None:
        self._scope, self._encode = scope, encode

    @staticmethod
    def serves(scope: Scope) -> bool:
        """Whether the scope has ads, and a policy that neither masks any nor explores."""
        policy = scope.policy
        masks = (
            policy.eligible,
            policy.exclude,
            policy.pins,
            policy.min_revenue,
            policy.min_approval,
        )
        return scope.ad_count > 0 and not (any(masks) or scope.explores)

    def slate(self, given: Given, notices: tuple[str, ...]) -> Slate | None:
        """The best slate; None if it takes a shorter size or another optimizer."""
        visitor, unseen = self._encode(given)
        matrix, forecast, bids, row_of_bids, groups, caps, shape, name_of = self._prepared
        out = np.empty(shape)
        if choose(forecast(visitor), row_of_bids, matrix.sizes, groups, caps, ENTROPIC, out):
            return None
        total, *ads = out.tolist()[0]
        names = tuple(filter(None, map(name_of, ads)))
        return Slate(names, total, {**given}, matrix, visitor, bids, unseen + notices)

    @cached_property
    def _prepared(self) -> tuple[Any, ...]:
        """All that `slate` reads, as a tuple, which unpacks faster than attributes are found."""
        pool = self._scope.pool
        bids, constraints = pool.catalog.bids[pool.ads], pool.constraints
        name_of = {float(index): name for index, name in enumerate(pool.names)}.get
        return (
            pool.matrix, pool.matrix.forecast(), bids, bids[None], constraints.groups,
            constraints.caps, (1, 1 + self._scope.sizes[-1]), name_of,
        )  # fmt: skip
