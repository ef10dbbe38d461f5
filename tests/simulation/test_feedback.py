"""The feedback loop's invariants, its knobs, and what each policy is known for."""

import re

import msgspec
import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx

from bnads import BnadsError
from bnads.simulation.feedback import MEASURES, POLICIES, Knobs, feedback_loop
from bnads.simulation.feedback.policies import CATEGORY_CAP, top
from bnads.simulation.feedback.world import CATEGORY, ITEMS, SLOTS, World
from bnads.views.feedback import plot_feedback

CLASSIC = [name for name in POLICIES if not name.startswith("bnads")]


def final(policy, measure, **knobs):
    return feedback_loop(Knobs(rounds=8, **knobs), policies=policy).final[policy][measure]


def test_without_feedback_no_taste_drifts():
    result = feedback_loop(Knobs(feedback=0, rounds=3))
    assert [result.history(policy)["taste_drift"] for policy in POLICIES] == [[0, 0, 0]] * 7


@pytest.mark.parametrize("exploration", [0, 0.5, 1])
def test_the_guardrails_cap_holds_on_every_slate(exploration):
    rng = np.random.default_rng(0)
    world = World(Knobs(feedback=0.5), rng)
    policy = POLICIES["diversity-guardrail"](world.popularity, exploration)
    for _ in range(6):
        slates = policy.choose(rng)
        assert np.eye(6)[CATEGORY[slates]].sum(1).max() <= CATEGORY_CAP
        assert (np.diff(np.sort(slates)) > 0).all()
        policy.learn(slates, world.show(slates, rng)[0])


def test_a_capped_random_slate_has_the_propensity_that_the_audit_assumes():
    slates = top(np.random.default_rng(0).random((30_000, ITEMS)), CATEGORY_CAP)
    for position in range(SLOTS):
        assert np.bincount(slates[:, position]) / len(slates) == approx(1 / ITEMS, rel=0.2)


def test_a_seed_fixes_a_policys_run_whatever_else_runs():
    knobs, policies = Knobs(rounds=3), ["causal-audit", "bnads-exploring"]
    together = feedback_loop(knobs, policies=policies)
    for policy in policies:
        assert feedback_loop(knobs, policies=[policy]).history(policy) == together.history(policy)
    other = feedback_loop(knobs, policies=policies[:1], seed=1)
    assert other.history(policies[0]) != together.history(policies[0])


def test_an_audit_that_never_explores_is_click_only():
    result = feedback_loop(Knobs(exploration=0, rounds=6), policies=["click-only", "causal-audit"])
    assert result.history("causal-audit") == result.history("click-only")


@pytest.mark.parametrize(
    ("knob", "low", "high", "policy", "measure"),
    [
        ("feedback", 0.01, 0.2, "click-only", "taste_drift"),
        ("familiarity", 0, 3, "popularity", "click_rate"),
        ("position_bias", 2, 0, "random", "click_rate"),
        ("exploration", 0.05, 0.8, "causal-audit", "diversity"),
        ("skew", 0.1, 3, "click-only", "head_share"),
    ],
)
def test_each_knob_moves_its_measure(knob, low, high, policy, measure):
    assert final(policy, measure, **{knob: low}) < final(policy, measure, **{knob: high})


def test_each_policy_does_what_it_is_known_for():
    runs = [feedback_loop(policies=CLASSIC, seed=seed).table for seed in range(3)]
    means = sum(run.set_index("policy") for run in runs) / len(runs)
    assert ((means >= 0) & (means <= 1 + 1e-9)).all(axis=None)
    clicks, diversity = means["click_rate"], means["diversity"]
    assert min(clicks["popularity"], clicks["click-only"]) > 2 * clicks["random"]
    assert max(diversity["popularity"], diversity["click-only"]) < diversity["diversity-guardrail"]
    assert means["latent_value"].idxmax() == "causal-audit"
    assert means["taste_drift"]["diversity-guardrail"] < means["taste_drift"]["causal-audit"]
    assert clicks["diversity-guardrail"] < clicks["causal-audit"]


def test_bnads_learns_to_beat_the_popular_items_that_it_starts_with():
    result = feedback_loop(Knobs(rounds=8), policies=["popularity", "bnads-exploring"]).final
    assert result["bnads-exploring"]["latent_value"] > result["popularity"]["latent_value"]


def test_the_command_answers_as_the_library_does_and_draws(cli, tmp_path):
    chart = tmp_path / "loop.svg"
    ran = cli("feedback", "--policies", "random,click-only", "--rounds", 4, "--json", "-o", chart)
    assert ran.json == feedback_loop(Knobs(rounds=4), policies=["random", "click-only"]).to_dict()
    assert all(text in chart.read_text(encoding="utf-8") for text in ("click-only", "Head share"))


def test_the_commands_help_states_the_librarys_defaults(cli):
    text = " ".join(cli("feedback", "--help").out.split())
    for knob, default in msgspec.structs.asdict(Knobs()).items():
        stated = re.search(rf"--{knob.replace('_', '-')} [^0(]*\(([\d.]+)\)", text)
        assert float(stated[1]) == default


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--policies", "popular"], "Did you mean 'popularity'"),
        (["--exploration", 1.5], "exploration must be from 0 to 1"),
        (["--rounds", 0], "rounds must be"),
        (["-o", "loop.txt"], ".png"),
    ],
)
def test_a_bad_option_is_refused_before_the_run(cli, options, message):
    ran = cli("feedback", *options)
    assert (ran.code, message in ran.err, "running" in ran.err) == (2, True, False)


def test_the_plot_draws_each_policy_on_the_axes_given():
    result = feedback_loop(Knobs(rounds=3), policies=CLASSIC)
    for measure in MEASURES:
        axes = Figure().subplots()
        assert plot_feedback(result, measure, ax=axes) is axes
        drawn = {line.get_label(): list(line.get_ydata()) for line in axes.lines}
        assert drawn == {policy: result.history(policy)[measure] for policy in CLASSIC}
    with pytest.raises(BnadsError, match="Did you mean 'taste_drift'"):
        plot_feedback(result, "taste drift")
