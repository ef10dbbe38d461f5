"""How well scores order items: AUC, the quality of ranked lists, and whom the lists show."""

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from bnads.core.arrays import Bools, Floats, Ints
from bnads.evaluation.metrics import coverage, gini

LITTLE_SEEN_SHARE = 0.2  # of all past impressions


class Accuracy(msgspec.Struct, frozen=True):
    """Means over the lists that hold a relevant item. MAP reads a whole list, the rest its top."""

    precision: float
    recall: float
    hit_rate: float
    ndcg: float
    map: float


class Spread(msgspec.Struct, frozen=True):
    """How the lists' top places are shared among the items."""

    coverage: float  # items in any top
    exposure: float  # places that go to little-seen items
    gini: float


def auc(yes: ArrayLike, score: ArrayLike, trials: ArrayLike = 1) -> float | None:
    """The chance that a success outscores a failure, a tie counting half; None without both."""
    yes, score, trials = np.broadcast_arrays(yes, score, trials)
    level = np.unique(score, return_inverse=True)[1]
    successes, failures = np.bincount(level, yes), np.bincount(level, trials - yes)
    pairs = successes.sum() * failures.sum()
    return float(successes @ (failures.cumsum() - failures / 2) / pairs) if pairs > 0 else None


def ranked(scores: Floats, rng: np.random.Generator) -> Ints:
    """Each list's items, [list, rank], best first. Ties fall at random, so no order is favoured."""
    shuffled = rng.permuted(np.broadcast_to(np.arange(scores.shape[1]), scores.shape), axis=1)
    order = np.argsort(-np.take_along_axis(scores, shuffled, 1), axis=1)
    return np.take_along_axis(shuffled, order, 1)


def accuracy(
    ranking: Ints, relevant: Bools, top: int, weights: Floats | None = None
) -> Accuracy | None:
    """Score `ranked` lists against `relevant` [list, item]; None when nothing is relevant."""
    scored = relevant.any(1)
    if not scored.any():
        return None
    hits = np.take_along_axis(relevant[scored], ranking[scored], 1)
    top = min(top, hits.shape[1])
    ranks = np.arange(1, hits.shape[1] + 1)
    wanted, found = hits.sum(1), hits[:, :top].sum(1)
    discount = 1 / np.log2(ranks[:top] + 1)
    per_list = (
        found / top,
        found / wanted,
        found > 0,
        hits[:, :top] @ discount / discount.cumsum()[np.minimum(wanted, top) - 1],
        (hits * hits.cumsum(1)) @ (1 / ranks) / wanted,
    )
    means = np.average(per_list, axis=1, weights=None if weights is None else weights[scored])
    return Accuracy(*means.tolist())


def little_seen(impressions: Floats) -> Bools:
    """The least-shown items that together had at most a fifth of the impressions."""
    ordered = np.sort(impressions)
    past_share = ordered.cumsum() > LITTLE_SEEN_SHARE * ordered.sum()
    return impressions < ordered[past_share.argmax()]  # Items shown equally often go together.


def spread(ranking: Ints, impressions: Floats, top: int) -> Spread:
    """Who fills the tops of `ranked` lists. `impressions` counts each item's past exposure."""
    places = np.bincount(ranking[:, :top].ravel(), minlength=len(impressions))
    exposure = float(places[little_seen(impressions)].sum() / places.sum())
    return Spread(coverage(places), exposure, gini(places))
