"""The peers are sound: a comparison with a broken peer would prove nothing."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

from benchmarks.peers import cache, networks, tables
from benchmarks.peers.funnel import every_ad, worth
from benchmarks.peers.ranker_hint import learn_hint
from benchmarks.peers.rows import descend
from benchmarks.trials import Trial
from bnads.core.placements import placements_of

TRIAL = Trial(30_000, "sparse", seed=3, ads=6, features=2, slots=(2, 3))


def true_worth(trial):
    market = trial.market
    forecast = market.forecast(market.catalog.ads, placements_of(market.sizes))
    return forecast(market.vocabulary.encode_table(trial.visitors)[0]) * market.catalog.bids


@pytest.mark.parametrize(
    ("peer", "known"), [("Averages", 0), ("Textbook tables", 1), ("Logistic", 2)]
)
def test_a_peer_comes_near_the_truth_on_an_easy_log(peer, known):
    trial = replace(TRIAL, known=known)
    task = replace(trial.task(), log=trial.market.log(trial.requests, explore=1))
    estimate, truth = worth(peer, task), true_worth(trial)
    assert estimate.mean() == approx(truth.mean(), rel=0.15)
    assert np.corrcoef(estimate.ravel(), truth.ravel())[0, 1] > 0.8


def test_the_tables_score_is_pgmpys_bic():
    from pgmpy.structure_score import BIC

    rows, counts = TRIAL.task().rows()
    frame = pd.DataFrame(np.column_stack([rows.states, counts[:, 1]]).astype(int).astype(str))
    for parents in ((), (0,), (0, 1)):
        ours = tables.bic(rows.states[:, list(parents)], counts[:, 0], counts[:, 1])
        assert ours == approx(BIC(frame).local_score(2, parents))


@pytest.mark.parametrize(("knowledge", "low", "high"), [(0, -0.4, 0.4), (1, 0.6, 1)])
def test_the_hint_carries_what_the_ranker_knew(knowledge, low, high):
    trial = Trial(4000, "dense", ads=12, features=4, knowledge=knowledge)
    rows, _ = trial.task().rows()
    states, _ = trial.market.vocabulary.encode_table(trial.visitors)
    truth = np.log(true_worth(trial)[:, 0])
    truth -= truth.mean(0)
    truth -= truth.mean(1, keepdims=True)
    assert low < np.corrcoef(learn_hint(rows)(every_ad(states, rows)), truth.ravel())[0, 1] < high


@pytest.mark.parametrize("start", range(5))
@pytest.mark.parametrize("best", range(5))
def test_tuning_walks_to_the_least_loss(start, best):
    assert descend(lambda step: abs(step - best), start, 5) == best


@pytest.mark.parametrize("fit", [networks.fit_pyagrum, networks.fit_pgmpy])
def test_a_network_library_picks_good_slates(fit, tmp_path):
    TRIAL.log.write_csv(tmp_path / "log.csv")
    decide = networks.learn(fit, tmp_path / "log.csv", TRIAL.task())
    visitors = TRIAL.market.visitors(20)
    slates = np.array([[*decide(visitor), -1][:3] for visitor in visitors.to_dicts()])
    assert TRIAL.market.regret(visitors, slates) < 0.2


def test_the_cache_answers_only_for_the_same_input(tmp_path, monkeypatch):
    task = replace(TRIAL, requests=300).task()
    first = cache.peer_slates("Averages", task, tmp_path)
    monkeypatch.setattr(cache, "worth", lambda *_: pytest.fail("fitted again"))
    assert (cache.peer_slates("Averages", task, tmp_path) == first).all()
    for other in (
        replace(task, log=task.log.with_columns(pl.col("click").reverse())),
        replace(task, visitors=task.visitors.reverse()),
        replace(task, hinted=True),
    ):
        with pytest.raises(pytest.fail.Exception, match="fitted again"):
            cache.peer_slates("Averages", other, tmp_path)
