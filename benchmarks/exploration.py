"""A closed loop with a good new ad that the model underrates: who finds it, and at what cost."""

from argparse import ArgumentParser
from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import polars as pl
from msgspec.structs import replace

import bnads
from benchmarks.publish import markdown_table, publish
from benchmarks.trials import Trial, published
from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import Catalog

POLICIES = {
    "No exploration": bnads.Policy(),
    "`random_share = 0.05`": bnads.Policy(random_share=0.05),
    "`thompson_share = 0.5`": bnads.Policy(thompson_share=0.5),
    "`thompson_share = 1`": bnads.Policy(thompson_share=1),
}
FIRST_LOG, ROUND, ROUNDS = 20_000, 10_000, 5  # requests, requests, rounds
_UNDERRATED = 0.02  # the share of slates that an ad is in, at most, when it is new


def _share(slates: Ints, ad: int) -> float:
    return float((slates == ad).any(axis=1).mean())


def hidden_gem(trial: Trial) -> int:
    """Of the ads that would hardly be shown if they were new, the one the oracle shows most."""
    catalog, oracle = trial.market.catalog, trial.market.best(trial.visitors)

    def share_if_new(index: int) -> float:
        ads = Catalog(replace(a, name="new") if i == index else a for i, a in enumerate(catalog))
        slates = trial.model().with_ads(ads).planner().slates(trial.visitors)
        return _share(slates.ads, ads.index("new"))

    overlooked = [ad for ad in range(len(catalog)) if share_if_new(ad) <= _UNDERRATED]
    return max(overlooked, key=lambda ad: _share(oracle, ad))


def loop(trial: Trial, model: bnads.Model, policy: bnads.Policy, gem: int) -> list[float]:
    """The gem's final share, and the regret served first, served in all, and left at the end."""
    market, regrets = trial.market, []
    for number in range(1, ROUNDS + 1):
        visitors = market.visitors(ROUND, seed=number)
        slates = model.planner(policy).slates(visitors, seed=number).ads
        regrets.append(market.regret(visitors, slates))
        day = trial.log["time"].max().date() + timedelta(days=number)
        model = model.update(market.show(visitors, slates, seed=number, start=day, days=1))
    best = model.planner().slates(trial.visitors).ads
    return [_share(best, gem), regrets[0], np.mean(regrets), market.regret(trial.visitors, best)]


def compare(trial: Trial) -> tuple[float, Floats]:
    """The oracle's share for the gem, and `loop` under each policy."""
    market, gem = trial.market, hidden_gem(trial)
    first = bnads.fit(trial.log.filter(pl.col("ad") != market.catalog.names[gem]), ads=market.ads)
    results = [loop(trial, first, policy, gem) for policy in POLICIES.values()]
    return _share(market.best(trial.visitors), gem), np.array(results)


def main(argv: Sequence[str] | None = None) -> None:
    """Publish the table."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2, help="marketplaces of each kind")
    trials = list(Trial(FIRST_LOG).across(published(parser.parse_args(argv).seeds)))
    deserved, results = zip(*map(compare, trials), strict=True)
    header = ["Policy", "New ad's share of best slates, at the end", "Regret in round 1"]
    header += ["Regret over all rounds", "Regret of the last model's best slates"]
    means = zip(POLICIES, np.mean(results, axis=0), strict=True)
    table = markdown_table(header, ([name, *(f"{x:.1%}" for x in row)] for name, row in means))
    method = (
        f"Means over {len(trials)} marketplaces: a first log of {FIRST_LOG:,} requests, then "
        f"{ROUNDS} rounds of {ROUND:,}. The oracle shows the new ad in "
        f"{np.mean(deserved):.1%} of slates."
    )
    publish("docs/rules.md", "exploration", f"{table}\n\n{method}")


if __name__ == "__main__":
    main()
