"""`bnads slate`, `revenue` and `scores` on a fitted model."""

import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from pytest import approx

import bnads

DATA = Path(__file__).parents[2] / "data"
GIVEN = {"credit": "good", "age": 40}
GIVEN_OPTIONS = ("--given", "credit=good", "--given", "age=40")


@pytest.fixture
def path(sample_model_file):
    return sample_model_file


@pytest.fixture
def model(sample_model):
    return sample_model


def test_slate_and_revenue_equal_the_librarys(cli, path, model):
    policy = bnads.Policy.load(DATA / "policy.toml").replace(max_ads=3)
    expected = model.slate(GIVEN, policy=policy, bids={"hotel": 900})
    options = (*GIVEN_OPTIONS, "--bid", "hotel=900", "--json")
    rules = ("--policy", DATA / "policy.toml", "--max-ads", 3)
    assert cli("slate", path, *rules, *options).json == expected.to_dict()
    assert cli("revenue", path, *expected.ads, *options).json["total"] == approx(expected.total)
    explained = cli("slate", path, *rules, *options, "--explain").json
    assert (explained["ads"][0], explained["share_of_optimum"]) == ("hotel", approx(1))


def test_notices_go_to_stderr(cli, path):
    ran = cli("slate", path, "--given", "device=tv", "--candidates", "gold", "--min-ads", 2)
    assert ran.out.splitlines()[1].split()[:2] == ["1P1", "gold"]
    for notice in ("device=tv was never seen", "Only 1 of the 2 ads", "extrapolated: 1P1"):
        assert notice in ran.err
        assert notice not in ran.out


def test_a_table_of_visitors_keeps_its_columns(cli, path, model, tmp_path):
    visitors, out = tmp_path / "visitors.csv", tmp_path / "slates.csv"
    visitors.write_text("id,credit,age,total\n007,good,40,x\n008,,,y\n", encoding="utf-8")
    assert cli("slate", path, "--visitors", visitors, "-o", out, "--json").json["visitors"] == 2
    first, second = pl.read_csv(out, schema_overrides={"id": pl.String}).to_dicts()
    assert (first["id"], first["visitor_total"], first["ad_1"]) == (
        "007",
        "x",
        model.slate(GIVEN).ads[0],
    )
    assert second["total"] == approx(model.slate().total)


def test_scores_are_revenues_by_segment_for_the_eligible_ads(cli, path, model, tmp_path):
    out, rules = tmp_path / "scores.csv", ("--policy", DATA / "policy.toml")
    assert cli("scores", path, "--by", "Credit,device", "--placements", *rules, "-o", out).code == 0
    scores = pl.read_csv(out)
    segment = scores.filter(credit="fair", device="mobile")
    assert set(model.catalog.names) - set(segment["ad"]) == {"platinum", "student"}
    assert segment["score"].is_sorted(descending=True)
    assert segment["score"].to_list() == approx(segment[:, 4:].mean_horizontal().to_list())
    slate = model.revenue(["travel", "gold"], {"credit": "fair", "device": "mobile"})
    assert segment.filter(ad="gold")["2P2"].item() == approx(slate.table["revenue"][1])
    assert "platinum" in scores.filter(credit="good")["ad"]


def test_bad_input_exits_2_with_the_cause(cli, path, tmp_path):
    out, visitors = tmp_path / "out.csv", DATA / "visitors.csv"
    for arguments, cause in [
        (("slate", path, "--given", "credt=good"), "Did you mean 'credit'"),
        (("slate", path, "--min-ads", 4, "--max-ads", 2), "more than max_ads"),
        (("slate", path, "--visitors", visitors), "go together"),
        (("slate", path, "--visitors", visitors, "-o", out, "--explain"), "for one visitor"),
        (("slate", path, "--visitors", visitors, "-o", path), "is an input"),
        (("slate", path, "--bid", "gold=much"), "must be a number"),
        (("revenue", path, "gold", "travl"), "Did you mean 'travel'"),
        (("scores", path, "--by", "credt", "-o", out), "Did you mean 'credit'"),
    ]:
        ran = cli(*arguments)
        assert (ran.code, ran.out, cause in ran.err) == (2, "", True), ran.err
    assert not out.exists()


def test_a_slate_loads_no_heavy_library(path):
    command = [sys.executable, "-X", "importtime", "-m", "bnads", "slate", path, *GIVEN_OPTIONS]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.split("|")[-1].strip() for line in imported.splitlines()}
    assert "bnads.slates.optimizers.kernel" in modules
    assert not modules & {"pandas", "polars", "pgmpy", "matplotlib", "scipy.optimize"}
