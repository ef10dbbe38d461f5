"""Caps on how many ads of a group may share a slate.

`groups[family, ad]` is a group that the ad is in, and `caps[group]` is its cap. Group 0 has none.
`room[group]` is what a slate so far leaves of each cap.
"""

from typing import Protocol

from bnads.core.arrays import Ints, kernel_step


class Capped(Protocol):
    """Whatever holds the two arrays."""

    @property
    def groups(self) -> Ints: ...

    @property
    def caps(self) -> Ints: ...


@kernel_step
def has_room(ad: int, groups: Ints, room: Ints) -> bool:
    """Whether every group of the ad has room for it."""
    fits = True
    for family in range(len(groups)):
        fits &= room[groups[family, ad]] > 0
    return fits


@kernel_step
def occupy(ad: int, seats: int, groups: Ints, room: Ints) -> None:
    """Take room for the ad in each of its groups, or with −1 seats give it back."""
    for family in range(len(groups)):
        room[groups[family, ad]] -= seats


def room_left(ads: Ints, groups: Ints, caps: Ints) -> Ints:
    """The room that these ads leave in each group; negative where they break its cap."""
    room = caps.copy()
    for ad in ads.tolist():
        occupy(ad, 1, groups, room)
    return room
