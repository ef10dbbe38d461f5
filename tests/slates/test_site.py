"""Signals and pages through a fitted model and the command line."""

import polars as pl
import pytest
from pytest import approx

import bnads
from bnads import QueryError, logs
from bnads.model.pages import pages_of
from bnads.views.entropy import Steps
from bnads.views.wheel import entropy_diagram
from tests.slates.markets import one_by_one


@pytest.fixture(scope="module")
def model(paged_model_file):
    return bnads.load(paged_model_file)


@pytest.fixture(scope="module")
def requests(paged_site):
    return paged_site.requests(12)


def test_a_page_gets_the_ads_and_sizes_that_its_log_shows(model, paged_site):
    log = paged_site.log(3000)
    assert {page.name: page.sizes for page in model.pages.pages} == paged_site.sizes
    for page in model.pages.pages:
        assert set(page.ads) == set(log.filter(page=page.name)["ad"])
        slate = model.slate({"page": page.name})
        assert set(slate.ads) <= set(page.ads)
        assert len(slate.ads) in page.sizes


def test_a_blank_or_a_stray_value_is_not_a_page(model, paged_site):
    request = pl.col("request")
    stray = pl.when(request == 1).then(pl.lit("a@b.example")).when(request > 50).then("page")
    history = logs.count_log(paged_site.log(3000).with_columns(page=stray), logs.LogOptions())
    assert {page.name for page in pages_of(history, model.catalog).pages} == set(paged_site.sizes)


def test_a_new_ad_goes_to_the_pages_of_its_category(model, paged_site):
    ads = paged_site.ads
    new = ads.filter(category="travel")[0].with_columns(ad=pl.lit("new"), bid=pl.lit(1e6))
    wider = model.with_ads(pl.concat([ads, new]))
    shown = {page for page in paged_site.sizes if "new" in wider.slate({"page": page}).ads}
    assert shown == {page.name for page in model.pages.pages if "travel" in page.categories}
    assert "travel" in shown != set(paged_site.sizes)


def test_offers_give_the_same_slates_from_frames_files_and_one_by_one(
    model, requests, cli, paged_model_file, tmp_path
):
    visitors, offers = requests
    assert model.forecaster.standing_slopes.any()
    frame = model.slates(visitors.to_pandas(), candidates=offers.to_pandas())
    alone = [model.slate(g, candidates=s, signals=s) for g, s in one_by_one(visitors, offers)]
    assert frame["total"].tolist() == approx([slate.total for slate in alone])
    assert frame["ad_1"].tolist() == [slate.ads[0] for slate in alone]
    paths = [tmp_path / f"{name}.csv" for name in ("visitors", "offers", "slates")]
    visitors.write_csv(paths[0])
    offers.write_csv(paths[1])
    assert model.slates(paths[0], candidates=paths[1]).equals(frame)
    ran = cli(
        "slate", paged_model_file, "--visitors", paths[0], "--offers", paths[1], "-o", paths[2]
    )
    assert ran.code == 0, ran.err
    assert pl.read_csv(paths[2])["total"].to_list() == approx(frame["total"].tolist())
    with pytest.raises(QueryError, match="must be a list of ads"):
        model.slates(visitors, candidates=model.catalog.names[0])


def test_the_command_line_takes_signals(model, requests, cli, paged_model_file):
    one, other = model.pages.pages[0].ads[:2]
    given = next(one_by_one(*requests))[0] | {"page": model.pages.pages[0].name}
    signals = {one: {"preapproved": 1, "apr": 15.5}, other: {"apr": 29}}
    options = [f"--signal={ad}:{n}={v}" for ad in signals for n, v in signals[ad].items()]
    options += [*(f"--given={name}={value}" for name, value in given.items()), "--json"]
    slate = model.slate(given, signals=signals)
    assert cli("slate", paged_model_file, *options).json == slate.to_dict()
    assert cli("slate", paged_model_file, *options, "--explain").json["total"] == slate.total
    own = model.revenue([one, other], given, signals=signals).total
    assert cli("revenue", paged_model_file, one, other, *options).json["total"] == own
    assert model.revenue([one], given, signals=signals).total > model.revenue([one], given).total
    for arguments, cause in [
        (["--signal", "apr=3"], "takes AD:NAME=VALUE"),
        (["--signal", f"{one}:aprr=3"], "Did you mean 'apr'"),
        (["--offers", "offers.csv"], "candidates of --visitors"),
        (["--visitors", "v.csv", "-o", "s.csv", "--signal", f"{one}:apr=3"], "in --offers FILE"),
    ]:
        ran = cli("slate", paged_model_file, *arguments)
        assert (ran.code, cause in ran.err) == (2, True), ran.err


def test_the_entropy_graph_follows_the_page_and_ends_at_the_total(model, requests):
    given, signals = next(one_by_one(*requests))
    steps = Steps(model, model.planner(), given, signals=signals)
    page = next(page for page in model.pages.pages if page.name == given["page"])
    assert (set(steps.names), steps[0].sizes) == (set(page.ads), page.sizes)
    assert steps[steps.last].revenues.sum() == approx(model.slate(given, signals=signals).total)
    assert "Value each ad among its neighbours" in map(steps.words, range(steps.last + 1))
    assert entropy_diagram(steps).shapes
