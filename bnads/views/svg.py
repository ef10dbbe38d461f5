"""Diagrams as inline SVG for the report and the explorer. Their text stays text."""

from collections.abc import Iterable

from markupsafe import Markup, escape

from bnads.views.diagram import Box, Diagram, Disc, Label, Line, Point, Shape
from bnads.views.palette import PAINTS, TYPES

_SMALLEST = 0.5  # of its size; on a narrower screen a diagram scrolls


def svg(diagram: Diagram) -> Markup:
    """An <svg> element, for a page that holds `stylesheet()`."""
    width, height = diagram.width + 4, diagram.height + 4
    return Markup(
        f'<svg class="diagram" viewBox="-2 -2 {width:.0f} {height:.0f}" width="{width:.0f}" '
        f'style="min-width:{_SMALLEST * width:.0f}px" role="img" '
        f'aria-label="{escape(diagram.description)}">{"".join(map(_element, diagram.shapes))}</svg>'
    )


def stylesheet() -> str:
    """The palette's styles as CSS classes."""
    rules = [".diagram .middle{text-anchor:middle}", ".diagram .end{text-anchor:end}"]
    for name, (fill, stroke) in PAINTS.items():
        rules.append(f".diagram .p-{name}{{fill:{fill};stroke:{stroke}}}")
        rules.append(f".diagram polygon.p-{name}{{fill:{stroke};stroke:none}}")
    for name, (size, colour, bold) in TYPES.items():
        weight = "bold" if bold else "normal"
        rules.append(f".diagram .t-{name}{{font-size:{size}px;fill:{colour};font-weight:{weight}}}")
    return "\n".join(rules)


def _element(shape: Shape) -> str:
    match shape:
        case Box(x, y, width, height, paint, corner):
            size = f'width="{width:.0f}" height="{height:.0f}" rx="{corner:.0f}"'
            return f'<rect class="p-{paint}" x="{x:.0f}" y="{y:.0f}" {size}/>'
        case Disc(x, y, radius, paint, tip):
            place = f'cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}"'
            return f'<circle class="p-{paint}" {place}>{_title(tip)}</circle>'
        case Label(x, _, text, type_, anchor, tip):
            place = f'x="{x:.0f}" y="{shape.baseline:.0f}"'
            return f'<text class="t-{type_} {anchor}" {place}>{escape(text)}{_title(tip)}</text>'
        case Line(_, paint, width):
            (start, *rest), head = shape.shaft_and_head()
            route = f"M{_points([start])}{'C' if len(rest) == 3 else 'L'}{_points(rest)}"
            path = f'<path class="p-{paint}" d="{route}" stroke-width="{width:.1f}"/>'
            path += f'<polygon class="p-{paint}" points="{_points(head)}"/>' * bool(head)
            return path if shape.opacity == 1 else f'<g opacity="{shape.opacity:.2f}">{path}</g>'


def _points(points: Iterable[Point]) -> str:
    return " ".join(f"{round(x, 1):g},{round(y, 1):g}" for x, y in points)


def _title(tip: str) -> str:
    return f"<title>{escape(tip)}</title>" if tip else ""
