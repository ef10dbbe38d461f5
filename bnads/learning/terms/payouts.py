"""What an ad's payout says of its rates: an advertiser who converts few clicks must pay more."""

import numpy as np

from bnads.core.arrays import Floats, Ints, sums
from bnads.learning import priors
from bnads.learning.cells import Cells
from bnads.learning.design import Effect, Term
from bnads.learning.scales import HeavyTailed
from bnads.learning.terms import intercepts

_FARTHEST = 3.0  # from the usual payout, in its logarithm


def relative_payouts(cells: Cells, depths: Ints, bids: Floats) -> Floats:
    """The log of each ad's payout against others that are paid on the same stage, [ad, depth].

    These are what the log shows was paid, so that a new bid moves no rate. Only an ad that has
    earned nothing yet goes by its bid, and a log with no money has no payouts.
    """
    events = np.append(0, cells.logged[np.arange(len(cells.ads)), depths[1:]])
    revenue = np.append(0, cells.revenue)
    payouts = np.where((events > 0) & (revenue > 0), revenue / np.maximum(events, 1e-9), bids)
    known, count = (payouts > 0) & (revenue.sum() > 0), len(cells.stages) + 1
    values = np.log(payouts, where=known, out=np.zeros(len(payouts)))
    usual = sums(depths, values, count) / np.maximum(sums(depths, known * 1.0, count), 1)
    return np.eye(count)[depths] * (known * (values - usual[depths]))[:, None].clip(
        -_FARTHEST, _FARTHEST
    )


def payout_slopes(payouts: Floats, stage: int) -> Term:
    """A slope for the ads of each depth that are paid only if they pass this stage."""
    loadings = priors.PAYOUT_SIZE * payouts[:, None, 1 + stage :]
    scale = HeavyTailed(priors.SHARED_SCALES, np.arange(loadings.shape[2]))
    return Term([], [Effect(intercepts.COLUMN, loadings, scale)])
