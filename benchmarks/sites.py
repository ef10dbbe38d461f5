"""bnads and two peers on simulated sites: regret, and how true bnads's own forecasts are."""

from argparse import ArgumentParser
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

import bnads
from benchmarks.peers.site_funnel import SITE_PEERS, site_slates
from benchmarks.peers.site_rows import SiteTask
from benchmarks.publish import markdown_table, publish
from benchmarks.trials import published
from bnads.simulation import Site, site
from bnads.simulation.response import STAGES
from bnads.simulation.sites.requests import Requests

PAGE = "docs/sites.md"
REQUESTS = 50_000
SEEDS = 3
_JUDGED = 1000  # new requests on which slates are judged
_INTERVALS = 200  # of those, the ones whose interval is checked
_TOGETHER = ("pages", "signals", "reading_down", "payouts", "drift")
SITES = {  # a name for --traits, what the site has, and its switches
    "plain": ("Nothing special", {}),
    "ignorant": ("An old ranker that knew nothing", {"knowledge": 0}),
    "pages": ("Four pages", {"pages": True}),
    "signals": ("A pre-approval flag and a personal rate", {"signals": True}),
    "reading_down": ("Visitors read down, and often leave at a click", {"reading_down": True}),
    "one_pick": ("Visitors pick at most one ad", {"one_pick": True}),
    "payouts": ("Payouts by tier or by amount", {"payouts": True}),
    "drift": ("Rates that wander and jump", {"drift": True}),
    "all": ("Pages, signals, reading down, payouts and drift", dict.fromkeys(_TOGETHER, True)),
}


def measure(
    made: Site, logged: int, cache: Path | None, *, peers_only: bool = False
) -> dict[str, float]:
    """Each model's regret on one site, and bnads's `forecast` ÷ truth and interval `coverage`."""
    log, requests = made.log(logged), made.requests(_JUDGED)
    oracle = made.value(requests, made.best(requests)).sum()
    task = SiteTask(log, made.ads, STAGES, made.sizes, *requests)
    earned = {p: made.value(requests, s).sum() for p, s in site_slates(task, cache).items()}
    forecasts = {}
    if not peers_only:
        model = bnads.fit(log, ads=made.ads)
        slates = model.slates(requests.visitors, candidates=requests.offers)
        earned["bnads"] = made.value(requests, slates).sum()
        forecasts["forecast"] = slates["total"].sum() / earned["bnads"]
        forecasts["coverage"] = coverage(model, made, requests)
    return {name: float(1 - total / oracle) for name, total in earned.items()} | forecasts


def coverage(model: "bnads.Model", made: Site, requests: Requests) -> float:
    """The share of the model's slates whose 90% interval holds their true revenue."""
    visitors, slates = requests.visitors.head(_INTERVALS), []
    for given in visitors.iter_rows(named=True):
        offers = requests.offers.filter(request=given.pop("request")).drop("request")
        signals = {row.pop("ad"): row for row in offers.iter_rows(named=True)}
        slates.append(model.slate(given, candidates=list(signals), signals=signals))
    names = [{f"ad_{k}": ad for k, ad in enumerate(slate.ads, start=1)} for slate in slates]
    table = pl.DataFrame(names, infer_schema_length=None)
    truth = made.value(Requests(visitors, requests.offers), table)
    low, high = np.transpose([slate.interval for slate in slates])
    return float(np.mean((low <= truth) & (truth <= high)))


def table(results: Iterable[tuple[str, pl.DataFrame]]) -> str:
    """A line for each kind of site: the means over its seeds, with the lowest regret in bold."""
    lines = []
    for label, seeds in results:
        means = seeds.mean().row(0, named=True)
        regrets = [means[name] for name in (*SITE_PEERS, "bnads") if name in means]
        cells = [f"**{r:.1%}**" if r == min(regrets) else f"{r:.1%}" for r in regrets]
        if "bnads" in means:
            ratio = means["bnads"] / min(means[peer] for peer in SITE_PEERS)
            cells += [f"{ratio:.2f}", f"{means['forecast']:.2f}", f"{means['coverage']:.0%}"]
        lines.append([label, *cells])
    own = ["bnads", "bnads ÷ best peer", "Forecast ÷ truth", "90% intervals hold"]
    return markdown_table(["What the site has", *SITE_PEERS, *own][: len(lines[0])], lines)


def main(argv: Sequence[str] | None = None) -> None:
    """Publish the whole table. Any option but --cache prints instead."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the peers' results")
    parser.add_argument("--seeds", type=int, nargs="+", help="tune on these; publish nothing")
    parser.add_argument("--traits", nargs="+", choices=SITES, help="these rows; publish nothing")
    parser.add_argument("--peers-only", action="store_true", help="only fill the cache")
    options = parser.parse_args(argv)
    results = []
    for name in options.traits or SITES:
        label, switches = SITES[name]
        rows = []
        for seed in options.seeds or published(SEEDS):
            made = site(seed, **switches)
            rows.append(measure(made, REQUESTS, options.cache, peers_only=options.peers_only))
            figures = ", ".join(f"{key} {figure:.3f}" for key, figure in rows[-1].items())
            print(f"{name}, seed {seed}: {figures}", flush=True)
        results.append((label, pl.DataFrame(rows)))
    if options.seeds or options.traits or options.peers_only:
        print(table(results))
    else:
        publish(PAGE, "sites", table(results))


if __name__ == "__main__":
    main()
