"""Putting a log's visitors to a model: what it would show them, and what it expects of them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import Catalog
from bnads.core.errors import InputError, PolicyError, QueryError, listed
from bnads.core.forecast import Forecaster
from bnads.core.labels import fold
from bnads.evaluation.candidates import Candidates
from bnads.evaluation.forecasts import (
    Placed,
    RewardModel,
    Visitors,
    logged_signals,
    visitor_columns,
)
from bnads.evaluation.impressions import Impressions
from bnads.evaluation.offer_targets import Choice, OfferQuestion
from bnads.evaluation.targets import Plan, Question
from bnads.slates import Planner, Policy
from bnads.slates.requests import own_slate

_VARYING = re.compile(r"\b\d[\d,]*\b|so unknown: .*")


class Subject(Protocol):
    """What can be evaluated: a `Model`, a challenger, or a simulator's truth given these three."""

    @property
    def forecaster(self) -> Forecaster: ...

    @property
    def catalog(self) -> Catalog: ...

    def planner(self, policy: Policy | None) -> Planner: ...


class Part(NamedTuple):
    """Some rows of a log, the model that chooses for them, and the one that prices its choices."""

    rows: Ints
    model: Subject
    reward_model: Forecaster


class Scores(NamedTuple):
    """What the models said of every row."""

    plan: Plan
    reach: Floats  # [depth, row]: the chance that the logged impression gets that far
    paid: Floats  # [row]: its chance of being paid, from no more signals than the target is given
    position: Ints  # [candidate]: as in `Choice`
    notices: tuple[str, ...]


@dataclass(frozen=True)
class Target:
    """The policy in question: a model's own, random slates, or one fixed slate."""

    policy: Policy | None = None
    optimizer: str = "entropic"
    uniform: bool = False
    slate: tuple[int, ...] = ()

    @classmethod
    def of(
        cls,
        model: Subject,
        policy: Policy | str | None,
        slate: Iterable[str] | None = None,
        optimizer: str = "entropic",
    ) -> Target:
        """Check a question before any log is read."""
        if not hasattr(model, "planner"):
            raise QueryError("Give a model first, from bnads.fit or bnads.load, and then the log.")
        if not len(model.catalog):
            raise InputError("The catalog lists no ads, so there is no policy to evaluate.")
        if slate is not None:
            if policy is not None:
                raise PolicyError("A fixed slate follows no policy. Give one or the other.")
            if not (names := own_slate(model.catalog, slate)):
                raise QueryError("The slate is empty. Name its ads, first position first.")
            return cls(slate=tuple(map(model.catalog.index, names)))
        if isinstance(policy, str):
            if policy != "uniform":
                raise PolicyError(
                    "`policy` must be a bnads.Policy or 'uniform'. "
                    "Read a file with Policy.load(path)."
                )
            return cls(uniform=True)
        model.planner(policy).slate(candidates=(), optimizer=optimizer)
        return cls(policy, optimizer)

    @property
    def is_models(self) -> bool:
        """Whether the model chooses the slates."""
        return not (self.uniform or self.slate)

    def words(self, catalog: Catalog, *, reordering: bool) -> str:
        """The target, as the subject of a sentence."""
        if self.slate:
            return f"the slate [{listed(catalog.names[ad] for ad in self.slate)}]"
        if reordering:
            return "the model's order of the logged ads"
        return "a uniform policy" if self.uniform else "the model's policy"


def score(
    log: Impressions, parts: Iterable[Part], target: Target, candidates: Candidates | None
) -> Scores:
    """Ask each part's models about its rows."""
    plan = np.zeros((len(Plan._fields), len(log.ad)))
    reach, paid = np.ones((len(log.stages) + 1, len(log.ad))), np.zeros(len(log.ad))
    position = np.zeros(0 if candidates is None else len(candidates.ad), np.intp)
    notices: dict[str, str] = {}
    for part in parts:
        question, visitors, said = _question(log, part, target)
        rows, reward_model = part.rows, question.reward_model
        codes, also = reward_model.encode(
            logged_signals(log.frame, part.reward_model.signals)[rows]
        )
        shown = Placed.of_rows(log, rows, question.visitor)._replace(codes=codes)
        for depth, stage in enumerate(log.stages, start=1):
            reach[depth, rows] = reward_model.chances(shown, stage)
        paid[rows] = reach[log.depth[shown.ad], rows]
        if candidates is None:
            (plan[:, rows], chosen), given = _choose(question, part.model, target, visitors), None
        else:
            asked = OfferQuestion(question, candidates)
            choice = _choose_among(asked, part.model, target, visitors, shown, candidates)
            plan[:, rows], position[asked.offers], chosen = choice
            given = codes if candidates.only_shown else asked.row_codes()
        if given is not codes:
            # The estimators compare the forecasts of logged and planned impressions. Were only the
            # first to see signals, whatever the old ranker gained by them would go to the target.
            paid[rows] = reward_model.chances(shown._replace(codes=given))
        # Folds say the same things with other counts and labels.
        notices |= {_VARYING.sub("", notice): notice for notice in (*said, *also, *chosen)}
    return Scores(Plan(*plan), reach, paid, position, tuple(notices.values()))


def _question(
    log: Impressions, part: Part, target: Target
) -> tuple[Question, pl.DataFrame, tuple[str, ...]]:
    """A part's question, its visitors as the planner takes them, and notices about those."""
    forecaster, ruled = part.model.forecaster, target.policy.features if target.policy else ()
    by_rules = [name for name in ruled if fold(name) not in map(fold, forecaster.signals.names)]
    chosen_by = visitor_columns(log.rows, forecaster.vocabulary, by_rules)
    rewarded_by = visitor_columns(log.rows, part.reward_model.vocabulary)
    if page := log.layout.page:
        chosen_by.setdefault(page, f"x:{page}")
    visitors = Visitors.of(log.frame, part.rows, [*chosen_by.values(), *rewarded_by.values()])
    coded, said = part.reward_model.vocabulary.encode_table(visitors.table(rewarded_by))
    reward_model = RewardModel(part.reward_model, log.catalog, coded)
    return Question(log, part.rows, visitors.of_row, reward_model), visitors.table(chosen_by), said


def _choose(
    question: Question, model: Subject, target: Target, visitors: pl.DataFrame
) -> tuple[Plan, tuple[str, ...]]:
    if target.slate:
        return question.of_slate(target.slate), ()
    if target.uniform:
        return question.of_uniform(), ()
    return question.of_policy(model.planner(target.policy), visitors, target.optimizer)


def _choose_among(
    question: OfferQuestion,
    model: Subject,
    target: Target,
    visitors: pl.DataFrame,
    shown: Placed,
    candidates: Candidates,
) -> Choice:
    if target.slate:
        return question.of_slate(target.slate)
    if target.uniform:
        return question.of_uniform()
    if not candidates.only_shown:
        return question.of_policy(model.planner(target.policy), visitors, target.optimizer)

    def planner_of(size: int) -> Planner:
        return model.planner((target.policy or Policy()).resized(size, size))

    return question.of_order(planner_of, visitors, target.optimizer, shown)
