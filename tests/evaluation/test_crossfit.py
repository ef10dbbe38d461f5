"""A model is never scored on rows that it was fitted on."""

import numpy as np
import polars as pl
import pytest

import bnads
from bnads.evaluation import crossfit
from bnads.logs import LogOptions, read_rows

SUMS = ("click", "apply", "approve")


@pytest.fixture
def refits(monkeypatch):
    """The counts that each fold's model is fitted on. The fitting itself is skipped."""
    seen = []
    monkeypatch.setattr(bnads.Model, "refit", lambda self, counts: seen.append(counts) or self)
    return seen


def impressions(refits):
    return [counts.cells["impressions"].sum() for counts in refits]


@pytest.mark.parametrize(
    "copy",
    [
        lambda log: log.to_pandas(),
        lambda log: log.sample(fraction=1, shuffle=True, seed=0),
        lambda log: log.rename({"click": "Clicks", "ad": "AD"}),
        lambda log: log.drop("request", "propensity"),
        lambda log: log.drop("time"),
    ],
)
def test_any_copy_of_the_fitted_log_is_cross_fitted(model, fitted_log, refits, copy):
    result = bnads.evaluate(model, copy(fitted_log))
    assert result.folds == len(refits) == 5
    assert sum(impressions(refits)) == 4 * fitted_log.height  # Each row is held out just once.
    assert "cross-fitted" in str(result)


def test_the_models_other_rows_stay_in_every_fold(model, fitted_log, refits):
    part = fitted_log.filter(pl.col("request") % 3 == 0)
    bnads.evaluate(model, part)
    assert sum(impressions(refits)) == 5 * fitted_log.height - part.height


def test_a_log_that_has_grown_is_cross_fitted(model, fitted_log, later, refits):
    grown = pl.concat([fitted_log, later])
    bnads.evaluate(model, grown)
    assert sum(impressions(refits)) == 4 * grown.height


def test_a_stale_model_does_not_learn_from_the_days_it_never_saw(model, fitted_log, refits):
    year_on = fitted_log.with_columns(pl.col("request") + 10**6, pl.col("time").dt.offset_by("1y"))
    bnads.evaluate(model, pl.concat([fitted_log, year_on]))
    assert sum(impressions(refits)) == 4 * fitted_log.height


def test_folds_keep_requests_whole_and_ignore_row_order(fitted_log):
    def folds(log):
        rows, fold = crossfit.split(read_rows(log, LogOptions()), 5)
        return rows.frame.select("request", fold=fold).unique().sort("request")

    assert folds(fitted_log).height == fitted_log["request"].n_unique()
    assert folds(fitted_log).equals(folds(fitted_log.reverse()))


def test_count_rows_are_dealt_among_the_folds_and_nothing_is_lost(fitted_log):
    counted = fitted_log.group_by("ad", "position", "ad_count").agg(
        pl.sum(*SUMS) * 0.9, impressions=pl.len()
    )
    rows = read_rows(counted, LogOptions())
    dealt, fold = crossfit.split(rows, 5)
    for column in ("impressions", *(f"yes:{stage}" for stage in SUMS)):
        assert dealt.frame[column].sum() == pytest.approx(rows.frame[column].sum())
    assert np.bincount(fold, dealt.frame["impressions"]) == pytest.approx(
        [fitted_log.height / 5] * 5, rel=0.08
    )
    assert (dealt.frame["yes:apply"] <= dealt.frame["yes:click"]).all()


def test_a_model_gets_no_credit_for_picking_the_luckiest_of_equal_ads():
    """In each zone, half of forty ads truly click at 0.5."""
    rng = np.random.default_rng(0)
    ad, zone = rng.integers(40, size=8000), rng.integers(4, size=8000)
    rate = rng.choice([0.02, 0.5], (40, 4))[ad, zone]
    log = pl.DataFrame({"ad": ad, "zone": zone, "click": rng.random(8000) < rate})
    model = bnads.fit(log)
    result = bnads.evaluate(model, log.with_columns(propensity=1 / 40))
    in_sample = np.mean([model.slate({"zone": z}).total for z in range(4)])
    assert result.interval[0] < 0.5 < result.interval[1]
    assert result.value < in_sample
