"""The demo: a credit-card site's log, simulated, fitted, queried, drawn and reported on."""

import hashlib
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bnads.core.errors import OutputError
from bnads.core.files import PathLike, replacing
from bnads.core.progress import Progress, quiet
from bnads.core.text import text_table
from bnads.model import fit
from bnads.simulation import cards
from bnads.simulation.files import write_files
from bnads.views.entropy import Steps
from bnads.views.figures import save
from bnads.views.network import network_diagram
from bnads.views.painting import figure_of
from bnads.views.reporting import report
from bnads.views.wheel import entropy_diagram

REQUESTS = 20_000  # in the log, and again in the later one
STUDENT = {"age": 21, "income": 18_000, "credit": "fair"}
EXECUTIVE = {"age": 52, "income": 150_000, "credit": "excellent"}
_RESULTS = {
    "report.html": "the report; open it in a browser",
    "network.png": "what drives the gold card",
    "entropy.png": "how the second visitor's slate was chosen",
    "model.bnads": "the model",
}
_FILES = (*_RESULTS, "log.csv", "later.csv", "ads.csv", "visitors.csv")
_MANIFEST = ".bnads-demo.sha256"


def run_demo(out: PathLike, progress: Progress = quiet) -> str:
    """Write the demo's files into the folder `out`, and tell its story."""
    folder = Path(out)
    with _claimed(folder):
        progress("simulating a credit-card site")
        write_files(cards(), folder, REQUESTS, later=REQUESTS, force=True)
        model = fit(folder / "log.csv", folder / "ads.csv", progress=progress)
        model.save(folder / "model.bnads")
        progress("choosing slates and drawing them")
        steps = Steps(model, model.planner(), EXECUTIVE)
        save(figure_of(network_diagram(model, "gold")), folder / "network.png")
        save(figure_of(entropy_diagram(steps)), folder / "entropy.png")
        written = report(model, folder / "later.csv", progress=progress)
        written.save(folder / "report.html")
    totals = ", ".join(f"{count:,.0f} {stage}" for stage, count in model.totals.items())
    files = [[str(folder / name), words] for name, words in _RESULTS.items()]
    saved = shlex.quote(str(folder / "model.bnads"))
    return "\n\n".join([
        f"A simulated site showed {len(model.catalog)} credit cards in {REQUESTS:,} requests. "
        f"bnads learned a network for each\nfrom the log: {totals}.",
        f"For a student:\n{model.slate(STUDENT)}",
        f"For an executive:\n{steps.slate}",
        f"On {REQUESTS:,} later requests that it has not seen:\n{written}",
        text_table(["Written", ""], files, left=2),
        f"Try next:\n  bnads slate {saved} --given credit=poor --explain\n"
        f"  bnads show {saved} --ad gold\n"
        f"  bnads serve {saved}    # then open the explorer in a browser",
    ])  # fmt: skip


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Refuse to replace any file but an earlier demo's, unchanged; then note which are ours."""
    manifest = folder / _MANIFEST
    try:
        ours = manifest.read_bytes().splitlines() if manifest.exists() else []
        foreign = [name for name, line in _checksums(folder).items() if line not in ours]
    except OSError as error:
        raise OutputError(f"Cannot use {error.filename}: {error.strerror}.") from error
    if foreign:
        raise OutputError(
            f"{folder / foreign[0]} is not the demo's, or has been changed since, so it is left "
            "alone. Give another folder with --out."
        )
    try:
        yield
    finally:
        if written := _checksums(folder):
            with replacing(manifest) as scratch:
                scratch.write_bytes(b"\n".join([*written.values(), b""]))


def _checksums(folder: Path) -> dict[str, bytes]:
    """A line of the manifest for each of the demo's files that exists."""
    return {
        name: f"{hashlib.sha256((folder / name).read_bytes()).hexdigest()}  {name}".encode()
        for name in _FILES
        if (folder / name).exists()
    }
