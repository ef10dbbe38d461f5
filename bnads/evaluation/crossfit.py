"""Cross-fitting: scoring each part of a log with a model that was fitted without it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from bnads.core.arrays import Bools, Floats, Ints
from bnads.core.threads import in_threads
from bnads.logs import History, Rows
from bnads.logs.cells import cell_schema, tally
from bnads.model import Model


def fold_count(impressions: float) -> int:
    """More folds leave each model more data, which matters on a small log and is cheap there."""
    return 5 if impressions < 200_000 else 3 if impressions < 600_000 else 2


def split(rows: Rows, folds: int) -> tuple[Rows, Ints]:
    """The same impressions, and each row's fold, whatever order the rows came in.

    A request stays whole. With no request ids each impression is dealt to a fold on its own, so a
    count row becomes a row in each fold.
    """
    frame, stages = rows.frame, rows.layout.stages
    if not frame["request"].has_nulls() and (frame["impressions"] == 1).all():
        return rows, (frame["request"].hash() % folds).to_numpy().astype(np.intp)
    keys, sums = cell_schema(rows.layout)
    frame = frame[np.argsort(frame.select(*keys, *sums).hash_rows().to_numpy())]
    dealt = _deal(_endings(frame, stages), folds, np.random.default_rng(0))
    row, fold = np.nonzero(dealt.any(axis=0))
    return replace(rows, frame=_with_endings(frame[row], stages, dealt[:, row, fold])), fold


def refits(model: Model, rows: Rows, fold: Ints) -> list[tuple[Ints, Model]]:
    """For each fold: its rows, and the model refitted on the other folds and its other logs."""
    fitted, (keys, sums) = model.history, cell_schema(rows.layout)
    scored = rows.frame.select(*keys, *sums)
    besides, learned = _without(fitted, scored), _on_fitted_days(fitted, scored)

    def refit(index: int) -> tuple[Ints, Model]:
        cells = tally([scored.filter(learned & (fold != index)), besides], fitted.layout)
        return np.flatnonzero(fold == index), model.refit(replace(fitted, cells=cells))

    return in_threads(refit, np.flatnonzero(np.bincount(fold)).tolist())


def _on_fitted_days(fitted: History, scored: pl.DataFrame) -> Bools:
    """The rows that the model may hold. Learning from other days would flatter a stale model."""
    days = fitted.cells["day"]
    held = scored["day"].is_in(days.unique().implode()).fill_null(True).to_numpy()
    return held | (days.has_nulls() or not held.any())


def _without(fitted: History, scored: pl.DataFrame) -> pl.DataFrame:
    """The model's cells less these rows, as far as it holds them."""
    stages, (_, sums) = fitted.layout.stages, cell_schema(fitted.layout)
    if fitted.cells["impressions"].sum() == scored["impressions"].sum():
        return scored.clear()  # The usual case: this is the log that was fitted.
    sides = [fitted.cells, scored.with_columns(-pl.col(sums))]
    if not all(side["day"].count() for side in sides):  # A copy of a log may have lost its times.
        sides = [side.with_columns(day=pl.lit(None, pl.Date)) for side in sides]
    left = tally(sides, fitted.layout).filter(pl.col("impressions") > 0)
    return _with_endings(left, stages, _endings(left, stages))


def _endings(frame: pl.DataFrame, stages: Sequence[str]) -> Floats:
    """Impressions [ending, row]: pending at each stage, stopped by each, or past them all."""
    reached = frame.select("impressions", *(f"yes:{stage}" for stage in stages)).to_numpy().T
    pending = frame.select(f"pending:{stage}" for stage in stages).to_numpy().T
    return np.maximum(np.vstack([pending, reached[:-1] - reached[1:] - pending, reached[-1:]]), 0)


def _with_endings(frame: pl.DataFrame, stages: Sequence[str], endings: Floats) -> pl.DataFrame:
    """The frame with the counts that these endings add up to."""
    pending, stopped = endings[: len(stages)], endings[len(stages) :].copy()
    stopped[:-1] += pending
    reached = stopped[::-1].cumsum(axis=0)[::-1]
    return frame.with_columns(
        pl.col("revenue") / pl.col("impressions") * reached[0],
        pl.Series("impressions", reached[0]),
        *(pl.Series(f"yes:{s}", yes) for s, yes in zip(stages, reached[1:], strict=True)),
        *(pl.Series(f"pending:{s}", count) for s, count in zip(stages, pending, strict=True)),
    )


def _deal(counts: Floats, folds: int, rng: np.random.Generator) -> Floats:
    """Deal counts at random into a new last axis. A fraction goes whole to one fold."""
    fraction, whole = np.modf(counts)
    dealt = np.zeros((*counts.shape, folds))
    dealt[whole > 0] = rng.multinomial(whole[whole > 0].astype(np.int64), [1 / folds] * folds)
    where = np.nonzero(fraction)
    dealt[*where, rng.integers(folds, size=len(where[0]))] += fraction[where]
    return dealt
