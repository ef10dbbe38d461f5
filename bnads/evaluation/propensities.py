"""Estimating the logged policy's chance of each row, for a log that does not state it.

    P(ad at nPk | visitor) = P(size n | visitor) x P(ad at position k | size n, visitor)

Each factor is a plain frequency among visitors whom the old policy treated alike. A regression on
the features only sorts visitors into those strata, so the policy may follow any curve of that
score, hard cut-offs included, and visitors who never saw an ad are not credited with a chance.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse

from bnads.core.arrays import Floats, Ints
from bnads.evaluation.impressions import Impressions, distinct_rows

_MOST_STRATA = 12
_ROWS_PER_STRATUM = 20  # of an ad at one placement, on average
_MOST_LABELS = 50  # of a feature; rarer ones share a column
_MOST_SCORES = 20_000_000  # visitors x ads; past it, strata are sized on a sample of visitors
_BLOCK = 1_000_000  # scores held at once


def estimate_propensities(log: Impressions) -> Floats:
    """The chance, [row], that the logged policy shows that ad at that placement."""
    design, visitor = _design(log)
    sizes, size = np.unique(log.ad_count, return_inverse=True)
    # Requests, [visitor, size]. A slate's rows add up to one request.
    traffic = _table(visitor, size, log.requests).toarray()
    everyone = traffic.sum(axis=1, keepdims=True)

    by_size = _Strata(design, everyone, visitor, size, log.requests, np.ones(len(sizes)))
    size_chance = _frequency(by_size.of_row, log.requests, by_size.requests[by_size.of_row, 0])

    # Rankers put the ads that they favour on top, so a high position counts for more.
    favour = log.impressions / np.sqrt(log.position)
    spread = np.bincount(log.ad[distinct_rows(log.ad, log.placement)[0]])
    by_ad = _Strata(design, traffic, visitor, log.ad, favour, spread)
    cell = distinct_rows(by_ad.of_row, log.placement)[1]
    return size_chance * _frequency(cell, log.impressions, by_ad.requests[by_ad.of_row, size])


class _Strata:
    """For each choice (an ad, or a size), visitors in bands of how much they were given it."""

    def __init__(
        self,
        design: sparse.csr_array,
        traffic: Floats,
        visitor: Ints,
        choice: Ints,
        amount: Floats,
        spread: Floats,
    ) -> None:
        """`amount` of `choice` went to `visitor` in each row, over `spread` placements a choice."""
        given = _table(visitor, choice, amount)
        self._effects = _regress(design, traffic.sum(axis=1), given)  # [label, choice]
        labels = design.indices.reshape(design.shape[0], -1)
        score = sum(self._effects[column[visitor], choice] for column in labels.T)
        self._low, high = np.full((2, given.shape[1]), [[np.inf], [-np.inf]])
        np.minimum.at(self._low, choice, score - 1e-9)
        np.maximum.at(high, choice, score + 1e-9)
        count = np.clip(given.sum(axis=0) / spread // _ROWS_PER_STRATUM, 1, _MOST_STRATA)
        self._width = (high - self._low) / count
        self.of_row = self._stratum(np.asarray(score), choice)
        self.requests = sum(self._sizes(design, traffic))  # [stratum, size]

    def _stratum(self, score: Floats, choice: Ints) -> Ints:
        """Each choice has two more strata, for visitors beyond any who were given it."""
        band = np.clip((score - self._low[choice]) / self._width[choice] + 1, 0, _MOST_STRATA + 1)
        return band.astype(np.intp) + choice * (_MOST_STRATA + 2)

    def _sizes(self, design: sparse.csr_array, traffic: Floats) -> Iterator[Floats]:
        choices = np.arange(len(self._low))
        visitor, size = np.nonzero(traffic)
        step = -(-len(visitor) * len(choices) // _MOST_SCORES)
        visitor, size = visitor[::step], size[::step]
        requests = traffic[visitor, size] * traffic.sum() / traffic[visitor, size].sum()
        shape = len(choices) * (_MOST_STRATA + 2), traffic.shape[1]
        span = max(_BLOCK // len(choices), 1)
        for block in (slice(start, start + span) for start in range(0, len(visitor), span)):
            strata = self._stratum(design[visitor[block]] @ self._effects, choices)
            cells = (strata * shape[1] + size[block, None]).ravel()
            weights = requests[block].repeat(len(choices))
            yield np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)


def _regress(design: sparse.csr_array, requests: Floats, given: sparse.csr_array) -> Floats:
    """Least squares of what a request was given on its labels; 0 where they explain only noise."""
    mean = given.sum(axis=0) / requests.sum()
    gram = (design.T @ (design * requests[:, None])).toarray()
    surplus = (design.T @ given).toarray() - np.outer(design.T @ requests, mean)
    inverse, rank = linalg.pinvh(gram, return_rank=True)
    effects = inverse @ surplus
    chi_square = (effects * surplus).sum(axis=0) / mean
    return effects * (chi_square > rank)


def _design(log: Impressions) -> tuple[sparse.csr_array, Ints]:
    """Indicators [visitor, label] of the distinct visitors, and each row's visitor."""
    features = [log.frame[f"x:{feature.name}"] for feature in log.layout.features]
    first, visitor = distinct_rows(np.zeros(len(log.ad), np.int8), *features)
    columns, width = [np.zeros(len(first), np.intp)], 1
    for feature in features:
        label = distinct_rows(feature.gather(first))[1]
        rank = np.argsort(np.argsort(-np.bincount(label), kind="stable"))
        columns.append(width + np.minimum(rank, _MOST_LABELS)[label])
        width = columns[-1].max() + 1
    labels = np.column_stack(columns).ravel()
    starts = np.arange(0, len(labels) + 1, len(columns))
    return sparse.csr_array((np.ones(len(labels)), labels, starts)), visitor


def _table(rows: Ints, columns: Ints, amount: Floats) -> sparse.csr_array:
    return sparse.csr_array((amount, (rows, columns)))


def _frequency(cell: Ints, amount: Floats, chances: Floats) -> Floats:
    """The total of each row's cell, as a share of the `chances` that it had."""
    total = np.bincount(cell, amount)[cell]
    return total / np.maximum(chances, total)
