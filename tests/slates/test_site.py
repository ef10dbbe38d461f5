"""Signals and pages through a fitted model and the command line."""

import polars as pl
import pytest
from pytest import approx

import bnads
from bnads import QueryError, logs
from bnads.model.pages import pages_of
from bnads.slates.scores import score_table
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


@pytest.fixture(scope="module")
def spelt_model(paged_site):
    """The site as another export writes it: words for flags, percentages, and `surface`."""
    log = paged_site.log(400).rename({"page": "surface"})
    flag = pl.when(pl.col("preapproved") == 1).then(pl.lit("yes")).otherwise(pl.lit("no"))
    region = pl.when(pl.col("request") % 2 == 0).then(pl.lit("NO")).otherwise(pl.lit("SE"))
    log = log.with_columns(preapproved=flag, apr=pl.format("{}%", "apr"), region=region)
    return bnads.fit(log, paged_site.ads)


def shown(model, rule, given, signals):
    """The ads shown under a rule on every ad, which one request and a table must agree on."""
    policy = bnads.Policy(min_ads=len(signals), max_ads=len(signals), eligible={"*": rule})
    slate = model.slate(given, policy=policy, candidates=signals, signals=signals)
    offers = [
        {"request": 1, "ad": ad, **{name: str(value) for name, value in said.items()}}
        for ad, said in signals.items()
    ]
    visitors = pl.DataFrame([{"request": 1, **given}])
    table = model.slates(visitors, policy=policy, candidates=pl.DataFrame(offers))
    assert tuple(table.drop(columns="total").iloc[0].dropna()) == slate.ads
    return set(slate.ads)


@pytest.mark.parametrize("name", ["preapproved", "in_stock"])
@pytest.mark.parametrize("condition", [1, True, "yes", {"not": [0]}, {"not": "N"}, {"min": 1}])
def test_a_rule_reads_a_flag_however_it_is_spelt(spelt_model, name, condition):
    ads = spelt_model.catalog.names
    signals = {ad: {name: x} for ad, x in zip(ads, [True, 1, "Y", False, 0, "no"], strict=False)}
    assert shown(spelt_model, {name: condition}, {"credit": "good"}, signals) == set(ads[:3])


def test_a_label_that_looks_like_a_no_is_only_itself(spelt_model):
    offer = {"gold": {"apr": 0.2}}
    assert shown(spelt_model, {"region": "NO"}, {"region": "no"}, offer) == {"gold"}
    assert not shown(spelt_model, {"region": "NO"}, {"region": "N"}, offer)


def test_a_bound_may_be_written_as_the_log_writes_it(spelt_model):
    signals = {"gold": {"apr": "24.9%"}, "airline": {"apr": 0.251}}
    assert shown(spelt_model, {"apr": {"max": "25%"}}, {"credit": "good"}, signals) == {"gold"}


@pytest.mark.parametrize("name", ["page", "surface"])
def test_a_rule_may_call_the_page_page(spelt_model, name):
    offer = {"gold": {"apr": 0.2}}
    assert shown(spelt_model, {"page": "home"}, {name: "home"}, offer) == {"gold"}
    assert not shown(spelt_model, {"page": {"not": "home"}}, {name: "home"}, offer)


@pytest.mark.parametrize(("apr", "noticed"), [(19.9, 1), ("19.9", 1), ("19.9%", 0), (0.6, 0)])
def test_a_number_in_another_unit_gets_a_notice(spelt_model, apr, noticed):
    one = spelt_model.revenue(["gold"], signals={"gold": {"apr": apr}})
    offers = pl.LazyFrame({"request": [1], "ad": ["gold"], "apr": [apr]})
    table = spelt_model.slates(pl.DataFrame({"request": [1]}), candidates=offers)
    for notices in (one.notices, table.attrs["notices"]):
        assert sum("Check its unit" in notice for notice in notices) == noticed


def test_a_column_in_the_wrong_table_gets_a_notice(model, requests):
    visitors, offers = requests
    swapped = (
        visitors.drop("credit").with_columns(preapproved=1),
        offers.drop("preapproved").with_columns(credit=pl.lit("good")),
    )
    notices = " ".join(model.slates(swapped[0], candidates=swapped[1]).attrs["notices"])
    assert "Features among the offers have no effect: credit." in notices
    assert "Signals among the visitors have no effect: preapproved." in notices


def test_scores_may_call_the_page_page(spelt_model):
    table, _ = score_table(spelt_model.planner(), spelt_model.features, ["page"], placements=False)
    assert set(table["surface"]) == {page.name for page in spelt_model.pages.pages}
