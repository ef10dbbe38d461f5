"""Estimating the logged policy's chance of each row, for a log that does not state it.

    P(ad at nPk | visitor) = P(size n | visitor) x P(ad at position k | size n, visitor)

Each factor is a frequency among a page's visitors whom the old policy treated alike. Regression on
the features only sorts visitors into those strata, so the policy may follow any curve of that
score, hard cut-offs included, and visitors who never saw an ad are not credited with a chance.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from bnads.core.arrays import Floats, Ints, sums
from bnads.core.distinct import distinct_rows
from bnads.evaluation.impressions import Impressions

_BANDS = 12
_ENOUGH = 20  # rows behind a frequency, on average
_MOST_LABELS = 50  # of a feature; rarer ones share a column
_MOST_SCORES = 20_000_000  # visitors x ads; past it, strata are sized on a sample of visitors
_BLOCK = 1_000_000  # scores held at once


def estimate_propensities(log: Impressions) -> Floats:
    """The chance, [row], that the logged policy shows that ad at that placement."""
    return _page_by_page(log, _placement_chances)


def size_chances(log: Impressions) -> Floats:
    """The chance, [row], that the logged policy gives that visitor a slate of that size."""
    return _page_by_page(log, _size_chances)


def _page_by_page(
    log: Impressions, estimate: Callable[[Impressions, "_Traffic"], Floats]
) -> Floats:
    """Pages have their own ads and sizes, so no frequency is shared between them."""
    chances = np.empty(len(log.ad))
    for page in range(log.page.max() + 1):
        here = log.page == page
        rows = replace(log.rows, frame=log.frame.filter(here))
        part = log if here.all() else Impressions(rows, log.catalog)
        chances[here] = estimate(part, _Traffic.of(part))
    return chances


class _Traffic(NamedTuple):
    design: sparse.csr_array  # [visitor, label]
    visitor: Ints  # [row]
    size: Ints  # [row]: ranks among the log's sizes
    requests: Floats  # [visitor, size]

    @classmethod
    def of(cls, log: Impressions) -> "_Traffic":
        design, visitor = _design(log)
        size = np.unique(log.ad_count, return_inverse=True)[1]
        return cls(design, visitor, size, _table(visitor, size, log.requests).toarray())


def _size_chances(log: Impressions, traffic: _Traffic) -> Floats:
    design, visitor, size, by_visitor = traffic
    stratum, requests = _Bands(design, by_visitor, visitor, size, log.requests).strata()
    return _frequency(stratum, log.requests, requests.sum(axis=1)[stratum])


def _placement_chances(log: Impressions, traffic: _Traffic) -> Floats:
    design, visitor, size, by_visitor = traffic
    # Rankers put the ads that they favour on top, so a high position counts for more.
    favour = log.impressions / np.sqrt(log.position)
    bands = _Bands(design, by_visitor, visitor, log.ad, favour)
    placements = np.bincount(log.ad[distinct_rows(log.ad, log.placement)[0]])
    coarse, requests = bands.strata(placements)
    cell = distinct_rows(coarse, log.placement)[1]
    chance = _frequency(cell, log.impressions, requests[coarse, size])
    # An ad's rows at all placements bear finer strata than those at one.
    fine, finely = bands.strata()
    chance *= _frequency(fine, favour, finely.sum(axis=1)[fine])
    chance /= _frequency(coarse, favour, requests.sum(axis=1)[coarse])
    return _size_chances(log, traffic) * np.minimum(chance, 1)


class _Bands:
    """For each choice (an ad, or a size), visitors in bands by how much of it their like got."""

    def __init__(
        self, design: sparse.csr_array, traffic: Floats, visitor: Ints, choice: Ints, amount: Floats
    ) -> None:
        """Each row gave `amount` of `choice` to `visitor`."""
        given = _table(visitor, choice, amount)
        self._amounts = given.sum(axis=0)
        self._effects = _regress(design, traffic.sum(axis=1), given)  # [label, choice]
        labels = design.indices.reshape(design.shape[0], -1)
        score = np.sum([self._effects[column[visitor], choice] for column in labels.T], axis=0)
        self._low, high = np.zeros((2, given.shape[1]))
        self._low[choice] = high[choice] = score
        np.minimum.at(self._low, choice, score - 1e-9)
        np.maximum.at(high, choice, score + 1e-9)
        self._width = np.maximum(high - self._low, 1e-9) / _BANDS
        self._of_row = self._band(score, choice)
        self._requests = reduce(np.add, self._count(design, traffic))  # [band, size]

    def strata(self, cells: Ints | int = 1) -> tuple[Ints, Floats]:
        """Each row's stratum, and the requests [stratum, size] in each.

        Bands merge until each of a choice's `cells` holds enough rows, on average.
        """
        count = np.clip(self._amounts / np.maximum(cells, 1) // _ENOUGH, 1, _BANDS).astype(int)
        choice, band = np.divmod(np.arange(len(self._requests)), _BANDS + 2)
        stratum = choice * (_BANDS + 2) + (band - 1) * count[choice] // _BANDS + 1
        requests = np.zeros_like(self._requests)
        np.add.at(requests, stratum, self._requests)
        return stratum[self._of_row], requests

    def _band(self, score: Floats, choice: Ints) -> Ints:
        """Each choice has two more bands, for visitors beyond any who were given it."""
        band = np.clip((score - self._low[choice]) / self._width[choice] + 1, 0, _BANDS + 1)
        return band.astype(np.intp) + choice * (_BANDS + 2)

    def _count(self, design: sparse.csr_array, traffic: Floats) -> Iterator[Floats]:
        choices = np.arange(len(self._low))
        visitor, size = np.nonzero(traffic)
        step = -(-len(visitor) * len(choices) // _MOST_SCORES)
        visitor, size = visitor[::step], size[::step]
        requests = traffic[visitor, size] * traffic.sum() / traffic[visitor, size].sum()
        shape = len(choices) * (_BANDS + 2), traffic.shape[1]
        span = max(_BLOCK // len(choices), 1)
        for block in (slice(start, start + span) for start in range(0, len(visitor), span)):
            bands = self._band(design[visitor[block]] @ self._effects, choices)
            cells = (bands * shape[1] + size[block, None]).ravel()
            weights = requests[block].repeat(len(choices))
            yield sums(cells, weights, shape[0] * shape[1]).reshape(shape)


def _regress(design: sparse.csr_array, requests: Floats, given: sparse.csr_array) -> Floats:
    """Least squares of what a request was given on its labels; 0 where they explain only noise."""
    mean = given.sum(axis=0) / requests.sum()
    gram = (design.T @ (design * requests[:, None])).toarray()
    surplus = (design.T @ given).toarray() - np.outer(design.T @ requests, mean)
    inverse, rank = linalg.pinvh(gram, return_rank=True)
    effects = inverse @ surplus
    return effects * ((effects * surplus).sum(axis=0) > rank * mean)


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
