"""The colours of every picture and page, and the styles that diagrams are drawn in."""

from typing import NamedTuple

INK = "#1b2733"
MUTED = "#5f6c7a"
GREY = "#93a1b0"  # what is shared, raw or as logged
RULE = "#dbe1e8"
PAPER = "#ffffff"
NAVY = "#1f4e7d"  # what the model says
BLUE = "#5b9fd0"
LIGHT_BLUE = "#bfe0f7"  # features
GREEN = "#3c9470"
LIGHT_GREEN = "#c9eeda"  # signals
PALE_BLUE = "#eef6fc"
AMBER = "#e08a1e"  # an ad's own, and its revenue

SERIES = (NAVY, AMBER, GREEN, BLUE, "#9a5fb0", MUTED)  # lines that a legend tells apart

FONTS = ("Arial", "Liberation Sans", "DejaVu Sans")


class Paint(NamedTuple):
    """How a shape is filled and outlined."""

    fill: str = "none"
    stroke: str = "none"


class Type(NamedTuple):
    """How a label is set."""

    size: int
    colour: str = INK
    bold: bool = False


PAINTS = {
    "feature": Paint(LIGHT_BLUE, BLUE),
    "signal": Paint(LIGHT_GREEN, GREEN),
    "idle": Paint(PAPER, RULE),
    "panel": Paint(PALE_BLUE),
    "stage": Paint(PAPER, NAVY),
    "solid": Paint(NAVY),
    "count": Paint(INK),
    "inclusion": Paint(GREY),
    "revenue": Paint(AMBER),
    "shared": Paint(stroke=GREY),
    "own": Paint(stroke=AMBER),
    "funnel": Paint(stroke=NAVY),
    "audience": Paint(stroke=LIGHT_BLUE),
    "spoke": Paint(stroke=RULE),
}

TYPES = {
    "title": Type(17, bold=True),
    "name": Type(13, bold=True),
    "label": Type(13),
    "faint": Type(13, MUTED),
    "reverse": Type(13, PAPER),
    "figure": Type(17, NAVY, bold=True),
    "note": Type(11, MUTED),
}
