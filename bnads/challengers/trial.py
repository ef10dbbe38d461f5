"""`challenge`: would a neural model do better than the network on this log?"""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import Unpack

from msgspec.structs import asdict

from bnads.challengers.baselines import baselines
from bnads.challengers.challenger import Challenger
from bnads.challengers.clicks import KINDS
from bnads.challengers.examples import code_log
from bnads.challengers.holdout import Holdout, hold_out
from bnads.challengers.holdout_scorer import HoldoutScorer
from bnads.challengers.result import Challenge, Score
from bnads.challengers.settings import Settings
from bnads.core.arrays import Floats
from bnads.core.catalog import Catalog
from bnads.core.errors import InputError, MissingExtraError, listed
from bnads.core.progress import Progress, quiet
from bnads.core.threads import one_blas_thread
from bnads.evaluation.metrics import log_loss
from bnads.evaluation.offpolicy import evaluate_rows
from bnads.evaluation.ranking import auc
from bnads.evaluation.result import Evaluation
from bnads.evaluation.scoring import Subject
from bnads.logs import LogKeywords, LogOptions, Rows, Source, Sources, read_rows
from bnads.model import Model, fit_history
from bnads.slates import Policy

_FEW_CLICKS = 100


def require_neural() -> None:
    """Say how to install the `neural` extra, if it is missing."""
    try:
        import_module("jax")
        import_module("optax")
    except ImportError as cause:
        raise MissingExtraError("neural") from cause


@one_blas_thread()
def challenge(
    log: Sources,
    ads: Source | Catalog | None = None,
    *,
    policy: Policy | None = None,
    top: int = 10,
    seed: int = 0,
    negatives: int = 4,
    consistency: float = 0.5,
    rewards: bool = True,
    progress: Progress = quiet,
    **options: Unpack[LogKeywords],
) -> Challenge:
    """Train the network and both challengers on a log's earlier requests, and score the later.

    `policy` governs the slates whose revenue is estimated, and `top` is the length of the ranked
    lists. `negatives` are sampled for each click; `consistency` is the causal model's λ; without
    `rewards`, NCF is plain. The other keywords say how to read the log, as in `fit`.
    """
    require_neural()
    settings = Settings(seed=seed, negatives=negatives, consistency=consistency, rewards=rewards)
    if type(top) is not int or top < 1:
        raise InputError(f"top must be a whole number, 1 or more, not {top!r}.")
    progress("reading the log")
    holdout = hold_out(read_rows(log, LogOptions.of({**options, "ads": ads})), seed)
    network = fit_history(holdout.earlier.count(), ads, progress=progress)
    scorer = HoldoutScorer(holdout, network.catalog, top, seed)
    simple = baselines(network, scorer.ads, scorer.past_shown, scorer.past_clicks)
    simple["base-rate"].planner(policy)  # A policy that cannot hold is refused before the training.
    models = {"network": network, **train_challengers(network, holdout.earlier, settings, progress)}
    entrants: dict[str, Subject] = {**simple, **models}
    scores, evaluations, reference = [], {}, scorer.chances(network.forecaster)
    for name, entrant in entrants.items():
        progress(f"scoring {name}")
        evaluation = evaluate_rows(
            entrant, holdout.later, reward_model=network.forecaster, policy=policy
        )
        evaluations[name] = evaluation
        scores.append(_score(name, entrant, scorer, evaluation, reference))
    return Challenge(
        scores=tuple(scores),
        models=models,
        stage=network.stages[0],
        split="time" if holdout.by_time else "random",
        earlier=float(scorer.past_shown.sum()),
        later=float(scorer.shown.sum()),
        observed=float(scorer.clicks.sum() / scorer.shown.sum()),
        logged_revenue=evaluations["network"].logged,
        top=min(top, len(scorer.ads)),
        notices=tuple(_notices(holdout, scorer, top, evaluations)),
    )


def train_challengers(
    network: Model, rows: Rows, settings: Settings, progress: Progress = quiet
) -> dict[str, Challenger]:
    """Both challengers, trained on the rows that `network` was fitted on."""
    from bnads.challengers.fitting import fit_clicks  # It loads JAX.

    coding, examples = code_log(rows, network.catalog, settings.seed, network.forecaster.signals)
    return {
        kind: Challenger.around(network, fit_clicks(kind, coding, examples, settings, progress))
        for kind in KINDS
    }


def _score(
    name: str, entrant: Subject, scorer: HoldoutScorer, evaluation: Evaluation, reference: Floats
) -> Score:
    chances = reference if name == "network" else scorer.chances(entrant.forecaster)
    lists = scorer.rate_lists(
        scorer.past_clicks if name == "popularity" else scorer.scores(entrant.forecaster)
    )
    return Score(
        model=name,
        log_loss=log_loss(scorer.clicks, chances, scorer.shown),
        gap_interval=None if name == "network" else scorer.gap_interval(chances, reference),
        auc=auc(scorer.clicks, chances, scorer.shown),
        predicted=float(chances @ scorer.shown / scorer.shown.sum()),
        **(asdict(lists.accuracy) if lists.accuracy else {}),
        **asdict(lists.spread),
        revenue=evaluation.value,
        revenue_interval=evaluation.interval,
        revenue_checked=not evaluation.refusal,
    )


def _notices(
    holdout: Holdout, scorer: HoldoutScorer, top: int, evaluations: dict[str, Evaluation]
) -> Iterator[str]:
    if (clicks := scorer.clicks.sum()) < _FEW_CLICKS:
        yield f"The scored requests hold only {clicks:,.0f} clicks, so every figure is noisy."
    if len(scorer.ads) <= top:
        yield f"A top {top} holds every ad, so only NDCG and MAP tell the lists apart. Try --top."
    if (holdout.earlier.frame["position"] == 1).all():
        yield "No ad was below first position, so the causal model has no treatment to weigh."
    if evaluations["network"].reordering:
        yield (
            "The log lacks the signals of the ads that were not shown. So lists give each ad its "
            "usual signals, and revenue is that of each model's order of the logged ads."
        )
    if evaluations["network"].propensities != "logged":
        yield f"Revenue rests on {evaluations['network'].propensities} propensities."
    if refused := [name for name, evaluation in evaluations.items() if evaluation.refusal]:
        yield (
            f"Revenue of {listed(refused)} is only the network's forecast, which favours its own "
            f"slates. For {refused[-1]}, {evaluations[refused[-1]].refusal}"
        )
