"""Speed of deciding and of fitting, beside Vowpal Wabbit, LightGBM, pyAgrum and pgmpy."""

from argparse import ArgumentParser
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import bnads
from benchmarks.clock import duration, race, seconds, times
from benchmarks.peers import engines, networks
from benchmarks.publish import hardware, markdown_table, publish
from benchmarks.regret import PAGE
from benchmarks.trials import FIRST_PUBLISHED_SEED, Trial

USUAL = Trial(20_000, seed=FIRST_PUBLISHED_SEED)
TEXT, PARSED = "Vowpal Wabbit CCB, request as text", "Vowpal Wabbit CCB, ads parsed once"
_TABLE_VISITORS = 100_000
_CSV_ROWS = 1_000_000
_LAPS = 7
_VISITORS_A_LAP = {"LightGBM": 30, "pyAgrum": 20, "pgmpy": 5}  # the slow ones; 400 for the rest

Deciders = Mapping[str, Callable[[dict[str, str]], object]]


def decision_times(deciders: Deciders, visitors: pl.DataFrame) -> dict[str, float]:
    """Seconds a decision. No visitor comes twice, so no cache of answers can help."""
    distinct = visitors.unique(maintain_order=True).to_dicts()
    counts = {
        name: min(_VISITORS_A_LAP.get(name, 400), len(distinct) // _LAPS) for name in deciders
    }

    def run(name: str, lap: int) -> None:
        decide = deciders[name]
        for visitor in distinct[lap * counts[name] : (lap + 1) * counts[name]]:
            decide(visitor)

    laps = race({name: partial(run, name) for name in deciders}, _LAPS)
    return {name: lap / counts[name] for name, lap in laps.items()}


def quick_deciders(trial: Trial) -> Deciders:
    """bnads, and Vowpal Wabbit used in two ways."""
    return {
        "bnads": trial.model().slate,
        TEXT: engines.vowpal_wabbit(trial.task(), parse_once=False),
        PARSED: engines.vowpal_wabbit(trial.task(), parse_once=True),
    }


def fitting(folder: Path) -> tuple[str, Deciders]:
    """The table of times to fit a CSV file, and the networks that pyAgrum and pgmpy learned."""
    task, market, path = USUAL.task(), USUAL.market, folder / "log.csv"
    market.log(int(_CSV_ROWS / 3.4)).head(_CSV_ROWS).write_csv(path)
    deciders = {}

    def learn(name: str, fit: networks.Fit, _lap: int) -> None:
        deciders[name] = networks.learn(fit, path, task)

    USUAL.model()  # Imports and compilation are warm, pgmpy's import included.
    runners = {
        "bnads": lambda _lap: bnads.fit(path, ads=market.ads),
        "pyAgrum": partial(learn, "pyAgrum", networks.fit_pyagrum),
    }
    taken = race(runners, 2) | race({"pgmpy": partial(learn, "pgmpy", networks.fit_pgmpy)}, 1)
    rows = [[name, duration(t), _ratio(name, t, taken["bnads"])] for name, t in taken.items()]
    return markdown_table(["Library", "Fitting 1M rows", "bnads is faster by"], rows), deciders


def deciding(others: Deciders) -> str:
    """The table of times for one visitor and for a table of them."""
    visitors = USUAL.market.visitors(_TABLE_VISITORS)
    deciders = {**quick_deciders(USUAL), "LightGBM": engines.lightgbm(USUAL.task()), **others}
    one = decision_times(deciders, visitors)
    frame = visitors.to_pandas()
    batch = race({"bnads": lambda _lap: USUAL.model().slates(frame)}, 5)["bnads"]
    distinct = visitors.n_unique()
    rows = []
    for name, each in one.items():
        table = batch if name == "bnads" else each * _TABLE_VISITORS
        single = [name, duration(each), _ratio(name, each, one["bnads"])]
        ratios = [_ratio(name, table, batch), _ratio(name, each * distinct, batch)]
        rows.append([*single, duration(table), *ratios])
    header = ["Library", "One decision", "bnads is faster by", f"{_TABLE_VISITORS:,} visitors"]
    header += ["bnads is faster by", f"If the peer does only the {distinct:,} distinct ones"]
    return markdown_table(header, rows)


def variations() -> str:
    """The table of decision times for other sizes of marketplace, and with less evidence."""
    seed = FIRST_PUBLISHED_SEED
    rows = []
    for label, trial, known in (
        ("500 ads, 10 slots", Trial(20_000, seed=seed, ads=500, slots=(10, 10)), 8),
        ("25 features", Trial(20_000, seed=seed, features=25), 25),
        ("6 of 8 features given", USUAL, 6),
        ("3 of 8 features given", USUAL, 3),
    ):
        visitors = trial.market.visitors(10_000)
        rows.append((label, decision_times(quick_deciders(trial), visitors[:, :known])))
    deciders = quick_deciders(USUAL)
    first = {name: seconds(partial(decide, {})) for name, decide in deciders.items()}
    again = race({name: lambda _lap, ask=ask: ask({}) for name, ask in deciders.items()}, 200)
    rows += [("No feature given, the first time", first), ("No feature given, again", again)]
    return markdown_table(
        ["What differs", *deciders],
        ([label, *map(duration, taken.values())] for label, taken in rows),
    )


def _ratio(name: str, peer: float, ours: float) -> str:
    return "" if name == "bnads" else times(peer / ours)


def main(argv: Sequence[str] | None = None) -> None:
    """Publish the three tables."""
    ArgumentParser(description=__doc__).parse_args(argv)
    with TemporaryDirectory() as folder:
        fits, learned = fitting(Path(folder))
    publish(PAGE, "speed-deciding", f"{deciding(learned)}\n\nMeasured on {hardware()}.")
    publish(PAGE, "speed-variations", variations())
    publish(PAGE, "speed-fitting", fits)


if __name__ == "__main__":
    main()
