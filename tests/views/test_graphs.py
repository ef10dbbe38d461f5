import math
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import font_manager, pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from pgmpy.inference import VariableElimination
from pytest import approx
from scipy.stats import entropy

import bnads
from bnads.core.text import percent
from bnads.views import plots
from bnads.views.diagram import Disc, Label, Line, cut, text_width
from bnads.views.entropy import FEATURES_GIVEN, NOTHING_KNOWN, SIZE_CHOSEN, Steps
from bnads.views.figures import save
from bnads.views.network import network_diagram, network_graph
from bnads.views.painting import figure_of
from bnads.views.wheel import Wheel, entropy_diagram
from tests.views.awkward_site import FLAG
from tests.views.legibility import assert_legible

SCRIPT = "<script>alert(1)</script>"
GIVEN = {"credit": "good", "age": 40}
HAS_CJK = any("CJK" in font.name for font in font_manager.fontManager.ttflist)
pytestmark = [] if HAS_CJK else pytest.mark.filterwarnings("ignore:Glyph")


@pytest.fixture(scope="module")
def steps(model):
    return Steps(model, model.planner(), GIVEN)


@pytest.mark.parametrize("ad", [None, SCRIPT, "cashback"])
def test_the_graph_is_the_network_that_pgmpy_gets(model, ad):
    assert set(network_graph(model, ad).edges) == set(model.network(ad).edges)


def test_every_effect_is_drawn_as_own_or_shared_and_wider_when_stronger(model):
    drivers = [driver for stage in model.describe(SCRIPT).stages for driver in stage.drivers]
    shapes = network_diagram(model, SCRIPT).shapes
    edges = [s for s in shapes if isinstance(s, Line) and s.arrow and s.paint in ("own", "shared")]
    assert [edge.paint for edge in sorted(edges, key=lambda edge: edge.width)] == [
        "own" if driver.own else "shared" for driver in sorted(drivers, key=lambda d: d.strength)
    ]
    assert {edge.paint for edge in edges} == {"own", "shared"}


def test_a_network_drawn_for_a_visitor_has_that_visitors_rates(model):
    size, position = model.describe(SCRIPT).placement
    others = [name for name in model.catalog.names if name != SCRIPT][: size - 1]
    others.insert(position - 1, SCRIPT)
    row = model.revenue(others, GIVEN).rows[position - 1]
    labels = [s for s in network_diagram(model, SCRIPT, GIVEN).shapes if isinstance(s, Label)]
    rates = row["click"], row["apply"] / row["click"], row["approve"] / row["apply"]
    assert [label.text for label in labels if label.type == "figure"] == [*map(percent, rates)]
    assert "credit is good" in [label.text for label in labels]


@pytest.mark.parametrize("name", ["model", "featureless", "wide"])
def test_no_labels_overlap(request, name):
    model = request.getfixturevalue(name)
    given = {feature.name: feature.labels[0] for feature in model.features[2:]}
    for ad in (None, max(model.catalog.names, key=len)):
        assert_legible(figure_of(network_diagram(model, ad, given)))
    assert_legible(figure_of(entropy_diagram(Steps(model, model.planner(), given))))


def test_a_cut_name_fits_and_keeps_both_ends():
    names = [f"{'campaign ' * 9}{number}" for number in (1, 2)]
    first, second = (cut(name, 120) for name in names)
    assert first != second and first.startswith("campaign") and text_width(first) <= 120
    assert cut("two\nlines\x00", 120) == "two lines"


def test_feature_entropies_equal_pgmpys(model, steps):
    inference = VariableElimination(model.network())
    known = {node.name: node.label for node in steps[FEATURES_GIVEN].features if node.label}
    assert known.keys() == GIVEN.keys()
    for step, evidence in ((NOTHING_KNOWN, {}), (FEATURES_GIVEN, known)):
        for name, bits, _ in steps[step].features:
            chances = [1] if name in evidence else inference.query([name], evidence).values
            assert bits == approx(entropy(chances, base=2))


def test_before_any_decision_every_slate_is_as_likely_as_any_other(model, steps):
    now, ads = steps[FEATURES_GIVEN], len(model.catalog)
    included = np.mean(model.sizes) / ads
    seats = [1 / len(model.sizes) / ads] * sum(model.sizes)
    assert now.ad_count == approx(math.log2(len(model.sizes)))
    assert now.inclusion == approx(entropy([included, 1 - included], base=2))
    assert now.placement == approx(entropy([*seats, 1 - included], base=2))
    # Each rotation of the catalog puts each ad at each position once.
    turns = [np.roll(model.catalog.names, shift) for shift in range(ads)]
    totals = [model.revenue(turn[:n], GIVEN).total for n in model.sizes for turn in turns]
    assert now.revenues.sum() == approx(np.mean(totals))


def test_at_the_end_only_what_the_visitor_does_is_uncertain(model, steps):
    end, slate = steps[steps.last], model.slate(GIVEN)
    assert end.ad_count == 0 and not end.inclusion.any() and not end.placement.any()
    assert end.revenues.sum() == approx(slate.total)
    paid = [row[model.catalog[row["ad"]].pays_on] for row in slate.rows]
    assert end.revenue.sum() == approx(sum(entropy([p, 1 - p], base=2) for p in paid))
    undecided = [steps[step].placement.sum() for step in range(SIZE_CHOSEN, steps.last + 1)]
    assert undecided == sorted(undecided, reverse=True)


def test_a_nodes_area_is_its_entropy(steps):
    discs = [s for s in Wheel(steps).at(SIZE_CHOSEN).shapes if isinstance(s, Disc) and s.tip]
    sizes = [(disc.radius**2, float(disc.tip.split()[-2])) for disc in discs]
    areas = [area / bits for area, bits in sizes if bits > 0.5]
    assert len(areas) > 20 and areas == approx([areas[0]] * len(areas), rel=0.02)


def test_a_wheel_with_too_many_ads_keeps_the_slates(model):
    steps = Steps(model, model.planner(bnads.Policy(pins={"lowrate": 1})), {"credit": "poor"})
    wheel = Wheel(steps, most=4)
    assert len(wheel.ads) == 4 and {model.catalog.names[ad] for ad in wheel.ads} >= {
        *steps.slate.ads
    }


def test_each_plot_draws_on_the_axes_it_is_given_and_changes_no_setting(model, later, signalled):
    evaluation, settings = bnads.evaluate(model, later), dict(mpl.rcParams.copy())
    subjects = {
        "plot_calibration": [evaluation],
        "plot_earnings": [evaluation],
        "plot_position_curves": [signalled],
        "plot_signal": [signalled, FLAG],
    }
    for name in plots.__all__:
        figure = Figure()
        ax, blank = figure.subplots(1, 2)
        assert getattr(plots, name)(*subjects.get(name, [model]), ax=ax) is ax
        assert len(ax.get_children()) > len(blank.get_children())
        FigureCanvasAgg(figure).draw()  # `$y^$` would raise if it were read as a formula.
    assert pyplot.get_fignums() == [] and dict(mpl.rcParams.copy()) == settings


def test_without_axes_a_plot_makes_a_figure_that_a_notebook_shows(model):
    figure = plots.plot_network(model).figure
    assert pyplot.get_fignums() == [figure.number]
    assert_legible(figure)
    pyplot.close(figure)


def test_the_position_chart_has_the_logged_rates(model):
    ax = plots.plot_positions(model, ax=Figure().add_subplot())
    pairs = model.history.cells.to_pandas().query("ad_count == 2").groupby("position")
    assert ax.lines[0].get_ydata() == approx(pairs["yes:click"].sum() / pairs["impressions"].sum())
    adjusted = model.describe().placement_rates
    assert ax.lines[1].get_ydata() == approx([adjusted["2P1"].value, adjusted["2P2"].value])


@pytest.mark.skipif(not HAS_CJK, reason="No font with Japanese letters is installed.")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("PDF", b"%PDF")])
def test_japanese_is_drawn_in_a_font_that_has_it(model, tmp_path, caplog, suffix, start):
    save(figure_of(network_diagram(model, "東京トラベルカード")), tmp_path / f"graph.{suffix}")
    assert (tmp_path / f"graph.{suffix}").read_bytes().startswith(start)
    assert not caplog.records


def test_names_stay_text_in_an_svg(cli, model_file, tmp_path):
    out = tmp_path / "graph.svg"
    options = "--entropy", "--given", "credit=good", "--min-ads", 3, "--max-ads", 3
    assert cli("graph", model_file, *options, "-o", out).code == 0
    tree = ElementTree.parse(out)
    texts = [node.text for node in tree.iterfind(".//{*}text")]
    for part in ("$x$ and $y^$", "東京トラベル", "<script>", "is good", "3P3 · "):
        assert any(part in text for text in texts), part
    assert tree.find(".//{*}script") is None


@pytest.mark.parametrize(
    ("options", "name", "cause"),
    [
        ([], "graph.gif", ".png, .svg or .pdf"),
        (["--ad", "cashbak"], "graph.png", "Did you mean 'cashback'"),
        (["--entropy", "--given", "credt=good"], "graph.png", "Did you mean 'credit'"),
        (["--entropy", "--ad", "cashback"], "graph.png", "not both"),
        (["--max-ads", "3"], "graph.png", "Add --entropy"),
    ],
)
def test_bad_options_exit_2_and_write_nothing(cli, model_file, tmp_path, options, name, cause):
    ran = cli("graph", model_file, *options, "-o", tmp_path / name)
    assert ran.code == 2 and cause in ran.err
    assert not list(tmp_path.iterdir())


def test_drawing_loads_neither_pgmpy_nor_pyplot(model_file, tmp_path):
    script = f"""
import sys
from bnads.cli.graph import graph
from pathlib import Path
for entropy in (False, True):
    graph(Path({str(model_file)!r}), Path({str(tmp_path / "graph.svg")!r}), entropy=entropy)
print(sorted({{"pgmpy", "matplotlib.pyplot", "pandas"}} & sys.modules.keys()))
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert ran.stdout.strip() == b"[]"
