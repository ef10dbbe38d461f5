"""Every plot, for notebooks and scripts. Each draws on `ax`, or on a new figure, and returns it."""

from matplotlib.axes import Axes

from bnads.core.features import Given
from bnads.core.signals import GivenSignals
from bnads.model import Model
from bnads.slates import Policy
from bnads.views.charts import plot_calibration, plot_earnings, plot_exposure, plot_positions
from bnads.views.curves import plot_position_curves, plot_signal
from bnads.views.entropy import Steps
from bnads.views.network import network_diagram
from bnads.views.painting import paint
from bnads.views.wheel import entropy_diagram

__all__ = [
    "plot_calibration", "plot_earnings", "plot_entropy", "plot_exposure", "plot_network",
    "plot_position_curves", "plot_positions", "plot_signal",
]  # fmt: skip


def plot_network(
    model: Model,
    ad: str | None = None,
    given: Given | None = None,
    *,
    signals: GivenSignals | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one ad's network, or the general one. `given` and the ad's `signals` set its rates."""
    return paint(network_diagram(model, ad, given, signals), ax)


def plot_entropy(
    model: Model,
    given: Given | None = None,
    *,
    policy: Policy | None = None,
    optimizer: str = "entropic",
    ax: Axes | None = None,
) -> Axes:
    """Draw the entropy graph before anything is known, and after the slate is chosen."""
    steps = Steps(model, model.planner(policy), given, optimizer=optimizer)
    return paint(entropy_diagram(steps), ax)
