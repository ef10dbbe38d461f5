import numpy as np
import pytest
from sklearn import metrics as sklearn

from bnads.evaluation.metrics import calibration, coverage, gini, log_loss


def test_log_loss_equals_scikit_learns():
    rng = np.random.default_rng(0)
    chance = rng.random(500)
    yes = rng.random(500) < chance
    assert log_loss(yes, chance) == pytest.approx(sklearn.log_loss(yes, chance))


def test_count_rows_score_like_the_rows_they_count():
    yes, chance, trials = [1, 3], [0.2, 0.6], [4, 5]
    rows = [1, 0, 0, 0, 1, 1, 1, 0, 0], np.repeat(chance, trials)
    assert log_loss(yes, chance, trials) == pytest.approx(log_loss(*rows))
    for counted, listed in zip(calibration(yes, chance, trials), calibration(*rows), strict=True):
        assert (counted.observed, counted.trials) == (listed.observed, listed.trials)


def test_calibration_bins_hold_equal_trials_in_order():
    chance = np.linspace(0.01, 0.99, 100)
    low, high = calibration(chance > 0.5, chance, bins=2)
    assert (low.trials, low.observed, high.trials, high.observed) == (50, 0, 50, 1)
    assert low.predicted == pytest.approx(chance[:50].mean())


def test_gini_is_half_the_relative_mean_difference():
    exposure = np.random.default_rng(1).pareto(2, 40)
    difference = np.abs(exposure[:, None] - exposure).mean()
    assert gini(exposure) == pytest.approx(difference / exposure.mean() / 2)
    assert (gini([5, 5, 5]), gini([0, 0, 0, 8]), gini([0, 0])) == (0, 0.75, 0)


def test_coverage_counts_items_ever_shown():
    assert coverage([0, 3, 0, 1]) == 0.5
