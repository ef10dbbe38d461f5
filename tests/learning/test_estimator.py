"""What the pooled estimator must recover, and what it must not invent, against simulated truth."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bnads
from bnads.simulation import marketplace


def counts(rows, columns):
    return pd.DataFrame(rows, columns=columns.split())


def click(model, ads, given=None):
    return model.revenue(ads, given).table["click"].tolist()


def test_position_effect_is_recovered_when_the_ranker_favours_those_who_click_anyway():
    rng, rows = np.random.default_rng(0), 120_000
    keen, ad = rng.random(rows) < 0.5, rng.integers(6, size=rows)
    top = rng.random(rows) < np.where(keen, 0.85, 0.15)
    clicked = rng.random(rows) < np.where(keen, 0.2, 0.04) * np.where(top, 1, 0.7)
    log = pd.DataFrame({"ad": ad, "position": 2 - top, "keen": keen, "click": clicked})
    raw = log.groupby("position")["click"].mean()
    assert raw[2] / raw[1] < 0.3

    model = bnads.fit(log)
    first, second = click(model, ["0", "1"])[0], click(model, ["1", "0"])[1]
    assert second / first == pytest.approx(0.7, abs=0.05)
    assert first == pytest.approx(0.12, rel=0.08)


def test_in_a_fixed_order_position_is_not_credited_with_the_ads_quality():
    rows = [
        (ad, k, 100_000, clicks) for k, (ad, clicks) in enumerate([("a", 20_000), ("b", 1000)], 1)
    ]
    model = bnads.fit(counts(rows, "ad position impressions click"))
    logged, swapped = model.revenue(["a", "b"]), model.revenue(["b", "a"])
    assert logged.table["click"].tolist() == pytest.approx([0.2, 0.01], rel=0.02)
    assert swapped.table["click"][1] == pytest.approx(0.14, abs=0.01)  # by the prior curve
    width = [(slate.interval[1] - slate.interval[0]) / slate.total for slate in (logged, swapped)]
    assert width[0] < 0.05 < 0.3 < width[1]
    assert "cannot tell position" in str(model)


@pytest.mark.parametrize(("kind", "most"), [("sparse", 0.09), ("dense", 0.12), ("cliffs", 0.1)])
def test_regret_is_small_and_intervals_hold_the_truth(kind, most):
    market = marketplace(kind, seed=2)
    model = bnads.fit(market.log(20_000), ads=market.ads)
    visitors = market.visitors(500)
    assert market.regret(visitors, model.slates(visitors)) < most

    rng, held = np.random.default_rng(0), []
    for given in visitors.head(60).iter_rows(named=True):
        ads = rng.choice(30, (1, 2), replace=False)
        low, high = model.revenue([market.catalog.names[ad] for ad in ads[0]], given).interval
        held.append(low <= market.value(pl.DataFrame([given]), ads)[0] + 1e-12 <= high + 1e-9)
    assert 0.75 <= np.mean(held) < 1


def test_a_cut_off_is_found_and_put_into_words():
    rng, rows = np.random.default_rng(0), 30_000
    credit, income = rng.choice(["poor", "fair", "good"], rows), rng.choice(["low", "high"], rows)
    log = pd.DataFrame(
        {"ad": rng.choice(["strict", "easy"], rows), "credit": credit, "income": income}
    )
    inside = (credit == "good") & (income == "high")
    log["approve"] = rng.random(rows) < np.where(inside | (log["ad"] == "easy"), 0.6, 0.1)
    model = bnads.fit(log)
    (rule,) = model.describe("strict").stages[0].rules
    assert rule.inside == {"credit": ("good",), "income": ("high",)}
    for given, truth in [(("good", "high"), 0.6), (("good", "low"), 0.1), (("poor", "high"), 0.1)]:
        slate = model.revenue(["strict"], dict(zip(("credit", "income"), given, strict=True)))
        assert slate.total == pytest.approx(truth, abs=0.03)


def test_with_few_clicks_and_no_effects_the_model_stays_near_the_pooled_rate():
    rng, rows = np.random.default_rng(0), 10_000
    log = pd.DataFrame({f"f{i}": rng.choice(list("abcde"), rows) for i in range(4)})
    log = log.assign(ad=rng.integers(34, size=rows), click=rng.random(rows) < 0.005)
    model, pooled = bnads.fit(log), log["click"].mean()
    rates = [click(model, [name])[0] for name in model.catalog.names]
    assert 0.7 * pooled < min(rates) < max(rates) < 1.5 * pooled
    assert model.content.parameters.edges.present.mean() < 0.1


def test_one_approval_from_three_clicks_does_not_take_first_place():
    rows = [("proven", 50_000, 3600, 1000, 450), ("fair", 50_000, 3000, 750, 300)]
    rows += [("weak", 50_000, 2500, 600, 200), ("lucky", 30, 3, 1, 1)]
    model = bnads.fit(counts(rows, "ad impressions click apply approve"))
    assert model.slate().ads == ("proven",)


def test_a_stage_that_never_happens_gets_a_small_rate_and_a_wide_interval():
    model = bnads.fit(
        counts(
            [("a", 5000, 400, 0, 0), ("b", 5000, 300, 0, 0)], "ad impressions click apply approve"
        )
    )
    slate = model.revenue(["a"])
    assert 0 < slate.table["apply"][0] / slate.table["click"][0] < 0.005
    assert slate.interval[1] > 10 * slate.interval[0]


@pytest.mark.parametrize("clicks", [(0, 10**9), (10**9, 10**9), (1, 5 * 10**8)])
def test_extreme_counts_are_met(clicks):
    rows = [(ad, side, 10**9, yes) for ad in "abc" for side, yes in zip("xy", clicks, strict=True)]
    model = bnads.fit(counts(rows, "ad side impressions click"), features=["side"])
    found = [click(model, ["a"], {"side": side})[0] for side in "xy"]
    assert found == pytest.approx([yes / 10**9 for yes in clicks], abs=1e-3)


def test_a_new_ad_starts_from_like_ads_and_else_from_the_general_network():
    rates = {"acme": 0.20, "bolt": 0.02, "core": 0.05, "dyne": 0.08}
    rows = [
        (f"{maker}{i}", 20_000, 20_000 * rate) for maker, rate in rates.items() for i in range(4)
    ]
    ads = counts([(ad, 1, "click", ad[:4]) for ad, *_ in rows], "ad bid pays_on advertiser")
    model = bnads.fit(counts(rows, "ad impressions click"), ads=ads)
    newcomers = [
        ("new", 1, "click", "ACME"),
        ("stranger", 1, "click", "zed"),
        ("acme0", 1, "click", "acme"),
    ]
    model = model.with_ads(counts(newcomers, "ad bid pays_on advertiser"))
    new, stranger, known = (model.revenue([name]) for name, *_ in newcomers)
    assert new.total == pytest.approx(0.2, rel=0.1)
    assert stranger.total == pytest.approx(0.065, rel=0.2)
    assert "New ads" in new.notices[0]
    assert not known.notices
    widths = [slate.interval[1] / slate.interval[0] for slate in (known, new, stranger)]
    assert widths == sorted(widths)
    assert "never served" in str(model)


def test_a_placement_never_logged_continues_the_curve_and_says_so():
    rows = [(ad, k, 4, 50_000, round(5000 / k)) for ad in "abcdef" for k in range(1, 5)]
    model = bnads.fit(counts(rows, "ad position ad_count impressions click"))
    slate = model.revenue(list("abcdef"))
    rates = slate.table["click"].to_numpy()
    assert (rates / rates[0]).tolist() == pytest.approx([1 / k for k in range(1, 7)], rel=0.12)
    assert "extrapolated" in " ".join(slate.notices)


def test_the_audience_counts_a_request_once_however_many_ads_it_showed():
    rows = [("a", 1, 1, "phone", 10_000, 1000)]
    rows += [(ad, k, 3, "desk", 10_000, 1000) for k, ad in enumerate("abc", 1)]
    model = bnads.fit(
        counts(rows, "ad position ad_count device impressions click"), features=["device"]
    )
    assert model.network("a").get_cpds("device").values == pytest.approx([0.5, 0.5])


def test_rare_labels_are_pooled_and_still_answer():
    rng = np.random.default_rng(0)
    town = np.concatenate([rng.integers(5, size=8000), np.arange(5, 205).repeat(3)])
    log = pd.DataFrame({"ad": "a", "town": [f"t{t}" for t in town]})
    model = bnads.fit(log.assign(click=rng.random(len(town)) < np.where(town < 5, 0.05, 0.3)))
    assert model.features[0].labels == ("t0", "t1", "t2", "t3", "t4", "(other)")
    assert "200 rare labels of town are pooled" in str(model)
    assert click(model, ["a"], {"town": "T77"}) == pytest.approx([0.3], abs=0.05)


def test_a_half_life_lets_old_days_fade():
    rows = [("a", "2025-01-01", 100_000, 20_000), ("a", "2025-01-21", 100_000, 5000)]
    log = counts(rows, "ad time impressions click")
    assert click(bnads.fit(log), ["a"]) == pytest.approx([0.125], rel=0.01)
    assert click(bnads.fit(log, half_life=10), ["a"]) == pytest.approx([0.08], rel=0.01)
    with pytest.raises(bnads.InputError, match="needs dates"):
        bnads.fit(log.drop(columns="time"), half_life=10)
    with pytest.raises(bnads.InputError, match="above 0"):
        bnads.fit(log, half_life=0)


def test_an_ad_launched_late_is_not_taken_for_one_that_the_ranker_shunned():
    rng, rows = np.random.default_rng(0), []
    for day in pd.date_range("2025-01-01", periods=30).strftime("%F"):
        for ad, quality in enumerate(np.geomspace(0.25, 4, 12)):  # Better ads are shown more.
            shown = round(200 * quality)
            rows += [(day, ad, x, shown, rng.binomial(shown, 0.02 * quality)) for x in "ab"]
    rows += [("2025-01-30", "late", x, 200, 4) for x in "ab"]
    log = counts(rows, "time ad device impressions click")
    assert click(bnads.fit(log, features=["device"]), ["late"]) == pytest.approx([0.02], rel=0.1)


def test_a_ranker_with_no_randomness_at_all_is_learned_from_safely():
    market = marketplace("cliffs", ads=12, features=5, seed=1)
    visitors = market.visitors(30_000)
    with np.errstate(over="raise", invalid="raise"):
        model = bnads.fit(market.show(visitors, market.best(visitors)), ads=market.ads)
    assert market.regret(visitors.head(500), model.slates(visitors.head(500))) < 0.08


def test_position_is_told_from_a_segment_that_nearly_determines_it():
    rng, rows = np.random.default_rng(0), []
    for ad, fans, position in product("ab", "ab", (1, 2)):
        shown = 49_000 if (ad == fans) == (position == 1) else 1000
        rate = (0.2 if ad == fans else 0.05) * 0.8 ** (position - 1)
        rows.append((ad, fans, position, shown, rng.binomial(shown, rate)))
    model = bnads.fit(counts(rows, "ad fans position impressions click"), features=["fans"])
    assert click(model, ["b", "a"], {"fans": "a"}) == pytest.approx([0.05, 0.16], rel=0.1)
    low, high = model.revenue(["b", "a"], {"fans": "a"}).interval
    assert low < 0.21 < high


@pytest.mark.parametrize(
    "truth",
    [
        lambda u, v, w, z: 0.85 if u and v else 0.01,
        lambda u, v, w, z: 0.2 if u == v else 0.04,
        lambda u, v, w, z: 1 / (1 + np.exp(3 - 1.5 * u * v - 1.5 * w * z)),
    ],
    ids=["a cliff", "either but not both", "two rules"],
)
def test_with_much_data_joint_effects_are_met(truth):
    visitors = list(product((0, 1), repeat=4))
    rows = [(ad, *x, 10**5, round(10**5 * truth(*x))) for ad in "ab" for x in visitors]
    model = bnads.fit(counts(rows, "ad u v w z impressions click"), features=list("uvwz"))
    found = [click(model, ["a"], dict(zip("uvwz", x, strict=True)))[0] for x in visitors]
    assert found == pytest.approx([truth(*x) for x in visitors], rel=0.06)


def test_one_mistyped_year_does_not_fade_the_whole_log(tmp_path):
    rows = [("a", "2026-01-01", 100_000, 20_000), ("a", "2062-01-01", 1, 0)]
    bnads.fit(counts(rows, "ad time impressions click"), half_life=np.int64(10)).save(
        tmp_path / "m"
    )
    model = bnads.load(tmp_path / "m")
    assert click(model, ["a"]) == pytest.approx([0.2], rel=0.01)
    assert "halves every 10 days" in str(model)


def test_an_ad_is_uncertain_for_visitors_that_it_was_kept_from():
    rows = [(ad, credit, 50_000, 5000) for ad in "abcd" for credit in ("good", "poor")]
    model = bnads.fit(
        counts([*rows, ("picky", "good", 50_000, 5000)], "ad credit impressions click")
    )
    seen, unseen = (model.revenue(["picky"], {"credit": credit}) for credit in ("good", "poor"))
    assert seen.interval == pytest.approx((0.098, 0.102), abs=0.001)
    assert unseen.interval[0] < 0.03 < 0.2 < unseen.interval[1]


def test_past_the_limit_on_all_labels_the_widest_features_pool_their_rarest(monkeypatch):
    monkeypatch.setattr("bnads.learning.coding._MOST_STATES", 13)
    rows = [("a", f"t{t}", d, 1000 * (20 - t), 50 * (20 - t)) for t in range(20) for d in "xyz"]
    model = bnads.fit(counts(rows, "ad town device impressions click"), features=["town", "device"])
    device, town = model.features
    assert device.labels == ("x", "y", "z")
    assert town.labels == (*(f"t{t}" for t in range(9)), "(other)")
    assert click(model, ["a"], {"town": "t15"}) == pytest.approx([0.05], rel=0.02)
