"""A diagram as plain shapes, laid out once and then drawn by matplotlib or written as SVG.

Units are CSS pixels, from the top left corner. Styles are names in `palette`.
"""

import math
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from bnads.views.palette import TYPES

Point = tuple[float, float]
Anchor = Literal["start", "middle", "end"]


class Box(NamedTuple):
    """A rounded rectangle."""

    x: float
    y: float
    width: float
    height: float
    paint: str
    corner: float = 6


class Disc(NamedTuple):
    """A circle. `tip` is shown on hover, where there is a pointer."""

    x: float
    y: float
    radius: float
    paint: str
    tip: str = ""


class Line(NamedTuple):
    """Straight through two points, or a cubic Bézier curve on four."""

    points: tuple[Point, ...]
    paint: str
    width: float = 1
    arrow: bool = False
    opacity: float = 1

    def shaft_and_head(self) -> tuple[tuple[Point, ...], tuple[Point, ...]]:
        """The line stopped short of its arrowhead, and the head's three corners, if it has one."""
        if not self.arrow:
            return self.points, ()
        (from_x, from_y), (x, y) = self.points[-2:]
        span = math.hypot(x - from_x, y - from_y)
        along_x, along_y = (x - from_x) / span, (y - from_y) / span
        length, half = 5 + self.width, 2.5 + 0.65 * self.width
        base_x, base_y = x - along_x * length, y - along_y * length
        wings = [(base_x + s * along_y, base_y - s * along_x) for s in (half, -half)]
        return (*self.points[:-1], (base_x, base_y)), ((x, y), *wings)


class Label(NamedTuple):
    """One line of text, whose middle is at height `y`. `tip` is its uncut form."""

    x: float
    y: float
    text: str
    type: str = "label"
    anchor: Anchor = "start"
    tip: str = ""

    @property
    def baseline(self) -> float:
        """The height that the letters stand on."""
        return self.y + 0.35 * TYPES[self.type].size


Shape = Box | Disc | Line | Label


class Diagram(NamedTuple):
    """Shapes, back to front, and what they show in words."""

    width: float
    height: float
    shapes: tuple[Shape, ...]
    description: str

    def moved(self, right: float, down: float) -> Iterator[Shape]:
        """The shapes, to be made part of a larger diagram."""
        for shape in self.shapes:
            if isinstance(shape, Line):
                yield shape._replace(points=tuple((x + right, y + down) for x, y in shape.points))
            else:
                yield shape._replace(x=shape.x + right, y=shape.y + down)


def stacked(parts: Iterable[Diagram], gap: float, *, across: bool = False) -> Diagram:
    """Diagrams one below another, or side by side."""
    shapes: list[Shape] = []
    length, breadth, words = -gap, 0.0, []
    for part in parts:
        start = length + gap
        shapes += part.moved(start, 0) if across else part.moved(0, start)
        length = start + (part.width if across else part.height)
        breadth = max(breadth, part.height if across else part.width)
        words += [part.description] * bool(part.description)
    width, height = (length, breadth) if across else (breadth, length)
    return Diagram(width, height, tuple(shapes), " ".join(words))


def caption(lines: Iterable[tuple[str, str]], width: float) -> Diagram:
    """Lines of (text, type), each cut to `width`."""
    labels, y = [], 0.0
    for text, type_ in lines:
        leading = 1.45 * TYPES[type_].size
        labels.append(fitted(Label(0, y + leading / 2, text, type_), width))
        y += leading
    return Diagram(width, y, tuple(labels), "")


def footnotes(notes: Iterable[str], width: float) -> Diagram:
    """Sentences in small type, wrapped to `width`."""
    lines: list[str] = []
    for note in notes:
        lines.append("")
        for word in note.split():
            if lines[-1] and text_width(f"{lines[-1]} {word}", "note") > width:
                lines.append(word)
            else:
                lines[-1] = f"{lines[-1]} {word}".lstrip()
    return caption([(line, "note") for line in lines], width)


def legend(entries: Iterable[tuple[Box | Disc | Line, str]], width: float) -> Diagram:
    """Marks, each drawn around (0, 0), beside their meanings, in as many rows as it takes."""
    shapes: list[Shape] = []
    x, y = 0.0, 11.0
    for mark, meaning in entries:
        match mark:
            case Box(width=across):
                half = across / 2
            case Disc(radius=radius):
                half = radius
            case Line(points=points):
                half = points[-1][0]
        room = 2 * half + 6 + text_width(meaning, "note")
        if x and x + room > width:
            x, y = 0, y + 22
        shapes += Diagram(0, 0, (mark, Label(half + 6, 0, meaning, "note")), "").moved(x + half, y)
        x += room + 12
    return Diagram(width, y + 11 if shapes else 0, tuple(shapes), "")


def text_width(text: str, type_: str = "label") -> float:
    """The most that a text may take in any of the palette's fonts; a browser chooses its own."""
    style = TYPES[type_]
    return sum(map(_ems, text)) * style.size * (1.12 if style.bold else 1)


def cut(text: str, width: float, type_: str = "label") -> str:
    """Text on one line, shortened in the middle: ids often differ only at one end."""
    whole = shown = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    kept = min(len(whole), int(width))
    while kept > 1 and text_width(shown, type_) > width + 0.01:
        kept -= 1
        tail = kept // 4
        shown = f"{whole[: kept - tail].rstrip()}…{whole[len(whole) - tail :].lstrip()}"
    return shown


def fitted(label: Label, width: float) -> Label:
    """The label cut to `width`."""
    text = cut(label.text, width, label.type)
    return label if text == label.text else label._replace(text=text, tip=label.tip or label.text)


def _ems(character: str) -> float:
    if character in " iljtfrI.,:;'|!()-/":
        return 0.35
    if character in "mwMW@%…жмшщыюфЖМШЩЫЮФ" or unicodedata.east_asian_width(character) in "WF":
        return 1.0
    return 0.74 if character.isupper() or character in "<>=+^#&≥" else 0.63
