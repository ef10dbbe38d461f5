"""The same rows give the same model, however they arrive."""

import os
import pickle
import subprocess
import sys

import pandas as pd
import pytest

import bnads


@pytest.fixture(scope="module")
def data(root):
    return root / "data"


def test_an_update_equals_one_fit_on_both_logs_and_leaves_the_old_model(data):
    options = {"ads": data / "ads.csv", "features": ["credit", "device"], "half_life": 30}
    old = bnads.fit(data / "log.csv", **options)
    before = old.slate().total, old.totals
    newer = old.update(data / "later.csv")
    both = bnads.fit([data / "later.csv", data / "log.csv"], **options)
    assert newer.version == both.version != old.version
    assert newer.totals == both.totals
    assert (old.slate().total, old.totals) == before


def test_row_order_and_hash_seed_change_nothing(data, sample_model, tmp_path):
    for name in ("log.csv", "ads.csv"):
        table = pd.read_csv(data / name, dtype=str, keep_default_na=False)
        table.sample(frac=1, random_state=0).to_csv(tmp_path / name, index=False)
    command = [sys.executable, "-m", "bnads", "fit", "log.csv", "--ads", "ads.csv", "-o", "m.bnads"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": "7"}, check=True)
    assert bnads.load(tmp_path / "m.bnads").version == sample_model.version


def test_a_new_catalog_needs_no_refit(cli, data, sample_model, sample_model_file, tmp_path):
    ads = pd.read_csv(data / "ads.csv").query("ad != 'student'")
    ads.assign(bid=ads["bid"] * 2).to_csv(tmp_path / "ads.csv", index=False)
    out = tmp_path / "new.bnads"
    assert cli("update", sample_model_file, "--ads", tmp_path / "ads.csv", "-o", out).code == 0
    model = bnads.load(out)
    assert model.revenue(["gold"]).total == pytest.approx(2 * sample_model.revenue(["gold"]).total)
    assert "student" not in model.catalog


def test_with_no_catalog_an_update_serves_the_ads_that_it_brings():
    model = bnads.fit(pd.DataFrame({"ad": ["a"], "impressions": [1000], "click": [10]}))
    newer = model.update(pd.DataFrame({"ad": ["b"], "impressions": [1000], "click": [90]}))
    assert newer.slate().ads == ("b",)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((), "Nothing to update"), (("--outcomes", "x.csv"), "--restate"), (("no.csv",), "no.csv")],
)
def test_a_failed_update_leaves_the_file_whole(cli, sample_model_file, arguments, cause):
    before = sample_model_file.read_bytes()
    ran = cli("update", sample_model_file, *arguments)
    assert ran.code == 2
    assert cause in ran.err
    assert sample_model_file.read_bytes() == before


def test_a_model_and_a_slate_can_be_sent_to_another_process(sample_model):
    assert pickle.loads(pickle.dumps(sample_model)).slate().total == sample_model.slate().total
    slate = sample_model.slate({"credit": "good"})
    assert pickle.loads(pickle.dumps(slate)).to_dict() == slate.to_dict()
