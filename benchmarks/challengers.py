"""The causal challenger's λ and negatives, on confounded logs with known truth. About 4 minutes.

python -m benchmarks.challengers
"""

import argparse
from collections import defaultdict
from functools import cache
from itertools import product

import numpy as np
from matplotlib.figure import Figure

from benchmarks.publish import markdown_table, publish, save_chart
from bnads.challengers.challenger import Challenger
from bnads.challengers.examples import code_log
from bnads.challengers.fitting import fit_clicks
from bnads.challengers.settings import Settings
from bnads.core.placements import placements_of
from bnads.evaluation.ranking import accuracy, ranked
from bnads.logs import LogOptions, read_rows
from bnads.model import fit_history
from bnads.simulation import KINDS, marketplace
from bnads.views.figures import tidy
from bnads.views.palette import AMBER, BLUE, GREY, NAVY

PAGE = "docs/challengers.md"
SEEDS = (0, 1)
REQUESTS, VISITORS = 20_000, 2_000
KNOWLEDGE = 0.8  # of the logging ranker, which puts on top what this visitor clicks anyway
LAMBDAS = (0.0, 0.25, 0.5, 0.75, 1.0)
NEGATIVES = tuple(range(1, 9))
STYLES = {"NDCG@10": ".4f", "CATE error": ".2%", "Regret": ".1%", "Precision@10": ".4f"}
PEERS = {"Network": AMBER, "NCF with rewards": BLUE, "Plain NCF": GREY}


class Truth:
    """Fresh visitors of a marketplace, and what they would do."""

    def __init__(self, market):
        self.market, self.visitors = market, market.visitors(VISITORS)
        self.first, self.effect = self._first_and_effect(market)
        # Whether each visitor would click each ad if it came first: no logging policy in the way.
        self.clicked = np.random.default_rng(0).random(self.first.shape) < self.first

    def measure(self, model):
        """The figures named in STYLES."""
        first, effect = self._first_and_effect(model.forecaster)
        lists = accuracy(ranked(first, np.random.default_rng(0)), self.clicked, 10)
        return {
            "NDCG@10": lists.ndcg,
            "CATE error": np.sqrt(np.mean((effect - self.effect) ** 2)),
            "Regret": self.market.regret(self.visitors, model.planner().slates(self.visitors).ads),
            "Precision@10": lists.precision,
        }

    def _first_and_effect(self, forecaster):
        """[visitor, ad]: the chance of a click first of four, and its gain over lower down."""
        states = forecaster.vocabulary.encode_table(self.visitors)[0]
        chances = forecaster.forecast(self.market.catalog.ads, placements_of([4]), "click")(states)
        return chances[:, 0], chances[:, 0] - chances[:, 1:].mean(1)


def one_log(kind, seed):
    """Every model's figures on one marketplace."""
    market = marketplace(kind, seed=seed)
    rows = read_rows(market.log(REQUESTS, knowledge=KNOWLEDGE), LogOptions())
    network, truth = fit_history(rows.count(), market.catalog), Truth(market)
    coded = code_log(rows, market.catalog, seed)

    @cache
    def trained(model, settings):
        return truth.measure(Challenger.around(network, fit_clicks(model, *coded, settings)))

    def measure(model, **settings):
        return trained(model, Settings(seed=seed, **settings))

    yield "Network", truth.measure(network)
    yield "NCF with rewards", measure("ncf")
    yield "Plain NCF", measure("ncf", rewards=False)
    yield from ((f"λ = {weight:g}", measure("causal", consistency=weight)) for weight in LAMBDAS)
    yield from ((count, measure("causal", negatives=count)) for count in NEGATIVES)


def main(argv=None):
    argparse.ArgumentParser(description=__doc__).parse_args(argv)
    results = defaultdict(list)  # (model, measure) -> a figure a log
    for kind, seed in product(KINDS, SEEDS):
        print(kind, seed, flush=True)
        for model, figures in one_log(kind, seed):
            for measure, figure in figures.items():
                results[model, measure].append(figure)
    results = {key: np.array(figures) for key, figures in results.items()}
    lambdas, measures = [f"λ = {weight:g}" for weight in LAMBDAS], list(STYLES)[:3]
    rows = [
        (f"Causal, {model}", *(cell(results, model, m, lambdas[0]) for m in measures))
        for model in lambdas
    ]
    rows += [(model, *(cell(results, model, m, lambdas[0]) for m in measures)) for model in PEERS]
    publish(PAGE, "consistency", markdown_table(("Model", *measures), rows))
    rows = [(count, cell(results, count, "Precision@10", 1)) for count in NEGATIVES]
    publish(PAGE, "negatives", markdown_table(("Negatives a click", "Precision@10"), rows))
    save_chart(chart(results, lambdas), "challengers-simulated")


def error_of_gap(results, model, measure, base):
    """The standard error of the mean gap between two models, log by log."""
    gaps = results[model, measure] - results[base, measure]
    return gaps.std(ddof=1) / np.sqrt(len(gaps))


def cell(results, model, measure, base):
    mean, style = results[model, measure].mean(), STYLES[measure]
    if model == base:
        return f"{mean:{style}}"
    return f"{mean:{style}} ± {error_of_gap(results, model, measure, base):{style}}"


def chart(results, lambdas):
    figure = Figure(figsize=(9, 6.2), layout="constrained")
    for ax, measure in zip(figure.subplots(2, 2).ravel(), STYLES, strict=True):
        by_negatives = measure == "Precision@10"
        steps, models = (NEGATIVES, NEGATIVES) if by_negatives else (LAMBDAS, lambdas)
        means = [results[model, measure].mean() for model in models]
        errors = [error_of_gap(results, model, measure, models[0]) for model in models]
        ax.errorbar(steps, means, errors, color=NAVY, marker="o", capsize=3, label="Causal")
        for peer, colour in PEERS.items():
            ax.axhline(results[peer, measure].mean(), color=colour, linestyle="--", label=peer)
        better = "lower" if "%" in STYLES[measure] else "higher"
        ax.set_title(f"{measure} ({better} is better)", loc="left", fontweight="bold", fontsize=11)
        ax.set(xlabel="Negatives a click" if by_negatives else "λ", xticks=steps)
        ax.yaxis.set_major_formatter("{x:.1%}" if better == "lower" else "{x:.4g}")
        tidy(ax)
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    return figure


if __name__ == "__main__":
    main()
