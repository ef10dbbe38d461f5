"""Dividing a log into the requests to learn from and the requests to be scored on."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from bnads.core.arrays import Bools, Ints
from bnads.core.errors import InputError
from bnads.logs import Rows
from bnads.logs.arrays import RowArrays

LATER_SHARE = 0.2  # of the requests
_ROLES = ("request", "user", "time", "ad", "ad_count", "position", "impressions")


@dataclass(frozen=True, eq=False)
class Holdout:
    """Two parts of a log that share no request."""

    earlier: Rows
    later: Rows
    by_time: bool  # if not, at random


def hold_out(rows: Rows, seed: int) -> Holdout:
    """The latest fifth of the requests, or a seeded fifth if their times do not tell them apart."""
    rows = replace(rows, frame=_in_canonical_order(rows.frame))
    request = RowArrays(rows.frame, rows.layout.stages).request
    if not request.any():
        raise InputError("A challenge needs at least two requests: one to learn, one to score.")
    moment = pl.coalesce("time", pl.col("day").cast(rows.frame["time"].dtype)).dt.epoch()
    # A request is as late as its last row, and one with no time counts as the earliest.
    last = moment.max().over(pl.Series(request)).rank("dense").fill_null(0)
    order = rows.frame.select(last).to_series().to_numpy()
    by_time = bool(np.ptp(order))
    if not by_time:
        order = np.random.default_rng(seed).permutation(request.max() + 1)[request]
    later = _last_share(order, request)
    parts = (replace(rows, frame=rows.frame.filter(part)) for part in (~later, later))
    return Holdout(next(parts), next(parts), by_time)


def _last_share(order: Ints, request: Ints) -> Bools:
    """Rows past the cut that comes nearest to LATER_SHARE. Equal moments stay on one side."""
    first_rows = np.unique(request, return_index=True)[1]
    moments, counts = np.unique(order[first_rows], return_counts=True)
    share_after = 1 - counts.cumsum()[:-1] / counts.sum()
    return order > moments[np.abs(share_after - LATER_SHARE).argmin()]


def _in_canonical_order(frame: pl.DataFrame) -> pl.DataFrame:
    """So that the order of a log's rows changes no result."""
    said = frame.select(
        *_ROLES, *sorted(c for c in frame.columns if c.startswith(("raw:", "yes:")))
    )
    as_text = said.with_columns(pl.col(pl.Enum).cast(pl.String))
    return frame[np.argsort(as_text.hash_rows().to_numpy(), kind="stable")]
