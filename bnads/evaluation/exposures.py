"""`exposure`: who got a log's impressions, what users saw, and what changed between two periods."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import pi
from typing import Unpack

import numpy as np
import polars as pl

from bnads.core.catalog import Catalog
from bnads.core.errors import InputError
from bnads.core.labels import BLANK, fold
from bnads.core.progress import Progress, quiet
from bnads.evaluation.exposure_result import Exposure, Outcome, Share, Shift
from bnads.evaluation.impressions import other_column
from bnads.evaluation.metrics import coverage, gini
from bnads.evaluation.users import band, per_user
from bnads.logs import LogKeywords, LogOptions, Rows, Source, Sources, read_catalog, read_rows

_GROUPS = ("ad", "advertiser", "category")
_USUAL_OUTCOMES = r"(?i)^raw:(hid(e|es|den)|skip(s|ped)?|dwell.*|return(s|ed)?|complain(ts?|ed))$"
_WORDS = {"yes": 1, "y": 1, "true": 1, "1": 1, "no": 0, "n": 0, "false": 0, "0": 0}
_AGES = {0: "under 7 days", 7: "7 to 27 days", 28: "28 days or more"}  # by first day
_FROM_START = "there from the start"


def exposure(
    log: Sources | Rows,
    *,
    ads: Source | Catalog | None = None,
    earlier: Sources | None = None,
    events: Iterable[str] = (),
    progress: Progress = quiet,
    **options: Unpack[LogKeywords],
) -> Exposure:
    """Describe how a log's impressions were spread over ads and users.

    `ads` is the catalog, which names advertisers, categories and the ads never shown. Drift is
    from the log `earlier`, or else from the first half of this log's time to the second. `events`
    names columns of other outcomes; hides, skips, dwell, returns and complaints need no naming.
    """
    reading = LogOptions.of({**options, "ads": ads})
    progress("reading the log")
    rows = log if isinstance(log, Rows) else read_rows(log, reading)
    layout = rows.layout
    if ads is not None and not isinstance(ads, Catalog):
        ads = read_catalog(ads, layout.stages, columns=layout.roles, decimal=reading.decimal)
    outcomes = _outcomes(rows, [events] if isinstance(events, str) else events)
    frames = [_described(rows, outcomes, current=True)]
    if earlier is not None:
        frames.insert(0, _described(read_rows(earlier, reading, layout=layout), outcomes, False))
    history = _with_catalog(pl.concat(frames, how="diagonal_relaxed"), ads)
    history, periods = _with_periods(_with_ages(history), earlier is not None)
    now = history.filter("current")
    shares = {by: _shares(now, by) for by in (*_GROUPS, "ad age") if now[by].count()}
    listed = {share.name: share.impressions for share in shares["ad"]}
    shown = [listed.get(name, 0.0) for name in (ads.names if ads else listed)]
    features = [f"x:{f.name}" for f in layout.features if f"raw:{f.name}" not in outcomes.values()]
    mixes = [*(by for by in _GROUPS if by in shares), *features] if periods else []
    return Exposure(
        impressions=float(now["impressions"].sum()),
        ads=len(shown),
        coverage=coverage(shown),
        gini=gini(shown),
        stage=layout.stages[0],
        shares=shares,
        outcomes=tuple(_outcome(history, name) for name in outcomes),
        per_user=per_user(history),
        periods=periods,
        drift=tuple(_shift(history, column) for column in mixes),
        notices=tuple(_missing(now, ads)),
    )


def _outcomes(rows: Rows, events: Iterable[str]) -> dict[str, str]:
    """The column of each stage and of each other outcome."""
    columns = pl.Series(rows.frame.columns)
    usual = columns.filter(columns.str.contains(f"{_USUAL_OUTCOMES}|^event:"))
    others = (*usual, *(other_column(rows.frame, name) for name in events))
    stages = (f"yes:{stage}" for stage in rows.layout.stages)
    return {column.partition(":")[2]: column for column in (*stages, *others)}


def _described(rows: Rows, outcomes: dict[str, str], current: bool) -> pl.DataFrame:
    """The columns that this report needs, with labels as text so that two logs combine."""
    frame = rows.frame
    amounts = (_amounts(frame[c]).alias(f"outcome:{n}") for n, c in outcomes.items() if c in frame)
    return frame.select(
        pl.col("ad", "^x:.*$").cast(pl.String),
        pl.col("ad_count", "position", "impressions", "time", "user"),
        *amounts,
        clicks=f"yes:{rows.layout.stages[0]}",
        current=pl.lit(current),
    )


def _amounts(cells: pl.Series) -> pl.Series:
    if not cells.dtype.is_numeric():
        meant = cells.str.to_lowercase().replace_strict(_WORDS, default=None, return_dtype=pl.Int8)
        if len(unread := cells.filter(meant.is_null()).drop_nulls()):
            raise InputError(
                f"The column {cells.name.partition(':')[2]!r} holds {unread[0]!r}, which is not an "
                "outcome. Use numbers, or yes and no."
            )
        cells = meant
    return cells.cast(pl.Float64).fill_null(0)


def _with_catalog(history: pl.DataFrame, ads: Catalog | None) -> pl.DataFrame:
    """Spell each ad one way, and add its advertiser and category where the catalog has any."""
    written = history["ad"].unique().sort()
    spelling = {fold(name): name for name in written}
    offers = [ads[name] if ads and name in ads else None for name in written]
    names = [ad.name if ad else spelling[fold(n)] for ad, n in zip(offers, written, strict=True)]
    columns = {"ad": pl.col("ad").replace_strict(written, names)}
    for by in _GROUPS[1:]:
        groups = [getattr(ad, by, None) for ad in offers]
        named = pl.col("ad").replace_strict(written, [group or BLANK for group in groups])
        columns[by] = named if any(groups) else pl.lit(None, pl.String)
    return history.with_columns(**columns)


def _with_ages(history: pl.DataFrame) -> pl.DataFrame:
    """An ad's age counts from its first impression, unless that was on the logs' first day."""
    time = pl.col("time")
    launch = time.min().over("ad")
    age = band((time - launch).dt.total_days(), _AGES)
    old = (launch - time.min()).dt.total_days() < 1
    return history.with_columns(
        pl.when(old).then(pl.lit(_FROM_START)).otherwise(age).alias("ad age")
    )


def _with_periods(
    history: pl.DataFrame, has_earlier: bool
) -> tuple[pl.DataFrame, tuple[str, str] | None]:
    """Mark the rows that are `after`, and name the two periods, if there are two."""
    if has_earlier:
        return history.with_columns(after="current"), ("the earlier log", "this one")
    time = pl.col("time")
    history = history.with_columns(after=time > time.min() + (time.max() - time.min()) / 2)
    spans = history.drop_nulls("after").group_by("after").agg(first=time.min(), last=time.max())
    days = [f"{a:%Y-%m-%d}..{b:%Y-%m-%d}" for _, a, b in spans.sort("after").iter_rows()]
    if len(days) < 2:
        return history.with_columns(after=pl.lit(None, pl.Boolean)), None
    return history, (days[0], days[1])


def _shares(now: pl.DataFrame, by: str) -> tuple[Share, ...]:
    sums = now.group_by(pl.col(by).fill_null(BLANK)).agg(pl.sum("impressions", "clicks"))
    total = now["impressions"].sum()
    ordered = sums.sort("impressions", by, descending=[True, False]).iter_rows()
    return tuple(Share(by, name, n, n / total, clicks / n) for name, n, clicks in ordered)


def _outcome(history: pl.DataFrame, name: str) -> Outcome:
    amount = pl.col(f"outcome:{name}")
    parts = {"rate": pl.col("current"), "before": ~pl.col("after"), "after": pl.col("after")}
    rates = {
        part: amount.filter(rows).sum()
        / pl.col("impressions").filter(rows, amount.is_not_null()).sum()
        for part, rows in parts.items()
    }
    return Outcome(name, *history.select(**rates).fill_nan(None).row(0))


def _shift(history: pl.DataFrame, column: str) -> Shift:
    """Ads are counted by impression, and visitors' features by request."""
    amount = pl.col("impressions") / (pl.col("ad_count") if column.startswith("x:") else 1)
    after = pl.col("after")
    sums = (
        history.group_by(column)
        .agg(before=amount.filter(~after).sum(), after=amount.filter(after).sum())
        .sort(column)
    )
    counts = sums.select("before", "after").to_numpy().T
    totals = counts.sum(axis=1)
    old, new = counts / totals[:, None]
    pooled = counts.sum(axis=0) / totals.sum()
    noise = np.sqrt(pooled * (1 - pooled) * (1 / totals).sum() * 2 / pi)  # mean |a normal gap|
    most = int(np.abs(new - old).argmax())
    figures = np.abs(new - old).sum() / 2, noise.sum() / 2, old[most], new[most]
    distance, by_chance, was, is_now = map(float, figures)
    return Shift(column.removeprefix("x:"), distance, by_chance, sums[column][most], was, is_now)


def _missing(now: pl.DataFrame, ads: Catalog | None) -> Iterator[str]:
    if ads is None:
        yield "Give the catalog (--ads) for advertisers, categories and the ads never shown."
    if not now["user"].count():
        yield "Diversity, novelty and fatigue need a column of users (--column user=NAME)."
    if not now["time"].count():
        yield "Ad age, and drift within one log, need a column of times (--column time=NAME)."
