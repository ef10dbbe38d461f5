"""Regret over rounds in which a model serves its own slates and then learns from them."""

from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

import bnads
from benchmarks.peers.cache import peer_slates
from benchmarks.publish import markdown_table, publish
from benchmarks.regret import PAGE
from benchmarks.trials import Trial, published
from bnads.core.arrays import Ints
from bnads.simulation.market import DAYS, FIRST_DAY

ROUNDS = 3
REQUESTS = 20_000  # in the old ranker's log, and in each round
_USERS = 4_000  # new each round; each comes five times


def arrivals(trial: Trial, number: int) -> pl.DataFrame:
    """The users of one round."""
    return trial.market.visitors(_USERS, seed=number)


def served(trial: Trial, number: int, slates: Ints) -> pl.DataFrame:
    """The log of one round, given the slate of each of its requests."""
    start = FIRST_DAY + timedelta(DAYS * number)
    return trial.market.show(requests_of(trial, number), slates, seed=number, start=start)


def requests_of(trial: Trial, number: int) -> pl.DataFrame:
    """The visitor of each request of one round."""
    return arrivals(trial, number)[np.arange(REQUESTS) % _USERS]


def bnads_regrets(trial: Trial, policy: "bnads.Policy | None") -> Iterator[float]:
    """Regret after the first fit and after each update. `policy` decides only what is served."""
    model = trial.model()
    yield trial.regret(model.slates(trial.visitors))
    for number in range(1, ROUNDS + 1):
        slates = model.planner(policy).slates(requests_of(trial, number), seed=number)
        model = model.update(served(trial, number, slates.ads))
        yield trial.regret(model.slates(trial.visitors))


def peer_regrets(trial: Trial, peer: str, cache: Path | None) -> Iterator[float]:
    """The same for a peer, refitted on all its rows each round."""
    log, judged = trial.log.drop("propensity"), trial.visitors.drop("visitor")
    for number in range(1, ROUNDS + 2):
        last = number > ROUNDS
        visitors = judged if last else pl.concat([judged, arrivals(trial, number)])
        slates = peer_slates(peer, replace(trial.task(), log=log, visitors=visitors), cache)
        yield trial.regret(slates[: judged.height])
        if not last:
            chosen = slates[judged.height :][np.arange(REQUESTS) % _USERS]
            log = pl.concat([log, served(trial, number, chosen)])


def main(argv: Sequence[str] | None = None) -> None:
    """Publish the table, or with --seeds print it for those seeds."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the peers' results")
    parser.add_argument("--seeds", type=int, nargs="+", help="tune on these; publish nothing")
    options = parser.parse_args(argv)
    trials = list(Trial(REQUESTS).across(options.seeds or published(2)))
    exploring = bnads.Policy(thompson_share=0.15, random_share=0.05)
    runs = {
        "Logistic": lambda trial: peer_regrets(trial, "Logistic", options.cache),
        "bnads": lambda trial: bnads_regrets(trial, None),
        "bnads, exploring": lambda trial: bnads_regrets(trial, exploring),
    }
    rows = [
        [name, *(f"{mean:.1%}" for mean in np.mean([list(run(trial)) for trial in trials], axis=0))]
        for name, run in runs.items()
    ]
    header = ["Model", "The old ranker's log", *(f"Round {n}" for n in range(1, ROUNDS + 1))]
    if options.seeds:
        print(markdown_table(header, rows))
    else:
        publish(PAGE, "rounds", markdown_table(header, rows))


if __name__ == "__main__":
    main()
