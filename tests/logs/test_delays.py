"""Young applications are weighed by how long their advertiser takes."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import bnads
from bnads.core.catalog import Ad, Catalog
from bnads.learning.delays import trials
from bnads.logs import LogOptions, update_history

START, DAYS, RATE = np.datetime64("2024-03-01", "us"), 42, 0.4
# Ad -> its advertiser, its mean delay in days, and the day when it was first shown.
ADS = {"quick": ("A", 1, 0), "slow": ("B", 21, 0), "young": ("B", 21, 20)}
CATALOG = Catalog(Ad(name, 100, "approve", owner) for name, (owner, *_) in ADS.items())


@pytest.fixture(scope="module")
def applications():
    """Every row applies, and 40% are approved in the end."""
    rng = np.random.default_rng(0)
    parts = []
    for name, (_, delay, first) in ADS.items():
        shown = rng.uniform(first, DAYS, 4000)
        decided = shown + rng.gamma(25, delay / 25, 4000)
        times = {
            k: START + (t * 86_400e6).astype(int)
            for k, t in (("time", shown), ("decided", decided))
        }
        parts.append(
            pl.DataFrame({"ad": name, "apply": 1, "won": rng.random(4000) < RATE, **times})
        )
    return pl.concat(parts).with_row_index("click_id")


def known(applications, end=datetime(2024, 4, 12), since=datetime(2024, 1, 1)):
    """The impressions and the outcome file, as they stood at `end`."""
    shown = applications.filter(pl.col("time").is_between(since, end)).drop("won", "decided")
    won = applications.filter("won", pl.col("decided").is_between(since, end))
    return shown, won.select("click_id", time="decided", event=pl.lit("approve"))


def rates(counts):
    cells = counts.cells.with_columns(trials=trials(counts, CATALOG)[:, -1])
    return dict(cells.group_by("ad").agg(pl.sum("yes:approve") / pl.sum("trials")).rows())


def test_equal_true_rates_get_equal_estimates(applications, count):
    shown, outcomes = known(applications)
    naive = outcomes.join(shown, on="click_id")["ad"].value_counts()
    assert dict(naive.rows())["slow"] / 4000 < 0.6 * RATE
    found = rates(count(shown, outcomes=outcomes))
    assert found["quick"] == pytest.approx(RATE, abs=0.02)
    assert found["slow"] == pytest.approx(RATE, abs=0.03)
    assert found["young"] == pytest.approx(RATE, abs=0.07)  # on its advertiser's curve


def test_the_interval_of_a_slow_ad_holds_its_true_revenue(applications):
    shown, outcomes = known(applications)
    model = bnads.fit(shown, ads=CATALOG, outcomes=outcomes)
    low, high = model.revenue(["slow"]).interval
    assert low < 100 * RATE < high < low + 10


def test_times_in_the_log_itself_and_pending_rows_give_the_same_rates(applications, count):
    shown, outcomes = known(applications)
    waiting = pl.col("decided") > datetime(2024, 4, 12)
    log = applications.select(
        "ad", "time", "apply",
        approve=pl.when(waiting).then(pl.lit("pending")).otherwise(pl.col("won").cast(pl.String)),
        approved_at=pl.when("won", ~waiting).then("decided"),
    )  # fmt: skip
    assert rates(count(log)) == pytest.approx(rates(count(shown, outcomes=outcomes)), abs=0.005)


def test_as_of_equals_a_fit_made_on_that_day(applications, count):
    shown, outcomes = known(applications, end=datetime(2025, 1, 1))
    then, outcomes_then = known(applications, end=datetime(2024, 4, 6))
    found = count(shown, outcomes=outcomes, as_of="2024-04-05")
    assert rates(found) == pytest.approx(rates(count(then, outcomes=outcomes_then)))


def test_days_that_miss_their_late_outcomes_stay_young(applications, count):
    cut = datetime(2024, 4, 5)
    shown, outcomes = known(applications, end=cut)
    first = count(shown, outcomes=outcomes)
    shown, outcomes = known(applications, since=cut)
    updated = update_history(first, shown, LogOptions(outcomes=outcomes))
    assert "--restate" in str(updated.summary)
    assert rates(updated)["slow"] == pytest.approx(rates(first)["slow"], abs=0.005)
    shown, outcomes = known(applications)
    restated = update_history(updated, shown, LogOptions(outcomes=outcomes), restate=True)
    assert rates(restated) == pytest.approx(rates(count(shown, outcomes=outcomes)))
