"""`bnads demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bnads.cli.console import showing_progress

Folder = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder to write to.")]


def demo(out: Folder = Path("demo")) -> None:
    """Simulate a credit-card site, fit it, choose slates, and draw and report on them.

    Example: bnads demo --out demo
    """
    with showing_progress() as progress:
        from bnads.views.demo import run_demo

        story = run_demo(out, progress)
    print(story)
