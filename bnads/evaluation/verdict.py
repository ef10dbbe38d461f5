"""Whether a log can say what a policy would earn, and if not, why."""

from collections.abc import Iterator

import numpy as np

from bnads.core.text import percent
from bnads.evaluation.estimators import Sample
from bnads.evaluation.impressions import Impressions

MOST_MISSING = 0.25  # of the policy's impressions, or of the logged policy's prices
MOST_UNCHECKED = 0.5  # of the model's forecast
LEAST_SAMPLE = 50  # effective impressions
LEAST_PAYMENTS = 10  # among the rows that match the policy
_SURE = 2  # A mean weight this many times its margin from 1 is not chance.

_EXPLORE = "Serve some random slates, or this policy on a share of traffic, and evaluate that log."
_OFFERS = "Give each request's candidates with --offers"
CONFOUNDED = (
    "the logged policy went by signals, and the log has neither its propensities nor the signals "
    f"of the ads that it passed over. {_OFFERS}, or log the propensities."
)


def missing_support(sample: Sample, unlogged: float) -> float:
    """The share of the target's impressions that the logged policy never shows.

    Weights fall short of 1 on average by this share, but they are noisy. `unlogged`, the share at
    an (ad, placement) that is nowhere in the log, is exact, but it misses what only other visitors
    are shown, and counts what a short log of random slates merely happens to lack.
    """
    mean = sample.mean_weight
    short = 1 - mean.value > _SURE * (mean.high - mean.value)
    return max(min(unlogged, 1 - mean.low), 1 - mean.value if short else 0.0)


def cautions(sample: Sample, propensities: str) -> Iterator[str]:
    """What a reader should know of the weights."""
    if propensities != "logged":
        yield (
            "Propensities that the log lacks were estimated from its columns. If the old policy "
            "used something that the log does not hold, the estimates are biased."
        )
    mean = sample.mean_weight
    if propensities == "logged" and mean.value - 1 > max(
        _SURE * (mean.value - mean.low), MOST_MISSING
    ):
        yield (
            f"Weights average {mean.value:.3g}, not 1, so the propensities look too small, and ips "
            "and dr are off. Each must be the chance of that ad at that placement."
        )


def refusal(log: Impressions, sample: Sample, missing: float) -> str | None:
    """Why the log cannot answer, with the way out; None if it can."""
    if (guessed := log.share(log.guessed)) > MOST_MISSING:
        return (
            f"{percent(guessed)} of its impressions are of ads with no bid or with nearly all "
            "outcomes pending. Add a revenue column, list them in the catalog, or wait."
        )
    if not sample.mean_slots:
        return "its rules leave no ad to show to any of these visitors. Loosen them."
    if missing > MOST_MISSING:
        suspect = log.frame["propensity"].count() and np.ptp(log.ad_count) and sample.weight.any()
        check = " Check too that propensities include the chance of the slate's size."
        return (
            f"{percent(missing)} of what that policy shows is never tried in the log, in that "
            f"placement and for such visitors. {_EXPLORE}{check if suspect else ''}"
        )
    matched = (sample.weight > 0) & (log.price > 0)
    expected = log.impressions * sample.payments.chance
    payments = max(log.paid @ matched, expected @ matched)
    if payments < LEAST_PAYMENTS or not log.earned.any():
        return (
            f"the rows that match that policy hold {log.paid @ matched:,.0f} paid events, too few "
            "to judge by. Give a longer log."
        )
    if sample.effective_size(sample.shrunk) < LEAST_SAMPLE or sample.unchecked > MOST_UNCHECKED:
        return f"the logged policy so seldom agrees with it that a few rows decide all. {_EXPLORE}"
    return None


def reordering_cautions(unmoved: float) -> Iterator[str]:
    """What a reader should know when `unmoved` of the impressions could not be reordered."""
    yield (
        "The chance of each position, given that the ad was shown, was estimated from the log's "
        "columns. If the old policy used something that the log does not hold, the lift is biased."
    )
    if unmoved > 1e-9:
        yield (
            f"{percent(unmoved)} of impressions keep their logged place: they stand alone, have no "
            "bid, or are in a slate that the policy's rules would not show whole."
        )


def reordering_refusal(unmoved: float) -> str | None:
    """Why reordering says too little of the policy; None if it says enough."""
    if unmoved <= MOST_UNCHECKED:
        return None
    return (
        f"{percent(unmoved)} of its impressions cannot be reordered: they have no neighbour with "
        f"their request's id, or the policy's rules forbid their slate. {_OFFERS}."
    )
