"""Signals and pages in the graphs, the export and the report."""

from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import XMLBIFReader
from pytest import approx

import bnads
from benchmarks.evaluation_sites import log_with_offers
from bnads.core.text import money, percent
from bnads.views import plots
from bnads.views.diagram import Box, Label
from bnads.views.network import network_diagram, network_graph
from bnads.views.pages import ad_panel
from bnads.views.painting import figure_of
from bnads.views.traffic import Traffic
from tests.views.awkward_site import AD, FLAG, PAGE, RIVAL, SITE, renamed
from tests.views.legibility import assert_legible


@pytest.fixture(scope="module")
def model(signalled):
    return signalled


@pytest.fixture(scope="module")
def model_file(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("signals") / "model.bnads")
    return path


def test_signals_are_nodes_as_in_the_network_that_pgmpy_gets(model):
    graph = network_graph(model, AD)
    assert {name for name, kind in graph.nodes(data="kind") if kind == "signal"} == {FLAG, "apr"}
    assert graph.has_edge(FLAG, "approve") and set(graph.edges) == set(model.network(AD).edges)
    diagram = network_diagram(model, AD)
    assert sum(isinstance(s, Box) and s.paint == "signal" for s in diagram.shapes) == 2 + 1  # a key
    assert_legible(figure_of(diagram))


def test_a_network_drawn_for_an_offer_has_that_offers_rates(model):
    size, position = model.describe(AD).placement
    slate, signals = [*SITE.catalog.names[1:size]], {AD: {FLAG: 1, "apr": 19.9}}
    slate.insert(position - 1, AD)
    row = model.revenue(slate, signals=signals).rows[position - 1]
    labels = [s for s in network_diagram(model, AD, None, signals).shapes if isinstance(s, Label)]
    rates = row["click"], row["apply"] / row["click"], row["approve"] / row["apply"]
    assert [label.text for label in labels if label.type == "figure"] == [*map(percent, rates)]
    assert {"apr is 19.9", f"{FLAG} is 1"} <= {label.text for label in labels}


def test_graph_takes_signals_for_a_network_and_for_the_entropy_graph(
    cli, model, model_file, tmp_path
):
    def texts(*options):
        out = tmp_path / "graph.svg"
        assert cli("graph", model_file, "--signal", f"{AD}:{FLAG}=1", *options, "-o", out).code == 0
        return " ".join(node.text for node in ElementTree.parse(out).iterfind(".//{*}text"))

    assert f"{FLAG} is 1" in texts("--ad", AD)
    total = model.slate({"page": PAGE}, signals={AD: {FLAG: 1}}).total
    assert money(total) in texts("--entropy", "--given", f"page={PAGE}")


def test_an_export_among_neighbours_has_the_slates_rates(cli, model, model_file, tmp_path):
    out, size = tmp_path / "ad.xml", model.sizes[0]
    slate = [AD, RIVAL, *SITE.catalog.names[2:]][: max(size, 2)]
    signals = "--signal", f"{AD}:apr=15", "--signal", f"{RIVAL}:apr=28"
    ran = cli("export", model_file, "--ad", AD, "--slate", ",".join(slate), *signals, "-o", out)
    assert ran.code == 0, ran.err
    inference = VariableElimination(XMLBIFReader(out).get_model())
    click = inference.query(["click"], {"placement": f"{len(slate)}P1"}).values[1]
    expected = model.revenue(slate, signals={AD: {"apr": 15}, RIVAL: {"apr": 28}}).rows[0]["click"]
    assert click == approx(expected, rel=1e-6)


@pytest.mark.parametrize("command", ["graph", "export"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--signal", f"{AD}:apr=20"], "--ad"),
        (["--ad", AD, "--signal", f"{RIVAL}:apr=20"], RIVAL),
        (["--ad", AD, "--signal", f"{AD}:aprr=20"], "Did you mean 'apr'"),
    ],
)
def test_a_signal_that_does_not_apply_exits_2(cli, model_file, tmp_path, command, options, cause):
    ran = cli(command, model_file, *options, "-o", tmp_path / "out.svg")
    assert ran.code == 2 and cause in ran.err and not list(tmp_path.iterdir())


def test_a_signals_chart_has_the_networks_rates(model):
    ax = plots.plot_signal(model, FLAG, "approve", ax=Figure().add_subplot())
    (driver,) = (one for one in model.describe().stages[-1].drivers if one.feature == FLAG)
    assert ax.lines[0].get_ydata() == approx([rate.value for rate in driver.rates.values()])
    with pytest.raises(bnads.QueryError, match="Did you mean 'apr'"):
        plots.plot_signal(model, "aprr", ax=Figure().add_subplot())


def test_each_page_has_its_own_position_curve():
    rng, slopes, rows = np.random.default_rng(0), {"flat": 0, "_steep $a^$": -1}, []
    for page, slope in slopes.items():
        for ad, position in np.ndindex(4, 4):
            clicks = rng.binomial(20_000, 0.05 * (position + 1) ** slope)
            rows.append((page, f"ad{ad}", 4, position + 1, 20_000, clicks))
    names = ["page", "ad", "ad_count", "position", "impressions", "click"]
    model = bnads.fit(pl.DataFrame(rows, names, orient="row"))
    ax = plots.plot_position_curves(model, ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    for text, line in zip(ax.get_legend().get_texts(), ax.lines, strict=True):
        assert line.get_ydata() == approx(np.arange(1.0, 5) ** slopes[text.get_text()], abs=0.05)
    notes = [s.text for s in network_diagram(model).shapes if isinstance(s, Label)]
    assert len(ax.lines) == 2 and "The position curve differs by page." in notes


def test_the_forecast_chooses_among_offers_with_drawn_signals(model):
    traffic, requests = Traffic(model, None), SITE.requests(3000, seed=2)
    real = model.slates(renamed(requests.visitors), candidates=renamed(requests.offers))
    assert traffic.value == approx(real["total"].mean(), rel=0.15)
    assert traffic.revenues.sum() == approx(traffic.value)
    assert traffic.interval[0] < traffic.value < traffic.interval[1]
    assert not any("summed over" in notice for notice in traffic.notices)


def test_a_large_catalog_with_signals_is_sampled_and_keeps_its_pins(model):
    copies = pl.concat(SITE.ads.with_columns(pl.col("ad") + f" {n}") for n in range(40))
    large = model.with_ads(pl.concat([SITE.ads, copies]))
    traffic = Traffic(large, bnads.Policy(max_ads=2, pins={AD: 1}))
    assert traffic.shown[large.catalog.index(AD)] == 1 and traffic.shown.sum() == approx(2)
    assert (
        set(traffic.best({}).ads) <= set(traffic.candidates)
        and "at most 100" in traffic.notices[-1]
    )


def test_the_report_shows_signals_and_pages_and_says_what_it_valued(page, model, tmp_path):
    log, requests = log_with_offers(SITE, 3000, seed=1, explore=0.5)
    reports = {
        "#drawn": bnads.report(model),
        "#reordering": bnads.report(model, renamed(log)),
        None: bnads.report(model, renamed(log), candidates=renamed(requests.offers)),
    }
    for caution, report in reports.items():
        report.save(tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        shown = [name for name in reports if name and page.locator(name).count()]
        assert shown == [caution] * bool(caution)
    assert FLAG in page.inner_text("#signals") and page.locator("#curves img").count() >= 1
    assert page.locator("#signals b, img[src=x]").count() == 0
    rows = page.locator("#segments tbody:has(.group :text-is('page')) tr:not(.group)").all()
    assert len(rows) == len(SITE.sizes)
    for row in rows:
        slate = model.slate({"page": row.locator("th").get_attribute("title")})
        assert tuple(ad.get_attribute("title") for ad in row.locator("li").all()) == slate.ads
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    with pytest.raises(bnads.InputError, match="--log"):
        bnads.report(model, candidates=requests.offers)


@pytest.fixture(scope="module")
def uneven_model():
    """Pages that differ in their rates, ads and sizes. Only `home` and `list` show `gold`."""
    pages = {"home": (0.1, 3, "gold"), "list": (0.2, 9, "gold"), "deals": (0.5, 12, "blue")}
    rng, rows = np.random.default_rng(0), []
    for request in range(600):
        page = list(pages)[request % 3]
        rate, size, own = pages[page]
        ads = rng.permutation([own, *(f"ad{i}" for i in range(size - 1))])
        rows += [(request, page, ad, k, rng.random() < rate) for k, ad in enumerate(ads, 1)]
    return bnads.fit(
        pl.DataFrame(rows, ["request", "page", "ad", "position", "click"], orient="row")
    )


def test_an_ads_panel_compares_only_the_pages_that_show_it(uneven_model):
    gold, blue, shared = (
        ad_panel(uneven_model, uneven_model.describe(ad)) for ad in ("gold", "blue", "ad0")
    )
    assert "page is <b>list</b>" in gold and "page is <b>deals</b>" in shared
    assert "Highest when page" not in blue


def test_the_position_chart_says_when_it_has_no_room_for_a_size(uneven_model):
    ax = plots.plot_positions(uneven_model, ax=Figure().add_subplot())
    assert ax.get_title("left") == "Click rate by position, 2 of 3 sizes"
