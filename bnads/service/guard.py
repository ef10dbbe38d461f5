"""Who may call the service.

With a token, callers must present it. Without one the service is on loopback, where the threat is
a page in the user's browser: it could post events from another origin, or point a name of its own
at 127.0.0.1 and read the answers. So foreign origins and foreign host names are refused.
"""

import ipaddress
import re
from functools import lru_cache
from hmac import compare_digest

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from bnads.service.messages import Failure, reply
from bnads.service.settings import TOKEN_VARIABLE

_PUBLIC = re.compile(r"/(health|openapi\.json|explorer/static/.*)?")  # These hold no data.


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this machine."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """ASGI middleware that refuses callers before any route runs."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token.encode() if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = dict(scope["headers"])
        if self._token:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() == b"bearer" and compare_digest(token.strip(), self._token):
                return None
            if _PUBLIC.fullmatch(scope["path"]):
                return None
            refusal = reply(Failure("Send the token, as `Authorization: Bearer TOKEN`."), 401)
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        host = headers.get(b"host", b"localhost")
        if not _names_this_machine(host):
            cause = f"The Host header is not a loopback name. Behind a proxy, set {TOKEN_VARIABLE}."
        elif b"origin" in headers and headers[b"origin"] != b"http://" + host:
            cause = "Pages of other origins may not call this service. Call it from your server."
        else:
            return None
        return reply(Failure(cause), 403)


@lru_cache(64)
def _names_this_machine(host: bytes) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host.decode("latin-1")).strip("[]"))
