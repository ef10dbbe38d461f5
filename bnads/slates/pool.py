"""The ads that slates are chosen among, and what some requests say of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnads.core.limits import MAX_DECISION_CELLS, check_limit
from bnads.core.signals import Offers
from bnads.slates.matrix import POSTERIOR_DRAWS, ScoreMatrix
from bnads.slates.valuation import Shown, slate_totals

if TYPE_CHECKING:
    from bnads.core.arrays import Bools, Floats, Ints
    from bnads.core.catalog import Catalog
    from bnads.core.forecast import Forecaster, Visitors
    from bnads.slates.rules.constraints import Constraints
    from bnads.slates.rules.policy import Policy


class Pool:
    """Some of a catalog's ads, so that the work follows a page or the candidates.

    `ads` holds their indexes in the catalog, rising. The optimizers number them from 0.
    """

    def __init__(
        self, forecaster: Forecaster, catalog: Catalog, constraints: Constraints,
        sizes: Sequence[int], ads: Ints,
    ) -> None:  # fmt: skip
        self.cells = len(ads) * cells_an_ad(constraints.policy, sizes)
        check_limit(
            "numbers in a decision (ads x placements x explored slates)",
            self.cells, MAX_DECISION_CELLS, "Allow fewer slate sizes, or serve fewer ads.",
        )  # fmt: skip
        self.catalog, self.ads, self.constraints = catalog, ads, constraints.among(ads)
        self.matrix = ScoreMatrix(forecaster, [catalog.ads[ad] for ad in ads.tolist()], sizes)
        self.names = tuple(ad.name for ad in self.matrix.ads)

    def shorter(self, most: int) -> Iterator[ScoreMatrix]:
        """Sizes up to `most`, longest first, for when none of the policy's is legal."""
        return (matrix for matrix in self._shorter if matrix.sizes[0] <= most)

    def in_catalog(self, slates: Ints) -> Ints:
        """Slates of this pool's ads as indexes into the catalog; −1 stays."""
        return np.where(slates >= 0, self.ads[slates], slates)

    @cached_property
    def _shorter(self) -> list[ScoreMatrix]:
        matrix = self.matrix
        least = max([matrix.sizes.item(0), *self.constraints.policy.pins.values()])
        return [ScoreMatrix(matrix.forecaster, matrix.ads, [n]) for n in range(least - 1, 0, -1)]


class Problem(NamedTuple):
    """Some requests in a pool's terms."""

    visitors: Visitors
    eligible: Bools  # [visitor, ad]: the candidates that pass the eligibility rules
    bids: Floats  # [visitor, ad]
    codes: Floats | None = None  # [visitor, ad, signal]

    def take(self, rows: Ints | Bools) -> Problem:
        """Some of these requests."""
        codes = None if self.codes is None else self.codes[rows]
        return Problem(self.visitors[rows], self.eligible[rows], self.bids[rows], codes)

    def offers(self) -> Offers | None:
        """Each candidate as if it were like its neighbours: at a standing of 0."""
        if self.codes is None:
            return None
        return Offers(self.codes, self.eligible, np.zeros(self.codes.shape))

    def is_additive(self, matrix: ScoreMatrix) -> bool:
        """Whether a slate earns the sum of what its ads would earn apart."""
        return self.codes is None or not matrix.slopes.any()

    def placed_chances(self, matrix: ScoreMatrix, slates: Ints) -> Floats:
        """Paid chances in a slate for each visitor; both are [visitor, position], −1 if unused."""
        codes = None if self.codes is None else self.codes[np.arange(len(slates))[:, None], slates]
        if len(slates) == 1:
            matrix = matrix.holding(int((slates >= 0).sum()))
        shown = Shown.of(matrix.forecaster.signals, matrix.rows_of(slates), slates, codes)
        return shown.chances(matrix.forecast(), len(matrix.ads), self.visitors)

    def totals(self, matrix: ScoreMatrix, slates: Ints) -> Floats:
        """What those slates earn."""
        bids = self.bids[np.arange(len(slates))[:, None], slates]
        return slate_totals(self.placed_chances(matrix, slates), bids)


def cells_an_ad(policy: Policy, sizes: Sequence[int]) -> int:
    """How many numbers one decision holds for each ad, which bounds its time too."""
    drawn = POSTERIOR_DRAWS if policy.thompson_share else 0
    return sum(sizes) * (1 + drawn + (sizes[-1] if policy.random_share else 0))
