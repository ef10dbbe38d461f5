"""Charts of positions, calibration and exposure. Each takes and returns matplotlib axes."""

from collections.abc import Callable

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from bnads.core.errors import QueryError, unknown_name
from bnads.core.placements import Placement
from bnads.evaluation.intervals import Z
from bnads.evaluation.result import Evaluation
from bnads.model import Model
from bnads.slates import Policy
from bnads.views.diagram import cut
from bnads.views.figures import (
    SQUARE,
    WIDE,
    new_axes,
    percent_tick,
    plain,
    set_ticks,
    set_title,
    tidy,
)
from bnads.views.palette import AMBER, GREY, INK, MUTED, NAVY
from bnads.views.traffic import Grouping, Traffic

_MOST_PLACEMENTS, _MOST_GROUPS = 22, 10


def plot_positions(model: Model, *, ax: Axes | None = None) -> Axes:
    """The first stage's rate by placement: as logged, and adjusted for who and what stood there."""
    ax = tidy(new_axes(*WIDE) if ax is None else ax)
    raw, adjusted = _raw_rates(model), model.describe().placement_rates
    ticks: dict[float, str] = {}
    groups = _commonest_sizes(model)
    for group in groups:
        x = max(ticks, default=0) + 1.6 + np.arange(len(group))
        rates = [adjusted[str(placement)] for placement in group]
        first = "" if not ticks else "_"  # An underscore keeps a line out of the legend.
        if raw:
            logged = [raw.get(placement, np.nan) for placement in group]
            ax.plot(x, logged, "o--", color=GREY, lw=1.4, ms=4.5, label=f"{first}raw, as logged")
        ax.plot(
            x, [r.value for r in rates], "o-", color=NAVY, lw=2, ms=4.5, label=f"{first}adjusted"
        )
        ticks |= {at: str(p.position) for at, p in zip(x, group, strict=True)}
        ax.annotate(
            f"of {group[0].ad_count} ad{'s' * (group[0].ad_count > 1)}",
            (x.mean(), 0), (0, -25), xycoords=ax.get_xaxis_transform(), textcoords="offset points",
            ha="center", va="center", size=9, color=MUTED, **plain(),
        )  # fmt: skip
    step = 1 + len(ticks) // _MOST_PLACEMENTS
    ax.set_xticks(list(ticks)[::step], list(ticks.values())[::step])
    ax.set(xlim=(min(ticks) - 0.7, max(ticks) + 0.7), ylim=(0, ax.get_ylim()[1] * 1.08))
    set_ticks(ax.yaxis)
    part = f", {len(groups)} of {len(model.sizes)} sizes" * (len(groups) < len(model.sizes))
    set_title(
        ax, f"{cut(model.stages[0], 110 if part else 180)} rate by position{part}", legend=True
    )
    return ax


def plot_calibration(
    evaluation: Evaluation, stage: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Observed against predicted rates of a stage, by default the first, with 90% intervals."""
    fits = {fit.stage: fit for fit in evaluation.stages}
    stage = next(iter(fits), "") if stage is None else stage
    if stage not in fits:
        raise QueryError(unknown_name("stage", stage, fits))
    ax = tidy(new_axes(*SQUARE) if ax is None else ax)
    predicted, observed, trials = np.array(
        [(b.predicted, b.observed, b.trials) for b in fits[stage].calibration]
    ).T
    low, high = _wilson(observed, trials)
    ax.vlines(predicted, low, high, color=NAVY, lw=1, alpha=0.4)
    ax.plot(predicted, observed, "o", color=NAVY, ms=4.5, clip_on=False)
    _diagonal(ax, max(predicted.max(), high.max()), "observed", percent_tick)
    set_title(ax, f"{cut(stage, 150)} rate")
    return ax


def plot_earnings(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """What each ad's logged impressions earned, against what the model expected of them."""
    ax = tidy(new_axes(*SQUARE) if ax is None else ax)
    predicted, earned = ([getattr(ad, n) for ad in evaluation.ads] for n in ("predicted", "earned"))
    ax.plot(predicted, earned, "o", color=AMBER, ms=4.5, mew=0, alpha=0.8, clip_on=False)
    _diagonal(ax, max([*predicted, *earned], default=0) or 1, "earned", _dollars)
    set_title(ax, "revenue, a dot an ad")
    return ax


def plot_exposure(
    model: Model, by: Grouping = "ad", *, policy: Policy | None = None, ax: Axes | None = None
) -> Axes:
    """Shares of impressions by ad, advertiser or category: as logged, and under the model."""
    if by not in (known := ("ad", "advertiser", "category")):
        raise QueryError(unknown_name("grouping", by, known))
    return draw_exposure(Traffic(model, policy), by, ax=ax)


def draw_exposure(traffic: Traffic, by: Grouping, *, ax: Axes | None = None) -> Axes:
    """`plot_exposure`, for slates that have been chosen already."""
    ax = tidy(new_axes(*WIDE) if ax is None else ax, grid="x")
    logged, planned = traffic.shares(traffic.logged, by), traffic.shares(traffic.shown, by)
    groups = sorted(planned, key=lambda group: -max(logged[group], planned[group]))
    largest = sorted(groups[:_MOST_GROUPS], key=lambda group: -planned[group])
    y = np.arange(len(largest))
    if traffic.logged.any():
        ax.barh(y - 0.18, [logged[g] for g in largest], 0.32, color=GREY, label="as logged")
    ax.barh(y + 0.18, [planned[g] for g in largest], 0.32, color=NAVY, label="with the model")
    names = [cut(group, 150) for group in largest]
    ax.set_yticks(y, names, color=INK, **plain(*names))
    ax.set_ylim(max(len(largest), 4) - 0.4, -0.6)
    set_ticks(ax.xaxis)
    part = f", top {_MOST_GROUPS} of {len(groups):,}" * (len(groups) > _MOST_GROUPS)
    set_title(ax, f"impressions by {by}{part}", legend=True)
    return ax


def position_falls(model: Model) -> list[tuple[Placement, float | None, float]]:
    """Each placement of the longest usual slate, and its raw and adjusted change from the top."""
    raw, rates = _raw_rates(model), model.describe().placement_rates
    group = _commonest_sizes(model)[-1]
    logged, fitted = raw.get(group[0]), rates[str(group[0])].value
    return [
        (p, raw[p] / logged - 1 if logged and p in raw else None, rates[str(p)].value / fitted - 1)
        for p in group
    ]


def _raw_rates(model: Model) -> dict[Placement, float]:
    """The first stage's rate at each placement, as logged."""
    rate = pl.col(f"yes:{model.stages[0]}").sum() / pl.col("impressions").sum()
    rates = model.history.cells.group_by("ad_count", "position").agg(rate)
    return {Placement(n, k): rate for n, k, rate in rates.iter_rows()}


def _commonest_sizes(model: Model) -> list[list[Placement]]:
    """The known placements, size by size, of as many sizes as a chart has room for."""
    effects = model.content.parameters.placement
    groups: dict[int, list[Placement]] = {}
    for index in np.argsort(-effects.shares, kind="stable"):
        groups.setdefault(effects.known[index].ad_count, []).append(effects.known[index])
    ranked = list(groups.values()) or [[Placement(1, 1)]]
    room = np.cumsum([len(group) + 1 for group in ranked]) <= _MOST_PLACEMENTS
    return sorted(map(sorted, ranked[: max(room.sum(), 1)]))


def _wilson(rate: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pad = Z**2 / trials
    half = np.sqrt(pad * rate * (1 - rate) + pad**2 / 4)
    return (rate + pad / 2 - half) / (1 + pad), (rate + pad / 2 + half) / (1 + pad)


def _diagonal(ax: Axes, top: float, outcome: str, style: Callable[[float, int], str]) -> None:
    """Equal scales, and the line on which predictions are right."""
    ax.axline((0, 0), slope=1, color=GREY, lw=1, ls="--", zorder=1)
    ax.set(xlim=(0, 1.05 * top), ylim=(0, 1.05 * top))
    for axis, name in ((ax.xaxis, "predicted"), (ax.yaxis, outcome)):
        set_ticks(axis, style)
        axis.set_label_text(name, size=9, color=MUTED, **plain())


def _dollars(amount: float, _position: int) -> str:
    size, unit = next(((s, u) for s, u in ((1e6, "M"), (1e3, "k")) if amount >= s), (1, ""))
    return f"${amount / size:.3g}{unit}"
