"""The parts of training, each against a closed form or a known truth."""

from dataclasses import replace

import jax
import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.linear_model import Ridge

import bnads
from bnads.challengers.causal import causal_lesson
from bnads.challengers.clicks import KINDS, ClickTable
from bnads.challengers.columns import learn_columns
from bnads.challengers.examples import code_log
from bnads.challengers.fitting import fit_clicks, with_propensity
from bnads.challengers.holdout import hold_out
from bnads.challengers.linucb import Trials, fit_linucb
from bnads.challengers.ncf import out_of_fold_rewards
from bnads.challengers.sampling import Sampler
from bnads.challengers.settings import Settings
from bnads.core.catalog import Ad, Catalog
from bnads.core.features import Vocabulary
from bnads.core.placements import placements_of
from bnads.core.signals import Signals
from bnads.logs import LogOptions, read_rows
from bnads.logs.arrays import RowArrays

# The old ranker puts `gold` first for keen visitors, who click anyway. First place doubles clicks.
GOLD_FIRST = {"keen": 0.8, "cool": 0.2}
CLICK_SECOND = {("gold", "keen"): 0.1, ("gold", "cool"): 0.02}
CLICK_SECOND |= {("plain", "keen"): 0.03, ("plain", "cool"): 0.03}


@pytest.fixture(scope="module")
def coded():
    """Count rows of that marketplace, at their exact rates, twenty times over."""
    rows = []
    for (ad, mood), rate in CLICK_SECOND.items():
        first = GOLD_FIRST[mood] if ad == "gold" else 1 - GOLD_FIRST[mood]
        for position, share in ((1, first), (2, 1 - first)):
            shown = round(1000 * share)
            rows.append((ad, mood, position, shown, round(shown * rate * (3 - position))))
    names = ["ad", "mood", "position", "impressions", "click"]
    log = read_rows(pl.DataFrame(rows * 20, names, orient="row"), LogOptions())
    copies = log.frame.with_columns(request=np.arange(160) // 8)  # Each copy stays in one fold.
    return code_log(replace(log, frame=copies), Catalog([]), seed=0)


@pytest.mark.parametrize(("kind", "negatives"), [(k, n) for k in KINDS for n in (1, 8)])
def test_chances_are_true_despite_sampling_weights_and_confounding(coded, kind, negatives):
    model = fit_clicks(kind, *coded, Settings(negatives=negatives, penalties=(3,)))
    vocabulary = Vocabulary(model.coding.columns.features)
    for (ad, mood), rate in CLICK_SECOND.items():
        table = ClickTable(model, Signals(), [Ad(ad, 1, "click")], placements_of([2]))
        assert table(vocabulary.encode({"mood": mood})[0]).ravel() == approx(
            [2 * rate, rate], rel=0.06
        )


def test_the_propensity_is_the_rankers(coded):
    examples = with_propensity(*coded, Settings())
    twin = np.arange(160) ^ 1
    first_share = examples.shown / (examples.shown + examples.shown[twin])
    first = examples.position == 0
    assert examples.chance_first[first] == approx(first_share[first], abs=0.02)


def test_the_consistency_loss_alone_is_least_at_the_true_effect(coded):
    """Its target and its sampling weights, checked together: the mean CATE is the true one."""
    coding = coded[0]
    _, lesson = causal_lesson(coding, with_propensity(*coded, Settings()), Settings())
    batch = lesson.draw(np.random.default_rng(0), 50_000)
    assert np.average(batch.target, weights=batch.consistency) == approx(0.045, rel=0.08)
    # The untrained model sees no effect, so λ adds exactly the weighted square of the target.
    without = batch._replace(consistency=0 * batch.consistency)
    loss = jax.jit(lesson.loss)
    added = loss(lesson.start, batch) - loss(lesson.start, without)
    assert float(added.mean()) == approx(np.mean(batch.consistency * batch.target**2), rel=1e-3)


def test_no_row_weighs_more_than_the_clip_allows(coded):
    coding, examples = coded
    extreme = examples._replace(chance_first=np.full(160, 1e-9))
    weight = (
        causal_lesson(coding, extreme, Settings())[1].draw(np.random.default_rng(0), 999).weight
    )
    assert weight.max() / weight.min() == approx(19)


def test_sampling_shifts_the_odds_by_its_offset():
    shown, clicks = np.array([1000.0, 50, 400, 7]), np.array([10.0, 20, 0, 7])
    sampler = Sampler(shown, clicks, negatives=3)
    rows, clicked = sampler.draw(np.random.default_rng(0), 400_000)
    with np.errstate(divide="ignore"):
        expected = expit(np.log(clicks / (shown - clicks)) + sampler.offset)
    assert np.bincount(rows, clicked) / np.bincount(rows) == approx(expected, abs=0.005)


def test_linucb_is_ridge_regression_with_its_standard_error():
    rng = np.random.default_rng(0)
    context, ad = rng.normal(size=(400, 3)).astype(np.float32), np.arange(400) % 10 // 9
    clicks = 1.0 * (rng.random(400) < expit(context[:, 0]))
    linucb = fit_linucb(Trials(context, ad, np.ones(400), clicks), ads=3, ridge=5)
    estimate, bonus = linucb.table(context, np.arange(3))
    own = context[ad == 1]
    payoff = (clicks[ad == 1] - clicks.mean()) / clicks.std()
    ridge = Ridge(5, fit_intercept=False).fit(own, payoff)
    assert estimate[:, 1] == approx(ridge.predict(context), abs=1e-3)
    spread = np.linalg.solve(5 * np.eye(3) + own.T @ own, context.T)
    assert bonus[:, 1] == approx(np.sqrt((context * spread.T).sum(1)), abs=1e-5)
    assert (np.diff(bonus) > 0).all()  # 360 trials, then 40, then none
    table = np.array([estimate, bonus])[:, np.arange(400), ad]
    assert np.array(linucb.rows(context, ad)) == approx(table, abs=1e-5)


def test_a_rows_reward_does_not_know_its_own_click(coded):
    coding, examples = coded
    held_out = examples.fold == 2
    changed = examples._replace(clicks=np.where(held_out, examples.shown, examples.clicks))
    before, after = (out_of_fold_rewards(coding, e) for e in (examples, changed))
    assert (before[held_out] == after[held_out]).all() and (
        before[~held_out] != after[~held_out]
    ).all()


def test_a_number_is_its_bin_and_its_rank_and_rare_labels_share_a_row():
    ids = [f"u{n}" for n in range(990)] + ["regular"] * 10
    columns = learn_columns(pl.DataFrame({"age": np.arange(1000.0), "id": ids}), {"age": (500,)})
    asked = pl.DataFrame(
        {"age": ["10", "490", "<500", "990"], "id": ["u1", "new", None, "Regular"]}
    )
    labels, values = columns.embed(Vocabulary(columns.features).encode_table(asked)[0])
    assert values[:, 0] == approx([-0.98, -0.02, -0.5, 0.98], abs=0.02)
    assert (labels[:3] == labels[0]).all() and (labels[3] != labels[0]).all()


def rows_of(**columns):
    log = pl.DataFrame({"ad": ["a", "b"] * 50, "click": [0, 0, 0, 1] * 25, **columns})
    return read_rows(log, LogOptions())


def test_the_latest_requests_are_held_out_whole():
    days = pl.Series(np.arange(100) // 2 * 7 % 50, dtype=pl.Int32).cast(pl.Date)
    holdout = hold_out(rows_of(request=np.arange(100) // 2, time=days), seed=0)
    assert holdout.by_time and holdout.later.frame.height == 20
    assert holdout.earlier.frame["time"].max() < holdout.later.frame["time"].min()


@pytest.mark.parametrize("times", [{}, {"time": ["2025-01-01"] * 100}])
def test_without_times_the_split_is_seeded_and_by_request(times):
    rows = rows_of(request=np.arange(100) // 2, **times)
    first, again, other = (set(hold_out(rows, s).later.frame["request"]) for s in (0, 0, 1))
    assert first == again != other and len(first) == 10
    assert first.isdisjoint(hold_out(rows, 0).earlier.frame["request"])


def test_rows_with_no_request_stand_alone():
    assert len(set(RowArrays(rows_of().frame, ()).request)) == 100


@pytest.mark.parametrize(
    "wrong",
    [
        {"negatives": 0},
        {"negatives": 2.5},
        {"consistency": -1},
        {"consistency": np.nan},
        {"seed": -1},
    ],
)
def test_bad_settings_are_refused(wrong):
    with pytest.raises(bnads.InputError, match=next(iter(wrong))):
        Settings(**wrong)
