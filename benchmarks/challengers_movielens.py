"""NCF with fused LinUCB rewards against its ablations, on MovieLens. About four minutes on 100K.

python -m benchmarks.challengers_movielens FOLDER
"""

import argparse
from typing import get_args

import numpy as np
from matplotlib.figure import Figure
from msgspec.structs import astuple, replace

from benchmarks.publish import markdown_table, publish, save_chart
from bnads.challengers.ratings import SETTINGS, Protocol, compare_ablations
from bnads.logs.public import read_movielens
from bnads.views.figures import tidy
from bnads.views.palette import AMBER, BLUE, GREY, INK, NAVY

PAGE = "docs/challengers.md"
SEEDS = (3, 4, 5)  # none was used to choose a setting
MODELS = {
    "popularity": ("Popularity", INK),
    "linucb": ("LinUCB alone", GREY),
    "ncf": ("Plain NCF", BLUE),
    "fused": ("Full model, α = 1", NAVY),
    "fused-exploring": ("Full model, α raised", AMBER),
}
MEASURES = ("Precision", "Recall", "HR", "NDCG", "MAP", "Coverage", "Exposure", "Gini")
HR, NDCG, EXPOSURE = (MEASURES.index(name) for name in ("HR", "NDCG", "Exposure"))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="The unzipped MovieLens 100K.")
    folder = parser.parse_args(argv).folder
    if folder is None:
        print("Skipped: give the MovieLens folder.")
        return
    data = read_movielens(folder)
    figures, claims = {}, []
    for protocol in get_args(Protocol):
        runs = [compare_ablations(data, protocol, replace(SETTINGS, seed=seed)) for seed in SEEDS]
        figures[protocol] = own = {  # model -> [seed, measure]
            model: np.array([astuple(run[model][0]) + astuple(run[model][1]) for run in runs])
            for model in MODELS
        }
        alphas = ", ".join(f"{run['fused-exploring'].alpha:g}" for run in runs)
        note = f"{data.ratings.height:,} ratings. The raised α was {alphas}."
        publish(PAGE, f"movielens {protocol}", f"{table(own)}\n\n{note}")
        claims += [
            (protocol, MODELS[model][0], *against_plain(own, model))
            for model in ("fused", "fused-exploring")
        ]
    header = ("Split", "Against plain NCF", "Exposure", "NDCG@10", "HR@10")
    publish(PAGE, "movielens claims", markdown_table(header, claims, left=2))
    save_chart(chart(figures), "challengers-movielens")


def table(figures):
    """Means over the seeds."""
    rows = [
        (name, *(f"{mean:.3f}" for mean in figures[model].mean(0)))
        for model, (name, _) in MODELS.items()
    ]
    return markdown_table(("Model", *MEASURES), rows)


def against_plain(figures, model):
    """The relative change in the means, and its range over the seeds."""
    for measure in (EXPOSURE, NDCG, HR):
        own, plain = figures[model][:, measure], figures["ncf"][:, measure]
        each, places = own / plain - 1, 0 if measure == EXPOSURE else 1
        mean, low, high = (
            f"{change:+.{places}%}"
            for change in (own.mean() / plain.mean() - 1, each.min(), each.max())
        )
        yield f"{mean} ({low} to {high})"


def chart(figures):
    """Accuracy against exposure, a dot a seed."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for ax, (protocol, own) in zip(figure.subplots(1, 2), figures.items(), strict=True):
        for model, (name, colour) in MODELS.items():
            ax.scatter(own[model][:, EXPOSURE], own[model][:, NDCG], color=colour, label=name, s=30)
        ax.set_title(protocol, loc="left", fontweight="bold")
        ax.set(xlabel="Top-10 places given to little-seen films", ylabel="NDCG@10")
        ax.xaxis.set_major_formatter("{x:.0%}")
        tidy(ax)
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    return figure


if __name__ == "__main__":
    main()
