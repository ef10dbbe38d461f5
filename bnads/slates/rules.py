"""A policy bound to a catalog, in the two forms that optimizers understand.

Every rule either bars an ad from a placement, or caps how many ads of a group share a slate.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints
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
        self, chances: Floats, bids: Floats, opens: Bools, sizes: Iterable[int], *, short: bool
    ) -> Floats:
        """`chances`, [visitor, placement, ad], with −1 wherever the ad may not stand.

        `opens` is [visitor, ad]. In a `short` slate, pins past the end move up in their order.
        """
        allowed = np.repeat(opens[:, None], chances.shape[1], axis=1)
        if self.policy.min_revenue:
            allowed &= chances * bids >= self.policy.min_revenue
        if len(self.pinned):
            self._pin(allowed, opens[:, self.pinned], sizes, short)
        return np.where(allowed, chances, -1.0)

    def _pin(self, allowed: Bools, live: Bools, sizes: Iterable[int], short: bool) -> None:
        allowed[:, :, self.pinned] = False
        visitors, pins = np.nonzero(live)
        below = (live.sum(axis=1, keepdims=True) - live.cumsum(axis=1))[visitors, pins]
        first = 0
        for n in sizes:
            positions = self.positions[pins]
            if short:
                positions = np.minimum(positions, n - below)
            fit = (positions >= 1) & (positions <= n)
            spots = visitors[fit], first + positions[fit] - 1
            allowed[spots] = False
            allowed[(*spots, self.pinned[pins[fit]])] = True
            allowed[visitors[~fit], first : first + n] = False
            first += n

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
