"""From rows that are resent, revised, itemised and refunded to the sales that stand."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from bnads.logs.outcomes.statistics import (
    DUPLICATE,
    NO_STAGE,
    PENDING,
    REVERSED,
    USED,
    JoinStatistics,
)
from bnads.logs.outcomes.vocabulary import Status

PAID = pl.col("status").is_in([Status.APPROVED.value, Status.LOCKED.value])
STANDS = PAID & (pl.col("count") > 0)
IS_PENDING = pl.col("status") == Status.PENDING.value
_UNDONE = pl.col("status") == Status.UNDONE.value
_REFUND = pl.col("refund")
_CENT = 0.005


@dataclass(frozen=True)
class PaidStages:
    """The stage that each ad pays on, which is the event of a row that names none."""

    by_ad: dict[str, str]  # by folded name
    otherwise: str

    def fill(self, events: pl.DataFrame, scope: str) -> pl.DataFrame:
        """Name those events. What undoes a sale in its `scope` is of that sale's stage."""
        if not events["event"].has_nulls():
            return events
        event, revenue = pl.col("event"), pl.col("revenue")
        sales = events.filter(revenue > 0, event.is_not_null()).sort("revenue", "event")
        sales = sales.group_by(scope, "file").agg(sale=event.last())
        sale = pl.when(_UNDONE | (revenue < 0)).then("sale")
        paid = pl.col("ad_key").replace_strict(self.by_ad, default=None, return_dtype=pl.String)
        events = events.join(sales, on=[scope, "file"], how="left")
        return events.with_columns(event=pl.coalesce(event, sale, paid, pl.lit(self.otherwise)))


def resolve_statuses(
    events: pl.DataFrame, scope: list[str], stages: Sequence[str], joins: JoinStatistics
) -> pl.DataFrame:
    """The latest of each sale and refund, with `credited`, its money, and `since`.

    Rows can be of one sale only if they are alike in `scope` and in their transaction.
    """
    latest = _net_refunds(_latest(events, [*scope, "transaction"], joins), scope)
    result = (
        pl.when(~pl.col("event").is_in(list(stages))).then(pl.lit(NO_STAGE))
        .when(_UNDONE).then(pl.lit(REVERSED))
        .when(IS_PENDING).then(pl.lit(PENDING))
        .otherwise(pl.lit(USED))
    )  # fmt: skip
    joins.add(latest, result, money="credited")
    return latest


def _latest(events: pl.DataFrame, order: list[str], joins: JoinStatistics) -> pl.DataFrame:
    """Each line's last version: an order, an item of it, or a refund.

    A change of status need not repeat the amount, so the last amount given is the one credited.
    """
    time, revenue, version = pl.col("time"), pl.col("revenue"), pl.col("version")
    events = events.with_columns(order=pl.struct(order).hash(), refund=revenue.fill_null(0) < 0)
    # Each refund is a line of its own, and two of one amount differ in their times.
    sales, refunds = events.filter(~_REFUND), events.filter(_REFUND)
    again = time.rank("dense").over("order", "item", "revenue", "status")
    sales = sales.with_columns(line=pl.struct("order", "item").hash())
    refunds = refunds.with_columns(line=pl.struct("order", "item", revenue, again).hash())
    # A `pending` that is sent again must not reopen what has been decided since.
    rank = pl.when(IS_PENDING).then(time.min().over("line", "status")).otherwise(time)
    rank, ties = rank.fill_null(time.max().over("line")), ("status", "time", "file")
    events = pl.concat([sales, refunds]).sort("line", rank, *ties, "revenue", "count")
    events = events.with_columns(version=pl.struct("line", *ties).rle_id())
    # Amounts that one file gives for one order at one time are its items.
    amount = pl.when(pl.col("transaction").is_not_null()).then(revenue)
    events = events.with_columns(
        kept=pl.struct(version, amount).is_last_distinct(),
        last=version == version.max().over("line"),
        priced=(version == pl.when(revenue.is_not_null()).then(version).max().over("line")),
        since=pl.when(STANDS).then(time).min().over("line"),
    )
    credit = pl.when("kept", "priced").then(revenue)
    carried = pl.when(pl.col("priced").is_not_null()).then(credit.sum().over("line"))
    events = events.with_columns(
        credited=pl.when("priced").then(revenue).otherwise(carried),
        repeated=pl.when(credit.is_null()).then(revenue),
    )
    joins.add(events.filter(~(pl.col("last") & pl.col("kept"))), DUPLICATE, money="repeated")
    whole = (_UNDONE & pl.col("item").is_null() & ~_REFUND).any().over("order")
    return events.filter("last", "kept").with_columns(undone(whole))


def _net_refunds(lines: pl.DataFrame, scope: list[str]) -> pl.DataFrame:
    """A refund takes the status of its sale, and undoes the sale if nothing is left of it."""
    if not lines["refund"].any():
        return lines
    lines = lines.with_columns(stray=_REFUND.all().over("order"))  # So it may be any sale's.
    sale = pl.when(pl.col("stray").any().over(scope)).then(pl.struct(scope).hash())
    lines = lines.with_columns(sale=sale.otherwise("order"))
    left = pl.when(_REFUND | ~_UNDONE).then("credited").sum().over("sale")
    status = pl.when(~_REFUND & ~_UNDONE).then("status").max().over("sale")
    lines = lines.with_columns(
        status=pl.when(_REFUND).then(status).otherwise("status"),
        count=pl.when(_REFUND).then(0.0).otherwise("count"),
        since=pl.when(~_REFUND).then("since"),
        gone=_REFUND.any().over("sale") & (left < _CENT),
    )
    return lines.with_columns(undone(pl.col("gone")))


def undone(where: pl.Expr) -> pl.Expr:
    """The column of statuses, with these rows undone."""
    status = pl.when(where).then(Status.UNDONE.value).otherwise("status")
    return status.cast(pl.Int8).alias("status")
