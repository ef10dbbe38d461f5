"""Regret of bnads and its peers on simulated marketplaces: the share of revenue each misses."""

from argparse import ArgumentParser
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from benchmarks.peers.funnel import PEERS
from benchmarks.publish import markdown_table, publish, save_chart
from benchmarks.trials import Trial, published

PAGE = "docs/benchmarks.md"
MODELS = (*PEERS, "bnads")
SEEDS_BY_REQUESTS = {2_000: 5, 20_000: 5, 100_000: 3, 1_000_000: 1}
TARGETED = (20_000, 100_000)
VARIATIONS = (  # what differs, the trial, and how many seeds
    ("Peers also learn from the old ranker", Trial(20_000, hinted=True), 5),
    ("Peers also learn from the old ranker", Trial(100_000, hinted=True), 3),
    ("The old ranker knows nothing", Trial(20_000, knowledge=0), 3),
    ("Two features given", Trial(20_000, known=2), 2),
    ("No feature given", Trial(20_000, known=0), 2),
    ("25 features", Trial(20_000, features=25), 2),
    ("500 ads, 10 slots", Trial(50_000, ads=500, slots=(10, 10)), 1),
    ("Ads take clicks from each other", Trial(20_000, competition=1), 3),
)


def measure(trial: Trial, seeds: Iterable[int], cache: Path | None) -> pl.DataFrame:
    """A row for each kind of marketplace and seed, and a column of regrets for each model."""
    return pl.DataFrame({"kind": one.kind} | one.regrets(cache) for one in trial.across(seeds))


def summary(regrets: pl.DataFrame) -> list[str]:
    """Each model's mean regret with the lowest in bold, then bnads against the best peer."""
    means = regrets.select(MODELS).mean().row(0, named=True)
    rival = min(PEERS, key=means.get)
    lowest = min(means.values())
    cells = [f"**{mean:.1%}**" if mean == lowest else f"{mean:.1%}" for mean in means.values()]
    wins = (regrets["bnads"] < regrets[rival]).sum()
    return [*cells, f"{means['bnads'] / means[rival]:.2f}", f"{wins} of {regrets.height}"]


def table(labels: Sequence[str], rows: Iterable[tuple[Sequence[str], pl.DataFrame]]) -> str:
    """A line of `summary` for each set of regrets, after its own labels."""
    header = [*labels, *MODELS, "bnads ÷ best peer", "bnads wins"]
    return markdown_table(header, ([*label, *summary(regrets)] for label, regrets in rows))


def by_kind(results: dict[int, pl.DataFrame]) -> str:
    """A line for each size of log and kind of marketplace."""
    rows = [
        ((kind, f"{requests:,}"), part)
        for requests, regrets in results.items()
        for (kind,), part in regrets.group_by("kind", maintain_order=True)
    ]
    return table(["Marketplace", "Requests"], rows)


def by_size(results: dict[int, pl.DataFrame]) -> str:
    """A line for each size of log."""
    return table(["Requests"], (([f"{n:,}"], regrets) for n, regrets in results.items()))


def chart(results: dict[int, pl.DataFrame]) -> None:
    """Regret against the size of the log, a line for each model."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    from bnads.views.figures import tidy
    from bnads.views.palette import AMBER, BLUE, GREY, NAVY

    figure = Figure(figsize=(7.5, 4.2))
    axes = tidy(figure.subplots())
    colours = (GREY, "#b08968", BLUE, AMBER, NAVY)
    for model, colour in zip(MODELS, colours, strict=True):
        means = [regrets[model].mean() for regrets in results.values()]
        width = 3 if model == "bnads" else 1.5
        axes.plot(list(results), means, "o-", color=colour, linewidth=width, label=model)
    axes.set(xscale="log", xlabel="Requests in the log", ylabel="Regret", ylim=(0, None))
    axes.set_title("Share of the best possible revenue that each model misses", loc="left")
    axes.set_xticks(list(results), [f"{requests:,}" for requests in results])
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    save_chart(figure, "regret")


def main(argv: Sequence[str] | None = None) -> None:
    """Publish every table, or with --seeds print the main one for those seeds."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the peers' results")
    parser.add_argument("--seeds", type=int, nargs="+", help="tune on these; publish nothing")
    parser.add_argument("--requests", type=int, nargs="+", default=TARGETED, help="with --seeds")
    parser.add_argument("--no-million", action="store_true", help="skip the slowest size of log")
    options = parser.parse_args(argv)
    if options.seeds:
        results = {n: measure(Trial(n), options.seeds, options.cache) for n in options.requests}
        print(by_kind(results), by_size(results), sep="\n\n")
        return

    results = {
        requests: measure(Trial(requests), published(seeds), options.cache)
        for requests, seeds in SEEDS_BY_REQUESTS.items()
        if requests < 1_000_000 or not options.no_million
    }
    publish(PAGE, "regret", by_size(results))
    publish(PAGE, "regret-by-kind", by_kind({n: results[n] for n in TARGETED}))
    chart(results)
    rows = [
        ((change, f"{trial.requests:,}"), measure(trial, published(seeds), options.cache))
        for change, trial, seeds in VARIATIONS
    ]
    publish(PAGE, "regret-variations", table(["What differs", "Requests"], rows))


if __name__ == "__main__":
    main()
