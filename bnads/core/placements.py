"""Placements: `3P1` is the first position in a slate of three."""

from collections.abc import Iterable
from typing import NamedTuple


class Placement(NamedTuple):
    """Position `position` (from 1) in a slate of `ad_count` ads."""

    ad_count: int
    position: int

    def __str__(self) -> str:
        return f"{self.ad_count}P{self.position}"


def placements_of(sizes: Iterable[int]) -> tuple[Placement, ...]:
    """Every placement of slates of these sizes, size by size and top first."""
    return tuple(Placement(n, k) for n in sizes for k in range(1, n + 1))
