"""Benchmarks write their own figures into the docs."""

import re

import polars as pl
import pytest

from benchmarks.publish import ROOT, markdown_table, publish
from benchmarks.regret import MODELS, summary


def test_publishing_replaces_only_its_own_block(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("a\n<!-- begin x -->\nold\n<!-- end x -->\nb", encoding="utf-8")
    for _ in range(2):
        publish(page, "x", markdown_table(["name", "n"], [["p|q", r"\1"]]))
    table = "| name | n |\n| --- | ---: |\n| p\\|q | \\1 |"
    assert (
        page.read_text(encoding="utf-8") == f"a\n<!-- begin x -->\n\n{table}\n\n<!-- end x -->\nb"
    )
    with pytest.raises(ValueError, match="begin y"):
        publish(page, "y", "lost")


def test_a_summary_compares_bnads_with_the_peer_of_the_best_mean():
    runs = [[0.3, 0.3, 0.05, 0.1, 0.12], [0.3, 0.3, 0.35, 0.1, 0.04]]
    cells = summary(pl.DataFrame(runs, schema=MODELS, orient="row"))
    assert cells == ["30.0%", "30.0%", "20.0%", "10.0%", "**8.0%**", "0.80", "1 of 2"]


@pytest.mark.parametrize("page", ["benchmarks.md", "simulation.md"])
def test_no_table_is_left_empty(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    assert not re.findall(r"<!-- begin (\S+) -->\s*<!-- end", text)
