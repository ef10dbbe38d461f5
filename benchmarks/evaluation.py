"""Off-policy evaluation against simulated truth, on Open Bandit and Coat, and against the clock."""

import tempfile
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

import bnads
from benchmarks.clock import duration, race, times
from benchmarks.evaluation_sites import Run, site_runs
from benchmarks.publish import hardware, markdown_table, publish
from bnads.evaluation.estimators import DEFAULT, ESTIMATORS
from bnads.simulation import KINDS, Marketplace, marketplace, site

PAGE = "docs/evaluation.md"
REQUESTS = 20_000
SEEDS = (100, 101)  # of marketplaces; the estimators were designed on others
LOGS = 20  # of each marketplace
CROSS_FITTED_LOGS = 6
SITE_SEEDS, SITE_REQUESTS, SITE_LOGS = (100, 101, 102), 10_000, 8


class Case:
    """One marketplace, a model fitted on a log of it, and the ways to evaluate on further logs."""

    def __init__(self, market: Marketplace) -> None:
        self.market, self.visitors = market, market.visitors(50_000)
        self.model = bnads.fit(market.log(REQUESTS), ads=market.ads)

    def later(self, drop: Sequence[str] = (), model=None, **ranker: float) -> Iterator[Run]:
        model = model or self.model
        truth, logged = self._value(model), self._logged(**ranker)
        for seed in range(1, LOGS + 1):
            log = self.market.log(REQUESTS, seed=seed, **ranker).drop(drop)
            yield bnads.evaluate(model, log), truth, logged

    def wrong_model(self) -> Iterator[Run]:
        """The model was fitted on a log in which each ad went by its neighbour's name."""
        names = self.market.catalog.names
        log = self.market.log(REQUESTS).with_columns(pl.col("ad").replace(names, np.roll(names, 1)))
        return self.later(model=bnads.fit(log, ads=self.market.ads))

    def same_log(self) -> Iterator[Run]:
        logged = self._logged()
        for seed in range(1, CROSS_FITTED_LOGS + 1):
            log = self.market.log(REQUESTS, seed=seed)
            model = bnads.fit(log, ads=self.market.ads)
            yield bnads.evaluate(model, log), self._value(model), logged

    def _value(self, model: bnads.Model) -> float:
        return self.market.value(self.visitors, model.planner().slates(self.visitors).ads).mean()

    def _logged(self, **ranker: float) -> float:
        log = self.market.log(50_000, seed=LOGS + 1, **ranker).sort("request", "position")
        request = log["request"].rle_id().to_numpy()
        slates = np.full((request.max() + 1, max(self.market.sizes)), -1)
        slates[request, log["position"] - 1] = [self.market.catalog.index(a) for a in log["ad"]]
        return self.market.value(log.filter(position=1), slates).mean()


SCENARIOS: dict[str, Callable[[Case], Iterator[Run]]] = {
    "Logged propensities": Case.later,
    "Estimated propensities": lambda case: case.later(drop=["propensity"]),
    "Extreme weights": lambda case: case.later(knowledge=0.2, explore=0.005),
    "Wrong model": Case.wrong_model,
    "Cross-fitted": Case.same_log,
}


def summary(scenario: str, runs: list[Run]) -> Iterator[list[str]]:
    """A row an estimator: bias, root mean squared error, and how often its intervals held."""
    table = pl.concat(
        pl.from_pandas(result.table).with_columns(truth=truth, true_lift=truth / logged - 1)
        for result, truth, logged in runs
    )
    error = pl.col("value") / pl.col("truth") - 1
    measures = table.group_by("estimator", maintain_order=True).agg(
        bias=error.mean(),
        error=error.pow(2).mean().sqrt(),
        coverage=pl.col("truth").is_between("low", "high").mean(),
        lift=pl.col("true_lift").is_between("lift_low", "lift_high").mean(),
    )
    refused = sum(result.refusal is not None for result, _, _ in runs)
    labels = [f"{scenario}: {len(runs)} logs, {refused} refused", *[""] * len(ESTIMATORS)]
    for label, (name, bias, rmse, coverage, lift) in zip(labels, measures.rows(), strict=False):
        name = f"**{name}**" if name == DEFAULT else name
        yield [label, name, f"{bias:+.1%}", f"{rmse:.0%}", f"{coverage:.0%}", f"{lift:.0%}"]


def simulated() -> str:
    cases = [Case(marketplace(kind, seed=seed)) for kind in KINDS for seed in SEEDS]
    rows = [
        row
        for name, runs in SCENARIOS.items()
        for row in summary(name, [run for case in cases for run in runs(case)])
    ]
    header = ["Scenario", "Estimator", "Bias", "Error", "Value held", "Lift held"]
    return markdown_table(header, rows, left=2)


def sites() -> str:
    runs: dict[str, list[Run]] = defaultdict(list)
    for seed, signals in product(SITE_SEEDS, (True, False)):
        made = site(seed, signals=signals, pages=True)
        model = bnads.fit(made.log(REQUESTS), ads=made.ads)
        for log_seed in range(1, SITE_LOGS + 1):
            for name, run in site_runs(made, model, SITE_REQUESTS, log_seed):
                runs[name].append(run)
    rows = []
    for name, found in runs.items():
        first, *others = summary(name, found)
        rows.append([first[0], *others[-1][2:]])
    return markdown_table(["Scenario", "Bias", "Error", "Value held", "Lift held"], rows)


def open_bandit(folder: Path) -> str:
    """The uniform policy's click rate, from the log of Thompson sampling."""
    columns = {"ad": "item_id", "propensity": "propensity_score", "time": "timestamp"}
    features = [f"user_feature_{index}" for index in range(4)]
    model = bnads.fit(folder / "thompson.csv", columns=columns, features=features)
    result = bnads.evaluate(model, folder / "thompson.csv", policy="uniform")
    truth = pl.read_csv(folder / "random.csv")["click"].mean()
    rows = [[row.estimator, f"{row.per_impression:.8f}"] for row in result.estimates]
    rows += [
        ["The uniform policy's own log", f"{truth:.4f}"],
        ["Effective sample size", f"{result.effective_sample_size:.1f}"],
    ]
    return markdown_table(["Estimator", "Click rate"], rows)


def coat_log(folder: Path) -> pl.DataFrame:
    """The ratings that users chose to give, as impressions. A click is a rating of 4 or 5."""
    ratings, chances = (np.loadtxt(folder / f"{name}.ascii") for name in ("train", "propensities"))
    user, coat = np.nonzero(ratings)
    return pl.DataFrame(
        {
            "ad": coat,
            "click": ratings[user, coat] >= 4,
            "propensity": (chances / chances.sum(axis=1, keepdims=True))[user, coat],
        }
    )


def coat(folder: Path) -> str:
    """The share of random coats that users like, from the coats that they chose to rate."""
    log, random = coat_log(folder), np.loadtxt(folder / "test.ascii")
    truth = np.mean(random[random > 0] >= 4)
    result = bnads.evaluate(bnads.fit(log), log, policy="uniform")
    estimates = {"naive": result.logged} | {row.estimator: row.value for row in result.estimates}
    rows = [[name, f"{value:.3f}", f"{value - truth:+.3f}"] for name, value in estimates.items()]
    rows.append(["The randomised test set", f"{truth:.3f}", ""])
    return markdown_table(["Estimator", "Share liked", "Error"], rows)


def speed() -> str:
    market = marketplace("dense", seed=SEEDS[0])
    with tempfile.TemporaryDirectory() as folder:
        first, later, bare = (Path(folder, f"{name}.csv") for name in ("first", "later", "bare"))
        market.log(286_000).write_csv(first)
        log = market.log(286_000, seed=1)
        log.write_csv(later)
        log.drop("propensity").write_csv(bare)
        model = bnads.fit(first, ads=market.ads)
        runners = {
            "`fit`": lambda _: bnads.fit(first, ads=market.ads),
            "`evaluate`": lambda _: bnads.evaluate(model, later),
            "with propensities estimated": lambda _: bnads.evaluate(model, bare),
            "on the fitted rows, cross-fitted": lambda _: bnads.evaluate(model, first),
        }
        best = race(runners, laps=2)
    rows = [[name, duration(took), times(took / best["`fit`"])] for name, took in best.items()]
    header = [f"A CSV of {log.height:,} rows", "Time", "Over `fit`"]
    return f"{markdown_table(header, rows)}\n\n{hardware()}."


def main(argv: Sequence[str] | None = None) -> None:
    """Publish the tables. A public data set is measured only if its folder is given."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--open-bandit", type=Path, help="folder with random.csv and thompson.csv")
    parser.add_argument("--coat", type=Path, help="folder with Coat's .ascii files")
    parser.add_argument("--only", choices=["simulated", "sites", "speed", "public"])
    given = parser.parse_args(argv)
    if given.only in (None, "simulated"):
        publish(PAGE, "simulated", simulated())
    if given.only in (None, "sites"):
        publish(PAGE, "sites", sites())
    if given.only in (None, "speed"):
        publish(PAGE, "speed", speed())
    if given.open_bandit:
        publish(PAGE, "open-bandit", open_bandit(given.open_bandit))
    if given.coat:
        publish(PAGE, "coat", coat(given.coat))


if __name__ == "__main__":
    main()
