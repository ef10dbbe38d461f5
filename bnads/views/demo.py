"""The demo: a credit-card site's log, simulated, fitted, queried, drawn and reported on."""

import hashlib
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bnads.core.errors import OutputError
from bnads.core.files import PathLike, replacing
from bnads.core.progress import Progress, quiet
from bnads.core.signals import GivenSignals
from bnads.core.text import money, text_table
from bnads.model import Model, fit
from bnads.simulation import Site, site
from bnads.simulation.files import write_site_files
from bnads.views.entropy import Steps
from bnads.views.figures import save
from bnads.views.network import network_diagram
from bnads.views.painting import figure_of
from bnads.views.reporting import report
from bnads.views.wheel import entropy_diagram

REQUESTS = 20_000  # in the log, and again in the later one
STUDENT = {"page": "build-credit", "age": 21, "income": 18_000, "credit": "fair"}
EXECUTIVE = {"page": "home", "age": 52, "income": 150_000, "credit": "excellent"}
_SEED, _ADS = 2, 15
_JUDGED = 1000  # new requests on which slates are scored against the truth
_RESULTS = {
    "report.html": "the report; open it in a browser",
    "network.png": "what drives the gold card",
    "entropy.png": "how the last slate above was chosen",
    "model.bnads": "the model",
}
_TABLES = ("log.csv", "ads.csv", "later.csv", "later-offers.csv", "visitors.csv", "offers.csv")
_FILES = (*_RESULTS, *_TABLES)
_MANIFEST = ".bnads-demo.sha256"


def run_demo(out: PathLike, progress: Progress = quiet) -> str:
    """Write the demo's files into the folder `out`, and tell its story."""
    folder, made = Path(out), site(_SEED, ads=_ADS, signals=True, pages=True)
    with _claimed(folder):
        progress("simulating a credit-card site")
        write_site_files(made, folder, REQUESTS, later=REQUESTS, force=True)
        model = fit(folder / "log.csv", folder / "ads.csv", progress=progress)
        model.save(folder / "model.bnads")
        progress("choosing slates and drawing them")
        steps = Steps(model, model.planner(), EXECUTIVE, signals=preapproved(model, "platinum"))
        save(figure_of(network_diagram(model, "gold")), folder / "network.png")
        save(figure_of(entropy_diagram(steps)), folder / "entropy.png")
        offers = folder / "later-offers.csv"
        written = report(model, folder / "later.csv", candidates=offers, progress=progress)
        written.save(folder / "report.html")
    totals = ", ".join(f"{count:,.0f} {stage}" for stage, count in model.totals.items())
    files = [[str(folder / name), words] for name, words in _RESULTS.items()]
    saved = shlex.quote(str(folder / "model.bnads"))
    student = model.slate(STUDENT, signals=preapproved(model, "secured"))
    executive = model.slate(EXECUTIVE, signals=preapproved(model))
    return "\n\n".join([
        f"A simulated site showed {_ADS} credit cards on {len(made.sizes)} pages, in {REQUESTS:,} "
        "requests. Each offer had a\npre-approval flag and a personal rate. bnads learned a "
        f"network for each card from the log:\n{totals}.",
        f"For a student on the build-credit page, pre-approved for secured:\n{student}",
        f"For an executive on the home page, pre-approved for nothing:\n{executive}",
        f"For the same executive, pre-approved for platinum:\n{steps.slate}",
        f"On {REQUESTS:,} later requests that it has not seen:\n{written}",
        _against_truth(model, made),
        text_table(["Written", ""], files, left=2),
        "Try next:\n"
        f"  bnads slate {saved} --given page=travel --signal hotel:preapproved=1 --explain\n"
        f"  bnads show {saved} --ad gold\n"
        f"  bnads serve {saved}    # then open the explorer in a browser",
    ])  # fmt: skip


def preapproved(model: Model, *ads: str) -> GivenSignals:
    """The signals of a visitor who is pre-approved for these cards and no others."""
    return {ad: {"preapproved": int(ad in ads)} for ad in model.catalog.names}


def _against_truth(model: Model, made: Site) -> str:
    requests = made.requests(_JUDGED)
    slates = model.slates(requests.visitors, candidates=requests.offers)
    forecast, earned = slates["total"].mean(), made.value(requests, slates).mean()
    return (
        f"The simulator knows the truth. On {_JUDGED:,} new requests, bnads forecasts "
        f"{money(forecast)} each for its slates.\nThey earn {money(earned)}, which is "
        f"{1 - made.regret(requests, slates):.0%} of the most that any slates could."
    )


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
