"""Deciding for one model and one policy: the answer to send, and the lines to log."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping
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
from bnads.slates.scope import Scope

_QUICK_CELLS = 100_000  # of a decision: about a quarter of a millisecond
_QUICK_SIGNAL_CELLS = 2_000  # of one with signals, which costs far more for each
_REMEMBERED_ROWS = 250_000  # table rows of the decisions kept: about 100 MB
_WARMED_ADS = 50  # of a page whose requests bring their own candidates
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
        self._router, forecaster = planner.router, model.forecaster
        page = [model.pages.feature] if model.pages else []
        names = (*policy.features, *page, *forecaster.vocabulary.names, *forecaster.signals.names)
        self._spelling = {fold(name): name for name in names if name not in _OWN_FIELDS}
        self._logged = dict.fromkeys(self._spelling.values())
        self._explores = policy.explores
        self._remembered: dict[Hashable, Decision] = {}
        self._prefix, self._serial = os.urandom(8).hex(), count()  # of request ids
        self._room = _REMEMBERED_ROWS // max(scope.sizes[-1] for scope in self._router.scopes)
        self._warm()

    def decide_quickly(self, question: SlateQuestion) -> Decision | None:
        """The decision if it is remembered or takes no time; None if it belongs in a thread."""
        key, scope, visitor = self._recognise(question)
        if decision := self._remembered.get(key):
            return decision
        quick = (
            scope.cells <= (_QUICK_SIGNAL_CELLS if question.signals else _QUICK_CELLS)
            and (question.candidates is None or not scope.narrows)
            and not (question.interval or self.optimizer == "exact")
            and UNKNOWN not in visitor.tolist()[0]
        )
        return self._decide(question, key) if quick else None

    def decide(self, question: SlateQuestion) -> Decision:
        """The decision, however long it takes."""
        return self._decide(question, self._recognise(question)[0])

    def price(self, question: RevenueQuestion) -> Answer:
        """What a slate of the caller's own would earn."""
        slate = self.planner.revenue(
            map(str, question.ads), question.given, bids=question.bids, signals=question.signals
        )
        return self._answer(slate, question.interval)

    def issue(self, question: SlateQuestion, decision: Decision) -> tuple[Answer, bytes]:
        """The answer under a new request id, and its log: a line an ad, as `fit` reads them."""
        request, user = f"{self._prefix}{next(self._serial):08x}", question.user
        shared = {
            **self._features(self._router.route(question.given)[0]),
            "request": request,
            "time": datetime.now(UTC),
            "user": None if user is None else str(user),
        }
        answer = replace(decision.answer, request=request)
        if not question.signals:
            return answer, encode(shared)[:-1].join((b"", *decision.endings))
        said = self._by_ad(question.signals)
        return answer, b"".join(
            encode(shared | self._spelt(said.get(ad, {})))[:-1] + ending
            for ad, ending in zip(answer.ads, decision.endings, strict=True)
        )

    def offers(self, question: SlateQuestion, answer: Answer) -> list[dict[str, Any]]:
        """A row for each candidate of an issued answer, as `evaluate` reads offers."""
        catalog, scope = self.model.catalog, self._router.route(question.given)[1]
        said, bids = self._by_ad(question.signals), self._by_ad(question.bids)
        named = question.candidates
        ads = scope.pool.names if named is None else [catalog[ad].name for ad in named]
        return [
            dict.fromkeys(self.model.forecaster.signals.names)
            | self._spelt(said.get(ad, {}))
            | {"request": answer.request, "ad": ad, "bid": bids.get(ad)}
            for ad in ads
        ]

    def _by_ad(self, entries: Mapping[str, Any] | None) -> dict[str, Any]:
        """What a request says of some ads, under the catalog's names for them."""
        return {self.model.catalog[ad].name: entry for ad, entry in (entries or {}).items()}

    def _warm(self) -> None:
        """Take each path once on each page: with and without signals, and into a dead end."""
        router, signals = self._router, self.model.forecaster.signals
        typical: dict[str, Any] = {f.name: f.labels[0] for f in self.model.features}
        values: dict[str, Any] = {signal.name: signal.labels[0] for signal in signals.features}
        for page, scope in zip((*router.page_names, None), router.scopes, strict=True):
            given = typical | ({router.feature: page} if router.feature else {})
            names = [self.model.catalog.names[ad] for ad in np.flatnonzero(scope.on_page)]
            if scope.narrows and values:
                names = names[:_WARMED_ADS]
            else:
                self.decide(SlateQuestion(given))
            for said in [None, dict.fromkeys(names, values)] if values else [None]:
                self.decide(SlateQuestion(given, candidates=list(names[1:]), signals=said))
                for optimizer in ("entropic", "exact"):
                    self.planner.slate(
                        given, candidates=names[:1], signals=said, optimizer=optimizer
                    )

    def _recognise(self, question: SlateQuestion) -> tuple[Hashable, Scope, np.ndarray]:
        """A key that questions with one answer share, or None; the page; the visitor's states."""
        given, scope, _ = self._router.route(question.given)
        visitor, notices = self._router.encode(given)
        own = question.bids or question.signals or question.candidates is not None
        if self._explores or notices or own:
            return None, scope, visitor
        kind = scope.eligibility.kind(given) if scope.eligibility.gates else ()
        return (scope, visitor.tobytes(), kind, question.interval), scope, visitor

    def _decide(self, question: SlateQuestion, key: Hashable) -> Decision:
        slate = self.planner.slate(
            question.given,
            optimizer=self.optimizer,
            candidates=None if question.candidates is None else map(str, question.candidates),
            bids=question.bids,
            signals=question.signals,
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
        """What to log of a visitor: each name that the model or the rules read, and no other."""
        return given if given.keys() == self._logged.keys() else self._logged | self._spelt(given)

    def _spelt(self, values: Given) -> dict[str, Any]:
        """The values to log, under the log's own names."""
        named = ((self._spelling.get(fold(name)), value) for name, value in values.items())
        return {name: value for name, value in named if name and value is not None}
