"""LightGBM on every column of a site."""

import numpy as np
import polars as pl

from benchmarks.peers.site_rows import Predict, SiteRows
from benchmarks.peers.tuning import tuned_trees
from bnads.core.arrays import Floats


def learn(site: SiteRows, rows: pl.DataFrame, context: pl.DataFrame | None, stage: str) -> Predict:
    """Fit one stage on the logged rows that reached it."""
    labels = list(site.widths)
    numbers = [*site.numbers, *site.signals, *site.attributes, *site.bids]
    numbers += ["favour", "usual_favour", "day"]

    def matrix(offers: pl.DataFrame, around: pl.DataFrame | None) -> Floats:
        columns = offers.select(*labels, *numbers)
        return (columns if around is None else columns.hstack(around)).to_numpy().astype(np.float32)

    yes, requests = rows[stage].to_numpy(), rows["request"].to_numpy()
    booster = tuned_trees(matrix(rows, context), range(len(labels)), yes, requests)
    return lambda some, around: booster.predict(
        matrix(site.candidates[some], around), num_threads=1
    )
