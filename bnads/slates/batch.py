"""Slates for a table of visitors: each distinct visitor once, in chunks, on every core."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from bnads.slates.kernel import OPEN
from bnads.slates.slate import Slates

if TYPE_CHECKING:
    from bnads.core.arrays import Bools, Floats, Ints
    from bnads.slates.planner import Planner, Seed

_CHUNK_CELLS = 2**18  # visitors x placements x ads at a time: 2 MB of chances


def plan_table(
    planner: Planner, table: pl.DataFrame, mask: Bools, bids: Floats, optimizer: str, seed: Seed
) -> Slates:
    """Choose for every row of `table` among the ads in `mask`."""
    visitors, notices = planner.forecaster.vocabulary.encode_table(table)
    classes, gates = planner.rules.eligibility.classify(table)
    firsts, kinds = _distinct(np.hstack([visitors, classes]))
    ads = np.full((len(firsts), planner.sizes[-1]), OPEN, np.int32)
    totals = np.zeros(len(firsts))
    step = max(1, _CHUNK_CELLS // max(1, len(planner.board.placements) * len(mask)))

    def plan_chunk(start: int) -> None:
        chunk = firsts[start : start + step]
        opens = np.tile(mask, (len(chunk), 1))
        for gate, codes in zip(gates, classes[chunk].T, strict=True):
            opens &= gate[codes]
        for rows, _, _, out in planner.settle(visitors[chunk], opens, bids, optimizer):
            totals[start + rows] = out[:, 0]
            ads[start + rows, : out.shape[1] - 1] = out[:, 1:]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(plan_chunk, range(0, len(firsts), step)))
    return Slates(planner.catalog.names, ads[kinds], totals[kinds], notices)


def _distinct(rows: np.ndarray) -> tuple[Ints, Ints]:
    """The first of each kind of row, and each row's kind."""
    if not rows.size:
        return np.arange(min(1, len(rows))), np.zeros(len(rows), np.int64)
    frame = pl.from_numpy(rows, orient="row")
    first = frame.with_row_index().select(pl.col("index").first().over(frame.columns))
    leader = first.to_series().to_numpy()
    leads = leader == np.arange(len(rows))
    return np.flatnonzero(leads), (np.cumsum(leads) - 1)[leader]
