"""Checking events at the door, since one bad line would stop every later fit of the log."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches

from msgspec.structs import replace

from bnads.core.errors import QueryError, unknown_name
from bnads.core.labels import fold
from bnads.core.limits import MAX_EVENT_KINDS, check_limit
from bnads.logs.roles import stage_named
from bnads.logs.tables.labels import MISSING
from bnads.service.messages import Event

_EARLIEST, _CLOCK_SKEW = datetime(2000, 1, 1, tzinfo=UTC), timedelta(days=1)
_OTHER_KINDS = MAX_EVENT_KINDS // 10  # for each worker, which leaves room for restarts


class EventChecker:
    """Gives each event its time and its stage's own name."""

    def __init__(self) -> None:
        self._others: set[str] = set()

    def checked(self, events: list[Event], stages: Sequence[str]) -> list[Event]:
        """The events as they are to be logged; an error if any is unsound."""
        now = datetime.now(UTC)
        kinds = {text: _kind(text, stages) for text in {event.event for event in events}}
        others = self._others | (set(kinds.values()) - set(stages))
        check_limit("kinds of event", len(others), _OTHER_KINDS, "Put what varies in `value`.")
        checked = [
            replace(event, ad=str(event.ad), event=kinds[event.event], time=_time(event, now))
            for event in events
        ]
        self._others = others
        return checked


def _kind(text: str, stages: Sequence[str]) -> str:
    if stage := stage_named(text, stages, {}):
        return stage
    if fold(text) in MISSING or get_close_matches(fold(text), map(fold, stages), cutoff=0.8):
        raise QueryError(unknown_name("event", text, stages))
    return fold(text)


def _time(event: Event, now: datetime) -> datetime:
    if event.time is None:
        return now
    if not _EARLIEST <= event.time <= now + _CLOCK_SKEW:
        raise QueryError(f"The time {event.time.isoformat()} is before 2000 or in the future.")
    return event.time.astimezone(UTC)
