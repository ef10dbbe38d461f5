"""What reading a log found, for the person who handed it over."""

from html import escape
from typing import Any

import msgspec

from bnads.core.errors import listed
from bnads.core.text import html_table, money, percent, text_table
from bnads.logs.layout import IGNORED


class JoinCount(msgspec.Struct, frozen=True):
    """Rows of the outcome files that came to the same end, and the money on them."""

    rows: int
    revenue: float


class Delay(msgspec.Struct, frozen=True):
    """The days from an impression to one stage's events, among those seen so far."""

    median: float
    ninetieth: float
    slowest_ad: str
    slowest_median: float


class Summary(msgspec.Struct, frozen=True):
    """Rows read, roles matched, columns used and left out, the funnel's totals, and notes."""

    rows: int = 0
    sources: tuple[str, ...] = ()
    ads: int = 0
    roles: dict[str, str] = {}
    features: dict[str, str] = {}  # name -> its bins or labels, in words
    left_out: dict[str, str] = {}  # column -> why
    totals: dict[str, int | float] = {}  # impressions and each stage, as the log states them
    outcomes: dict[str, JoinCount] = {}  # used, pending, duplicate, reversed, orphan, ...
    notes: tuple[str, ...] = ()
    signals: dict[str, str] = {}  # name -> its knots or labels, in words
    outcome_columns: dict[str, dict[str, str]] = {}  # file -> column -> its role, or "ignored"
    currency: str | None = None  # of the outcomes, if they say
    delays: dict[str, Delay] = {}  # by stage

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain data."""
        return msgspec.to_builtins(self)

    def __str__(self) -> str:
        tables = [text_table(header, rows, left=left) for header, rows, left in self._tables()]
        return "\n\n".join([self._headline(), *tables, "\n".join(self.notes)]).rstrip()

    def _repr_html_(self) -> str:
        tables = [html_table(header, rows, left=left) for header, rows, left in self._tables()]
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        return f"<p>{escape(self._headline())}</p>{''.join(tables)}<ul>{notes}</ul>"

    def _headline(self) -> str:
        if not self.sources:
            return "No log has been read."
        rows, ads = _counted(self.rows, "row"), _counted(self.ads, "ad")
        return f"Read {rows} from {listed(self.sources, 4)}; {ads} in all."

    def _tables(self) -> list[tuple[list[str], list[list[str]], int]]:
        tables = [
            (["column", "use"], self._uses(), 2),
            (["funnel", "total", "rate"], self._funnel(), 1),
            *(([name, "use"], _by_use(uses), 2) for name, uses in self.outcome_columns.items()),
            (["outcomes", "rows", "revenue"], self._joins(), 1),
            (["delay in days", "median", "90%", "slowest ad", "its median"], self._delays(), 1),
        ]
        return [table for table in tables if table[1]]

    def _uses(self) -> list[list[str]]:
        reasons: dict[str, list[str]] = {}
        for name, why in self.left_out.items():
            reasons.setdefault(why, []).append(name)
        return [
            *([name, role] for role, name in self.roles.items()),
            *([name, f"feature: {states}"] for name, states in self.features.items()),
            *([name, f"signal: {states}"] for name, states in self.signals.items()),
            *([name, f"left out: {why}"] for why, names in reasons.items() for name in _few(names)),
        ]

    def _funnel(self) -> list[list[str]]:
        before = [0, *self.totals.values()]
        return [
            [stage, f"{round(total, 2):,}", percent(total / reached) if reached else ""]
            for (stage, total), reached in zip(self.totals.items(), before, strict=False)
        ]

    def _joins(self) -> list[list[str]]:
        joins = self.outcomes.values()
        every = JoinCount(
            sum(result.rows for result in joins), sum(result.revenue for result in joins)
        )
        lines = {**self.outcomes, "in the files": every} if joins else {}
        sign = self.currency or "$"
        sign += " " * sign.isalpha()
        return [
            [name, f"{n.rows:,}", money(n.revenue).replace("$", sign)] for name, n in lines.items()
        ]

    def _delays(self) -> list[list[str]]:
        return [
            [stage, f"{d.median:g}", f"{d.ninetieth:g}", d.slowest_ad, f"{d.slowest_median:g}"]
            for stage, d in self.delays.items()
        ]


def _by_use(uses: dict[str, str]) -> list[list[str]]:
    ignored = [name for name, use in uses.items() if use == IGNORED]
    rows = [[name, use] for name, use in uses.items() if use != IGNORED]
    return rows + [[name, IGNORED] for name in _few(ignored)]


def _few(names: list[str]) -> list[str]:
    return names if len(names) <= 12 else [*names[:3], f"and {len(names) - 3:,} more"]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
