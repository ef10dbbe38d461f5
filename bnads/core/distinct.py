"""Sorting a table's rows into kinds. It loads Polars, so import it only where tables are."""

import numpy as np
import polars as pl

from bnads.core.arrays import Ints


def distinct_rows(*columns: pl.Series | np.ndarray) -> tuple[Ints, Ints]:
    """The first row of each distinct combination of values, and each row's combination."""
    frame = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    first = frame.with_row_index().select(pl.col("index").first().over(frame.columns))
    leader = first.to_series().to_numpy()
    leads = leader == np.arange(len(leader))
    return np.flatnonzero(leads), (np.cumsum(leads) - 1)[leader]
