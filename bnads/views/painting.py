"""Diagrams on matplotlib axes."""

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyBboxPatch, Patch, PathPatch, Polygon
from matplotlib.path import Path

from bnads.views.diagram import Box, Diagram, Disc, Label, Line
from bnads.views.figures import new_axes, plain
from bnads.views.palette import PAINTS, TYPES

_MARGIN = 22
_PER_INCH = 96
_ALIGN = {"start": "left", "middle": "center", "end": "right"}


def figure_of(diagram: Diagram) -> Figure:
    """The diagram at its natural size, on a figure that needs no screen."""
    figure = Figure(figsize=_inches(diagram))
    paint(diagram, figure.add_axes((0, 0, 1, 1)))
    return figure


def paint(diagram: Diagram, ax: Axes | None = None) -> Axes:
    """Draw a diagram, scaled to fit `ax`; by default at its natural size on a new figure."""
    if ax is None:
        ax = new_axes(*_inches(diagram))
        ax.set_position((0, 0, 1, 1))
    ax.set_xlim(-_MARGIN, diagram.width + _MARGIN)
    ax.set_ylim(diagram.height + _MARGIN, -_MARGIN)
    ax.set_aspect("equal")
    ax.set_axis_off()
    ax.apply_aspect()
    points = ax.bbox.width * 72 / ax.figure.dpi / (diagram.width + 2 * _MARGIN)  # in one unit
    for shape in diagram.shapes:
        if isinstance(shape, Label):
            _write(ax, shape, points)
        else:
            for patch in _patches(shape, points):
                ax.add_artist(patch)
    return ax


def _inches(diagram: Diagram) -> tuple[float, float]:
    return (diagram.width + 2 * _MARGIN) / _PER_INCH, (diagram.height + 2 * _MARGIN) / _PER_INCH


def _write(ax: Axes, label: Label, points: float) -> None:
    size, colour, bold = TYPES[label.type]
    ax.text(
        label.x,
        label.baseline,
        label.text,
        size=size * points,
        color=colour,
        weight="bold" if bold else "normal",
        horizontalalignment=_ALIGN[label.anchor],
        **plain(label.text),
    )


def _patches(shape: Box | Disc | Line, points: float) -> list[Patch]:
    fill, stroke = PAINTS[shape.paint]
    match shape:
        case Box(x, y, width, height, _, corner):
            style = f"round,pad=0,rounding_size={corner}"
            return [FancyBboxPatch((x, y), width, height, style, fc=fill, ec=stroke, lw=points)]
        case Disc(x, y, radius):
            return [Circle((x, y), radius, fc=fill, ec=stroke, lw=points)]
        case Line(width=width):
            shaft, head = shape.shaft_and_head()
            route = Path(shaft, [Path.MOVETO, *[Path.CURVE4] * 3] if len(shaft) == 4 else None)
            colour = to_rgba(stroke, shape.opacity)
            line = PathPatch(route, fc="none", ec=colour, lw=width * points)
            return [line, Polygon(head, fc=colour, lw=0)] if head else [line]
