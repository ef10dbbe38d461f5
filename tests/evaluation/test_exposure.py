import numpy as np
import polars as pl
import pytest

import bnads

ADS = pl.DataFrame(
    {
        "ad": ["gold", "travel", "fresh", "unseen"],
        "bid": 1.0,
        "pays_on": "click",
        "advertiser": ["Acme", "Acme", "Bolt", "Bolt"],
        "category": ["rewards", "miles", "miles", "miles"],
    }
)
LOG = pl.DataFrame(
    [
        ("2025-03-01", "ann", "gold", 1, "no", 3.0),
        ("2025-03-01", "bob", "travel", 1, "no", 5.0),
        ("2025-03-02", "ann", "GOLD", 0, "yes", 0.0),
        ("2025-03-03", "bob", "gold", 0, "no", 0.0),
        ("2025-03-12", "ann", "gold", 0, "yes", 0.0),
        ("2025-03-12", "ann", "fresh", 1, "no", 8.0),
        ("2025-03-13", "bob", "fresh", 0, "no", 0.0),
        ("2025-03-20", "bob", "fresh", 0, "no", 0.0),
    ],
    schema=["time", "user", "ad", "click", "hide", "seconds"],
    orient="row",
)


@pytest.fixture(scope="module")
def result():
    return bnads.exposure(LOG, ads=ADS, events=["seconds"], features=[])


def shares(result, by):
    return {row.name: row.share * 8 for row in result.shares[by]}


def test_shares_gini_and_coverage_of_a_worked_case(result):
    assert shares(result, "ad") == {"gold": 4, "fresh": 3, "travel": 1}
    assert shares(result, "advertiser") == {"Acme": 5, "Bolt": 3}
    assert shares(result, "category") == {"miles": 4, "rewards": 4}
    ages = {"there from the start": 5, "under 7 days": 2, "7 to 27 days": 1}
    assert shares(result, "ad age") == ages
    assert (result.coverage, result.gini) == (3 / 4, pytest.approx(14 / 32))


def test_what_each_user_saw(result):
    mean = result.per_user
    assert (mean.users, mean.impressions, mean.ads, mean.categories) == (2, 4, 2.5, 2)
    assert mean.diversity == mean.novelty == (2 / 4 + 3 / 4) / 2
    assert [(s.impressions, s.click_rate) for s in mean.fatigue] == [(5, 0.6), (2, 0), (1, 0)]


def test_other_outcomes_and_drift_between_the_halves(result):
    rates = {outcome.name: (outcome.rate, outcome.before) for outcome in result.outcomes}
    assert rates == {"click": (3 / 8, 2 / 4), "hide": (2 / 8, 1 / 4), "seconds": (2, 2)}
    ads = result.drift[0]
    assert (ads.of, ads.distance, ads.mover, ads.before, ads.after) == (
        "ad",
        0.75,
        "fresh",
        0,
        0.75,
    )


def test_an_earlier_log_sets_what_users_had_already_seen():
    result = bnads.exposure(LOG.tail(4), earlier=LOG.head(4), features=[])
    assert result.per_user.novelty == 0.5
    assert (result.impressions, result.drift[0].distance) == (4, 0.75)


def test_fatigue_is_not_hidden_by_a_ranker_that_repeats_ads_for_keen_users():
    rng = np.random.default_rng(0)
    keen = rng.random(20_000) < 0.3
    first = {"user": np.arange(20_000), "click": rng.random(20_000) < np.where(keen, 0.5, 0.05)}
    again = {"user": np.flatnonzero(keen), "click": rng.random(keen.sum()) < 0.25}
    log = pl.concat(map(pl.DataFrame, (first, again))).with_columns(ad=pl.lit("gold"))
    one, two = bnads.exposure(log).per_user.fatigue
    assert two.click_rate > one.click_rate
    assert two.relative == pytest.approx(0.5, rel=0.08)


def test_two_logs_of_one_marketplace_drift_only_by_chance(fitted_log, later):
    drift = bnads.exposure(later, earlier=fitted_log).drift
    assert len(drift) == 4
    assert all(shift.distance < 2.5 * shift.by_chance for shift in drift)


def test_a_bare_log_says_what_it_lacks(cli, tmp_path):
    LOG.select("ad", "click").write_csv(path := tmp_path / "log.csv")
    ran = cli("exposure", path, "--json")
    assert (ran.json["per_user"], ran.json["drift"], ran.json["coverage"]) == (None, [], 1)
    assert all(hint in ran.err for hint in ("--ads", "user=NAME", "time=NAME"))
    assert "Gini" in cli("exposure", path).out


def test_a_column_of_other_words_is_no_outcome():
    with pytest.raises(bnads.BnadsError, match="'colour' holds 'red'"):
        bnads.exposure(LOG.with_columns(colour=pl.lit("red")), events=["colour"])
