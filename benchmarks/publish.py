"""Writing a benchmark's tables into the docs, and its charts into docs/images."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bnads.core.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parent.parent


def publish(page: str | Path, name: str, markdown: str) -> None:
    """Print `markdown`, and put it between `<!-- begin NAME -->` and `<!-- end NAME -->`.

    `page` is relative to the repository, as in "docs/benchmarks.md".
    """
    print(f"\n{name}\n{markdown}", flush=True)
    path = ROOT / page
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    between = re.compile(f"{re.escape(begin)}.*?{re.escape(end)}", re.DOTALL)
    block = f"{begin}\n\n{markdown.strip()}\n\n{end}"
    text, found = between.subn(lambda _: block, path.read_text(encoding="utf-8"))
    if found != 1:
        raise ValueError(f"{page} must hold {begin} and {end} exactly once.")
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def markdown_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1
) -> str:
    """A table with its first `left` columns to the left, and the rest, numbers, to the right."""
    rule = ["---" if index < left else "---:" for index in range(len(header))]
    lines = ([str(cell).replace("|", r"\|") for cell in line] for line in (header, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def save_chart(figure: Figure, name: str) -> Path:
    """Save a figure as docs/images/NAME.png."""
    path = (ROOT / "docs" / "images" / name).with_suffix(".png")
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130, bbox_inches="tight", facecolor="white")
    return path


def hardware() -> str:
    """The processor, cores and Python of this run, for the line under a table of timings."""
    about = Path("/proc/cpuinfo")
    text = about.read_text(encoding="utf-8") if about.exists() else ""
    named = re.search(r"model name\s*:\s*(.+)", text)
    processor = named[1] if named else platform.machine()
    software = f"{platform.system()}, Python {platform.python_version()}"
    return f"{processor}, {os.cpu_count()} cores, {software}"
