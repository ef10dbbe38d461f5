"""`evaluate` against simulated truth, and on the kinds of log that people have."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

import bnads
from bnads.simulation import delay_approvals, marketplace

SUMS = ("click", "apply", "approve", "revenue")


def true_value(market, subject, policy=None):
    visitors = market.visitors(20_000)
    return market.value(visitors, subject.planner(policy).slates(visitors, seed=0).ads).mean()


def value_by(result, estimator):
    return result.table.set_index("estimator").loc[estimator, "value"]


def holds(result, value):
    return result.interval[0] <= value <= result.interval[1]


def test_a_models_value_and_lift_match_the_truth(market, model, later):
    result = bnads.evaluate(model, later)
    assert holds(result, true_value(market, model))
    assert result.logged == pytest.approx(later["revenue"].sum() / 20_000)
    assert result.lift == pytest.approx(result.value / result.logged - 1)
    assert (result.requests, result.folds, result.propensities) == (20_000, 0, "logged")
    assert (result.refusal, result.missing_support, result.notices) == (None, 0, ())
    assert list(result.table["estimator"]) == ["direct", "ips", "snips", "dr", "dr-shrunk"]
    assert json.loads(json.dumps(result.to_dict()))["interval"] == list(result.interval)


@pytest.mark.parametrize(
    "policy",
    [
        bnads.Policy(max_ads=2),
        bnads.Policy(pins={"ad2": 1}, exclude=["ad1"], max_per_advertiser=2),
        bnads.Policy(eligible={"*": {"credit": ["a", "b"]}}),
    ],
)
def test_ips_credits_exactly_the_rows_that_the_policy_would_show(truth, later, policy):
    slates = truth.planner(policy).slates(later).ads
    shown = slates[np.arange(later.height), np.minimum(later["position"], slates.shape[1]) - 1]
    same = later["ad"].to_numpy() == np.array([*truth.catalog.names, ""])[shown]
    same &= (slates >= 0).sum(axis=1) == later["ad_count"].to_numpy()
    expected = (later["revenue"] / later["propensity"]).filter(same).sum() / 20_000
    assert value_by(bnads.evaluate(truth, later, policy=policy), "ips") == pytest.approx(expected)


def test_an_exploring_policy_is_valued_with_its_exploration(market, truth, later):
    policy = bnads.Policy(random_share=0.5)
    result, value = bnads.evaluate(truth, later, policy=policy), true_value(market, truth, policy)
    assert value < 0.9 * true_value(market, truth)
    assert value_by(result, "direct") == pytest.approx(value, rel=0.02)
    assert value_by(result, "ips") == pytest.approx(value, rel=0.15)


def test_a_rule_reads_a_logged_number_that_the_model_does_not_use(model, later):
    log = later.with_columns(age=pl.col("request") % 2 * 30 + 10)
    adults = bnads.Policy(eligible={"*": {"age": {"min": 21}}})
    half, whole = (value_by(bnads.evaluate(model, log, policy=p), "direct") for p in (adults, None))
    assert half == pytest.approx(whole / 2, rel=0.02)


def test_a_uniform_policy_is_weighed_by_one_over_the_ads_and_the_share_of_its_size(truth, later):
    sizes = pl.len().over("ad_count") / pl.col("ad_count") / 20_000
    weight = later.select(sizes / 6 / pl.col("propensity")).to_series()
    result = bnads.evaluate(truth, later, policy="uniform")
    assert value_by(result, "ips") == pytest.approx((weight * later["revenue"]).sum() / 20_000)
    assert result.effective_sample_size == pytest.approx(weight.sum() ** 2 / (weight**2).sum())


def test_a_fixed_slate_earns_what_it_truly_does(market, truth, later):
    result = bnads.evaluate(truth, later, slate=["ad3", "AD1"])
    value = market.value(market.visitors(20_000), np.tile([2, 0], (20_000, 1))).mean()
    assert value_by(result, "direct") == pytest.approx(value, rel=0.02)
    assert holds(result, value)


@pytest.fixture(scope="module")
def fixed(market):
    """Everyone saw the same two ads."""
    visitors = market.visitors(5000, seed=4)
    return market.show(visitors, np.tile([0, 1], (5000, 1)), seed=4).drop(
        "propensity", strict=False
    )


def test_the_logged_policy_has_no_lift_over_itself(model, fixed):
    result = bnads.evaluate(model, fixed, slate=["ad1", "ad2"])
    assert result.value == pytest.approx(fixed["revenue"].sum() / 5000)
    assert (result.lift, *result.lift_interval) == pytest.approx((0, 0, 0), abs=1e-6)


def test_a_log_that_never_tried_the_policy_says_so(model, fixed):
    result = bnads.evaluate(model, fixed, slate=["ad4", "ad5"])
    assert (result.lift, result.missing_support, result.estimator) == (None, 1, "direct")
    assert "never tried" in result.refusal
    assert str(result).startswith("This log cannot say")
    assert result.table["lift"].isna().all()
    assert result.interval[0] < 0.6 * result.value < 1.4 * result.value < result.interval[1]


@pytest.mark.parametrize("propensity", [1.0, None])
def test_ads_shown_only_to_other_visitors_are_missing_support(market, model, propensity):
    visitors = market.visitors(8000, seed=5)
    first = (visitors["credit"] == visitors["credit"].mode()[0]).to_numpy()
    log = market.show(visitors, np.where(first[:, None], [0, 1], [2, 3]), seed=5)
    log = log.drop("propensity", strict=False)
    log = log.with_columns(propensity=propensity) if propensity else log
    result = bnads.evaluate(model, log, slate=["ad1", "ad2"])
    assert result.missing_support == pytest.approx(1 - first.mean(), abs=0.02)
    assert result.lift is None


def test_a_short_log_of_random_slates_lacks_no_support(truth_of):
    market = marketplace("sparse", ads=300, features=2)
    result = bnads.evaluate(truth_of(market), market.log(1000, explore=1), policy="uniform")
    assert result.missing_support < 0.05
    assert result.lift == pytest.approx(0, abs=0.1)


def test_a_policy_that_shows_nothing_says_so(model, later):
    result = bnads.evaluate(
        model, later.head(500), policy=bnads.Policy(exclude=model.catalog.names)
    )
    assert (result.value, result.lift) == (0, None)
    assert "no ad to show" in result.refusal


def test_a_few_rows_give_no_confident_lift(model, later):
    result = bnads.evaluate(model, later.head(60))
    assert result.lift is None
    assert result.refusal


def test_estimated_propensities_undo_the_old_rankers_targeting(truth_of):
    market = marketplace("dense", ads=12, features=3, min_ads=2, max_ads=3, seed=1)
    truth, log = truth_of(market), market.log(30_000, knowledge=1, explore=0.3)
    stated, estimated = (bnads.evaluate(truth, rows) for rows in (log, log.drop("propensity")))
    assert estimated.propensities == "estimated"
    assert "estimated" in str(estimated)
    assert estimated.value == pytest.approx(stated.value, rel=0.03)
    blind = log.with_columns(propensity=pl.len().over("ad", "ad_count", "position") / 30_000)
    right = value_by(stated, "ips")
    confounding = value_by(bnads.evaluate(truth, blind), "ips") - right
    assert abs(value_by(estimated, "ips") - right) < confounding / 4


def test_propensities_that_are_too_small_are_noticed_and_do_not_move_the_default(truth, later):
    result = bnads.evaluate(truth, later.with_columns(pl.col("propensity") / 10))
    assert "too small" in result.notices[0]
    assert result.value == pytest.approx(bnads.evaluate(truth, later).value, rel=0.05)


def test_count_rows_give_the_answer_of_the_rows_they_count(model, later):
    rows = later.drop("request", "time")
    counted = rows.group_by(pl.exclude(*SUMS)).agg(pl.sum(*SUMS), impressions=pl.len())
    one, other = bnads.evaluate(model, rows), bnads.evaluate(model, counted)
    assert other.impressions == one.impressions == later.height
    figures = ["value", "low", "high", "lift_low"]
    assert other.table[figures][1:].to_numpy() == pytest.approx(one.table[figures][1:].to_numpy())
    assert other.stages[0].log_loss == pytest.approx(one.stages[0].log_loss)


def test_without_positions_each_row_is_a_request(market, fitted_log, later):
    placement = ["position", "ad_count", "propensity"]
    model = bnads.fit(fitted_log.drop(placement), ads=market.ads)
    result = bnads.evaluate(model, later.drop(placement))
    assert result.requests == later.height
    assert result.logged == pytest.approx(later["revenue"].mean())
    assert result.lift > 0


def test_ads_outside_the_catalog_count_for_the_logged_policy_only(market, model, later):
    fewer = model.with_ads(market.ads.filter(pl.col("ad") != "ad6"))
    result = bnads.evaluate(fewer, later)
    assert result.logged == pytest.approx(later["revenue"].sum() / 20_000)
    assert "ad6" in result.notices[0]
    assert "ad6" not in {row.ad for row in result.ads}
    unpriced = bnads.evaluate(fewer, later.drop("revenue"))
    assert "no bid" in unpriced.notices[0]
    assert unpriced.logged == pytest.approx(result.logged, rel=0.15)


def test_both_policies_are_valued_at_the_catalogs_bids(market, model, later):
    dearer = bnads.evaluate(model.with_ads(market.ads.with_columns(pl.col("bid") * 2)), later)
    assert dearer.lift == pytest.approx(bnads.evaluate(model, later).lift)
    assert "revenue column" in dearer.notices[0]


def test_pending_outcomes_are_not_declines(market, model, later):
    waiting = (pl.col("apply") == 1) & (pl.col("request") % 2 == 0)
    approve = pl.when(waiting).then(pl.lit("pending")).otherwise(pl.col("approve").cast(pl.String))
    result = bnads.evaluate(model, later.drop("revenue").with_columns(approve=approve))
    whole = bnads.evaluate(model, later)
    decided = later.filter(~waiting).group_by("ad").agg(pl.sum("revenue"), decided=pl.sum("apply"))
    ads = decided.join(later.group_by("ad").agg(pl.sum("apply", "revenue")), on="ad").join(
        market.ads, on="ad"
    )
    projected = pl.col("revenue") / pl.col("decided") * pl.col("apply")
    earned = pl.when(pays_on="approve").then(projected).otherwise("revenue_right")
    assert result.logged == pytest.approx(ads.select(earned.sum()).item() / 20_000)
    assert result.stages[2].observed == pytest.approx(whole.stages[2].observed, rel=0.06)
    assert "pending" in result.notices[0]


def test_approvals_that_have_not_had_time_to_arrive_are_allowed_for(market, model, later):
    delays = {ad.advertiser: 10 for ad in market.catalog}
    shown, outcomes = delay_approvals(later, market.catalog, delays)
    result, whole = bnads.evaluate(model, shown, outcomes=outcomes), bnads.evaluate(model, later)
    still_out = (
        later.filter(approve=1)["revenue"].sum() - outcomes.filter(event="approve")["revenue"].sum()
    )
    assert abs(result.logged - whole.logged) < still_out / 20_000 / 2


def test_log_loss_calibration_and_revenue_by_ad(truth, later):
    result = bnads.evaluate(truth, later)
    click = result.stages[0]
    assert click.base_log_loss == pytest.approx(
        log_loss(later["click"], np.full(later.height, later["click"].mean()))
    )
    assert [fit.trials for fit in result.stages] == [later.height, *later[SUMS[:2]].sum().row(0)]
    assert all(fit.log_loss < fit.base_log_loss for fit in result.stages)
    for group in click.calibration:
        assert abs(group.observed - group.predicted) < 4 * np.sqrt(group.predicted / group.trials)
    earned = dict(later.group_by("ad").agg(pl.sum("revenue")).rows())
    assert {row.ad: row.earned for row in result.ads} == pytest.approx(earned)


def test_predicted_revenue_is_that_of_the_logged_slates(market, truth, fixed):
    value = market.value(fixed.filter(position=1), np.tile([0, 1], (5000, 1))).sum()
    assert sum(row.predicted for row in bnads.evaluate(truth, fixed).ads) == pytest.approx(value)


def test_the_arms_of_a_test_are_compared_with_the_control(market, model):
    visitors = market.visitors(8000, seed=7)
    logs = {
        "control": market.log(8000, seed=7, explore=1).drop("propensity"),
        "<b>new": market.show(visitors, market.best(visitors), seed=8),
    }
    log = pl.concat(
        [rows.with_columns(Arm=pl.lit(arm)) for arm, rows in logs.items()], how="diagonal"
    )
    result = bnads.evaluate(model, log, by="arm")
    control, new = result.arms
    assert (control.arm, control.lift, new.requests) == ("control", None, 8000)
    assert new.value == pytest.approx(logs["<b>new"]["revenue"].sum() / 8000)
    assert 0 < new.lift_interval[0] < new.lift == pytest.approx(new.value / control.value - 1)
    assert "<b>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"slate": ["ad1", "ad1"]}, "twice"),
        ({"slate": ["ad11"]}, "Did you mean 'ad1'"),
        ({"slate": []}, "empty"),
        ({"slate": ["ad1"], "policy": bnads.Policy()}, "one or the other"),
        ({"policy": "policy.toml"}, "Policy.load"),
        ({"optimizer": "exat"}, "exact"),
        ({"by": "credt"}, "Did you mean 'credit'"),
        ({"by": "slot"}, "varies within a request"),
        ({"by": "site"}, "no arms"),
    ],
)
def test_a_bad_question_names_its_cause(model, later, question, message):
    log = later.head(200).with_columns(slot=pl.col("position"), site=pl.lit("uk"))
    with pytest.raises(bnads.BnadsError, match=message):
        bnads.evaluate(model, log, **question)


def test_the_command_prints_the_librarys_answer(cli, model, model_file, later, tmp_path):
    later.write_csv(path := tmp_path / "later.csv")
    result = bnads.evaluate(model, later, policy=bnads.Policy(max_ads=2))
    assert cli("evaluate", model_file, path, "--max-ads", 2, "--json").json["value"] == (
        pytest.approx(result.value)
    )
    assert cli("evaluate", model_file, path, "--uniform").out.startswith("A uniform policy would")
    assert cli("evaluate", model_file, path, "--uniform", "--slate", "ad1").code == 2
