"""NCF with fused LinUCB rewards against its ablations, on MovieLens. About three minutes on 100K.

python -m benchmarks.challengers_movielens FOLDER
"""

import argparse
from typing import get_args

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from msgspec.structs import astuple, replace

from benchmarks.publish import markdown_table, publish, save_chart
from bnads.challengers.ratings import SETTINGS, Protocol, compare_ablations
from bnads.logs.public import read_movielens
from bnads.views.figures import tidy
from bnads.views.palette import AMBER, NAVY

PAGE = "docs/challengers.md"
SEEDS = (3, 4, 5)
PLAIN = "Plain NCF"
RULES = {  # what must stay as good as plain NCF's on validation, as α rises
    "Full, α raised at equal NDCG": ("ndcg",),
    "Full, α raised at no loss in any": ("precision", "recall", "hit_rate", "ndcg"),
}
MEASURES = ("Precision", "Recall", "HR", "NDCG", "MAP", "Coverage", "Exposure", "Gini")
CLAIMED = ("Exposure", "NDCG", "HR", "Precision")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="The unzipped MovieLens 100K.")
    data = read_movielens(parser.parse_args(argv).folder)
    results, claims = {}, []
    for protocol in get_args(Protocol):
        runs = [compare_ablations(data, protocol, replace(SETTINGS, seed=seed)) for seed in SEEDS]
        results[protocol], models = runs, by_model(runs)
        rows = [(name, *(f"{mean:.3f}" for mean in own.mean(0))) for name, own in models.items()]
        alphas = (
            ", ".join(f"{run.boldest_alpha(*kept):g}" for run in runs) for kept in RULES.values()
        )
        note = f"{data.ratings.height:,} ratings. α was raised to {'; and to '.join(alphas)}."
        table = markdown_table(("Model", *MEASURES), rows)
        publish(PAGE, f"movielens {protocol}", f"{table}\n\n{note}")
        claims += [
            (protocol, name, *changes(own, models[PLAIN]))
            for name, own in models.items()
            if name.startswith("Full")
        ]
    publish(PAGE, "movielens claims", markdown_table(("Split", "Model", *CLAIMED), claims, left=2))
    save_chart(chart(results), "challengers-movielens")


def by_model(runs):
    """Each model's figures, [seed, measure]."""
    outcomes = {
        "Popularity": [run.popularity for run in runs],
        "LinUCB alone": [run.linucb for run in runs],
        PLAIN: [run.plain for run in runs],
        "Full, α = 1": [run.full[1] for run in runs],
    }
    for name, kept in RULES.items():
        outcomes[name] = [run.full[run.boldest_alpha(*kept)] for run in runs]
    outcomes["Full, α raised to +60% exposure"] = list(map(first_past_target, runs))
    return {
        name: np.array([astuple(outcome.accuracy) + astuple(outcome.spread) for outcome in own])
        for name, own in outcomes.items()
    }


def first_past_target(run):
    """The full model at the least α that gives 60% more exposure, or else at the greatest."""
    curve, target = list(run.full.values()), 1.6 * run.plain.spread.exposure
    return next((own for own in curve if own.spread.exposure >= target), curve[-1])


def changes(own, plain):
    """The relative change in each mean, and for exposure and NDCG its range over the seeds."""
    for measure in CLAIMED:
        new, old = (figures[:, MEASURES.index(measure)] for figures in (own, plain))
        style, each = "+.0%" if measure == "Exposure" else "+.1%", new / old - 1
        span = f" ({each.min():{style}} to {each.max():{style}})" * (measure in CLAIMED[:2])
        yield f"{new.mean() / old.mean() - 1:{style}}{span}"


def chart(results):
    """Accuracy against exposure as α rises, a line a seed."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for ax, (protocol, runs) in zip(figure.subplots(1, 2), results.items(), strict=True):
        for run in runs:
            curve = [(own.spread.exposure, own.accuracy.ndcg) for own in run.full.values()]
            (full,) = ax.plot(*zip(*curve, strict=True), ".-", color=NAVY, linewidth=1)
            (plain,) = ax.plot(run.plain.spread.exposure, run.plain.accuracy.ndcg, "o", color=AMBER)
        ax.set_title(protocol, loc="left", fontweight="bold", fontsize=11)
        ax.set(xlabel="Top-10 places given to little-seen films", ylabel="NDCG@10")
        ax.xaxis.set_major_formatter(PercentFormatter(xmax=1))
        tidy(ax)
    labels = "Full model, as α rises from 1 (a line a seed)", PLAIN
    figure.legend((full, plain), labels, loc="outside lower center", ncols=2, frameon=False)
    return figure


if __name__ == "__main__":
    main()
