import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from pytest import approx

import bnads
from bnads.core.text import money
from bnads.simulation import marketplace
from bnads.views.traffic import Traffic

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def judged(model, later):
    return bnads.report(model, later)


@pytest.fixture
def opened(page, tmp_path):
    def open_report(report):
        report.save(tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    return open_report


def test_it_opens_with_the_evaluations_answer(opened, judged, model, later):
    page, evaluation = opened(judged), bnads.evaluate(model, later)
    assert evaluation.lift_interval[0] > 0
    assert page.inner_text("#value") == money(evaluation.value)
    assert page.inner_text("#lift") == f"{evaluation.lift:+.1%}"
    assert page.inner_text("#logged") == money(evaluation.logged)
    assert "more than the logged policy" in page.inner_text("h1")
    assert page.locator("#calibration img").count() == len(model.stages) + 1
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert [url for url in page.asked if not url.startswith("data:")] == [page.url]


def test_segments_have_the_librarys_slates(opened, judged, model):
    groups = opened(judged).locator("#segments tbody:has(.group)").all()
    assert {group.locator(".group").inner_text() for group in groups} <= {"credit", "income", "age"}
    assert len(groups) == 2
    for group in groups:
        for row in group.locator("tr:not(.group)").all():
            label = row.locator("th").get_attribute("title")
            slate = model.slate({group.locator(".group").inner_text(): label})
            assert tuple(ad.get_attribute("title") for ad in row.locator("li").all()) == slate.ads
            assert row.locator("b").inner_text() == money(slate.total)


def test_names_stay_text_and_the_keyboard_reaches_everything(opened, judged, model, unreachable):
    page = opened(judged)
    assert sorted(page.locator(".ad summary b").all_text_contents()) == sorted(model.catalog.names)
    assert page.locator("script, img[src=x]").count() == 0
    assert unreachable() == []
    last = page.locator(".ad").last
    last.locator("summary").press("Enter")
    expect(last.locator("svg")).to_be_visible()


def test_it_fits_a_phone(opened, judged):
    page = opened(judged)
    page.set_viewport_size({"width": 360, "height": 740})
    page.evaluate("document.querySelectorAll('details').forEach((ad) => (ad.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_log_that_cannot_answer_gets_no_lift(opened, model, later):
    short = later.filter(pl.col("request").is_in(later["request"].head(30).implode()))
    report = bnads.report(model, short)
    assert report.evaluation.refusal and report.to_dict()["lift"] is None
    page = opened(report)
    assert page.locator("#lift").count() == 0
    assert report.evaluation.refusal in page.inner_text("#refusal")
    assert "cannot confirm" in page.inner_text("h1")


def test_500_ads_stay_small_and_each_can_be_found_and_opened(opened):
    market = marketplace(ads=500, features=4, max_ads=3)
    model = bnads.fit(market.log(2000), market.ads)
    report = bnads.report(model)
    assert len(report.html.encode()) < 1_000_000
    page = opened(report)
    assert page.locator(".ad").count() == 500 and page.locator(".ad:visible").count() == 15
    name = page.locator(".ad summary b").last.text_content()
    page.fill("#find", name.upper())
    found = page.locator(".ad:visible")
    found.locator("summary").press("Enter")
    expect(found.locator("svg")).to_contain_text(f"pays {money(model.catalog[name].bid)}")


def test_the_forecast_is_the_mean_best_slate_over_the_audience(model):
    """Against an exact sum over every combination of labels."""
    traffic = Traffic(model, None)
    table = pl.DataFrame({"one": [1]})
    for feature in model.features:
        table = table.join(pl.DataFrame({feature.name: feature.labels}), how="cross")
    nobody, every = np.full((1, len(model.features)), -1), range(len(model.features))
    shares = model.content.parameters.audience.joint(nobody, every)[0]
    assert traffic.value == approx(shares @ model.planner().slates(table).totals, rel=0.02)
    assert traffic.revenues.sum() == approx(traffic.value)
    assert traffic.interval[0] < traffic.value < traffic.interval[1]


def test_a_policy_shapes_the_report(model):
    traffic = Traffic(model, bnads.Policy(max_ads=2, exclude=[SCRIPT], random_share=0.1))
    assert traffic.shown[model.catalog.index(SCRIPT)] == 0 and traffic.shown.sum() == approx(2)
    slates = [one.slate for found in traffic.segments().values() for one in found]
    assert slates and not any(slate.explored or SCRIPT in slate.ads for slate in slates)


def test_a_policy_that_shows_nothing_still_gets_a_report(model):
    report = bnads.report(model, policy=bnads.Policy(eligible={"*": {"consent": "yes"}}))
    assert report.value == 0 and "No ad may be shown" in report.html


def test_an_experts_model_needs_no_log(tmp_path):
    beliefs = tmp_path / "expert.toml"
    beliefs.write_text("[rates.click]\nplacement = {3P1 = 0.35, 2P2 = 0.3}", encoding="utf-8")
    ads = pl.DataFrame({"ad": ["a", "b", "c"], "bid": [1, 2, 3], "pays_on": "click"})
    report = bnads.report(bnads.fit(ads=ads, expert=beliefs))
    assert report.value > 0 and "No log has been read" in report.html


def test_the_command_writes_the_librarys_report(cli, featureless, tmp_path):
    featureless.save(tmp_path / "model.bnads")
    answer = cli("report", tmp_path / "model.bnads", "-o", tmp_path / "report.html", "--json").json
    assert answer["value"] == approx(featureless.slate().total) and answer["lift"] is None
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == bnads.report(featureless).html


@pytest.mark.parametrize(
    ("options", "name", "cause"),
    [
        ([], "report.pdf", ".html"),
        (["--log", "missing.csv"], "report.html", "missing.csv"),
        (["--blank", "no"], "report.html", "--log"),
    ],
)
def test_bad_options_exit_2_and_keep_the_old_file(cli, model_file, tmp_path, options, name, cause):
    (tmp_path / name).write_text("old", encoding="utf-8")
    ran = cli("report", model_file, *options, "-o", tmp_path / name)
    assert ran.code == 2 and cause in ran.err
    assert (tmp_path / name).read_text(encoding="utf-8") == "old"


def test_results_display_as_tables_in_a_notebook(model, judged):
    for result in (model, model.revenue([SCRIPT]), judged.evaluation):
        html = result._repr_html_()
        assert "<table" in html and "&lt;script&gt;" in html and "<script" not in html
