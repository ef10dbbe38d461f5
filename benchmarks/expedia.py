"""Real hotel searches: held-out log loss beside the peers, the time of a fit, and one ranking."""

import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import bnads
from benchmarks.clock import duration, seconds
from benchmarks.peers.hotels import HOTEL_PEERS, REQUEST, STAGES, inputs
from benchmarks.peers.rows import summed_log_loss
from benchmarks.peers.store import stored
from benchmarks.publish import hardware, markdown_table, publish
from bnads.core.arrays import Floats, Ints
from bnads.evaluation.accuracy import stage_fits
from bnads.evaluation.candidates import Candidates
from bnads.evaluation.impressions import Impressions
from bnads.evaluation.result import StageFit
from bnads.evaluation.scoring import Part, Target, score
from bnads.logs import LogOptions, read_rows

PAGE = "docs/sites.md"
FILES = ("train_df.csv", "eval_df.csv", "test_df.csv")
FOLDS = 5
BATCHES = 20  # of searches, each within one fold; standard errors are taken over them
_READING = {"columns": {"ad": "prop_id", "request": REQUEST}, "stages": STAGES}
_RANKED_BY = {"price_usd": "Price", "prop_starrating": "Stars", "prop_review_score": "Reviews"}
_TOP = 5  # hotels of the ranking that are printed
_STAGE_NAMES = ("Click", "Booking, given a click")


def batches(requests: Ints) -> Ints:
    """Each row's batch. A search stays whole, and batch b is in fold b % FOLDS."""
    search = np.unique(requests, return_inverse=True)[1]
    return np.random.default_rng(0).permutation(search.max() + 1)[search] % BATCHES


def trials(searches: pl.DataFrame) -> Floats:
    """Whether each row is scored at each stage, [stage, row]."""
    return np.array([np.ones(searches.height), searches[STAGES[0]].to_numpy()])


def peer_losses(peer: str, searches: pl.DataFrame, batch: Ints) -> Floats:
    """Summed held-out log loss, [stage, batch]."""
    columns, losses = inputs(searches), np.zeros((len(STAGES), BATCHES))
    for stage, scored in enumerate(trials(searches) > 0):
        yes = searches[STAGES[stage]].to_numpy()
        for fold in range(FOLDS):
            chance = HOTEL_PEERS[peer](columns, scored & (batch % FOLDS != fold), yes)
            for held_out in range(fold, BATCHES, FOLDS):
                rows = scored & (batch == held_out)
                losses[stage, held_out] = summed_log_loss(chance[rows], 1, yes[rows])
    return losses


def fold_models(text: pl.DataFrame, batch: Ints, path: Path) -> list["bnads.Model"]:
    """bnads fitted on the original cells without each fold, then given a catalog of all hotels."""
    hotels = text.select(ad=pl.col("prop_id").unique().sort(), bid=1, pays_on=pl.lit(STAGES[-1]))
    models = []
    for fold in range(FOLDS):
        text.filter(batch % FOLDS != fold).write_csv(path)
        models.append(bnads.fit(path, **_READING).with_ads(hotels))
    return models


def held_out_fits(model: "bnads.Model", path: Path) -> tuple[StageFit, ...]:
    """`bnads.evaluate(model, path).stages`, without the far slower choice of new slates."""
    log = Impressions(read_rows(path, LogOptions(), layout=model.history.layout), model.catalog)
    everything = Part(np.arange(len(log.ad)), model, model.forecaster)
    shown = Candidates.shown(log, model.forecaster.signals)
    return stage_fits(log, score(log, [everything], Target(slate=(0,)), shown).reach)


def own_losses(
    models: Sequence["bnads.Model"], text: pl.DataFrame, batch: Ints, counts: Floats, path: Path
) -> Floats:
    """`peer_losses` for the `fold_models`."""
    losses = np.zeros(counts.shape)
    for held_out in range(BATCHES):
        text.filter(batch == held_out).write_csv(path)
        fits = held_out_fits(models[held_out % FOLDS], path)
        if [fit.trials for fit in fits] != counts[:, held_out].tolist():
            raise RuntimeError("bnads and the peers were not scored on the same rows.")
        losses[:, held_out] = [fit.log_loss * fit.trials for fit in fits]
    return losses


def ranking(model: "bnads.Model", search: pl.DataFrame) -> str:
    """The top of one search's hotels, ranked for bookings from their prices and ratings."""
    given = {feature.name: search[0, feature.name] for feature in model.features}
    signals = search.select("prop_id", *_RANKED_BY).rows_by_key("prop_id", named=True, unique=True)
    policy = bnads.Policy(min_ads=len(signals), max_ads=len(signals))
    slate = model.slate(given, candidates=list(signals), signals=signals, policy=policy)
    rows = [
        [rank, *signals[row["ad"]].values(), *(f"{row[stage]:.1%}" for stage in STAGES)]
        for rank, row in enumerate(slate.rows, start=1)
    ]
    header = ["Rank", *_RANKED_BY.values(), "Click", "Booking"]
    return markdown_table(header, [*rows[:_TOP], ["…", *[""] * (len(header) - 1)], rows[-1]])


def timing(paths: Sequence[Path], out: Path) -> str:
    """The time of a fit in this process, and of the whole command."""
    columns = [f"--column={role}={name}" for role, name in _READING["columns"].items()]
    options = [*columns, f"--stages={','.join(STAGES)}", "-o", out]
    command = [sys.executable, "-m", "bnads", "fit", *paths, *options]
    whole = seconds(partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL))
    inside = seconds(partial(bnads.fit, paths, **_READING))
    return (
        f"Fitting all the searches takes {duration(inside)}, or {duration(whole)} as a command "
        f"with its start-up ({hardware()})."
    )


def mean_and_error(sums: Floats, counts: Floats) -> tuple[float, float]:
    """The mean per row of sums by batch, and its standard error by the delta method."""
    mean = sums.sum() / counts.sum()
    return mean, np.std(sums - mean * counts, ddof=1) * np.sqrt(len(sums)) / counts.sum()


def table(losses: dict[str, Floats], counts: Floats) -> str:
    """Each model's log loss at each stage, and how far it is above the last model's."""
    *_, last = losses
    lines = []
    for name, own in losses.items():
        cells = [name]
        for sums, reference, count in zip(own, losses[last], counts, strict=True):
            excess = "{:+.4f} ± {:.4f}".format(*mean_and_error(sums - reference, count))
            cells += [f"{sums.sum() / count.sum():.4f}", "" if name == last else excess]
        lines.append(cells)
    header = [cell for stage in _STAGE_NAMES for cell in (stage, f"Above {last}")]
    return markdown_table(["Model", *header], lines)


def main(argv: Sequence[str] | None = None) -> None:
    """Publish the table, the time and the ranking."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"holds {', '.join(FILES)}")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the peers' results")
    parser.add_argument("--peers-only", action="store_true", help="only fill the cache")
    parser.add_argument("--print", action="store_true", help="print the losses; publish nothing")
    options = parser.parse_args(argv)
    paths = [options.folder / name for name in FILES]
    if missing := [path for path in paths if not path.is_file()]:
        parser.error(f"{missing[0]} is missing. {PAGE} says where to get it.")
    text = pl.concat(pl.read_csv(path, infer_schema=False) for path in paths)
    searches = text.with_columns(pl.exclude("date_time").cast(pl.Float64))
    batch = batches(searches[REQUEST].to_numpy())
    counts = np.array([np.bincount(batch, scored, BATCHES) for scored in trials(searches)])

    told = {"modules": ["hotels"], "tables": [searches, pl.DataFrame(batch)]}
    losses = {
        peer: stored(
            partial(peer_losses, peer, searches, batch),
            options.cache,
            settings=(peer, FOLDS),
            **told,
        )
        for peer in HOTEL_PEERS
    }
    if options.peers_only:
        print(table(losses, counts))
        return
    with TemporaryDirectory() as folder:
        scratch = Path(folder, "searches.csv")
        models = fold_models(text, batch, scratch)
        losses["bnads"] = own_losses(models, text, batch, counts, scratch)
        if options.print:
            print(table(losses, counts))
            return
        taken = timing(paths, Path(folder, "model.bnads"))
    publish(PAGE, "expedia", f"{table(losses, counts)}\n\n{taken}")
    search = text.filter(batch == 0).filter(pl.col(REQUEST) == pl.first(REQUEST))
    publish(PAGE, "expedia-ranking", ranking(models[0], search))


if __name__ == "__main__":
    main()
