"""The explorer's routes. Each what-if answers with a piece of the page, or with why it cannot."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec.json import Decoder
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from bnads.core.errors import BnadsError
from bnads.service.decisions import Serving
from bnads.service.explorer import parts
from bnads.service.explorer.parts import WhatIf
from bnads.service.messages import Failure, read_body, reply
from bnads.service.serving import Watched

_WHAT_IF = Decoder(WhatIf)
_PARTS = parts.controls, parts.slate, parts.entropy, parts.left_out, parts.network
_OWN_FILES_ONLY = (
    "default-src 'self'; img-src data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
)


def routes(watched: Watched, *, needs_token: bool) -> list[BaseRoute]:
    """The page and its files, which hold no data, and a route for each part of the page."""
    turn = asyncio.Lock()  # One what-if at a time, so that they cannot crowd out real requests.

    def page(_request: Request) -> Response:
        headers = {"Content-Security-Policy": _OWN_FILES_ONLY}
        return HTMLResponse(parts.render("page", needs_token=needs_token), headers=headers)

    def endpoint(part: Callable[[Serving, WhatIf], str]) -> Callable[..., Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            question = await read_body(request, _WHAT_IF)
            try:
                async with turn:
                    html = await run_in_threadpool(part, watched.current, question)
            except BnadsError as error:  # An answer to the what-if, not a failure of the service.
                return reply(Failure(str(error)))
            return reply({"html": html})

        return answer

    return [
        Route("/", page),
        Mount("/explorer/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        *(Route(f"/explorer/api/{p.__name__}", endpoint(p), methods=["POST"]) for p in _PARTS),
    ]
