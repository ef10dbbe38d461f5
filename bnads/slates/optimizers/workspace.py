"""The state that the compiled optimizers share while they build one slate."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from bnads.core.arrays import Floats, Ints, kernel_step
from bnads.slates.optimizers.caps import has_room, occupy

ENTROPIC, SLOT = 0, 1
FORCED, INCLUDE, EXCLUDE, PLACE, EXCHANGE = range(5)  # kinds of decision
OUT, UNDECIDED, IN, PLACED = range(4)  # states of an ad
OPEN = -1  # in place of an ad
NO_SLATE, DEAD_END = -1.0, -2.0  # in place of a total
MASKED = -1e30  # in place of a value; finite, so that an exchange can trade it away
TIE = 1e-9  # relative differences below this are ties
TAGS = 2**17 - 1  # over twice the most ads that a catalog may hold
NO_KEY = -1  # below every key; its tag is that of the first ad

Log = list[tuple[int, int, int, Ints]] | None  # kind, ad, position, and `Work.ints` after it


class Work(NamedTuple):
    """The slate being built. Few arrays with named rows are much cheaper to pass than many."""

    ints: Ints
    floats: Floats
    groups: Ints
    caps: Ints


SLATE, STATE, ROOM, WAITING, SPOTS, BLOCKERS = range(6)  # rows of `ints`
AD_REVENUE, AD_FORCE, SPOT_REVENUE, SPOT_FORCE, DUAL, PEAK, FORCES = range(7)  # of `floats`


@register_jitable
def workspace(longest: int, groups: Ints, caps: Ints) -> Work:
    """Space for slates of up to `longest` ads. The rows from FORCES on are positions."""
    ads = groups.shape[1]
    ints = np.empty((BLOCKERS + 1, max(ads + 1, len(caps))), np.int64)
    return Work(ints, np.empty((FORCES + longest, ads)), groups, caps)


@kernel_step
def sort_key(score: float, tag: int) -> int:
    """A score ≥ 0 as an integer that sorts alike, with a tag in place of its last bits.

    One running maximum of keys, which vectorises, finds the best score and breaks its ties.
    """
    return int(np.float64(score).view(np.int64)) & ~TAGS | tag


@kernel_step
def fits(ad: int, work: Work) -> bool:
    """Whether the caps let this ad join the slate so far."""
    return has_room(ad, work.groups, work.ints[ROOM])


@kernel_step
def take(ad: int, seats: int, work: Work) -> None:
    """Count an ad into the slate's caps, or with −1 out of them."""
    occupy(ad, seats, work.groups, work.ints[ROOM])


@kernel_step
def note(log: Log, kind: int, ad: int, position: int, work: Work) -> None:
    """Log a decision, if an explanation is listening."""
    if log is not None:
        log.append((kind, ad, position, work.ints.copy()))
