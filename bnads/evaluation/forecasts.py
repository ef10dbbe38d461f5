"""Asking a forecaster about the visitors of a log."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import Catalog
from bnads.core.distinct import distinct_rows
from bnads.core.features import Vocabulary
from bnads.core.forecast import Encoder, Forecaster
from bnads.core.labels import BLANK, fold
from bnads.core.placements import Placement
from bnads.logs import Rows

_BLOCK = 2**18  # chances computed at a time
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


@dataclass(frozen=True, eq=False)
class RewardModel:
    """The model that says what visitors would do, with those visitors in its own coding."""

    forecaster: Forecaster
    catalog: Catalog
    visitors: np.ndarray

    def chances(
        self,
        visitor: Ints,
        ad: Ints,
        placement: Ints,
        placements: Sequence[Placement],
        stage: str | None = None,
    ) -> Floats:
        """Each row's chance of reaching `stage`, or else the ad's paid stage.

        Each ad is asked only of its own rows, so the work does not grow with the catalog. Ads past
        the end of the catalog get 0.
        """
        chances = np.zeros(len(ad))
        order = np.argsort(ad.astype(np.min_scalar_type(ad.max(initial=0))), kind="stable")
        ends = np.bincount(ad, minlength=len(self.catalog)).cumsum()
        for offer, rows in zip(self.catalog, np.split(order, ends), strict=False):
            if not len(rows):
                continue
            forecast = self.forecaster.forecast([offer], placements, stage)
            for block in np.array_split(rows, 1 + len(rows) * len(placements) // _BLOCK):
                everywhere = forecast(self.visitors[visitor[block]])
                chances[block] = everywhere[np.arange(len(block)), placement[block], 0]
        return chances
