"""`show`: an analyst can redo any answer from the numbers that it prints."""

import math

import pytest

from bnads.core.features import Feature
from bnads.network.description import _either

VISITOR = {"age": 40, "income": 80_000, "credit": "good", "device": "mobile", "channel": "search"}


def test_the_printed_effects_add_up_to_the_answer(cli, sample_model, sample_model_file):
    vocabulary = sample_model.forecaster.vocabulary
    given = {feature.name: feature.labels[0] for feature in sample_model.features} | VISITOR
    labels = vocabulary.decode(vocabulary.encode(given)[0][0])
    for row in sample_model.revenue(["gold", "travel", "student"], given).table.to_dict("records"):
        shown = cli("show", sample_model_file, "--ad", row["ad"], "--json").json
        reach, placed = 1.0, shown["placement_effects"][row["placement"]]
        for stage in shown["stages"]:
            log_odds = stage["level"] + placed
            log_odds += sum(d["effects"][labels[d["feature"]]] for d in stage["drivers"])
            for joint in stage["joints"]:
                first, second = (labels[name] for name in joint["inside"])
                log_odds += joint["effects"][first][second]
            reach, placed = reach / (1 + math.exp(-log_odds)), 0.0
            assert reach == pytest.approx(row[stage["stage"]])


def test_show_lists_the_model_and_names_a_misspelt_ad(cli, sample_model, sample_model_file):
    shown = cli("show", sample_model_file).out
    assert all(name in shown for name in (*sample_model.catalog.names, "credit", "(general)"))
    assert "The general network" in cli("show", sample_model_file, "--general").out
    misspelt = cli("show", sample_model_file, "--ad", "gould")
    assert misspelt.code == 2
    assert "Did you mean 'gold'?" in misspelt.err


def test_notebook_forms_keep_names_as_text(sample_model, tmp_path):
    (tmp_path / "ads.csv").write_text("ad,bid,pays_on\n<script>,1,click\n", encoding="utf-8")
    model = sample_model.with_ads(tmp_path / "ads.csv")
    for page in (model._repr_html_(), model.describe("<script>")._repr_html_()):
        assert "&lt;script&gt;" in page
        assert "<script>" not in page


@pytest.mark.parametrize(
    ("chosen", "words"),
    [((2, 3), "≥20"), ((0, 1), "<20"), ((1, 2), "10 to <30"), ((0, 3), "<10 or ≥30")],
)
def test_neighbouring_bins_read_as_one_range(chosen, words):
    income = Feature.binned("income", [10, 20, 30])
    assert _either(income, tuple(income.labels[i] for i in chosen)) == words
