"""Cross-fitting: scoring each part of a log with a model that was fitted without it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from bnads.core.arrays import Floats, Ints
from bnads.logs import Counts, Rows
from bnads.logs.counts import tally


def fold_count(impressions: float) -> int:
    """More folds leave each model more data, which matters on a small log and is cheap there."""
    return 5 if impressions < 200_000 else 3 if impressions < 600_000 else 2


def split(rows: Rows, folds: int) -> tuple[Rows, Ints]:
    """The same impressions, and each row's fold, whatever order the rows came in.

    A request stays whole. With no request ids each impression goes to a fold of its own, so that a
    count row is dealt out among them.
    """
    frame, stages = rows.frame, rows.layout.stages
    if not frame["request"].has_nulls() and (frame["impressions"] == 1).all():
        return rows, (frame["request"].hash() % folds).to_numpy().astype(np.intp)
    frame = frame[np.argsort(frame.select(_keys(rows) + _sums(stages)).hash_rows().to_numpy())]
    reached = frame.select("impressions", *(f"yes:{stage}" for stage in stages)).to_numpy().T
    pending = frame.select(f"pending:{stage}" for stage in stages).to_numpy().T
    rng = np.random.default_rng(0)
    # Each impression ends in one way: pending at a stage, stopped before one, or past them all.
    waiting = _deal(pending, folds, rng)
    ended = _deal(np.vstack([reached[:-1] - reached[1:] - pending, reached[-1:]]), folds, rng)
    ended[:-1] += waiting
    dealt = ended[::-1].cumsum(axis=0)[::-1]  # [depth, row, fold]
    row, fold = np.nonzero(dealt[0])
    parts = frame[row].with_columns(
        pl.col("revenue") * (dealt[0, row, fold] / reached[0, row]),
        pl.Series("impressions", dealt[0, row, fold]),
        *(pl.Series(f"yes:{s}", dealt[depth + 1, row, fold]) for depth, s in enumerate(stages)),
        *(pl.Series(f"pending:{s}", waiting[depth, row, fold]) for depth, s in enumerate(stages)),
    )
    return replace(rows, frame=parts), fold


def training_counts(fitted: Counts, rows: Rows, fold: Ints) -> Iterator[tuple[Ints, Counts]]:
    """For each fold: its rows, and the counts of the other folds and of the model's other logs."""
    besides = _without(fitted, rows)
    for index in np.flatnonzero(np.bincount(fold)):
        cells = rows.count(fold != index).cells
        if besides.height:
            cells = tally(pl.concat([_as_text(cells), besides], how="diagonal"), fitted.layout)
        yield np.flatnonzero(fold == index), replace(fitted, cells=cells)


def _without(fitted: Counts, rows: Rows) -> pl.DataFrame:
    """The model's cells less these rows. A cell that does not hold all of its rows is dropped."""
    stages = rows.layout.stages
    sums = _sums(stages)
    scored = rows.count().cells
    if scored.equals(fitted.cells):
        return scored.clear()
    # A copy of the log may have lost its times, and must still be taken out.
    dated = scored["day"].is_not_null().any() and fitted.cells["day"].is_not_null().any()
    both = pl.concat([_as_text(fitted.cells), _as_text(scored).with_columns(-pl.col(sums))])
    left = tally(both if dated else both.with_columns(day=pl.lit(None, pl.Date)), fitted.layout)
    reached = ["impressions", *(f"yes:{stage}" for stage in stages)]
    noes = (
        pl.col(before) - pl.col(f"yes:{stage}") - pl.col(f"pending:{stage}")
        for before, stage in zip(reached, stages, strict=False)
    )
    whole = pl.all_horizontal(*(no >= -1e-9 for no in noes), pl.col(sums[:-1]) >= 0)
    return left.filter(whole, pl.col("impressions") > 1e-9)


def _deal(counts: Floats, folds: int, rng: np.random.Generator) -> Floats:
    """Deal counts at random into a new last axis. A fraction goes whole to one fold."""
    fraction, whole = np.modf(np.maximum(counts, 0))
    dealt = np.zeros((*counts.shape, folds))
    dealt[whole > 0] = rng.multinomial(whole[whole > 0].astype(np.int64), [1 / folds] * folds)
    where = np.nonzero(fraction)
    dealt[*where, rng.integers(folds, size=len(where[0]))] += fraction[where]
    return dealt


def _keys(rows: Rows) -> list[str]:
    return ["day", "ad", "ad_count", "position", *(f"x:{f.name}" for f in rows.layout.features)]


def _sums(stages: tuple[str, ...]) -> list[str]:
    outcomes = (f"{kind}:{stage}" for kind in ("yes", "pending") for stage in stages)
    return ["impressions", *outcomes, "revenue"]


def _as_text(cells: pl.DataFrame) -> pl.DataFrame:
    """Two logs have different sets of labels, so they combine as plain text."""
    return cells.with_columns(pl.col("ad", "^x:.*$").cast(pl.String))
