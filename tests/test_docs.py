"""Every `sh` and `python` block of the docs runs, and so does every example."""

import re
import runpy
import shlex
import shutil
from glob import glob
from pathlib import Path

import pytest
from matplotlib import pyplot

from bnads.cli.app import COMMANDS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def scratch(tmp_path, monkeypatch, sample_model_file):
    """A folder like a reader's checkout, in which `model.bnads` has been fitted."""
    for folder in ("data", "models"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(sample_model_file, tmp_path / "model.bnads")
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            yield [name for word in words for name in sorted(glob(word)) or [word]]  # noqa: PTH207


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_lead_somewhere(page, scratch, cli):
    text, names = page.read_text(encoding="utf-8"), {}
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
            continue
        for program, *arguments in commands(block):
            assert program == "bnads"
            ran = cli(*arguments)
            assert ran.code == 0, ran.err
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(script, scratch, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert "$" in capsys.readouterr().out


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help_gives_an_example(cli, command):
    assert f"Example: bnads {command}" in " ".join(cli(command, "--help").out.split())
