"""Challengers saved by the first release, which wrote format 1."""

import json
import zipfile
from pathlib import Path

import polars as pl
import pytest

import bnads

SAVED = Path(__file__).with_name("format-1-challengers")
ANSWERS = json.loads((SAVED / "answers.json").read_text(encoding="utf-8"))


@pytest.fixture(params=["causal", "ncf", "plain-ncf"])
def kind(request):
    return request.param


@pytest.fixture(params=["as released", "saved again"])
def challenger(request, kind, tmp_path):
    released = SAVED / f"{kind}.bnads"
    with zipfile.ZipFile(released) as archive:
        assert json.loads(archive.read("header.json"))["version"] == 1
    if request.param == "as released":
        return bnads.load(released)
    bnads.load(released).save(tmp_path / "again.bnads")
    return bnads.load(tmp_path / "again.bnads")


def test_it_gives_the_same_answers(challenger, kind):
    assert challenger.clicks.kind == kind.removeprefix("plain-")
    assert (challenger.clicks.linucb is not None) == (kind == "ncf")
    assert challenger.totals == ANSWERS[kind]["totals"]
    for answer in ANSWERS[kind]["slates"]:
        slate = challenger.slate(answer["given"], optimizer="exact")
        assert list(slate.ads) == answer["ads"]
        assert slate.total == pytest.approx(answer["total"], rel=1e-5)  # Its weights are float32.


def test_it_recognises_the_log_that_it_was_trained_on(challenger, root):
    with pytest.raises(bnads.InputError, match="trained on some of these rows"):
        bnads.evaluate(challenger, SAVED / "log.csv.gz")
    assert bnads.evaluate(challenger, root / "data/later.csv").folds == 0


def test_it_takes_an_update_and_keeps_its_click_model(challenger, root, tmp_path):
    later = (
        pl.read_csv(root / "data/later.csv")
        .head(900)
        .select(pl.read_csv(SAVED / "log.csv.gz").columns)
    )
    challenger.update(later).save(tmp_path / "updated.bnads")
    updated = bnads.load(tmp_path / "updated.bnads")
    assert updated.totals["click"] == challenger.totals["click"] + later["click"].sum()
    visitor = {"credit": "fair", "age": 23, "device": "mobile", "user": "u30"}
    old, new = (model.revenue(["travel"], visitor).rows[0] for model in (challenger, updated))
    assert new["click"] == pytest.approx(old["click"])
    assert new["approve"] != pytest.approx(old["approve"])
    for log in (SAVED / "log.csv.gz", later):
        with pytest.raises(bnads.InputError, match="trained on some of these rows"):
            bnads.evaluate(updated, log)
