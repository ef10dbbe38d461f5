"""`bnads challenge` on a sample of Criteo, beside logistic regression. About two minutes.

python -m benchmarks.challengers_criteo FILE
"""

import argparse

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from scipy.sparse import hstack
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import bnads
from benchmarks.publish import markdown_table, publish, save_chart
from bnads.challengers.holdout import hold_out
from bnads.evaluation.metrics import log_loss
from bnads.evaluation.ranking import auc
from bnads.logs import LogOptions, read_rows
from bnads.logs.public import read_criteo
from bnads.views.figures import tidy
from bnads.views.palette import NAVY

SEEDS = (0, 1, 2)
MODELS = {
    "base-rate": "Base rate",
    "logistic": "Logistic regression",
    "network": "Network",
    "causal": "Causal",
    "ncf": "NCF with rewards",
}


def logistic(holdout):
    """AUC and log loss from every label one-hot and every number's logarithm, penalty tuned."""
    frames = holdout.earlier.frame, holdout.later.frame
    numbers, labels = pl.col(r"^raw:I\d+$"), pl.col(r"^raw:C\d+$").cast(pl.String).fill_null("")
    logs = numbers.clip(0).log1p().fill_null(0)
    scaler = StandardScaler().fit(frames[0].select(logs))
    categories = labels, numbers.is_null().cast(pl.String)
    encoder = OneHotEncoder(handle_unknown="ignore").fit(frames[0].select(*categories))
    train, test = (
        hstack([encoder.transform(f.select(*categories)), scaler.transform(f.select(logs))])
        for f in frames
    )
    grid = {"C": [0.01, 0.03, 0.1, 0.3]}
    search = GridSearchCV(LogisticRegression(max_iter=500), grid, scoring="neg_log_loss")
    chances = search.fit(train.tocsr(), frames[0]["yes:click"]).predict_proba(test)[:, 1]
    return auc(frames[1]["yes:click"], chances), log_loss(frames[1]["yes:click"], chances)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="Rows in Criteo's format.")
    log = read_criteo(parser.parse_args(argv).file)
    runs = [
        {score.model: (score.auc, score.log_loss) for score in bnads.challenge(log, seed=seed)}
        | {"logistic": logistic(hold_out(read_rows(log, LogOptions()), seed))}
        for seed in SEEDS
    ]
    figures = {name: np.array([run[model] for run in runs]).T for model, name in MODELS.items()}
    rows = [
        (name, f"{aucs.mean():.3f}", ", ".join(f"{a:.3f}" for a in aucs), f"{losses.mean():.4f}")
        for name, (aucs, losses) in figures.items()
    ]
    table = markdown_table(("Model", "AUC", "By split", "Log loss"), rows)
    publish("docs/challengers.md", "criteo", f"{table}\n\n{log.height:,} rows.")
    del figures["Base rate"]
    save_chart(chart(figures), "challengers-criteo")


def chart(figures):
    """Each model's AUC, with a line joining the models on one split."""
    figure = Figure(figsize=(6, 2.8), layout="constrained")
    ax = figure.add_subplot()
    ax.plot(list(figures), [aucs for aucs, _ in figures.values()], "o:", color=NAVY, linewidth=0.8)
    ax.set_title("AUC on Criteo, a line a split", loc="left", fontweight="bold", fontsize=11)
    ax.margins(x=0.12, y=0.15)
    tidy(ax)
    return figure


if __name__ == "__main__":
    main()
