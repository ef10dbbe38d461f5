"""What lenders pay: a flat fee, a fee by credit tier, or a share of the balance."""

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.simulation.response import STAGES
from bnads.simulation.sites.people import USUAL_BALANCE, People

_PAY_SHARES = (0.15, 0.2, 0.65)  # of ads paid on each stage
_USUAL_CLICK = 10.0  # dollars, so that an approval pays about $100


class Payouts:
    """Each ad's paid stage and mean payout. Unless `varying`, every payout is the mean.

    `reached` is the chance that each of `people` reaches each stage, [stage, visitor, ad].
    """

    def __init__(
        self, people: People, reached: Floats, varying: bool, rng: np.random.Generator
    ) -> None:
        ads = reached.shape[2]
        self.stage: Ints = rng.choice(len(STAGES), int(ads), p=_PAY_SHARES)
        paid = reached[self.stage, :, np.arange(ads)].T
        # Lenders who convert few clicks must pay more for each to stay on the site.
        per_click = paid.sum(0) / reached[0].sum(0)
        self.bids = np.round(_USUAL_CLICK / per_click * rng.lognormal(0, 0.25, ads), 2)

        scheme = rng.choice(3, ads) * varying
        steps = rng.uniform(0.2, 0.7, (4, ads))
        self._by_tier = np.exp(steps.cumsum(0) * (scheme == 1))
        self._by_balance = scheme == 2
        self._scale = self.bids / np.average(self._shape(people), axis=0, weights=paid)

    def amounts(self, people: People) -> Floats:
        """What a paid event brings, [visitor, ad]."""
        return np.round(self._scale * self._shape(people), 2)

    def _shape(self, people: People) -> Floats:
        share = np.where(self._by_balance, people.balance[:, None] / USUAL_BALANCE, 1)
        return self._by_tier[people.credit] * share
