"""The routes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from time import perf_counter

from msgspec.json import Decoder, Encoder
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from bnads.core.errors import BnadsError, OutputError
from bnads.service import explorer, openapi
from bnads.service.events import EventChecker
from bnads.service.guard import Guard
from bnads.service.journal import Journal
from bnads.service.messages import (
    Accepted,
    Events,
    Failure,
    Health,
    RevenueQuestion,
    SlateQuestion,
    read_body,
    reply,
)
from bnads.service.metrics import Metrics
from bnads.service.serving import Watched
from bnads.service.settings import Settings

_WATCH_SECONDS = 0.25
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
        *explorer.routes(service.watched, needs_token=bool(token)),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(Guard, token=token), Middleware(_slates_first, service)],
        exception_handlers=dict.fromkeys((BnadsError, HTTPException, Exception), service.failed),
        lifespan=service.lifespan,
    )


def _slates_first(app: ASGIApp, service: "Service") -> ASGIApp:
    """Answer the busy route ahead of the router, whose layers cost as much as the answer."""

    async def shortcut(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != "/v1/slate" or scope.get("method") != "POST":
            return await app(scope, receive, send)
        request = Request(scope, receive)
        try:
            response = await service.slate(request)
        except (BnadsError, HTTPException) as error:
            response = await service.failed(request, error)
        return await response(scope, receive, send)

    return shortcut


class Service:
    """The handlers. Work that could take long runs in a thread, so that it stalls no other."""

    def __init__(self, settings: Settings) -> None:
        self._decisions = Journal(Path(settings.logs), "decisions")
        self._events = Journal(Path(settings.logs), "events")
        self._offers = Journal(Path(settings.logs), "offers") if settings.log_offers else None
        self.watched, self._metrics = Watched(settings), Metrics()
        self._checker = EventChecker()
        self._decisions.check()

    async def slate(self, request: Request) -> Response:
        """Choose a slate, and log it before answering."""
        question = await read_body(request, _SLATE)
        started, serving = perf_counter(), self.watched.current
        decision = serving.decide_quickly(question) or await run_in_threadpool(
            serving.decide, question
        )
        answer, lines = serving.issue(question, decision)
        if lines:
            if self._offers:  # First, so that no logged decision lacks its offers.
                self._offers.append(_lines(serving.offers(question, answer)))
            self._decisions.append(lines)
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
        return reply(await run_in_threadpool(self.watched.current.price, question))

    async def events(self, request: Request) -> Response:
        """Log events, all or none, and answer once they are on disk."""
        body, stages = await read_body(request, _EVENTS), self.watched.current.model.stages
        events = self._checker.checked(body if isinstance(body, list) else [body], stages)
        if events:
            # Not in the pool of slow slates, which may be full.
            await asyncio.to_thread(self._events.append_durably, _lines(events))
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
        if self._offers:
            self._offers.close()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            if await asyncio.to_thread(self.watched.refresh):
                self._metrics.reloads.labels("refused" if self.watched.stale else "loaded").inc()
