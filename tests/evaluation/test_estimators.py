"""The estimators and their intervals, on plain arrays."""

from dataclasses import replace

import numpy as np
import pytest

from bnads.evaluation.estimators import DEFAULT, ESTIMATORS, Sample
from bnads.evaluation.intervals import Payments, Sums, Z

PRICES = np.array([1.0, 3.0, 40.0, 200.0])
RATES = np.array([0.2, 0.08, 0.01, 0.003])
TARGET = np.array([0.1, 0.1, 0.4, 0.4])
TRUE_VALUE = TARGET @ (PRICES * RATES)


def bandit(rng, rows=4000, logged=(0.4, 0.3, 0.2, 0.1), believed=RATES):
    """One slot and four ads, of which the target favours those that pay seldom and much."""
    ad = rng.choice(4, rows, p=logged)
    earned = (rng.random(rows) < RATES[ad]) * PRICES[ad]
    ones = np.ones(rows)
    direct = ones * (TARGET @ (PRICES * believed))
    payments = Payments(ones, earned, PRICES[ad], believed[ad])
    return Sample(payments, ones, (TARGET / logged)[ad], direct, ones, ad)


def test_estimators_equal_their_textbook_formulas():
    sample = bandit(np.random.default_rng(0), believed=RATES * 1.5)
    weight, earned, expected = sample.weight, sample.payments.earned, sample.payments.expected
    assert sample.value("direct").value == pytest.approx(1.5 * TRUE_VALUE)
    assert sample.value("ips").value == pytest.approx(np.mean(weight * earned))
    assert sample.value("snips").value == pytest.approx(np.average(earned, weights=weight))
    doubly_robust = np.mean(sample.direct + weight * (earned - expected))
    assert sample.value("dr").value == pytest.approx(doubly_robust)
    assert sample.lift("dr").value == pytest.approx(doubly_robust / earned.mean() - 1)
    assert sample.effective_size(weight) == pytest.approx(weight.sum() ** 2 / (weight @ weight))


def test_intervals_hold_the_truth_nine_times_in_ten_though_payments_are_rare():
    rng = np.random.default_rng(1)
    samples = [bandit(rng, believed=RATES * (1, 1.2, 0.8, 1.3)) for _ in range(500)]
    true_lift = TRUE_VALUE / ((0.4, 0.3, 0.2, 0.1) @ (PRICES * RATES)) - 1
    for estimator in ("ips", "snips", "dr", DEFAULT):
        values = [sample.value(estimator) for sample in samples]
        assert 0.85 <= np.mean([v.low <= TRUE_VALUE <= v.high for v in values]) <= 0.95, estimator
    lifts = [sample.lift(DEFAULT) for sample in samples]
    assert 0.85 <= np.mean([lift.low <= true_lift <= lift.high for lift in lifts]) <= 0.95

    def normal_holds(sample):
        terms = sample.weight * sample.payments.earned
        return abs(terms.mean() - TRUE_VALUE) <= Z * terms.std() / np.sqrt(len(terms))

    assert np.mean([normal_holds(sample) for sample in samples]) < 0.85


def test_the_default_shrugs_off_one_lucky_row_with_an_extreme_weight():
    sample = bandit(np.random.default_rng(2), rows=40_000)
    weight = sample.weight.copy()
    weight[sample.payments.earned.argmax()] = 1e6
    spoilt = replace(sample, weight=weight)
    assert min(spoilt.value(name).value for name in ("ips", "snips", "dr")) > 100 * TRUE_VALUE
    assert spoilt.value(DEFAULT).value == pytest.approx(TRUE_VALUE, rel=0.25)


def test_a_long_log_corrects_a_model_that_is_far_off():
    sample = bandit(np.random.default_rng(3), rows=400_000, believed=RATES * (0.5, 0.5, 3, 3))
    assert sample.value("direct").value > 2 * TRUE_VALUE
    assert sample.value(DEFAULT).value == pytest.approx(TRUE_VALUE, rel=0.1)


@pytest.mark.parametrize("errors", [(1, 1, 1, 1), (0.3, 0.3, 3, 3)])
def test_the_default_beats_plain_doubly_robust_under_a_good_model_and_a_bad_one(errors):
    rng, misses = np.random.default_rng(6), []
    for _ in range(60):
        sample = bandit(rng, rows=20_000, believed=RATES * errors)
        at_the_targets_placement = rng.random(20_000) < 0.2
        sample = replace(sample, weight=sample.weight * at_the_targets_placement / 0.2)
        misses.append([sample.value(name).value - TRUE_VALUE for name in (DEFAULT, "dr")])
    default, plain = np.linalg.norm(misses, axis=0)
    assert default < 0.7 * plain


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_doubling_every_price_doubles_the_value_and_keeps_the_lift(estimator):
    sample = bandit(np.random.default_rng(4))
    paid = sample.payments
    doubled = replace(paid, earned=2 * paid.earned, price=2 * paid.price)
    dearer = replace(sample, payments=doubled, direct=2 * sample.direct)
    assert dearer.value(estimator) == pytest.approx(tuple(2 * np.array(sample.value(estimator))))
    assert dearer.lift(estimator) == pytest.approx(sample.lift(estimator))


def mean_interval(payments):
    ones = np.ones_like(payments.earned)
    sums = Sums(payments, {"earned": ones}, {"rows": payments.impressions})
    return sums.estimate(lambda s: s.earned / s.rows)


def test_rows_of_one_request_are_resampled_together():
    earned = np.random.default_rng(5).random(500).repeat(4)
    ones = np.ones_like(earned)
    alone = Payments(ones, earned, earned, ones)
    together = mean_interval(replace(alone, request=np.arange(500).repeat(4)))
    assert together.high - together.value == pytest.approx(Z * earned.std() / np.sqrt(500))
    assert np.ptp(together.interval) == pytest.approx(2 * np.ptp(mean_interval(alone).interval))


def test_a_log_with_no_payment_still_allows_for_some():
    ones = np.ones(100)
    estimate = mean_interval(Payments(ones, 0 * ones, 50 * ones, 0.01 * ones))
    assert (estimate.value, estimate.low) == (0, 0)
    assert 2 * 50 / 100 < estimate.high < 3 * 50 / 100  # about the rule of three
