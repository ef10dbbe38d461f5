"""The routes."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from pathlib import Path
from time import perf_counter

import msgspec
from msgspec.json import Decoder, Encoder
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bnads.core.errors import BnadsError, OutputError, QueryError, unknown_name
from bnads.core.labels import fold
from bnads.model import Model
from bnads.service import openapi
from bnads.service.guard import Guard
from bnads.service.journal import Journal
from bnads.service.messages import (
    Accepted,
    Answer,
    Event,
    Events,
    Failure,
    Health,
    RevenueQuestion,
    SlateQuestion,
    read_body,
    reply,
)
from bnads.service.metrics import Metrics
from bnads.service.serving import Serving, Watched
from bnads.service.settings import Settings
from bnads.slates import Policy, Slate

_WATCH_SECONDS = 0.25
_EARLIEST, _CLOCK_SKEW = datetime(2000, 1, 1, tzinfo=UTC), timedelta(days=1)
_SLATE, _REVENUE, _EVENTS = Decoder(SlateQuestion), Decoder(RevenueQuestion), Decoder(Events)
_lines = Encoder().encode_lines


def create_app(settings: Settings, token: str | None = None) -> Starlette:
    """The service as an ASGI application. A bad model, policy or log folder raises here."""
    service = Service(settings)
    routes = [
        Route("/v1/slate", service.slate, methods=["POST"]),
        Route("/v1/revenue", service.revenue, methods=["POST"]),
        Route("/v1/events", service.events, methods=["POST"]),
        Route("/health", service.health),
        Route("/metrics", service.metrics_text),
        Route("/openapi.json", lambda _: reply(openapi.document())),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(Guard, token=token)],
        exception_handlers=dict.fromkeys((BnadsError, HTTPException, Exception), service.failed),
        lifespan=service.lifespan,
    )


class Service:
    """The handlers. Work that could take long runs in a thread, so that it stalls no other."""

    def __init__(self, settings: Settings) -> None:
        self._decisions = Journal(Path(settings.logs), "decisions")
        self._events = Journal(Path(settings.logs), "events")
        self.watched, self._metrics = Watched(settings), Metrics()
        self._decisions.check()

    def current(self) -> tuple[Model, Policy]:
        """The model and the policy being served."""
        serving = self.watched.current
        return serving.model, serving.policy

    async def slate(self, request: Request) -> Response:
        """Choose a slate, and log it before answering."""
        question = await read_body(request, _SLATE)
        started, serving = perf_counter(), self.watched.current
        if not question.interval and serving.is_quick(question.given or {}):
            answer = _decide(serving, question)
        else:
            answer = await run_in_threadpool(_decide, serving, question)
        if answer.ads:
            self._decisions.append(_impressions(serving, question, answer))
        else:
            self._metrics.empty.inc()
        if answer.explored:
            self._metrics.explored.inc()
        self._metrics.revenue.inc(answer.total)
        self._metrics.decisions.observe(perf_counter() - started)
        return reply(answer)

    async def revenue(self, request: Request) -> Response:
        """Price a slate of the caller's own. Nothing is logged."""
        question = await read_body(request, _REVENUE)
        return reply(await run_in_threadpool(_price, self.watched.current, question))

    async def events(self, request: Request) -> Response:
        """Log events, all or none, and answer once they are on disk."""
        body, stages = await read_body(request, _EVENTS), self.watched.current.model.stages
        events = [_checked(event, stages) for event in (body if isinstance(body, list) else [body])]
        if events:
            await run_in_threadpool(self._events.append_durably, _lines(events))
        for event in events:
            self._metrics.events.labels(event.event if event.event in stages else "other").inc()
        return reply(Accepted(len(events)))

    async def health(self, _request: Request) -> Response:
        """Say what is being served."""
        watched = self.watched
        return reply(Health("stale" if watched.stale else "ok", **watched.current.versions))

    def metrics_text(self, _request: Request) -> Response:
        """Answer Prometheus."""
        return Response(self._metrics.text(), media_type=CONTENT_TYPE_LATEST)

    async def failed(self, _request: Request, error: Exception) -> Response:
        """Answer with the cause."""
        if isinstance(error, HTTPException):
            status, cause = error.status_code, error.detail
        elif isinstance(error, BnadsError):
            status, cause = 503 if isinstance(error, OutputError) else 400, str(error)
        else:
            status, cause = 500, "The service failed. Its output holds the cause."
        self._metrics.failures.labels(status).inc()
        return reply(Failure(cause), status)

    @asynccontextmanager
    async def lifespan(self, _app: Starlette) -> AsyncIterator[None]:
        """Watch the files for as long as the service runs."""
        watcher = asyncio.create_task(self._watch())
        yield
        watcher.cancel()
        self._decisions.close()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            if await asyncio.to_thread(self.watched.refresh):
                self._metrics.reloads.labels("refused" if self.watched.stale else "loaded").inc()


def _decide(serving: Serving, question: SlateQuestion) -> Answer:
    slate = serving.planner.slate(
        question.given,
        optimizer=serving.optimizer,
        candidates=question.candidates,
        bids=question.bids,
    )
    return _answer(serving, slate, os.urandom(12).hex(), question.interval)


def _price(serving: Serving, question: RevenueQuestion) -> Answer:
    slate = serving.planner.revenue(question.ads, question.given, bids=question.bids)
    return _answer(serving, slate, None, question.interval)


def _answer(serving: Serving, slate: Slate, request: str | None, interval: bool) -> Answer:
    return Answer(request=request, **slate.to_dict(interval=interval), **serving.versions)


def _impressions(serving: Serving, question: SlateQuestion, answer: Answer) -> bytes:
    """A line an ad, under the names that `fit` reads. A feature never displaces a role."""
    shared = {
        **serving.features(question.given or {}),
        "request": answer.request,
        "time": datetime.now(UTC),
        "user": None if question.user is None else str(question.user),
        "ad_count": len(answer.ads),
        "explored": answer.explored,
        **serving.versions,
    }
    shown = enumerate(zip(answer.ads, answer.propensities, strict=True), 1)
    return _lines([{**shared, "position": k, "ad": ad, "propensity": p} for k, (ad, p) in shown])


def _checked(event: Event, stages: tuple[str, ...]) -> Event:
    """The event with its time and its stage's spelling. One that would mislead a fit is refused."""
    now, name = datetime.now(UTC), fold(event.event)
    spelling = {fold(stage): stage for stage in stages}
    if name not in spelling and get_close_matches(name, spelling, cutoff=0.65):
        raise QueryError(unknown_name("event", event.event, stages))
    if event.time and not _EARLIEST <= event.time <= now + _CLOCK_SKEW:
        raise QueryError(f"The time {event.time.isoformat()} is before 2000 or in the future.")
    time = event.time.astimezone(UTC) if event.time else now
    return msgspec.structs.replace(
        event, ad=str(event.ad), event=spelling.get(name, name), time=time
    )
