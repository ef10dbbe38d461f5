"""What every matplotlib picture shares: axes, fonts and saving. No global setting is changed."""

import io
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bnads.core.errors import OutputError
from bnads.core.files import PathLike, replacing
from bnads.views.palette import FONTS, GREY, INK, MUTED, RULE

WIDE, SQUARE = (4.8, 3.2), (2.7, 2.8)  # inches
_FORMATS = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}  # and their metadata


def new_axes(width: float, height: float) -> Axes:
    """Axes on a new pyplot figure of this many inches, which a notebook will display."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()


def tidy(ax: Axes, *, grid: str = "y") -> Axes:
    """Give a chart the house style: a faint grid, and no frame."""
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(GREY)
    ax.tick_params(length=0, pad=5, labelcolor=MUTED, labelsize=9, labelfontfamily=_families(""))
    (ax.yaxis if grid == "y" else ax.xaxis).grid(color=RULE, linewidth=0.8)
    ax.set_axisbelow(True)
    return ax


def set_title(ax: Axes, text: str, *, legend: bool = False) -> None:
    """A title on the left, and with `legend` the labelled lines in a row below it."""
    text, pad = text[:1].upper() + text[1:], 24 if legend else 8
    ax.set_title(text, loc="left", pad=pad, size=10.5, weight="bold", color=INK, **plain(text))
    if legend:
        ax.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, labelcolor=MUTED,
            borderaxespad=0.3, borderpad=0, prop={"size": 9, "family": plain()["fontfamily"]},
        )  # fmt: skip


def percent_tick(share: float, _position: int) -> str:
    """A tick's label for a share."""
    return f"{100 * share:.3g}%"


def set_ticks(axis: Axis, style: Callable[[float, int], str] = percent_tick) -> None:
    """A few ticks, at round numbers."""
    axis.set(major_locator=MaxNLocator(5, steps=[1, 2, 5, 10]), major_formatter=style)


def plain(*texts: str) -> dict[str, Any]:
    """Keywords under which matplotlib sets these texts as written, in fonts that have them."""
    return {"parse_math": False, "usetex": False, "fontfamily": _families("".join(texts))}


def picture_format(path: PathLike) -> str:
    """The format that a file's name asks for."""
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in _FORMATS:
        raise OutputError(f"Cannot draw to {path}. End its name with .png, .svg or .pdf.")
    return suffix


def save(figure: Figure, path: PathLike) -> None:
    """Write a PNG, an SVG or a PDF, atomically."""
    picture = rendered(figure, picture_format(path))
    with replacing(path) as scratch:
        scratch.write_bytes(picture)


def rendered(figure: Figure, kind: str) -> bytes:
    """A figure in a format, the same each time. In an SVG, text stays text."""
    picture = io.BytesIO()
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "bnads"}):
        figure.savefig(picture, format=kind, dpi=192, facecolor="white", metadata=_FORMATS[kind])
    return picture.getvalue()


def _families(text: str) -> list[str]:
    """The first of the palette's fonts that is installed, and others for what it lacks."""
    families = [_installed()[0].name]
    for character in sorted(set(text)):
        if not character.isascii() and (name := _family_with(character)) not in (*families, None):
            families.append(str(name))
    return [*families, "sans-serif"]  # for an SVG that is opened where those are missing


@cache
def _installed() -> list[font_manager.FontEntry]:
    """A regular face of each family: the palette's first, then other sans-serifs."""
    faces = {
        font.name: font
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
    }
    others = sorted(faces.keys() - set(FONTS), key=lambda name: ("Sans" not in name, name))
    return [faces[name] for name in (*FONTS, *others) if name in faces]


@cache
def _family_with(character: str) -> str | None:
    for font in _installed():
        face = Path(font.fname).exists() and font_manager.get_font(font.fname)
        if face and face.get_char_index(ord(character)):
            return font.name
    return None
