"""A log shaped as the Open Bandit Dataset's: one row of each slate of three, and no request id."""

import numpy as np
import polars as pl
import pytest


def test_the_uniform_click_rate_is_printed_to_six_digits(cli, tmp_path):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.full(8, 2.0))
    item = rng.choice(8, 3000, p=chances)
    click = rng.random(3000) < 0.01 * (1 + item)
    columns = {"item_id": item, "position": rng.integers(1, 4, 3000), "click": click * 1}
    log, model = tmp_path / "thompson.csv", tmp_path / "model.bnads"
    pl.DataFrame(columns | {"propensity_score": chances[item]}).write_csv(log)
    roles = "--column", "ad=item_id", "--column", "propensity=propensity_score"
    assert cli("fit", log, "-o", model, *roles).code == 0

    printed = cli("evaluate", model, log, "--uniform").out
    weight = 1 / 8 / chances[item]
    rows = {line.split()[0]: line.split()[-1] for line in printed.splitlines() if line}
    assert float(rows["ips"]) == pytest.approx(np.mean(weight * click), rel=1e-5)
    assert float(rows["snips"]) == pytest.approx(np.average(click, weights=weight), rel=1e-5)
    assert f"Effective sample size {weight.sum() ** 2 / (weight @ weight):,.1f}" in printed
