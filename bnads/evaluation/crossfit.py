"""Cross-fitting: scoring each part of a log with a model that was fitted without it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from bnads.core.arrays import Bools, Floats, Ints
from bnads.core.distinct import distinct_rows
from bnads.core.labels import BLANK
from bnads.core.threads import in_threads
from bnads.logs import History, Rows
from bnads.logs.arrays import RowArrays
from bnads.logs.cells import cell_schema, signal_schema
from bnads.logs.requests import merge_rows, row_digests, stack_rows
from bnads.model import Model

_TINY = 1e-300


def fold_count(impressions: float) -> int:
    """More folds leave each model more data, which matters on a small log and is cheap there."""
    return 5 if impressions < 200_000 else 3 if impressions < 600_000 else 2


def split(rows: Rows, folds: int) -> tuple[Rows, Ints]:
    """The same impressions, and each row's fold, whatever order the rows came in.

    A request stays whole. An impression of no request is dealt to a fold on its own, so a count
    row becomes a row in each fold.
    """
    frame, layout = rows.frame, rows.layout
    in_request = frame["request"].is_not_null() & (frame["impressions"] == 1)
    whole, alone = frame.filter(in_request), frame.filter(~in_request)
    by_request = (whole["request"].hash() % folds).to_numpy().astype(np.intp)
    if alone.is_empty():
        return rows, by_request
    keys, sums = cell_schema(layout)
    alone = alone[np.argsort(alone.select(*keys, *sums, *signal_schema(layout)).hash_rows())]
    dealt = _deal(_endings(alone, layout.stages), folds, np.random.default_rng(0))
    row, fold = np.nonzero(dealt.any(axis=0))
    alone = _with_endings(alone[row], layout.stages, dealt[:, row, fold])
    return replace(rows, frame=pl.concat([whole, alone])), np.r_[by_request, fold]


def refits(model: Model, rows: Rows, fold: Ints) -> list[tuple[Ints, Model]]:
    """For each fold: its rows, and the model refitted on the other folds and its other logs."""
    fitted = model.history
    scored = rows.frame.with_columns(request="request_index").select(fitted.rows.columns)
    besides, learned = _without(fitted, scored), _on_fitted_days(fitted, scored)

    def refit(index: int) -> tuple[Ints, Model]:
        kept = merge_rows([scored.filter(learned & (fold != index)), besides], fitted.layout)
        return np.flatnonzero(fold == index), model.refit(replace(fitted, rows=kept))

    return in_threads(refit, np.flatnonzero(np.bincount(fold)).tolist())


def _on_fitted_days(fitted: History, scored: pl.DataFrame) -> Bools:
    """The rows that the model may hold. Learning from other days would flatter a stale model."""
    days = fitted.rows["day"]
    known = scored["day"].is_in(days.unique().implode()).fill_null(True).to_numpy()
    return known | (days.has_nulls() or not known.any())


def _without(fitted: History, scored: pl.DataFrame) -> pl.DataFrame:
    """The model's rows less these, as far as it holds them."""
    layout, (_, sums) = fitted.layout, cell_schema(fitted.layout)
    if fitted.rows["impressions"].sum() == scored["impressions"].sum():
        return scored.clear()  # The usual case: this is the log that was fitted.
    both = stack_rows([fitted.rows, scored], layout).with_columns(pl.col(sums).round(9))
    own = np.arange(both.height) < fitted.rows.height
    # A copy of a log may have lost its times or its signals.
    lost = [n for n in ("day", *signal_schema(layout)) if _blank(fitted.rows[n], scored[n])]
    left = ~_paired_requests(both.drop(lost), own)
    both, own = both.filter(left), own[left]
    if not own.any():
        return scored.clear()
    # What is left is matched cell by cell, and each row of a cell gives up its share.
    cell = distinct_rows(*both.drop("request", *lost, *sums))[1]
    endings = _endings(both, layout.stages)
    ours, theirs = (
        np.array([np.bincount(cell, ending * side) for ending in endings]) for side in (own, ~own)
    )
    kept = np.maximum(ours - theirs, 0)
    kept *= np.maximum((ours - theirs).sum(axis=0), 0) / np.maximum(kept.sum(axis=0), _TINY)
    endings = endings[:, own] * (kept / np.maximum(ours, _TINY))[:, cell[own]]
    return _with_endings(both.filter(own), layout.stages, endings)


def _blank(*columns: pl.Series) -> bool:
    """Whether one of the columns says nothing at all."""
    return any(
        not column.count() or (column.dtype == pl.Enum and (column.cast(pl.String) == BLANK).all())
        for column in columns
    )


def _paired_requests(both: pl.DataFrame, own: Bools) -> Bools:
    """The rows of requests that are alike on the two sides, each paired once."""
    rows = pl.DataFrame({"request": both["request"], "own": own, "digest": row_digests(both) >> 8})
    requests = rows.drop_nulls().group_by("request", "own").agg(pl.sum("digest")).sort("request")
    requests = requests.with_columns(nth=pl.int_range(pl.len()).over("own", "digest"))
    paired = requests.filter(pl.len().over("digest", "nth") == 2)["request"]
    return both["request"].is_in(paired.implode()).fill_null(False).to_numpy()


def _endings(frame: pl.DataFrame, stages: Sequence[str]) -> Floats:
    """Impressions [ending, row]: pending at each stage, stopped by each, or past them all."""
    arrays = RowArrays(frame, stages)
    reached, pending = arrays.reached, arrays.pending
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
