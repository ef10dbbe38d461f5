"""Networks that an expert wrote: alone, updated by data, and as constraints."""

import pandas as pd
import pytest

import bnads

ADS = pd.DataFrame({"ad": ["a", "b", "c"], "bid": [3.0, 2.0, 1.0], "pays_on": "click"})


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "expert.toml").write_text(text, encoding="utf-8")
        return tmp_path / "expert.toml"

    return write


def test_the_classic_model_gives_its_own_rates_with_no_log(root):
    model = bnads.fit(expert=root / "models/placement.toml", ads=ADS)
    slate = model.slate()
    assert slate.ads == ("a", "b")
    assert slate.total == pytest.approx(3 * 0.40 + 2 * 0.30)
    assert model.revenue(["a", "b", "c"]).table["click"].tolist() == pytest.approx(
        [0.35, 0.25, 0.15]
    )
    assert model.totals == {"impressions": 0, "click": 0}


def test_rates_by_feature_are_met_and_summed_over_the_stated_audience(written):
    text = """
        audience.credit = { poor = 1, good = 3 }
        rates.click.base = 0.1
        rates.approve.credit = { poor = 0.1, good = 0.6 }
    """
    model = bnads.fit(expert=written(text), ads=ADS.assign(pays_on="approve"))
    assert model.revenue(["c"], {"credit": "Good"}).total == pytest.approx(0.1 * 0.6)
    assert model.revenue(["c"]).total == pytest.approx(0.1 * (0.25 * 0.1 + 0.75 * 0.6))


@pytest.mark.parametrize(("worth", "rate"), [(10, 0.10), (1000, 0.15), (10**6, 0.20)])
def test_data_and_belief_are_weighed_by_impressions(written, worth, rate):
    believed = bnads.fit(expert=written(f"worth = {worth}\nrates.click.base = 0.2"), ads=ADS)
    model = believed.update(pd.DataFrame({"ad": ["c"], "impressions": [1000], "click": [100]}))
    assert model.revenue(["c"]).total == pytest.approx(rate, abs=0.02)


@pytest.mark.parametrize("name", ["funnel", "lending"])
def test_shipped_networks_work_alone_and_are_then_updated(cli, root, tmp_path, name):
    model, data = tmp_path / "expert.bnads", root / "data"
    fit = cli(
        "fit", "--expert", root / f"models/{name}.toml", "--ads", data / "ads.csv", "-o", model
    )
    assert fit.code == 0, fit.err
    before = cli("slate", model, "--json").json
    assert cli("update", model, data / "log.csv", "--json").json["totals"]["impressions"] > 10_000
    after = cli("slate", model, "--given", "credit=good", "--json").json
    assert 0 < before["total"] != after["total"]


def test_edges_can_be_required_forbidden_and_barred(root, sample_model, written):
    def parents(model, stage):
        return [set(model.network(ad).get_parents(stage)) for ad in model.catalog.names]

    assert any("credit" in found for found in parents(sample_model, "approve"))
    assert not all("region" in found for found in parents(sample_model, "apply"))
    text = 'require = [["region", "apply"]]\nforbid = [["credit", "approve"]]\nbar = ["Age"]'
    model = bnads.fit(root / "data/log.csv", ads=root / "data/ads.csv", expert=written(text))
    assert all("region" in found for found in parents(model, "apply"))
    assert not any("credit" in found for found in parents(model, "approve"))
    assert "age" not in model.network("student")
    assert "x:age" not in model.history.cells.columns
    assert model.slate({"age": 20}).total == model.slate({"age": 70}).total


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rates.click.base = 35", "< 1"),
        ("rate.click.base = 0.1", "unknown field `rate`"),
        ("rates.click.placement = {4P5 = 0.1}", "not a placement"),
        ("rates.click.base = 0.1\nrates.apply.placement = {1P1 = 0.1}", "first stage"),
        ("audience.x = {good = 1}\nrates.click.x = {god = 0.1}", "Did you mean 'good'"),
        ("rates.click.x = {a = 0.1}\nbar = ['X']", "barred, and also used"),
        ("rates.click.x = {a = 0.1}\nforbid = [['x', 'click']]", "forbidden"),
        ("rates.click.base = 0.1\nrequire = [['x', 'click']]", "Unknown feature 'x'"),
        ("rates.click.x = {a = 0.1}\nrequire = [['x', 'clik']]", "Did you mean 'click'"),
        ("rates.revenue.base = 0.1", "name is taken"),
        ("rates.click.Placement = {1P1 = 0.1}", "name is taken"),
        ("rates.click.x = {a = 0.1, A = 0.2}", "twice"),
        ("bins.x = [2, 1]", "rising"),
        ("bar = ['age']", "Give a log"),
    ],
)
def test_a_faulty_file_is_an_error_that_names_the_cause(written, text, cause):
    with pytest.raises(bnads.InputError, match=cause):
        bnads.fit(expert=written(text), ads=ADS)


@pytest.mark.parametrize(("worth", "rate"), [(10**6, 0.1), (10, 0.3)])
def test_a_belief_about_a_feature_holds_for_each_ad_as_its_worth_says(written, worth, rate):
    rows = [(ad, u, 200, clicks) for ad in "abc" for u, clicks in (("x", 60), ("y", 20))]
    log = pd.DataFrame(rows, columns=["ad", "u", "impressions", "click"])
    model = bnads.fit(log, expert=written(f"worth = {worth}\nrates.click.u = {{x = 0.1, y = 0.3}}"))
    assert model.revenue(["a"], {"u": "x"}).total == pytest.approx(rate, abs=0.02)


def test_beliefs_and_bars_that_miss_the_log_are_not_passed_over_in_silence(written):
    log = pd.DataFrame({"ad": "a", "age": [20, 40], "impressions": 100, "click": 5})
    with pytest.raises(bnads.InputError, match=r"\[bins\]"):
        bnads.fit(log, expert=written('rates.click.age = {"<30" = 0.1}'))
    assert "no such column: agee" in str(bnads.fit(log, expert=written('bar = ["agee"]')))
    assert "no such column" not in str(bnads.fit(log, expert=written('bar = ["AGE"]')))
