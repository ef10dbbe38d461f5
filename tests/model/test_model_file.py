"""Saving and loading: whole, atomic, and clear about damage."""

import json
import signal
import subprocess
import sys
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bnads


def rewritten(source, target, **changes):
    """A copy of a model file with some members, named without `.json`, changed."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            change = changes.get(name.removesuffix(".json"))
            new.writestr(
                name, json.dumps(change(json.loads(old.read(name)))) if change else old.read(name)
            )
    return target


def test_a_loaded_model_answers_and_saves_as_the_fitted_one(
    sample_model, sample_model_file, tmp_path
):
    loaded = bnads.load(sample_model_file)
    assert loaded.slate({"age": 30}).to_dict() == sample_model.slate({"age": 30}).to_dict()
    assert "history" not in vars(loaded)
    loaded.save(tmp_path / "again.bnads")
    assert (tmp_path / "again.bnads").read_bytes() == sample_model_file.read_bytes()


def test_the_first_released_format_opens_with_the_same_answers(root):
    model = bnads.load(root / "tests/model/format-1.bnads")
    answers = json.loads((root / "tests/model/format-1.json").read_text(encoding="utf-8"))
    for answer in answers["slates"]:
        slate = model.slate(answer["given"], optimizer="exact")
        assert list(slate.ads) == answer["ads"]
        assert slate.total == pytest.approx(answer["total"], rel=1e-9)
        assert slate.interval == pytest.approx(answer["interval"], rel=0.05)
    assert model.totals == answers["totals"]
    assert model.history.cells["impressions"].sum() == answers["totals"]["impressions"]
    assert model.update(root / "data/later.csv").totals["click"] > answers["totals"]["click"]


def test_counts_come_from_the_file_that_was_loaded_even_once_it_is_gone(sample_model, tmp_path):
    sample_model.save(tmp_path / "m.bnads")
    loaded = bnads.load(tmp_path / "m.bnads")
    (tmp_path / "m.bnads").unlink()
    assert loaded.history.cells.equals(sample_model.history.cells)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "not a bnads model"),
        (lambda data: b"ad,click\n", "not a bnads model"),
        (lambda data: data[: len(data) // 2], "damaged or cut off"),
        (lambda data: data[:3000] + b"x" * 50 + data[3050:], "damaged or cut off"),
    ],
)
def test_a_damaged_file_exits_2_with_the_cause(cli, sample_model_file, tmp_path, damage, cause):
    (tmp_path / "bad.bnads").write_bytes(damage(sample_model_file.read_bytes()))
    ran = cli("slate", tmp_path / "bad.bnads")
    assert ran.code == 2
    assert cause in ran.err


def test_a_newer_format_and_arrays_that_do_not_fit_are_refused(sample_model_file, tmp_path):
    newer = rewritten(sample_model_file, tmp_path / "a", header=lambda h: h | {"version": 3})
    with pytest.raises(bnads.ModelFileError, match="newer format"):
        bnads.load(newer)

    def one_more_label(content):
        content["parameters"]["features"][0]["labels"].append("extra")
        return content

    with pytest.raises(bnads.ModelFileError, match="do not fit"):
        bnads.load(rewritten(sample_model_file, tmp_path / "b", content=one_more_label))


def test_a_file_past_the_size_limit_is_refused(sample_model_file, monkeypatch):
    monkeypatch.setattr("bnads.network.archive.MAX_MODEL_BYTES", 1000)
    with pytest.raises(bnads.LimitError, match="past the limit of 1,000"):
        bnads.load(sample_model_file)


@settings(max_examples=150)
@given(st.data())
def test_any_corruption_gives_the_same_model_or_an_error(sample_model, sample_model_file, data):
    content = bytearray(sample_model_file.read_bytes())
    places = st.integers(0, len(content) - 1) | st.integers(len(content) - 3000, len(content) - 1)
    for place in data.draw(st.lists(places, min_size=1, max_size=3)):
        content[place] = data.draw(st.integers(0, 255))
    path = sample_model_file.with_name("corrupt.bnads")
    path.write_bytes(content)
    with suppress(bnads.BnadsError):
        loaded = bnads.load(path)
        assert loaded.version == sample_model.version
        assert loaded.history.cells.equals(sample_model.history.cells)


def test_a_write_killed_midway_leaves_the_old_file_whole(sample_model_file, tmp_path):
    target = tmp_path / "m.bnads"
    target.write_bytes(b"the old model")
    script = """if True:
        import os, signal, sys, zipfile, bnads
        write = zipfile.ZipFile.writestr
        def dying(archive, name, data):
            write(archive, name, data)
            if len(archive.namelist()) == 9:
                os.kill(os.getpid(), signal.SIGKILL)
        zipfile.ZipFile.writestr = dying
        bnads.load(sys.argv[1]).save(sys.argv[2])
    """
    ran = subprocess.run([sys.executable, "-c", script, sample_model_file, target], check=False)
    assert ran.returncode == -signal.SIGKILL
    assert target.read_bytes() == b"the old model"


def test_a_failed_fit_replaces_neither_the_model_nor_the_log(cli, tmp_path):
    log, model = tmp_path / "log.csv", tmp_path / "m.bnads"
    log.write_text("position,click\n1,0\n", encoding="utf-8")
    model.write_bytes(b"the old model")
    assert cli("fit", log, "-o", model).code == 2
    assert "is an input" in cli("fit", tmp_path / "*.csv", "-o", log).err
    assert model.read_bytes() == b"the old model"
