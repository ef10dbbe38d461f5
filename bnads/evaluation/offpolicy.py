"""`evaluate`: what a policy would have earned on a log that another policy wrote."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, Unpack

import numpy as np

from bnads.core.arrays import Floats
from bnads.core.forecast import Forecaster
from bnads.core.progress import Progress, quiet
from bnads.evaluation import crossfit, verdict
from bnads.evaluation.accuracy import ad_revenues, stage_fits
from bnads.evaluation.arms import compare_arms, read_arms
from bnads.evaluation.estimators import DEFAULT, ESTIMATORS, Sample
from bnads.evaluation.impressions import Impressions
from bnads.evaluation.intervals import Payments
from bnads.evaluation.result import Evaluation, Valuation
from bnads.evaluation.scoring import Part, Scores, Subject, Target, score
from bnads.logs import LogKeywords, LogOptions, Rows, Sources, read_rows
from bnads.model import Model
from bnads.slates import Policy


def evaluate(
    model: Subject,
    log: Sources | Rows,
    *,
    policy: Policy | Literal["uniform"] | None = None,
    slate: Iterable[str] | None = None,
    optimizer: str = "entropic",
    by: str | None = None,
    progress: Progress = quiet,
    **options: Unpack[LogKeywords],
) -> Evaluation:
    """What `model` would have earned on `log` under `policy`, and its lift over the logged policy.

    `policy="uniform"` values random slates instead, and `slate` one fixed list of ads. `by` names
    the column that holds the arms of an A/B test. Rows that the model was fitted on are scored by
    cross-fitting. The other keywords say how to read the log, as in `fit`.
    """
    target = Target.of(model, policy, slate, optimizer)
    progress("reading the log")
    layout = model.history.layout if isinstance(model, Model) else None
    rows = log if isinstance(log, Rows) else read_rows(log, LogOptions.of(options), layout=layout)
    if isinstance(model, Model) and model.history.holds(rows):
        folds = crossfit.fold_count(rows.frame["impressions"].to_numpy().sum())
        rows, fold = crossfit.split(rows, folds)
        progress(f"cross-fitting in {folds} folds")
        parts = [Part(at, own, own.forecaster) for at, own in crossfit.refits(model, rows, fold)]
    else:
        folds, parts = 0, [Part(np.arange(rows.frame.height), model, model.forecaster)]
    progress("choosing slates for the log's visitors")
    return _evaluate(Impressions(rows, model.catalog), parts, target, by, folds)


def evaluate_rows(
    model: Subject, rows: Rows, *, reward_model: Forecaster, policy: Policy | None = None
) -> Evaluation:
    """`evaluate`, on rows in memory that neither `model` nor `reward_model` was fitted on.

    `reward_model` is the reward model. Rival models that share one are compared on equal terms.
    """
    parts = [Part(np.arange(rows.frame.height), model, reward_model)]
    return _evaluate(Impressions(rows, model.catalog), parts, Target.of(model, policy), None, 0)


def _evaluate(
    log: Impressions, parts: Iterable[Part], target: Target, by: str | None, folds: int
) -> Evaluation:
    arms = None if by is None else read_arms(log, by)
    scores = score(log, parts, target)
    propensity, source = _propensities(log)
    sample = _sample(log, scores, propensity)
    unlogged = scores.plan.unlogged @ log.requests / (scores.plan.slots @ log.requests or 1)
    missing = verdict.missing_support(sample, float(unlogged))
    refusal = verdict.refusal(log, sample, missing)
    estimates = {name: _valuation(sample, name, with_lift=not refusal) for name in ESTIMATORS}
    answer = estimates["direct" if refusal else DEFAULT]
    assert answer.value is not None and answer.interval is not None
    return Evaluation(
        policy=target.words(log.catalog),
        value=answer.value,
        interval=answer.interval,
        lift=answer.lift,
        lift_interval=answer.lift_interval,
        logged=sample.logged.value,
        logged_interval=sample.logged.interval,
        estimator=answer.estimator,
        refusal=refusal,
        requests=float(log.requests.sum().round(6)),
        impressions=float(log.impressions.sum()),
        propensities=source,
        effective_sample_size=sample.effective_size(sample.weight),
        missing_support=missing,
        folds=folds,
        estimates=tuple(estimates.values()),
        stages=stage_fits(log, scores.reach),
        ads=ad_revenues(log, sample.payments),
        by=by,
        arms=compare_arms(log, sample.payments, *arms) if arms else (),
        notices=(*verdict.cautions(sample, source), *log.notices(), *scores.notices),
    )


def _propensities(log: Impressions) -> tuple[Floats, str]:
    stated = log.frame["propensity"]
    if not stated.has_nulls():
        return stated.to_numpy(), "logged"
    from bnads.evaluation.propensities import estimate_propensities  # It loads SciPy.

    filled = np.where(stated.is_null().to_numpy(), estimate_propensities(log), stated.to_numpy())
    return filled, "partly estimated" if stated.count() else "estimated"


def _sample(log: Impressions, scores: Scores, propensity: Floats) -> Sample:
    chance = scores.reach[log.depth[log.ad], np.arange(len(log.ad))] * log.seen[log.ad]
    payments = Payments(log.impressions, log.earned, log.price, chance, log.known_request)
    weight = scores.plan.chance / propensity * log.priced[log.ad]
    return Sample(payments, log.requests, weight, scores.plan.direct, scores.plan.slots, log.ad)


def _valuation(sample: Sample, estimator: str, *, with_lift: bool) -> Valuation:
    value = sample.value(estimator)
    if value is None:
        return Valuation(estimator, None, None, None, None, None)
    lift = sample.lift(estimator) if with_lift else None
    return Valuation(
        estimator,
        value.value,
        value.interval,
        None if lift is None else lift.value,
        None if lift is None else lift.interval,
        value.value / (sample.mean_slots or 1),
    )
