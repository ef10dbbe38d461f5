"""Putting a log's visitors to a model: what it would show them, and what it expects of them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import Catalog
from bnads.core.errors import InputError, PolicyError, QueryError, listed
from bnads.core.forecast import Forecaster
from bnads.evaluation.forecasts import RewardModel, Visitors, visitor_columns
from bnads.evaluation.impressions import Impressions
from bnads.evaluation.targets import Plan, Question
from bnads.slates import Planner, Policy
from bnads.slates.requests import own_slate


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

    def words(self, catalog: Catalog) -> str:
        """The target, as the subject of a sentence."""
        if self.slate:
            return f"the slate [{listed(catalog.names[ad] for ad in self.slate)}]"
        return "a uniform policy" if self.uniform else "the model's policy"


def score(log: Impressions, parts: Iterable[Part], target: Target) -> Scores:
    """Ask each part's models about its rows."""
    plan = np.zeros((len(Plan._fields), len(log.ad)))
    reach = np.ones((len(log.layout.stages) + 1, len(log.ad)))
    notices: dict[str, str] = {}
    for part in parts:
        question, plan[:, part.rows], said = _ask(log, part, target)
        ad, placement = log.ad[part.rows], log.placement[part.rows]
        for depth, stage in enumerate(log.stages, start=1):
            reach[depth, part.rows] = question.reward_model.chances(
                question.visitor, ad, placement, log.placements, stage
            )
        # Folds say the same things with other counts.
        notices |= {re.sub(r"[\d,]+", "", notice): notice for notice in said}
    return Scores(Plan(*plan), reach, tuple(notices.values()))


def _ask(log: Impressions, part: Part, target: Target) -> tuple[Question, Plan, Iterable[str]]:
    by_rules = target.policy.features if target.policy else ()
    chosen_by = visitor_columns(log.rows, part.model.forecaster.vocabulary, by_rules)
    rewarded_by = visitor_columns(log.rows, part.reward_model.vocabulary)
    visitors = Visitors.of(log.frame, part.rows, [*chosen_by.values(), *rewarded_by.values()])
    coded, said = part.reward_model.vocabulary.encode_table(visitors.table(rewarded_by))
    question = Question(
        log, part.rows, visitors.of_row, RewardModel(part.reward_model, log.catalog, coded)
    )
    if target.slate:
        return question, question.of_slate(target.slate), said
    if target.uniform:
        return question, question.of_uniform(), said
    planner = part.model.planner(target.policy)
    plan, also = question.of_policy(planner, visitors.table(chosen_by), target.optimizer)
    return question, plan, (*said, *also)
