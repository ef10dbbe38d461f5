"""Tables as text and as HTML, in which users' text stays text."""

from collections.abc import Iterable, Sequence
from html import escape

from rich.cells import cell_len


def money(amount: float) -> str:
    """Dollars and cents, with more places for amounts that would round away."""
    size = abs(amount)
    places = 2 if size >= 1 or size == 0 else 3 if size >= 0.1 else 4 if size >= 0.001 else 6
    return f"{'-' if amount < 0 else ''}${size:,.{places}f}"


def percent(share: float) -> str:
    """A share with about three significant digits."""
    size = abs(share)
    places = 1 if size >= 0.1 or size == 0 else 2 if size >= 0.001 else 4
    return f"{share:.{places}%}"


def text_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1) -> str:
    """Aligned columns: the first `left` to the left, and the rest, numbers, to the right."""
    lines = [[_printable(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - cell_len(cell))
        return cell + gap if index < left else gap + cell

    return "\n".join("  ".join(map(padded, range(len(widths)), line)).rstrip() for line in lines)


def html_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1, caption: str = ""
) -> str:
    """The same table for a notebook. The class stops MathJax from reading `$` as a formula."""

    def line(tag: str, cells: Sequence[str]) -> str:
        sides = ["left" if index < left else "right" for index in range(len(cells))]
        pairs = zip(sides, map(escape, cells), strict=True)
        return "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in pairs)

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table><thead><tr>{line('th', header)}</tr></thead><tbody>{body}</tbody></table>"
        f"<p>{escape(caption)}</p></div>"
    )


def _printable(cell: str) -> str:
    return "".join(character if character.isprintable() else " " for character in cell)
