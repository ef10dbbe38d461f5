"""A policy's constraints on a list of ads, in the two forms that optimizers understand.

Every one either masks an ad at a placement, or caps how many ads of a group share a slate.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints, compiled
from bnads.core.catalog import Catalog
from bnads.core.errors import PolicyError, listed
from bnads.core.labels import fold
from bnads.core.limits import MAX_SLATE
from bnads.slates.optimizers.caps import room_left
from bnads.slates.rules.eligibility import ad_index
from bnads.slates.rules.policy import Policy


class Constraints(NamedTuple):
    """Pins in the order of their positions, and caps as `optimizers.caps` lays them out."""

    policy: Policy
    pinned: Ints
    positions: Ints
    groups: Ints
    caps: Ints
    group_names: Sequence[str]

    @classmethod
    def of(cls, policy: Policy, catalog: Catalog, longest: int) -> Constraints:
        """The constraints on a whole catalog, for slates of up to `longest` ads."""
        pins = sorted((at, ad_index(catalog, ad, "pins")) for ad, at in policy.pins.items())
        positions, pinned = (np.array([pin[i] for pin in pins], np.int64) for i in range(2))
        constraints = cls(policy, pinned, positions, *_cap_groups(policy, catalog))
        constraints._check_pins(catalog, longest)
        return constraints

    def among(self, ads: Ints) -> Constraints:
        """The same for some of the ads, in rising order, numbered anew."""
        kept, groups = np.isin(self.pinned, ads), self.groups[:, ads]
        used = np.union1d([0], groups)
        return Constraints(
            self.policy,
            np.searchsorted(ads, self.pinned[kept]),
            self.positions[kept],
            np.ascontiguousarray(np.searchsorted(used, groups)),
            self.caps[used],
            [self.group_names[group] for group in used.tolist()],
        )

    def mask(
        self, chances: Floats, bids: Floats, eligible: Bools, sizes: Ints, *, short: bool
    ) -> Floats:
        """`chances`, [visitor, placement, ad], with −1 wherever the ad may not stand.

        `bids` and `eligible` are [visitor, ad]. In a `short` slate, pins past the end move up in
        their order.
        """
        if not (len(self.pinned) or self.policy.min_revenue) and eligible.all():
            return chances
        masked = np.empty(chances.shape)
        _mask(chances, bids, eligible, self.policy.min_revenue, masked)
        if len(self.pinned):
            _pin(chances, eligible, sizes, self.pinned, self.positions, short, masked)
        return masked

    def _check_pins(self, catalog: Catalog, longest: int) -> None:
        for ad, position in self.policy.pins.items():
            if position > longest:
                raise PolicyError(
                    f"{ad!r} is pinned to position {position}, but slates hold at most "
                    f"{longest} ads. Set max_ads."
                )
        held = self.groups[:, self.pinned]
        for group in np.flatnonzero(room_left(self.pinned, self.groups, self.caps) < 0).tolist():
            ads = listed(catalog.names[ad] for ad in self.pinned[(held == group).any(axis=0)])
            raise PolicyError(f"The pins on {ads} break {self.group_names[group]}.")


def _cap_groups(policy: Policy, catalog: Catalog) -> tuple[Ints, Ints, list[str]]:
    groups, caps, names = np.zeros((1, len(catalog)), np.int64), [2**40], [""]
    for name, ads, cap in _capped(policy, catalog):
        if len(ads) <= cap:
            continue
        free = np.flatnonzero(~groups[:, ads].any(axis=1))
        if not len(free):
            groups = np.vstack([groups, np.zeros_like(groups[0])])
        groups[free[0] if len(free) else -1, ads] = len(caps)
        names.append(name)
        caps.append(min(cap, MAX_SLATE))
    return groups, np.array(caps, np.int64), names


def _capped(policy: Policy, catalog: Catalog) -> Iterable[tuple[str, list[int], int]]:
    for kind in ("advertiser", "category"):
        if (cap := getattr(policy, f"max_per_{kind}")) is None:
            continue
        members: dict[str, list[int]] = {}
        for index, ad in enumerate(catalog):
            members.setdefault(fold(getattr(ad, kind) or ""), []).append(index)
        members.pop("", None)
        if not members:
            raise PolicyError(f"max_per_{kind} needs the column {kind!r} in the catalog.")
        for ads in members.values():
            owner = getattr(catalog.ads[ads[0]], kind)
            yield f"max_per_{kind} {cap} ({owner})", ads, cap
    for names in policy.never_together:
        ads = sorted({ad_index(catalog, name, "never_together") for name in names})
        yield f"never_together ({listed(names)})", ads, 1


@compiled
def _mask(chances: Floats, bids: Floats, eligible: Bools, floor: float, masked: Floats) -> None:
    for visitor in range(len(chances)):
        for row in range(chances.shape[1]):
            for ad in range(chances.shape[2]):
                chance = chances[visitor, row, ad]
                allowed = eligible[visitor, ad] & (chance * bids[visitor, ad] >= floor)
                masked[visitor, row, ad] = chance if allowed else -1.0


@compiled
def _pin(
    chances: Floats, eligible: Bools, sizes: Ints, pinned: Ints, positions: Ints,
    short: bool, masked: Floats,
) -> None:  # fmt: skip
    """Give each eligible pinned ad its position and no other. A size too small for it is masked."""
    for visitor in range(len(chances)):
        first = 0
        for n in sizes:
            block, last = masked[visitor, first : first + n], n
            for ad in pinned:
                block[:, ad] = -1.0
            for pin in range(len(pinned) - 1, -1, -1):
                ad, position = pinned[pin], min(positions[pin], last) if short else positions[pin]
                if eligible[visitor, ad]:
                    if not 1 <= position <= n:
                        block[:] = -1.0
                        break
                    block[position - 1] = -1.0
                    block[position - 1, ad] = chances[visitor, first + position - 1, ad]
                    last = position - 1
            first += n
