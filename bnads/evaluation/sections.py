"""Results that are a few tables with a line or two beside each, as text, HTML and JSON."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from bnads.core.text import html_table, text_table

if TYPE_CHECKING:
    import pandas as pd

Interval = tuple[float, float]  # 90%

NONE = "-"  # a figure that the log cannot give
MOST_ROWS = 15  # of a long table, in text and HTML; `to_dict` and the attributes hold them all


class Section(NamedTuple):
    """Some sentences, and the table that they introduce, if any."""

    text: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


class Sectioned(msgspec.Struct, frozen=True):
    """A result that lists its `sections`."""

    def sections(self) -> Iterator[Section]:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Every figure, ready for JSON."""
        return msgspec.to_builtins(self)

    def __str__(self) -> str:
        return "\n\n".join(
            f"{text}\n{text_table(header, rows)}" if rows else text
            for text, header, rows in self.sections()
        )

    def _repr_html_(self) -> str:
        notices = map(Section, getattr(self, "notices", ()))  # A command prints them to stderr.
        body = "".join(
            "<p>{}</p>".format(escape(text).replace("\n", "<br>"))
            + (html_table(header, rows) if rows else "")
            for text, header, rows in (*self.sections(), *notices)
        )
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def shown(value: float | None, style: Callable[[float], str]) -> str:
    """A figure that may be absent."""
    return NONE if value is None else style(value)


def span(interval: Interval | None, style: Callable[[float], str]) -> str:
    """An interval that may be absent."""
    return NONE if interval is None else " to ".join(map(style, interval))


def change(share: float) -> str:
    """A relative change, with its sign."""
    return f"{share:+z.1%}"


def largest(count: int) -> str:
    """Says so when a table of `count` rows is cut short."""
    return f" (the largest {MOST_ROWS} of {count:,})" if count > MOST_ROWS else ""


def to_pandas(records: Sequence[msgspec.Struct]) -> pd.DataFrame:
    """A row a record. An `interval` becomes the columns `low` and `high`."""
    import pandas as pd

    def cells(record: msgspec.Struct) -> Iterator[tuple[str, Any]]:
        for name, value in msgspec.structs.asdict(record).items():
            if name.endswith("interval"):
                ends = (name.replace("interval", end) for end in ("low", "high"))
                yield from zip(ends, value or (float("nan"),) * 2, strict=True)
            else:
                yield name, float("nan") if value is None else value

    return pd.DataFrame([dict(cells(record)) for record in records])
