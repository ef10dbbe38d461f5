"""XMLBIF that pgmpy and pyAgrum both open, with the same numbers."""

import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyagrum
import pytest
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import XMLBIFReader

import bnads

LABELS = ["<30", ">30", "1", "01", "東京", "NA", "a b", "a_b", "x=y"]


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    band = rng.integers(len(LABELS), size=20_000)
    log = {"ad": rng.choice(["<b>", "two"], len(band)), "age band": np.array(LABELS)[band]}
    log["click"] = rng.random(len(band)) < 0.05 + 0.05 * band
    log["apply"] = log["click"] & (rng.random(len(band)) < 0.3)
    return bnads.fit(pd.DataFrame(log))


def test_both_libraries_open_it_and_agree_for_every_awkward_label(model, tmp_path):
    path = tmp_path / "ad.bifxml"
    model.export(path, "<b>")
    text = ElementTree.parse(path).find(".//VARIABLE[NAME='age_band']/PROPERTY").text
    original = json.loads(text.removeprefix("labels = "))
    assert original["name"] == "age band"
    assert sorted(original["states"].values()) == sorted(LABELS)

    by_pgmpy = VariableElimination(XMLBIFReader(str(path)).get_model())
    by_agrum = pyagrum.loadBN(str(path))
    for safe, label in original["states"].items():
        expected = model.revenue(["<b>"], {"age band": label}).table["apply"][0]
        found = by_pgmpy.query(["apply"], {"age_band": safe}, show_progress=False)
        assert found.get_value(apply="yes") == pytest.approx(expected, abs=1e-9)
        found = pyagrum.getPosterior(by_agrum, target="apply", evs={"age_band": safe})
        assert found[1] == pytest.approx(expected, abs=1e-6)


def test_the_command_writes_it_but_never_over_the_model(cli, sample_model_file, tmp_path):
    out = tmp_path / "gold.bifxml"
    assert cli("export", sample_model_file, "--ad", "gold", "-o", out).code == 0
    assert {"placement", "approve", "credit"} <= pyagrum.loadBN(str(out)).names()
    refused = cli("export", sample_model_file, "-o", sample_model_file)
    assert refused.code == 2
    assert "is an input" in refused.err
