"""Placements: `3P1` is the first position in a slate of three."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from bnads.core.limits import MAX_SLATE


class Placement(NamedTuple):
    """Position `position` (from 1) in a slate of `ad_count` ads."""

    ad_count: int
    position: int

    def __str__(self) -> str:
        return f"{self.ad_count}P{self.position}"


def parse_placement(text: str, error: type[Exception]) -> Placement:
    """The placement that `text` names, in either case; an `error` if it names none."""
    match = re.fullmatch(r"(\d{1,9})P(\d{1,9})", str(text).strip().upper())
    if not match or not 1 <= int(match[2]) <= int(match[1]) <= MAX_SLATE:
        raise error(f"{text!r} is not a placement such as 3P1, the first of three.")
    return Placement(int(match[1]), int(match[2]))


def placements_of(sizes: Iterable[int]) -> tuple[Placement, ...]:
    """Every placement of slates of these sizes, size by size and top first."""
    return tuple(Placement(n, k) for n in sizes for k in range(1, n + 1))
