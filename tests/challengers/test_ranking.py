"""Each ranking metric against scikit-learn or a worked case."""

import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import average_precision_score, ndcg_score, roc_auc_score

from bnads.evaluation.ranking import accuracy, auc, little_seen, ranked, spread


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_auc_equals_scikit_learns_with_ties(rng):
    score = rng.integers(8, size=500)
    yes = rng.random(500) < score / 10
    assert auc(yes, score) == approx(roc_auc_score(yes, score))


def test_auc_of_count_rows_equals_that_of_their_impressions():
    unrolled = roc_auc_score([1, 0, 0, 0, 1, 1, 0], [0.1] * 4 + [0.3] * 3)
    assert auc([1, 2], [0.1, 0.3], [4, 3]) == approx(unrolled)


def test_auc_needs_both_outcomes():
    assert auc([0, 0], [0.1, 0.2]) is None
    assert auc([1, 1], [0.1, 0.2]) is None


@pytest.mark.parametrize("top", [1, 10, 40])
def test_ndcg_and_map_equal_scikit_learns(rng, top):
    scores, relevant, weights = rng.random((60, 25)), rng.random((60, 25)) < 0.1, rng.random(60)
    found = accuracy(ranked(scores, rng), relevant, top, weights)
    judged = relevant.any(1)
    assert not judged.all()
    arguments, weights = (relevant[judged], scores[judged]), weights[judged]
    assert found.ndcg == approx(ndcg_score(*arguments, k=top, sample_weight=weights))
    each = list(map(average_precision_score, *arguments))
    assert found.map == approx(np.average(each, weights=weights))


def test_precision_recall_and_hit_rate_on_a_worked_case():
    ranking = np.array([[0, 1, 2, 3], [3, 2, 1, 0], [0, 1, 2, 3]])
    relevant = np.array([[1, 0, 1, 1], [1, 0, 0, 0], [0, 0, 0, 0]], bool)
    found = accuracy(ranking, relevant, top=2)
    assert (found.precision, found.recall, found.hit_rate) == approx((1 / 4, 1 / 6, 1 / 2))
    assert accuracy(ranking, np.zeros_like(relevant), top=2) is None


def test_ties_favour_no_item(rng):
    first = ranked(np.tile([1.0, 1.0, 1.0, 0.0], (6000, 1)), rng)[:, 0]
    assert np.bincount(first, minlength=4) / 6000 == approx([1 / 3, 1 / 3, 1 / 3, 0], abs=0.02)


@pytest.mark.parametrize(
    ("impressions", "expected"),
    [
        ([70, 15, 10, 5, 0], [0, 0, 1, 1, 1]),
        ([80, 10, 10], [0, 1, 1]),
        ([70, 15, 15], [0, 0, 0]),
        ([5] * 10, [0] * 10),
    ],
)
def test_little_seen_items_share_a_fifth_of_the_impressions(impressions, expected):
    assert little_seen(np.array(impressions, float)).tolist() == expected


def test_spread_on_a_worked_case():
    ranking = np.array([[0, 1, 2, 3], [0, 2, 1, 3]])
    found = spread(ranking, np.array([60.0, 30, 6, 4]), top=2)
    assert (found.coverage, found.exposure, found.gini) == approx((3 / 4, 1 / 4, 3 / 8))
