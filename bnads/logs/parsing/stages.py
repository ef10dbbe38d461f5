"""The funnel's columns: what a cell says happened, and what follows from it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from math import inf

import polars as pl

from bnads.core.errors import InputError
from bnads.logs.layout import Blanks
from bnads.logs.tables.batches import Batch
from bnads.logs.tables.labels import by_value, folded

PENDING = ("pending", "in review", "under review", "open", "new", "extended", "hold", "on hold")
APPROVED = ("approved", "accepted", "confirmed", "validated")
LOCKED = ("locked", "paid", "closed", "cleared")
UNDONE = (
    "declined", "rejected", "denied", "reversed", "cancelled", "canceled", "refunded", "void",
    "voided", "deleted", "invalid", "returned", "disapproved", "chargeback",
)  # fmt: skip
_WORDS = {
    **dict.fromkeys(
        ("yes", "y", "true", "t", "clicked", "applied", "locked", "paid", *APPROVED), 1.0
    ),
    **dict.fromkeys(("no", "n", "false", "f", *UNDONE, *PENDING), 0.0),
}
_MAX_COUNT = 1e15  # Past this, a float no longer counts by ones.


def read_count(batch: Batch, role: str) -> pl.Series:
    """A column of counts, in which a blank is 0."""
    return _checked(batch, role, batch.numbers(role)).fill_null(0)


def read_money(batch: Batch, role: str) -> pl.Series:
    """A column of amounts, null where blank."""
    amounts = batch.numbers(role)
    batch.refuse(amounts.abs() > _MAX_COUNT, role, "is too large to be an amount. Fix the row.")
    return amounts


def _checked(batch: Batch, role: str, counts: pl.Series) -> pl.Series:
    batch.refuse(counts < 0, role, "is negative, which a count cannot be. Fix the row.")
    batch.refuse(counts > _MAX_COUNT, role, "is too large to be a count. Fix the row.")
    return counts


def read_stage(batch: Batch, stage: str, *, counted: bool) -> tuple[pl.Series, pl.Series | float]:
    """A stage's events (null where blank), and how many more may be pending (inf for any)."""
    stated = batch.amounts(stage)
    waiting: pl.Series | float = 0.0
    if (spelt := stated.is_nan().fill_null(False)).any():
        words = batch.words(stage)
        meant = words.replace_strict(_WORDS, default=None, return_dtype=pl.Float64)
        why = "is not an outcome. Use 1 or 0, yes or no, approved, declined or pending."
        batch.refuse(spelt & meant.is_null(), stage, why)
        stated = meant.zip_with(spelt, stated)
        waiting = words.is_in(PENDING).replace_strict({True: inf, False: 0.0})
    _checked(batch, stage, stated)
    if counted:
        return stated.fill_null(0), waiting
    why = "is more than one impression can have. For counts, pass --column impressions=NAME."
    batch.refuse(stated > 1, stage, why)
    return stated, waiting


def happened(stages: Sequence[str]) -> pl.Expr:
    """Events of the first of `stages`, since a later event stands and implies the earlier ones."""
    return pl.max_horizontal(f"stated:{stage}" for stage in stages).fill_null(0)


def count_blanks(rows: pl.DataFrame, stage: str, stages: Sequence[str]) -> Blanks:
    """What a stage's column holds where it does not say yes or pending."""
    index, stated = stages.index(stage), pl.col(f"stated:{stage}")
    unreached = (happened(stages[index:]) == 0) & (pl.col(f"waiting:{stage}") == 0)
    reached = unreached & (pl.col(f"stated:{stages[index - 1]}") > 0) if index else unreached
    no = stated == 0
    tests = {"blanks": reached & stated.is_null(), "noes": reached & no, "all_noes": unreached & no}
    return Blanks(
        **rows.select(**{name: test.sum() for name, test in tests.items()}).row(0, named=True)
    )


def pending_blanks(found: Mapping[str, Blanks], choice: str | None) -> set[str]:
    """The stages in which a blank is pending rather than no."""
    if choice is not None:
        return set(found) if choice == "pending" else set()
    for stage, column in found.items():
        if column.all_noes and column.blanks > column.noes:
            raise InputError(
                f"Of the rows that reached {stage}, {column.blanks:,} are blank and only "
                f"{column.noes:,} say no, so a blank could mean either. "
                "Pass --blank no or --blank pending."
            )
    return {stage for stage, column in found.items() if column.all_noes}


def complete_funnel(
    rows: pl.DataFrame,
    stages: Sequence[str],
    pending: Collection[str],
    shown: Collection[str],
    notes: Counter[str],
) -> pl.DataFrame:
    """Add `yes:<stage>` and `pending:<stage>`, so that no stage outnumbers the one before.

    Events with no impressions give no rate, unless they are the late outcomes of an ad `shown`.
    """
    if (unshown := rows["impressions"] == 0).any():
        known = by_value(rows["ad"], lambda ads: folded(ads).is_in(list(shown)))
        unshown &= ~known | (rows[f"stated:{stages[0]}"] > 0).fill_null(False)
        lost = rows.select((unshown & (happened(stages) > 0)).sum()).item()
        notes["Left out as rows with events but no impressions, which give no rate"] += lost
    kept = ~unshown
    rows = rows.with_columns(
        *((happened(stages[i:]) * kept).alias(f"yes:{stage}") for i, stage in enumerate(stages)),
        pl.col("impressions").alias("stated:impressions"),
        impressions=pl.max_horizontal("impressions", happened(stages) * kept),
    )
    totals = ["impressions", *(f"yes:{stage}" for stage in stages)]
    for stage, (reached, yes) in zip(stages, pairwise(totals), strict=True):
        waiting, stated = pl.col(f"waiting:{stage}"), pl.col(f"stated:{stage}")
        if stage in pending:
            waiting = pl.when(stated.is_null()).then(inf).otherwise(waiting)
        unknown = pl.min_horizontal(waiting, pl.col(reached) - pl.col(yes))
        rows = rows.with_columns(unknown.alias(f"pending:{stage}"), stated.fill_null(0))
        notes[f"Pending at {stage}, which is unknown and not a no"] += round(
            rows[f"pending:{stage}"].sum()
        )
    for name, total in zip(("impressions", *stages), totals, strict=True):
        notes[implied_note(name)] += int((rows[total] > rows[f"stated:{name}"]).sum())
    return rows.drop(f"waiting:{stage}" for stage in stages)


def implied_note(name: str) -> str:
    """How the summary reports events that a later one implied."""
    return f"Rows where a later event implied {name} that the log does not state"


def check_order(totals: Mapping[str, float]) -> None:
    """Refuse a funnel that widens."""
    for (earlier, few), (later, many) in pairwise(totals.items()):
        if many > few:
            raise InputError(
                f"The stages look out of order: {later} totals {many:,}, but {earlier}, which "
                f"comes before it, only {few:,}. List them in order with --stages A,B."
            )
