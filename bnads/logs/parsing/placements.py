"""Where each ad stood: its position, the size of its slate, and which rows shared a request."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from bnads.core.arrays import Ints
from bnads.core.errors import InputError, LimitError
from bnads.core.limits import MAX_SLATE
from bnads.logs.layout import Layout
from bnads.logs.roles import PLACEMENT
from bnads.logs.tables.batches import Batch
from bnads.logs.tables.labels import distinct

_TOO_LONG = (
    f"is past the limit of {MAX_SLATE} ads a slate. Keep only the rows of the first {MAX_SLATE}."
)


@dataclass
class Positions:
    """What a file's positions say of whether they count from 0 or from 1."""

    zeros: int = 0
    ones: int = 0
    top: int = 0
    first_zero: str | None = None  # where it is
    fills_slate: bool = False  # some position equals its ad_count


def read_placements(batch: Batch, seen: Positions) -> dict[str, pl.Series]:
    """`position` as written, and `ad_count` where the row states it.

    A count row may give a mean position. It is rounded up, and `above` is the share that was not.
    """
    means = {}
    if "placement" in batch and not ("position" in batch and "ad_count" in batch):
        position, size = _from_placement(batch)
    elif "position" in batch:
        mean = batch.numbers("position")
        if "impressions" in batch:
            unshown = batch.numbers("impressions").fill_null(0) == 0  # Reports place these at 0.
            mean = mean.set(unshown & (mean.fill_null(0) == 0), 1)
            means["above"], mean = mean.ceil() - mean, mean.ceil()
        position = _whole(batch, "position", mean)
        batch.refuse(position.is_null(), "position", "is not a position. Fill it in.")
        size = position.clear(len(position))
        if "ad_count" in batch:
            size = _whole(batch, "ad_count", batch.numbers("ad_count"))
        if (past := position > size).any():
            why = f"is past ad_count {size.filter(past)[0]}. Fix the row, or name the right column"
            batch.refuse(past, "position", f"{why} with --column ad_count=NAME.")
        if means:
            under = (position == 1) & (means["above"] > 0)
            batch.refuse(under, "position", "is not a mean position, which counts from 1.")
        seen.first_zero = seen.first_zero or batch.locate(position == 0, "position")
    else:
        position = size = pl.repeat(1, batch.frame.height, dtype=pl.Int16, eager=True)
    seen.zeros += int((position == 0).sum())
    seen.ones += int((position == 1).sum())
    seen.top = max(seen.top, int(position.to_numpy().max()))
    seen.fills_slate |= (position == size).any()
    return {"position": position, "ad_count": size, **means}


def split_means(rows: pl.DataFrame) -> pl.DataFrame:
    """Share each row at a mean position, such as 2.3, between the two that give that mean."""
    if "above" not in rows or not rows["above"].sum():
        return rows.drop("above", strict=False)
    counts, above = pl.col("impressions", "revenue", "^(stated|waiting):(?s).*$"), pl.col("above")
    rows = rows.with_row_index("order")
    upper = rows.filter(above > 0).with_columns(counts * above, pl.col("position") - 1)
    lower = rows.with_columns(counts * (1 - above))
    return pl.concat([upper, lower]).sort("order", maintain_order=True).drop("order", "above")


def _whole(batch: Batch, role: str, numbers: pl.Series) -> pl.Series:
    batch.refuse(
        (numbers < 0) | (numbers != numbers.floor()), role, "is not a whole number from 0 up."
    )
    if place := batch.locate(numbers > MAX_SLATE, role):
        raise LimitError(f"{place} {_TOO_LONG}")
    return numbers.cast(pl.Int16)


def _from_placement(batch: Batch) -> tuple[pl.Series, pl.Series]:
    texts = distinct(batch.cells("placement"))
    size, position = texts.values.str.extract_groups(PLACEMENT).struct.unnest().cast(pl.Int32)
    wrong = ((position < 1) | (position > size)).fill_null(True)
    batch.refuse(
        texts.spread(wrong), "placement", "is not a placement such as 3P1, first of three."
    )
    if place := batch.locate(texts.spread(size > MAX_SLATE), "placement"):
        raise LimitError(f"{place} {_TOO_LONG}")
    return texts.spread(position.cast(pl.Int16)), texts.spread(size.cast(pl.Int16))


@dataclass(frozen=True)
class Numbering:
    """How each of a log's files numbers its positions."""

    from_zero: list[bool]  # by file
    largest: int  # the log's largest position, counted from 1
    zero_based_top: int | None  # the largest as written, among files that count from 0

    @classmethod
    def of(cls, files: Sequence[Positions], earlier: Layout | None) -> "Numbering":
        """A file with no 0 follows the others, or an `earlier` fit, unless it goes further."""
        for file in files:
            if file.zeros and (file.fills_slate or file.ones > 10 * file.zeros):
                raise InputError(f"{file.first_zero} is not a position, as the rest count from 1.")
        tops = [file.top for file in files if file.zeros]
        if earlier and earlier.zero_based_top is not None:
            tops.append(earlier.zero_based_top)
        top = max(tops, default=None)
        if top == MAX_SLATE:
            raise LimitError(f"Position {top}, counted from 0, {_TOO_LONG}")
        shifts = [top is not None and file.top <= top and not file.fills_slate for file in files]
        largest = max(file.top + shift for file, shift in zip(files, shifts, strict=True))
        return cls(shifts, largest, top)

    def apply(self, rows: pl.DataFrame, notes: Counter[str]) -> pl.DataFrame:
        """Count positions from 1. A row of no request and no size is in the longest slate."""
        shift = pl.Series(self.from_zero).gather(rows["source"])
        notes["Rows whose positions count from 0, read as from 1"] += int(shift.sum())
        size = pl.col("ad_count").fill_null(pl.when("alone").then(pl.lit(self.largest, pl.Int16)))
        return rows.with_columns(pl.col("position") + shift.cast(pl.Int16), size)


def group_requests(rows: pl.DataFrame, *, placed: bool, notes: Counter[str]) -> pl.DataFrame:
    """Add `lead`, the index of one row that stands for each row's request, and fill in `ad_count`.

    An id that is used for two slates, as when each day's ids start from 1, is told apart by file
    and day. If that is not enough, `lead` leaves each of its rows on its own.
    `request_index` is `lead`, but null on such rows, on count rows and on those with no id.
    """
    slots = rows["position" if placed else "ad"].to_physical()
    lead = _leads(rows["key"])
    if len(repeats := _repeated(lead, slots)):
        by_day = pl.when(pl.Series(np.isin(lead, repeats))).then(
            pl.struct("key", "source", "day").hash()
        )
        lead = _leads(rows.select(by_day.otherwise("key")).to_series())
        repeats = _repeated(lead, slots)
        what = "position" if placed else "ad"
        notes[f"Rows that repeat another's request and {what}, each counted"] += len(repeats)
    if rows["ad_count"].has_nulls():
        stated = pl.max_horizontal("position", "ad_count").max().over(pl.Series(lead))
        rows = rows.with_columns(pl.col("ad_count").fill_null(stated))
    unsure = np.isin(lead, repeats)
    whole = ~(pl.col("alone") | pl.Series(unsure)) & (pl.col("impressions") <= 1)
    rows = rows.with_columns(lead=np.where(unsure, np.arange(len(lead)), lead))
    return rows.with_columns(request_index=pl.when(whole).then("lead"))


def _leads(keys: pl.Series) -> Ints:
    """For each row, the index of some one row with the same key."""
    values = keys.to_numpy()
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])  # Requests mostly come in runs.
    _, first, run = np.unique(values[starts], return_index=True, return_inverse=True)
    return np.repeat(starts[first][run], np.diff(starts, append=len(values)))


def _repeated(lead: Ints, slots: pl.Series) -> Ints:
    """The lead of each row that takes a slot of its request which another row has taken."""
    pairs = np.sort(lead << 32 | slots.to_numpy())
    return pairs[1:][pairs[1:] == pairs[:-1]] >> 32
