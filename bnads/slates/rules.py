"""A policy bound to a catalog, in the two forms that optimizers understand.

Every rule either bars an ad from a placement, or caps how many ads of a group share a slate.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints, compiled
from bnads.core.catalog import Catalog
from bnads.core.errors import PolicyError, listed
from bnads.core.forecast import Forecaster
from bnads.core.labels import fold
from bnads.core.limits import MAX_SLATE
from bnads.slates.eligibility import Eligibility, ad_index
from bnads.slates.policy import Policy


class Rules:
    """`groups[family, ad]` is a group whose size is capped at `caps[group]`; group 0 has no cap."""

    def __init__(
        self, policy: Policy, catalog: Catalog, forecaster: Forecaster, sizes: Sequence[int]
    ) -> None:
        self.policy = policy
        self.eligibility = Eligibility(policy, catalog, forecaster.vocabulary)
        pins = sorted((at, ad_index(catalog, ad, "pins")) for ad, at in policy.pins.items())
        self.positions = np.array([position for position, _ in pins], np.int64)
        self.pinned = np.array([ad for _, ad in pins], np.int64)
        self.groups = np.zeros((1, len(catalog)), np.int64)
        self.group_names = [""]
        self.caps = self._cap_groups(catalog)
        self.bars = bool(
            policy.eligible or policy.exclude or pins or policy.min_revenue or policy.min_approval
        )
        self._check_pins(catalog, sizes)
        if policy.min_approval and len(forecaster.stages) < 2:
            raise PolicyError(
                "min_approval needs a funnel of two stages or more; this one has only "
                f"{listed(forecaster.stages)}."
            )

    def bar(
        self, chances: Floats, bids: Floats, opens: Bools, sizes: Ints, *, short: bool
    ) -> Floats:
        """`chances`, [visitor, placement, ad], with −1 wherever the ad may not stand.

        `opens` is [visitor, ad]. In a `short` slate, pins past the end move up in their order.
        """
        barred = np.empty(chances.shape)
        _bar(chances, bids, opens, self.policy.min_revenue, barred)
        if len(self.pinned):
            _pin(chances, opens, sizes, self.pinned, self.positions, short, barred)
        return barred

    def _cap_groups(self, catalog: Catalog) -> Ints:
        caps = [2**40]
        for name, ads, cap in self._capped(catalog):
            if len(ads) <= cap:
                continue
            free = np.flatnonzero(~self.groups[:, ads].any(axis=1))
            if not len(free):
                self.groups = np.vstack([self.groups, np.zeros_like(self.groups[0])])
            self.groups[free[0] if len(free) else -1, ads] = len(caps)
            self.group_names.append(name)
            caps.append(min(cap, MAX_SLATE))
        return np.array(caps, np.int64)

    def _capped(self, catalog: Catalog) -> Iterable[tuple[str, list[int], int]]:
        for kind in ("advertiser", "category"):
            if (cap := getattr(self.policy, f"max_per_{kind}")) is None:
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
        for names in self.policy.never_together:
            ads = sorted({ad_index(catalog, name, "never_together") for name in names})
            yield f"never_together ({listed(names)})", ads, 1

    def _check_pins(self, catalog: Catalog, sizes: Sequence[int]) -> None:
        for ad, position in self.policy.pins.items():
            if position > sizes[-1]:
                raise PolicyError(
                    f"{ad!r} is pinned to position {position}, but slates hold at most "
                    f"{sizes[-1]} ads. Set max_ads."
                )
        held = self.groups[:, self.pinned]
        for group in np.flatnonzero(
            np.bincount(held.ravel(), minlength=len(self.caps)) > self.caps
        ):
            ads = listed(catalog.names[ad] for ad in self.pinned[(held == group).any(axis=0)])
            raise PolicyError(f"The pins on {ads} break {self.group_names[group]}.")


@compiled
def _bar(chances: Floats, bids: Floats, opens: Bools, floor: float, barred: Floats) -> None:
    for visitor in range(len(chances)):
        for row in range(chances.shape[1]):
            for ad in range(len(bids)):
                chance = chances[visitor, row, ad]
                allowed = opens[visitor, ad] & (chance * bids[ad] >= floor)
                barred[visitor, row, ad] = chance if allowed else -1.0


@compiled
def _pin(
    chances: Floats, opens: Bools, sizes: Ints, pinned: Ints, positions: Ints,
    short: bool, barred: Floats,
) -> None:  # fmt: skip
    """Give each eligible pinned ad its position and no other. A size too small for it is barred."""
    for visitor in range(len(chances)):
        first = 0
        for n in sizes:
            block, last = barred[visitor, first : first + n], n
            for ad in pinned:
                block[:, ad] = -1.0
            for pin in range(len(pinned) - 1, -1, -1):
                ad, position = pinned[pin], min(positions[pin], last) if short else positions[pin]
                if opens[visitor, ad]:
                    if not 1 <= position <= n:
                        block[:] = -1.0
                        break
                    block[position - 1] = -1.0
                    block[position - 1, ad] = chances[visitor, first + position - 1, ad]
                    last = position - 1
            first += n
