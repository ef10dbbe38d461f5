"""The site benchmark scores bnads against the truth, and its table says what was measured."""

import numpy as np
import polars as pl
import pytest

pytest.importorskip("lightgbm")

import bnads
from benchmarks import sites
from bnads.simulation import site


def test_intervals_hold_the_truth_unless_the_bids_are_wrong():
    made = site(ads=8)
    model, requests = bnads.fit(made.log(5000), ads=made.ads), made.requests(60)
    inflated = model.with_ads(made.ads.with_columns(pl.col("bid") * 10))
    assert sites.coverage(model, made, requests) > 0.7
    assert sites.coverage(inflated, made, requests) < 0.1


def test_a_line_holds_the_means_and_the_ratio_to_the_best_peer():
    names = ["LightGBM", "Logistic", "bnads", "forecast", "coverage"]
    seeds = np.array([[0.1, 0.06, 0.03, 1.0, 0.8], [0.2, 0.1, 0.05, 1.04, 1.0]])
    table = sites.table([("Plain", pl.DataFrame(seeds, names, orient="row"))])
    assert table.splitlines()[-1] == "| Plain | 15.0% | 8.0% | **4.0%** | 0.50 | 1.02 | 90% |"
