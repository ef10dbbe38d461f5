"""In words: why an ad may not be shown, and why a slate is not what the policy asks for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bnads.core.errors import listed
from bnads.core.text import money, percent

if TYPE_CHECKING:
    from bnads.slates.planner import Planner
    from bnads.slates.requests import Request
    from bnads.slates.slate import Slate


def refusals(planner: Planner, request: Request) -> dict[int, str]:
    """Why each ad that no bid could get in is barred. The plainest cause wins."""
    reasons = {}
    if (floor := planner.policy.min_approval) and len(planner.catalog):
        approval = planner.board.approval(request.visitor)[0]
        for ad in np.flatnonzero(approval < floor).tolist():
            reasons[ad] = f"approval chance {percent(approval[ad])} is under {percent(floor)}"
    reasons |= planner.rules.eligibility.refusals(request.given)
    return reasons | dict.fromkeys(np.flatnonzero(~request.candidates).tolist(), "not a candidate")


def losses(planner: Planner, request: Request, slate: Slate) -> dict[int, str]:
    """Why each ad that is not in `slate` is out."""
    rules, catalog = planner.rules, planner.catalog
    shown = [catalog.index(name) for name in slate.ads]
    full = np.bincount(rules.groups[:, shown].ravel(), minlength=len(rules.caps)) >= rules.caps
    otherwise = "the slate earns more without it"
    if len(shown) < planner.sizes[0]:
        otherwise = "adding it would break a rule"
    elif len(shown) == planner.sizes[-1] and np.isin(shown, rules.pinned).all():
        otherwise = "every position is pinned"
    most = top_chances(planner, request) * request.bids
    reasons = {}
    for ad in sorted(set(range(len(catalog))) - set(shown)):
        group = max(rules.groups[:, ad], key=full.__getitem__)
        if most[ad] < (floor := planner.policy.min_revenue):
            reasons[ad] = f"earns at most {money(most[ad])}, under min_revenue {money(floor)}"
        elif full[group]:
            rivals = listed(
                catalog.names[other] for other in shown if group in rules.groups[:, other]
            )
            reasons[ad] = f"{rules.group_names[group]} is taken by {rivals}"
        else:
            reasons[ad] = otherwise
    return reasons


def top_chances(planner: Planner, request: Request) -> np.ndarray:
    """Each ad's chance of its paid event at its best placement."""
    if not len(planner.catalog):
        return np.zeros(0)
    return planner.board.forecast(request.visitor)[0].max(axis=0)


def slate_notices(planner: Planner, request: Request, slate: Slate) -> Iterator[str]:
    """Ads held back by a missing value, pins not kept, and why a slate is short."""
    rules, names = planner.rules, planner.catalog.names
    yield from rules.eligibility.notices
    yield from rules.eligibility.unknowns(request.given)
    for ad, position in zip(rules.pinned.tolist(), rules.positions.tolist(), strict=True):
        if names[ad] not in slate.ads:
            reason = refusals(planner, request).get(ad, "it is not eligible")
            yield f"{names[ad]} is pinned but not shown: {reason}."
        elif (actual := slate.ads.index(names[ad]) + 1) != position:
            yield f"{names[ad]} moved up from {position} to {actual}: too few ads may be shown."
    if len(slate.ads) < planner.sizes[0]:
        yield _why_short(planner, request, slate)


def _why_short(planner: Planner, request: Request, slate: Slate) -> str:
    by_cause: dict[str, list[str]] = {}
    for ad, cause in (losses(planner, request, slate) | refusals(planner, request)).items():
        by_cause.setdefault(cause, []).append(planner.catalog.names[ad])
    commonest = sorted(by_cause.items(), key=lambda item: -len(item[1]))
    causes = [f"{cause} ({listed(ads, 3)})" for cause, ads in commonest]
    why = f"The others: {listed(causes, 5)}." if causes else "The catalog has no others."
    count = f"Only {len(slate.ads)} of the {planner.sizes[0]} ads wanted" if slate.ads else "No ad"
    return f"{count} may be shown. {why}"
