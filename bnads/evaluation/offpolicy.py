"""`evaluate`: what a policy would have earned on a log that another policy wrote."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, Unpack

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.forecast import Forecaster
from bnads.core.labels import fold
from bnads.core.progress import Progress, quiet
from bnads.core.signals import Signals
from bnads.evaluation import crossfit, verdict
from bnads.evaluation.accuracy import ad_revenues, stage_fits
from bnads.evaluation.arms import compare_arms, read_arms
from bnads.evaluation.candidates import Candidates
from bnads.evaluation.estimators import DEFAULT, ESTIMATORS, Sample
from bnads.evaluation.impressions import Impressions
from bnads.evaluation.intervals import Payments
from bnads.evaluation.result import Evaluation, Valuation
from bnads.evaluation.scoring import Part, Subject, Target, score
from bnads.logs import LogKeywords, LogOptions, Rows, Source, Sources, read_rows
from bnads.model import Model
from bnads.network.networks import Networks
from bnads.slates import Policy


def evaluate(
    model: Subject,
    log: Sources | Rows,
    *,
    candidates: Source | None = None,
    policy: Policy | Literal["uniform"] | None = None,
    slate: Iterable[str] | None = None,
    optimizer: str = "entropic",
    by: str | None = None,
    progress: Progress = quiet,
    **options: Unpack[LogKeywords],
) -> Evaluation:
    """What `model` would have earned on `log` under `policy`, and its lift over the logged policy.

    `candidates` is a table or file of each request's offers: `request`, `ad`, any signals and
    optionally `bid`. Without it, a model that uses signals may only reorder the logged slates.

    `policy="uniform"` values random slates instead, and `slate` one fixed list of ads. `by` names
    the column that holds the arms of an A/B test. Rows that the model was fitted on are scored by
    cross-fitting. The other keywords say how to read the log, as in `fit`.
    """
    target = Target.of(model, policy, slate, optimizer)
    progress("reading the log")
    layout = model.history.layout if isinstance(model, Model) else None
    reading = LogOptions.of({**options, "ads": model.catalog})
    rows = log if isinstance(log, Rows) else read_rows(log, reading, layout=layout)
    if isinstance(model, Model) and model.history.holds(rows):
        folds = crossfit.fold_count(rows.frame["impressions"].to_numpy().sum())
        rows, fold_of = crossfit.split(rows, folds)
        progress(f"cross-fitting in {folds} folds")
        parts = [Part(at, own, own.forecaster) for at, own in crossfit.refits(model, rows, fold_of)]
    else:
        folds, parts = 0, [Part(np.arange(rows.frame.height), model, model.forecaster)]
    progress("choosing slates for the log's visitors")
    priced, signals, offers = Impressions(rows, model.catalog), model.forecaster.signals, None
    if candidates is not None:
        offers = Candidates.read(
            candidates, priced, signals, rows.layout.roles, options.get("decimal")
        )
        if "bid" in offers.table:
            priced = Impressions(rows, model.catalog, offers.row_bids(priced))
    elif not _goes_by_signals(model, target):
        signals = Signals()
    return _evaluate(priced, parts, target, signals, offers, by, folds)


def evaluate_rows(
    model: Subject, rows: Rows, *, reward_model: Forecaster, policy: Policy | None = None
) -> Evaluation:
    """`evaluate`, on rows in memory that neither `model` nor `reward_model` was fitted on.

    Rival models that share a `reward_model` are compared on equal terms.
    """
    parts = [Part(np.arange(rows.frame.height), model, reward_model)]
    log = Impressions(rows, model.catalog)
    return _evaluate(log, parts, Target.of(model, policy), reward_model.signals)


def _goes_by_signals(model: Subject, target: Target) -> bool:
    """Whether signals may change what is shown or earned. Networks can tell that none does."""
    networks = model.forecaster
    if not isinstance(networks, Networks):
        return True
    ruled = set(map(fold, target.policy.features if target.policy else ()))
    edges = networks.parameters.edges.present[:, :, len(networks.vocabulary.names) :]
    return bool(edges.any() or ruled & set(map(fold, networks.signals.names)))


def _evaluate(
    log: Impressions,
    parts: Sequence[Part],
    target: Target,
    signals: Signals,
    candidates: Candidates | None = None,
    by: str | None = None,
    folds: int = 0,
) -> Evaluation:
    arms = None if by is None else read_arms(log, by)
    if reordering := candidates is None and target.is_models and len(signals) > 0:
        candidates = Candidates.shown(log, signals)
    scores = score(log, parts, target, candidates)
    propensity, source = _propensities(log, candidates, signals, scores.position)
    plan = scores.plan
    # An ad that cannot be valued is in no new slate, but it does stay in a reordered one.
    weight = plan.chance / propensity * (log.priced[log.ad] | reordering)
    sample = Sample(
        _payments(log, scores.paid), log.requests, weight, plan.direct, plan.slots, log.ad
    )
    unlogged = plan.unlogged @ log.requests / (plan.slots @ log.requests or 1)
    missing = verdict.missing_support(sample, float(unlogged))
    refusal, cautions = verdict.refusal(log, sample, missing), [*verdict.cautions(sample, source)]
    if candidates is None:
        if len(signals) and source != "logged" and _confounded(log, signals):
            refusal = verdict.CONFOUNDED
    elif reordering:
        moved = log.impressions[candidates.row[scores.position > 0]].sum() / log.impressions.sum()
        refusal = verdict.reordering_refusal(1 - moved) or refusal
        cautions = [*verdict.reordering_cautions(1 - moved)]
    else:
        cautions += candidates.notices
    estimates = {name: _valuation(sample, name, with_lift=not refusal) for name in ESTIMATORS}
    answer = estimates["direct" if refusal else DEFAULT]
    assert answer.value is not None and answer.interval is not None
    return Evaluation(
        policy=target.words(log.catalog, reordering=reordering),
        reordering=reordering,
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
        ads=ad_revenues(
            log, _payments(log, scores.reach[log.depth[log.ad], np.arange(len(log.ad))])
        ),
        by=by,
        arms=compare_arms(log, sample.payments, *arms) if arms else (),
        notices=(*cautions, *log.notices(), *scores.notices),
    )


def _propensities(
    log: Impressions, candidates: Candidates | None, signals: Signals, position: Ints
) -> tuple[Floats, str]:
    """The logged policy's chance of each row, and where those chances came from."""
    stated, reordering = log.frame["propensity"], candidates is not None and candidates.only_shown
    if not stated.has_nulls() and not reordering:
        return stated.to_numpy(), "logged"
    from bnads.evaluation import propensities, ranker  # They load SciPy.

    if candidates is None:
        estimated = propensities.estimate_propensities(log)
    else:
        # A logged propensity includes the chance that the ad is shown at all. So once that is
        # given, it is only a lower bound.
        size = propensities.size_chances(log)
        least = stated.fill_null(0).to_numpy() / size * reordering
        estimated = ranker.position_chances(log, candidates, signals, position, least)
        if reordering:
            return estimated, "estimated"
        estimated *= size
    filled = np.where(stated.is_null().to_numpy(), estimated, stated.to_numpy())
    return filled, "partly estimated" if stated.count() else "estimated"


def _confounded(log: Impressions, signals: Signals) -> bool:
    """Whether the logged ranker went by signals, which estimates from features cannot allow for."""
    from bnads.evaluation.ranker import ranks_by_signals

    return ranks_by_signals(log, Candidates.shown(log, signals), signals)


def _payments(log: Impressions, paid: Floats) -> Payments:
    chance = paid * log.seen[log.ad]
    return Payments(log.impressions, log.earned, log.price, chance, log.known_request)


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
