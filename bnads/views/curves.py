"""Charts of fitted curves: a stage's rate by a signal, and the position curve by a feature."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bnads.core.arrays import Floats
from bnads.core.errors import QueryError, listed, unknown_name
from bnads.core.features import UNKNOWN
from bnads.core.labels import fold
from bnads.core.placements import placements_of
from bnads.model import Model
from bnads.network.description import Driver, NetworkView
from bnads.views.diagram import cut
from bnads.views.figures import SQUARE, WIDE, new_axes, plain, set_ticks, set_title, tidy
from bnads.views.network import GENERAL_AD
from bnads.views.palette import GREEN, MUTED, SERIES

_MOST_LABELS = 8  # of a signal


def plot_signal(
    model: Model,
    signal: str,
    stage: str | None = None,
    *,
    ad: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A stage's rate by one signal, with 90% intervals: by default, the stage that it moves most.

    Rates are the general network's, or else the ad's, for an otherwise typical visitor and offer.
    """
    features = {fold(feature.name): feature for feature in model.networks.signals.features}
    if (feature := features.get(fold(signal))) is None:
        raise QueryError(unknown_name("signal", signal, model.networks.signals.names))
    drivers = {
        at: one for at, one in signal_effects(model.describe(ad)) if one.feature == feature.name
    }
    if (
        stage := next(iter(drivers), None) if stage is None else stage
    ) is None or stage not in drivers:
        others = f" It moves {listed(drivers)}." if drivers else ""
        raise QueryError(f"{feature.name} was not found to move {stage or 'any stage'}.{others}")
    ax = tidy(new_axes(*SQUARE) if ax is None else ax)
    rates = np.array([(r.value, r.low, r.high) for r in drivers[stage].rates.values()]).T
    if feature.knots:
        _draw_number(ax, feature.knots, rates[:, : len(feature.knots)])
    else:
        _draw_labels(ax, feature.labels, rates)
    ax.set_ylim(0, min(1.1 * ax.get_ylim()[1], 1.02))
    set_ticks(ax.yaxis)
    name = cut(feature.name, 230)
    ax.set_xlabel(name, size=9, color=MUTED, **plain(name))
    set_title(ax, f"{cut(stage, 150)} rate")
    return ax


def signal_effects(view: NetworkView) -> list[tuple[str, Driver]]:
    """Each edge from a signal, with its stage, strongest first."""
    edges = [(at.stage, driver) for at in view.stages for driver in at.drivers if driver.signal]
    return sorted(edges, key=lambda edge: -edge[1].strength)


def plot_position_curves(model: Model, by: str = "page", *, ax: Axes | None = None) -> Axes:
    """The first stage's rate down the slate, against its top, for a feature's commonest labels."""
    column = model.networks.vocabulary.column(by)
    if column is None:
        raise QueryError(f"{by} was left out of the model, so it has no curves. Name another.")
    ax = tidy(new_axes(*WIDE) if ax is None else ax)
    curves = position_curves(model, column)
    for rates, colour in zip(curves.values(), SERIES, strict=False):
        positions = np.arange(1, len(rates) + 1)
        ax.plot(positions, rates / rates[0], "o-", color=colour, lw=1.8, ms=4, label="curve")
    ax.set_ylim(0, ax.get_ylim()[1] * 1.03)
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    set_ticks(ax.yaxis)
    ax.set_xlabel("position", size=9, color=MUTED, **plain())
    legend = ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, labelcolor=MUTED)
    # A label that starts with an underscore would be dropped if it were given to the line.
    for text, label in zip(legend.get_texts(), curves, strict=True):
        text.set(text=cut(label, 120), size=9, **plain(label))
    name = cut(model.features[column].name, 130)
    set_title(ax, f"{cut(model.stages[0], 90)} rate against position 1, by {name}")
    return ax


def position_curves(model: Model, column: int) -> dict[str, Floats]:
    """The general network's first-stage rates in each common label's usual size of slate."""
    networks, feature, cells = model.networks, model.features[column], model.history.cells
    logged = cells[f"x:{feature.name}"].alias(feature.name).to_frame()
    states = networks.vocabulary.encode_table(logged)[0][:, column]
    impressions, sizes = cells["impressions"].to_numpy(), cells["ad_count"].to_numpy()
    known, curves = states != UNKNOWN, {}
    traffic = np.bincount(states[known], impressions[known], len(feature.labels))
    for state in np.sort(np.argsort(-traffic, kind="stable")[: len(SERIES)]).tolist():
        own = states == state
        size = np.bincount(sizes[own], impressions[own]).argmax() if own.any() else model.sizes[-1]
        forecast = networks.forecast([GENERAL_AD], placements_of([int(size)]), model.stages[0])
        visitor, _ = networks.vocabulary.encode({feature.name: feature.labels[state]})
        curves[feature.labels[state]] = forecast(visitor)[0, :, 0]
    return curves


def _draw_number(ax: Axes, knots: tuple[float, ...], rates: Floats) -> None:
    ax.fill_between(knots, rates[1], rates[2], color=GREEN, alpha=0.18, lw=0)
    ax.plot(knots, rates[0], "o-", color=GREEN, lw=2, ms=4)
    ax.xaxis.set(major_locator=MaxNLocator(4), major_formatter="{x:,.6g}")


def _draw_labels(ax: Axes, labels: tuple[str, ...], rates: Floats) -> None:
    """Of many labels, those whose rates are surest."""
    kept = np.sort(np.argsort((rates[2] - rates[1]) / rates[0], kind="stable")[:_MOST_LABELS])
    x, slanted = np.arange(len(kept)), len(kept) > 3
    ax.vlines(x, rates[1, kept], rates[2, kept], color=GREEN, lw=1.5, alpha=0.5)
    ax.plot(x, rates[0, kept], "o", color=GREEN, ms=6)
    names = [cut(labels[index], 70) for index in kept]
    turn, align = (45, "right") if slanted else (0, "center")
    ax.set_xticks(x, names, rotation=turn, ha=align, rotation_mode="anchor", **plain(*names))
    ax.set_xlim(-0.6, len(kept) - 0.4)
