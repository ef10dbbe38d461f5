"""Deciding for one model and one policy: the answer to send, and the lines to log."""

from __future__ import annotations

import os
from collections.abc import Hashable
from datetime import UTC, datetime
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from msgspec import Raw
from msgspec.json import encode
from msgspec.structs import replace

from bnads.core.features import UNKNOWN, Given
from bnads.core.labels import fold
from bnads.model import Model
from bnads.service.messages import Answer, RevenueQuestion, SlateQuestion
from bnads.service.settings import Settings
from bnads.slates import Policy, Slate

_QUICK_CELLS = 100_000  # of a decision: about a quarter of a millisecond
_REMEMBERED_ROWS = 250_000  # table rows of the decisions kept: about 100 MB
_OWN_FIELDS = {
    "ad",
    "position",
    "ad_count",
    "propensity",
    "explored",
    "model_version",
    "policy_version",
}


class Decision(NamedTuple):
    """A chosen slate, with all that is the same for each request already encoded."""

    answer: Answer
    endings: tuple[bytes, ...]  # of its lines in the log


class Serving:
    """Warmed when made, so that no request waits for compiling or preparing."""

    def __init__(self, model: Model, policy: Policy, settings: Settings) -> None:
        self.model, self.policy, self.optimizer = model, policy, settings.optimizer
        self._rng = np.random.default_rng(settings.seed)
        self.versions = {"model_version": model.version, "policy_version": policy.version}
        self.planner = planner = model.planner(policy)
        self._eligibility = planner.rules.eligibility
        names = (*policy.features, *model.forecaster.vocabulary.names)
        self._spelling = {fold(name): name for name in names if name not in _OWN_FIELDS}
        self._logged = dict.fromkeys(self._spelling.values())
        self._explores = policy.explores
        self._quick = planner.cells <= _QUICK_CELLS and self.optimizer != "exact"
        self._remembered: dict[Hashable, Decision] = {}
        self._prefix, self._serial = os.urandom(8).hex(), count()  # of request ids
        self._room = _REMEMBERED_ROWS // planner.sizes[-1]
        self._warm()

    def decide_quickly(self, question: SlateQuestion) -> Decision | None:
        """The decision if it is remembered or takes no time; None if it belongs in a thread."""
        key, visitor = self._recognise(question)
        if decision := self._remembered.get(key):
            return decision
        quick = self._quick and not question.interval and UNKNOWN not in visitor.tolist()[0]
        return self._decide(question, key) if quick else None

    def decide(self, question: SlateQuestion) -> Decision:
        """The decision, however long it takes."""
        return self._decide(question, self._recognise(question)[0])

    def price(self, question: RevenueQuestion) -> Answer:
        """What a slate of the caller's own would earn."""
        slate = self.planner.revenue(map(str, question.ads), question.given, bids=question.bids)
        return self._answer(slate, question.interval)

    def issue(self, question: SlateQuestion, decision: Decision) -> tuple[Answer, bytes]:
        """The answer under a new request id, and its log: a line an ad, as `fit` reads them."""
        request, user = f"{self._prefix}{next(self._serial):08x}", question.user
        shared = {
            **self._features(question.given or {}),
            "request": request,
            "time": datetime.now(UTC),
            "user": None if user is None else str(user),
        }
        beginning = encode(shared)[:-1]
        return replace(decision.answer, request=request), beginning.join((b"", *decision.endings))

    def _warm(self) -> None:
        """Take each path once: a usual request, a dead end, and the optimizer that resolves one."""
        typical: dict[str, Any] = {f.name: f.labels[0] for f in self.model.features}
        names = self.model.catalog.names
        self.decide(SlateQuestion(typical, candidates=list(names[1:])))
        self.planner.slate(typical, candidates=names[:1])
        self.planner.slate(typical, candidates=names[:1], optimizer="exact")

    def _recognise(self, question: SlateQuestion) -> tuple[Hashable, np.ndarray]:
        """A key that questions with one answer share, or None; and the visitor's states."""
        given, eligibility = question.given or {}, self._eligibility
        visitor, notices = self.model.forecaster.vocabulary.encode(eligibility.modelled(given))
        if self._explores or notices or question.bids or question.candidates is not None:
            return None, visitor
        kind = eligibility.kind(given) if eligibility.gates else ()
        return (visitor.tobytes(), kind, question.interval), visitor

    def _decide(self, question: SlateQuestion, key: Hashable) -> Decision:
        slate = self.planner.slate(
            question.given,
            optimizer=self.optimizer,
            candidates=None if question.candidates is None else map(str, question.candidates),
            bids=question.bids,
            seed=self._rng,
        )
        whole = {"ad_count": len(slate.ads), "explored": slate.explored, **self.versions}
        endings = tuple(
            b",%b\n" % encode({"ad": ad, "position": k, "propensity": chance, **whole})[1:]
            for k, (ad, chance) in enumerate(zip(slate.ads, slate.propensities, strict=True), 1)
        )
        decision = Decision(self._answer(slate, question.interval), endings)
        if key is not None:
            if len(self._remembered) >= self._room:
                self._remembered.clear()
            self._remembered[key] = decision
        return decision

    def _answer(self, slate: Slate, interval: bool) -> Answer:
        fields: dict[str, Any] = slate.to_dict(interval=interval) | self.versions
        fields["table"] = Raw(encode(fields["table"]))
        return Answer(**fields)

    def _features(self, given: Given) -> Given:
        """What to log of a visitor: each feature of the model or the rules, and nothing else."""
        if given.keys() == self._logged.keys():
            return given
        spelt = {self._spelling.get(fold(name)): value for name, value in given.items()}
        return {name: spelt.get(name) for name in self._logged}
