"""`python -m benchmarks` knows every topic, and passes each its folders."""

from pathlib import Path

from benchmarks.__main__ import TOPICS, arguments_of
from benchmarks.publish import ROOT


def test_every_benchmark_is_a_topic():
    modules = (ROOT / "benchmarks").glob("[a-z]*.py")
    runnable = {path.stem for path in modules if "\ndef main(" in path.read_text(encoding="utf-8")}
    assert runnable == set(TOPICS)


def test_a_missing_folder_drops_an_option_and_skips_a_topic_that_needs_it():
    folders = {"cache": Path("kept"), "data": None}
    assert arguments_of("regret", folders) == ["--cache=kept"]
    assert arguments_of("evaluation", folders) == []
    assert arguments_of("real_data", folders) is None
