"""`bnads simulate`, and the sample data that it makes."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from bnads.logs import LogOptions, count_log, read_catalog

DATA = Path(__file__).parents[2] / "data"


def test_the_documented_command_remakes_the_sample_data(cli, tmp_path, monkeypatch):
    command = re.search(r"^bnads (.+)$", (DATA / "README.md").read_text(encoding="utf-8"), re.M)
    monkeypatch.chdir(tmp_path)
    assert cli(*shlex.split(command[1])).code == 0
    for table in DATA.glob("*.csv"):
        assert_frame_equal(pl.read_csv(tmp_path / "data" / table.name), pl.read_csv(table))


@pytest.mark.parametrize("kind", ["cards", "sparse", "dense", "cliffs"])
def test_its_files_are_read_as_they_are(cli, tmp_path, kind):
    assert cli("simulate", "--kind", kind, "--requests", 1500, "-o", tmp_path).code == 0
    counts = count_log(tmp_path / "log.csv", LogOptions())
    features = {feature.name for feature in counts.layout.features}
    assert features == set(pl.read_csv(tmp_path / "visitors.csv").columns)
    catalog = read_catalog(tmp_path / "ads.csv", counts.layout.stages)
    assert set(counts.cells["ad"]) == set(catalog.names)


def test_a_site_has_the_traits_asked_for_and_offers_for_its_visitors(cli, tmp_path):
    options = ["--kind=site", "--traits=signals,pages,one-pick", "--catalog-size=10", "--later=50"]
    assert cli("simulate", *options, "--requests", 500, "-o", tmp_path).code == 0
    log, later, ads, visitors, offers = (
        pl.read_csv(tmp_path / f"{name}.csv")
        for name in ("log", "later", "ads", "visitors", "offers")
    )
    assert {*visitors.columns, *offers.columns} >= {"request", "page", "preapproved", "apr"}
    assert {*visitors.columns, *offers.columns} <= set(log.columns)
    assert set(offers["request"]) == set(visitors["request"])
    assert set(offers["ad"]) == set(ads["ad"]) and ads.height == 10
    assert log.group_by("request").agg(pl.sum("click"))["click"].max() == 1
    candidates = pl.read_csv(tmp_path / "later-offers.csv")
    assert later.join(candidates, on=offers.columns).height == later.height < candidates.height
    assert set(candidates["request"]) == set(later["request"])
    assert later["time"].min() > log["time"].max()


def test_a_file_that_exists_is_replaced_only_by_force(cli, tmp_path):
    own = tmp_path / "ads.csv"
    own.write_text("mine", encoding="utf-8")
    refused = cli("simulate", "--requests", 10, "-o", tmp_path)
    assert (refused.code, "--force" in refused.err) == (2, True)
    assert list(tmp_path.iterdir()) == [own]
    assert own.read_text(encoding="utf-8") == "mine"
    assert cli("simulate", "--requests", 10, "-o", tmp_path, "--force").code == 0
    assert pl.read_csv(own).height == 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--catalog-size", 50], "--kind"),
        (["--kind", "dense", "--min-ads", 9], "min_ads must be from 1 to 5"),
        (["--traits", "pages"], "--kind site"),
        (["--kind", "site", "--traits", "signal"], "signals"),
        (["--kind", "site", "--max-ads", 3], "--traits"),
        (["--knowledge", 2], "knowledge must be from 0 to 1"),
        (["--requests", 10**12], "requests must be"),
    ],
)
def test_a_bad_option_writes_nothing(cli, tmp_path, options, message):
    ran = cli("simulate", "-o", tmp_path, *options)
    assert ran.code == 2
    assert message in ran.err
    assert not list(tmp_path.iterdir())
