"""Results go to stdout; progress and notices go to stderr. Users' text is never markup."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import msgspec

from bnads.core.progress import Progress


class Result(Protocol):
    """Anything that a command answers with. `str` of it is the text form."""

    def to_dict(self) -> dict[str, Any]: ...


def answer(result: Result, *, as_json: bool) -> None:
    """Print a result as text or as JSON."""
    print(msgspec.json.encode(result.to_dict()).decode() if as_json else result)


def notify(notices: Iterable[str]) -> None:
    """Print notices, a line each."""
    for notice in notices:
        print(notice, file=sys.stderr)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A spinner on a terminal; elsewhere a line a step."""
    if not sys.stderr.isatty():
        yield lambda step: notify([f"{step}..."])
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("starting") as status:
        yield lambda step: status.update(Text(step))
