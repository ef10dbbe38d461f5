"""Estimating the logged ranker's chance of each position, among a request's own offers.

A regression of the logged ranks on the offers' ads, features and signals scores each offer. The
chance of a position is then its frequency among the offers with a like score that the target puts
in the same place. So the ranker may follow any curve of that score, and an offer that it never puts
where the target does is not credited with a chance.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsmr

from bnads.core.arrays import Floats, Ints, sums
from bnads.core.distinct import distinct_rows
from bnads.core.signals import Signals
from bnads.evaluation.candidates import Candidates
from bnads.evaluation.impressions import Impressions

_FOLDS = 4  # An ad seen once must not be scored by its own position.
_RIDGE = 3.0  # offers' worth of shrinkage on each coefficient
_MOST_OFFERS = 200_000  # behind one regression
_ITERATIONS = 25
_BANDS = 16
_ENOUGH = 20  # rows behind a frequency, on average
_TELLING = 4.0  # standard errors


def position_chances(
    log: Impressions, offers: Candidates, signals: Signals, target: Ints, least: Floats
) -> Floats:
    """The chance, [row], of each row's position, given its slate's size and its request's offers.

    `target` is where the target policy puts each offer, or 0. `least`, [row], is a known lower
    bound on the chance.
    """
    chances, shown = np.ones(len(log.ad)), offers.row >= 0
    if not shown.any():
        return chances
    request = distinct_rows(offers.request)[1]
    lead = np.zeros(len(log.ad), np.intp)
    lead[log.slate if offers.only_shown else log.request] = np.arange(len(log.ad))
    lead = lead[offers.request]  # [offer]: a row of its request
    position = np.where(shown, log.position[offers.row], 0)
    terms = [target, *_terms(log, offers, lead, signals.encode_table(offers.table)[0])]
    score = _cross_fitted(_design(terms), request, _rank_scores(request, position))
    by_score = _rank_scores(request, -score, shown=np.ones(len(score), bool))
    score += by_score - _rank_scores(request, target) * (target > 0)

    size = log.ad_count[lead]
    group = distinct_rows(log.page[lead], size, target)[1]
    # Where a group would expect few matches, like sizes and positions are pooled.
    thin = (np.bincount(group) < _ENOUGH * np.bincount(group, size) / np.bincount(group))[group]
    coarse = [np.ceil(np.log2(column + 1.0)) for column in (size, target)]
    group = distinct_rows(np.where(thin & (target > 0), -1, group), *coarse)[1]
    offset = position - target
    matches = np.where(target > 0, offset == 0, shown / size)
    stratum = _strata(group, score, matches)
    cell = distinct_rows(stratum[shown], offset[shown])[1]
    rows, total = offers.row[shown], np.bincount(stratum)[stratum[shown]]
    chances[rows] = 1 / _share_out(cell, total, 1 / np.clip(least[rows], 1e-12, 1))
    return chances


def ranks_by_signals(log: Impressions, offers: Candidates, signals: Signals) -> bool:
    """Whether an ad stood higher or lower in the logged slates according to its signals."""
    request, codes = distinct_rows(offers.request)[1], signals.encode_table(offers.table)[0]
    height = _centred(_rank_scores(request, log.position[offers.row]), offers.ad)
    for column in codes.T:
        pulls = np.bincount(request, height * _centred(np.nan_to_num(column, nan=-1), offers.ad))
        if pulls.sum() ** 2 > _TELLING**2 * (pulls @ pulls) + 1e-9:
            return True
    return False


def _terms(log: Impressions, offers: Candidates, lead: Ints, codes: Floats) -> Iterator[Ints]:
    """Each offer's level of each categorical term."""
    ad = offers.ad.astype(np.int64)
    yield ad
    for feature in log.layout.features:
        yield ad + len(log.names) * distinct_rows(log.frame[f"x:{feature.name}"])[1][lead]
    for column in np.nan_to_num(codes, nan=-1).T + 1:
        yield np.rint(2 * column).astype(np.int64)
        yield ad + len(log.names) * np.rint(column).astype(np.int64)
    if np.any(offers.bid != log.catalog.bids[ad]):
        yield np.rint(8 * np.log((offers.bid + 1e-9) / (log.catalog.bids[ad] + 1e-9))).astype(int)


def _design(terms: list[Ints]) -> sparse.csr_array:
    """Indicators, [offer, level of a term]."""
    columns, width = np.empty((len(terms[0]), len(terms)), np.int32), 0
    for index, term in enumerate(terms):
        first, level = distinct_rows(term)
        columns[:, index], width = width + level, width + len(first)
    starts = np.arange(0, columns.size + 1, len(terms))
    return sparse.csr_array((np.ones(columns.size, np.float32), columns.ravel(), starts))


def _cross_fitted(design: sparse.csr_array, request: Ints, outcome: Floats) -> Floats:
    """Each offer's fitted outcome less its request's mean, from a fit on other requests."""
    score, fold = np.zeros(len(request)), request % _FOLDS
    sampled = request // _FOLDS % -(-len(request) // _MOST_OFFERS) == 0
    for index in range(_FOLDS):
        own, others = fold == index, sampled & (fold != index)
        if others.any():
            score[own] = design[own] @ _ridge(design[others], request[others], outcome[others])
    return _centred(score, request)


def _ridge(design: sparse.csr_array, request: Ints, outcome: Floats) -> Floats:
    """Ridge regression with an intercept for each request, since only comparisons tell."""
    # Scaling each column to about unit length is what lets a few iterations converge.
    scale = 1 / np.sqrt(design.sum(axis=0) + _RIDGE)
    rows, prior = len(request), np.sqrt(_RIDGE) * scale
    operator = LinearOperator(
        (rows + len(scale), len(scale)),
        matvec=lambda x: np.r_[_centred(design @ (scale * x), request), prior * x],
        rmatvec=lambda y: scale * (_centred(y[:rows], request) @ design) + prior * y[rows:],
        dtype=np.float64,
    )
    wanted = np.r_[_centred(outcome, request), 0 * scale]
    return scale * lsmr(operator, wanted, maxiter=_ITERATIONS)[0]


def _rank_scores(request: Ints, place: np.ndarray, shown: np.ndarray | None = None) -> Floats:
    """Log-odds of the share of its request that each offer is ahead of.

    Those not `shown`, by default those whose `place` is 0, tie for last.
    """
    shown = place > 0 if shown is None else shown
    order = np.lexsort((place, ~shown, request))
    count, rank = np.bincount(request), np.empty(len(request))
    rank[order] = np.arange(len(request)) - (count.cumsum() - count)[request[order]] + 1
    rank = np.where(shown, rank, (np.bincount(request, shown) + 1 + count)[request] / 2)
    return np.log((count[request] + 1 - rank) / rank)


def _strata(group: Ints, score: Floats, matches: Floats) -> Ints:
    """Each group's offers in bands by score, as many as its matches bear.

    Bands are narrow both where offers are dense and where matches are.
    """
    total, count = np.bincount(group, matches), np.bincount(group)
    mass = (1 / count[group] + matches / np.maximum(total, 1e-9)[group]) / 2
    # Equal scores must share a band, or their matches would decide it.
    first, tie = distinct_rows(group, score.round(9))
    order = np.lexsort((score[first], group[first]))
    weight, whole = np.bincount(tie, mass)[order], np.bincount(group, mass)
    below = np.empty(len(first))
    below[order] = weight.cumsum() - weight / 2 - (whole.cumsum() - whole)[group[first[order]]]
    bands = np.clip(total // _ENOUGH, 1, _BANDS)[group]
    return distinct_rows(group, np.floor(below[tie] * bands))[1]


def _share_out(cell: Ints, total: Ints, most: Floats) -> Floats:
    """Weights that add up to `total` in each cell, equal but for each row's limit of `most`."""
    capped = np.zeros(len(cell), bool)
    while True:
        spent, free = np.bincount(cell, most * capped), np.bincount(cell, ~capped)
        weight = np.where(capped, most, (total - spent[cell]) / np.maximum(free, 1)[cell])
        if not (over := weight > most).any():
            return weight
        capped |= over


def _centred(values: Floats, group: Ints) -> Floats:
    count = np.bincount(group)
    return values - (sums(group, values, len(count)) / np.maximum(count, 1))[group]
