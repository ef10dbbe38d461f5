"""The bodies of requests and answers. They check the input and make the OpenAPI document."""

from datetime import datetime
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

MAX_BODY_BYTES = 2**20
MAX_EVENTS = 1000

_Text = Annotated[str, Meta(max_length=500)]
_Name = Annotated[str, Meta(min_length=1, max_length=500, pattern=r"\S")]
_Whole = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
_Ad = _Text | _Whole  # Ids are text, but a caller may hold them as numbers.
_Amount = Annotated[float, Meta(ge=0, le=1e15)]
_Values = dict[_Text, _Text | _Whole | float | bool | None]
_Given = Annotated[
    _Values,
    Meta(
        description="The visitor's features and the page. Those left out or null are summed over."
    ),
]
_Signals = Annotated[
    dict[_Text, _Values],
    Meta(
        description="Each ad's signals. Those left out or null are summed over.",
        examples=[{"gold": {"preapproved": 1, "apr": 19.9}}],
    ),
]
_TABLE = {
    "type": "array",
    "items": {"type": "object"},
    "description": "A row an ad: ad, placement, the chance of reaching each stage, and revenue.",
}
Body = TypeVar("Body")


class SlateQuestion(Struct, frozen=True, forbid_unknown_fields=True):
    """One visitor, and what holds for this request only."""

    given: _Given | None = None
    user: _Name | _Whole | None = None
    candidates: list[_Ad] | None = None
    bids: dict[_Text, _Amount] | None = None
    signals: _Signals | None = None
    interval: bool = False


class RevenueQuestion(Struct, frozen=True, forbid_unknown_fields=True):
    """A slate of your own, first position first."""

    ads: list[_Ad]
    given: _Given | None = None
    bids: dict[_Text, _Amount] | None = None
    signals: _Signals | None = None
    interval: bool = False


class Event(Struct, frozen=True, forbid_unknown_fields=True):
    """Something that happened to a shown ad: a stage of the funnel, or another such as a hide."""

    request: _Name
    ad: _Name | _Whole
    event: Annotated[str, Meta(max_length=100, pattern=r"^\w([\w .:-]*\w)?$")]
    status: Literal["pending", "approved", "locked", "reversed", "declined"] | None = None
    time: Annotated[datetime, Meta(tz=True)] | None = None
    revenue: _Amount | None = None
    value: float | None = None


Events = Event | Annotated[list[Event], Meta(max_length=MAX_EVENTS)]


class Answer(Struct, frozen=True, kw_only=True):
    """A slate. `request` is the id that its events must carry; null if it was not logged."""

    request: str | None = None
    ads: list[str]
    total: float
    interval: tuple[float, float] | None
    table: Annotated[msgspec.Raw, Meta(extra_json_schema=_TABLE)]
    propensities: list[float]
    explored: bool
    sampling_error: float | None
    notices: list[str]
    model_version: str
    policy_version: str


class Accepted(Struct, frozen=True):
    """How many events are now on disk."""

    accepted: int


class Health(Struct, frozen=True):
    """What is being served. `stale` means that a replaced file was refused."""

    status: Literal["ok", "stale"]
    model_version: str
    policy_version: str


class Failure(Struct, frozen=True):
    """The cause, and the way out."""

    error: str


async def read_body(request: Request, decoder: "msgspec.json.Decoder[Body]") -> Body:
    """The request's JSON, checked. An empty body reads as `{}`."""
    body = b""
    while True:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "The body was cut off.")
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"The body is past the limit of {MAX_BODY_BYTES:,} bytes.")
        if not message.get("more_body"):
            break
    try:
        return decoder.decode(body or b"{}")
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise HTTPException(400, f"Bad body: {error}") from None


class _Json(Response):
    """A response that skips the general working-out of headers, which the busy route would feel."""

    def __init__(self, body: bytes, status: int) -> None:
        self.body, self.status_code, self.background = body, status, None
        length = b"content-length", b"%d" % len(body)
        self.raw_headers = [length, (b"content-type", b"application/json")]


def reply(content: object, status: int = 200) -> Response:
    """A JSON response."""
    return _Json(msgspec.json.encode(content), status)
