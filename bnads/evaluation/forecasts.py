"""Asking a forecaster about the visitors of a log."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import Catalog
from bnads.core.distinct import distinct_rows
from bnads.core.features import Vocabulary
from bnads.core.forecast import Encoder, Forecaster
from bnads.core.labels import BLANK, fold
from bnads.core.signals import Signals
from bnads.evaluation.impressions import Impressions
from bnads.logs import Rows
from bnads.slates.valuation import placed_chances

_BLOCK = 2**22  # slates x positions x signals laid out at a time
_ANYONE = "(visitor)"  # a column that keeps a table's height when there are no features


def visitor_columns(rows: Rows, encoder: Encoder, by_rules: Iterable[str] = ()) -> dict[str, str]:
    """The column of the log that holds each feature.

    Labels serve where the log was read with the encoder's own bins. Other encoders, and rules such
    as `age >= 21`, get the values as they were logged.
    """
    logged = (column for column in rows.frame.columns if column.startswith("raw:"))
    raw = {"user": "user"} | {fold(column.removeprefix("raw:")): column for column in logged}
    columns = {name: raw[fold(name)] for name in encoder.names if fold(name) in raw}
    if isinstance(encoder, Vocabulary):
        read = {feature.name: feature.edges for feature in rows.layout.features}
        columns |= {f.name: f"x:{f.name}" for f in encoder.features if read.get(f.name) == f.edges}
    spelling = {fold(name): name for name in columns}
    return columns | {spelling.get(fold(n), n): raw[fold(n)] for n in by_rules if fold(n) in raw}


@dataclass(frozen=True, eq=False)
class Visitors:
    """The distinct visitors of some rows, as far as `columns` tell them apart."""

    frame: pl.DataFrame
    of_row: Ints

    @classmethod
    def of(cls, frame: pl.DataFrame, rows: Ints, columns: Iterable[str]) -> "Visitors":
        table = frame.with_columns(pl.lit(False).alias(_ANYONE))
        table = table.select(_ANYONE, *dict.fromkeys(columns))
        table = table if len(rows) == table.height else table[rows]
        first, of_row = distinct_rows(*table)
        return cls(table[first], of_row)

    def table(self, columns: dict[str, str]) -> pl.DataFrame:
        """A column a feature, under its own name."""
        cells = (self.frame[column].alias(name) for name, column in columns.items())
        # In a log a blank is a label of its own, where in a query it would be summed over.
        filled = (c.cast(pl.String).fill_null(BLANK) if c.has_nulls() else c for c in cells)
        return pl.DataFrame([self.frame[_ANYONE], *filled])


def logged_signals(frame: pl.DataFrame, signals: Signals) -> pl.DataFrame:
    """The rows' `ad`, and each of these signals that the log holds, under its own name."""
    columns = {
        fold(column.removeprefix(prefix)): column
        for prefix in ("raw:", "s:")
        for column in frame.columns
        if column.startswith(prefix)
    }
    named = (pl.col(columns[fold(n)]).alias(n) for n in signals.names if fold(n) in columns)
    return frame.select("ad", *named).with_columns(pl.col(pl.Enum).cast(pl.String))


class Placed(NamedTuple):
    """Some impressions, logged or planned. Arrays are [impression]."""

    slate: Ints  # equal for those that stand together
    visitor: Ints
    ad: Ints
    ad_count: Ints
    position: Ints  # from 1
    codes: Floats | None = None  # [impression, signal]; with None, the signals are summed over

    @classmethod
    def of_rows(cls, log: Impressions, rows: Ints, visitor: Ints) -> "Placed":
        """Some whole requests of a log, as they were shown."""
        return cls(log.slate[rows], visitor, log.ad[rows], log.ad_count[rows], log.position[rows])

    @classmethod
    def of_slates(cls, ads: Ints, visitor: Ints) -> "Placed":
        """Each visitor's slate, [slate, position], with -1 where unused."""
        slate, slot = np.nonzero(ads >= 0)
        return cls(slate, visitor[slate], ads[slate, slot], (ads >= 0).sum(axis=1)[slate], slot + 1)


@dataclass(frozen=True, eq=False)
class RewardModel:
    """The model that says what visitors would do, with those visitors in its own coding."""

    forecaster: Forecaster
    catalog: Catalog
    visitors: np.ndarray

    def encode(self, offers: pl.DataFrame) -> tuple[Floats | None, tuple[str, ...]]:
        """The `codes` of some offers, or None if the model has no signals, and notices."""
        signals = self.forecaster.signals
        return signals.encode_table(offers) if len(signals) else (None, ())

    def chances(self, placed: Placed, stage: str | None = None) -> Floats:
        """Each impression's chance of reaching `stage`, or else the ad's paid stage.

        An ad past the end of the catalog gets 0, but still counts in its neighbours' standing.
        """
        chances, known = np.zeros(len(placed.ad)), placed.ad < len(self.catalog)
        width, signals = int(placed.position.max(initial=1)), len(self.forecaster.signals)
        slate = self._one_visitor_each(placed)
        order = np.argsort(slate, kind="stable")
        starts = np.flatnonzero(np.diff(slate[order], prepend=-1))
        step = max(_BLOCK // (width * (1 + signals)), 1)
        for block in np.split(order, starts[::step])[1:]:
            leads = np.diff(slate[block], prepend=-1) != 0
            first, cells = block[leads], (leads.cumsum() - 1, placed.position[block] - 1)
            ads, codes = np.full((len(first), width), -1), None
            ads[cells] = placed.ad[block] * known[block]
            if placed.codes is not None:
                codes = np.full((*ads.shape, signals), np.nan)
                codes[cells] = placed.codes[block]
            chances[block] = placed_chances(
                self.forecaster, self.catalog, self.visitors[placed.visitor[first]], ads, codes,
                stage, ad_counts=placed.ad_count[first],
            )[cells]  # fmt: skip
        return chances * known

    def _one_visitor_each(self, placed: Placed) -> Ints:
        """The slates, split where the model sees a column change within one, such as a row's id."""
        visitor = np.zeros(placed.slate.max(initial=-1) + 1, np.intp)
        visitor[placed.slate] = placed.visitor
        if (visitor[placed.slate] == placed.visitor).all() or not self.visitors.size:
            return placed.slate
        return distinct_rows(placed.slate, distinct_rows(*self.visitors.T)[1][placed.visitor])[1]
