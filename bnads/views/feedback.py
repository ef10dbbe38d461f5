"""The feedback loop's measures, round by round."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bnads.core.errors import InputError, unknown_name
from bnads.simulation.feedback import MEASURES, POLICIES, Feedback
from bnads.views.figures import new_axes, plain, tidy
from bnads.views.palette import AMBER, BLUE, GREY, INK, MUTED, NAVY

_COLOURS = dict(
    zip(POLICIES, (GREY, AMBER, "#c2452d", "#7b5ea7", "#2f9272", NAVY, BLUE), strict=True)
)


def plot_feedback(result: Feedback, measure: str = "diversity", *, ax: Axes | None = None) -> Axes:
    """One of the `MEASURES` by round, a line a policy. New axes also get a legend."""
    if measure not in MEASURES:
        raise InputError(unknown_name("measure", measure, MEASURES))
    axes = tidy(ax or new_axes(7, 4))
    rounds = range(1, result.knobs.rounds + 1)
    for policy in result.rounds:
        values, style = result.history(policy)[measure], "o" if len(rounds) == 1 else "-"
        axes.plot(rounds, values, style, label=policy, linewidth=1.7, color=_COLOURS[policy])
    title = measure.replace("_", " ").capitalize()
    axes.set_title(title, loc="left", pad=20, color=INK, size=12, weight="bold", **plain())
    axes.text(0, 1.03, MEASURES[measure], transform=axes.transAxes, color=MUTED, size=9, **plain())
    axes.set_xlabel("round", color=MUTED, size=9, **plain())
    axes.set_ylim(0, max(axes.get_ylim()[1], 0.05))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if ax is None:
        axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return axes


def feedback_figure(result: Feedback) -> Figure:
    """Every measure in a panel of its own, and the legend in the sixth."""
    figure = Figure(figsize=(11, 6.2), layout="constrained")
    *panels, key = figure.subplots(2, 3, gridspec_kw={"hspace": 0.08, "wspace": 0.05}).ravel()
    for ax, measure in zip(panels, MEASURES, strict=True):
        plot_feedback(result, measure, ax=ax)
    font = {"family": plain()["fontfamily"], "size": 11}
    key.legend(*panels[0].get_legend_handles_labels(), frameon=False, loc="center", prop=font)
    key.set_axis_off()
    return figure
