"""Join statistics: what became of each row of the outcome files, and of the money on it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

RESULTS = ("used", "pending", "duplicate", "reversed", "orphan", "not a stage", "after --as-of")
USED, PENDING, DUPLICATE, REVERSED, ORPHAN, NO_STAGE, TOO_LATE = RESULTS


@dataclass
class JoinStatistics:
    """Rows and money by result."""

    rows: Counter[str] = field(default_factory=Counter)
    money: dict[str, float] = field(default_factory=lambda: dict.fromkeys(RESULTS, 0.0))
    by_file: Counter[tuple[int, str]] = field(default_factory=Counter)

    def add(self, events: pl.DataFrame, result: str | pl.Expr, money: str = "revenue") -> None:
        """Record each event's `result`, and the amount in its column `money`."""
        events = events.with_columns(result=pl.lit(result) if isinstance(result, str) else result)
        sums = events.group_by("file", "result").agg(pl.len(), pl.sum(money))
        for file, name, rows, amount in sums.iter_rows():
            self.rows[name] += rows
            self.money[name] += amount
            self.by_file[file, name] += rows

    def only_orphans(self, file: int) -> int:
        """How many orphans a file has, if none of its rows joined."""
        joined = any(self.by_file[file, r] for r in RESULTS if r not in (ORPHAN, TOO_LATE))
        return 0 if joined else self.by_file[file, ORPHAN]

    def __add__(self, other: JoinStatistics) -> JoinStatistics:
        money = {result: self.money[result] + other.money[result] for result in RESULTS}
        return JoinStatistics(self.rows + other.rows, money, self.by_file + other.by_file)
