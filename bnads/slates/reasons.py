"""In words: why an ad may not be shown, and why a slate is not what the policy asks for.

Ads are keyed by their index in the catalog.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from bnads.core.arrays import Floats
from bnads.core.errors import listed
from bnads.core.text import money, percent
from bnads.slates.matrix import FEW_ADS
from bnads.slates.optimizers.caps import room_left
from bnads.slates.scope import OFF_PAGE
from bnads.slates.slate import Slate
from bnads.slates.solve import Request, Solved


def slate_of(
    request: Request,
    best: Solved | None,
    explored: bool = False,
    propensities: tuple[float, ...] | None = None,
) -> Slate:
    """An optimizer's answer as a `Slate` that can give its reasons."""
    pool, problem, notices = request.pool, request.problem, request.notices
    total, *seats = [0.0] if best is None else best.out[0].tolist()
    ads = [int(ad) for ad in seats if ad >= 0]
    if best is not None and best.gaps[0] and not explored:
        notices += (
            "exact stopped at its step limit, so this slate is not proven best. "
            f"None earns more than {money(total + best.gaps[0])}.",
        )
    matrix = pool.matrix if best is None else best.matrix
    if not problem.is_additive(matrix):  # The total was read from this one.
        matrix = matrix.holding(len(ads))
    return Slate(
        tuple(pool.names[ad] for ad in ads), total, request.given,
        matrix, problem.visitors, problem.bids[0], notices,
        None if problem.codes is None else problem.codes[0, ads],
        partial(_slate_notices, request), explored, propensities,
    )  # fmt: skip


def refusals(request: Request) -> dict[int, str]:
    """Why each ad that no bid could get in is out. The plainest cause wins.

    Of a large catalog, only the candidates and the pinned ads are listed.
    """
    scope, pool, problem, reasons = request.scope, request.pool, request.problem, {}
    if (floor := scope.policy.min_approval) and len(pool.ads):
        approval = pool.matrix.approval(problem.visitors, problem.offers())[0]
        for ad, chance in zip(pool.ads.tolist(), approval.tolist(), strict=True):
            if chance < floor:
                reasons[ad] = f"approval chance {percent(chance)} is under {percent(floor)}"
    reasons |= scope.eligibility.refusals(request.given, request.offered, request.candidates)
    others = np.flatnonzero(~request.candidates) if len(scope.catalog) <= FEW_ADS else scope.pinned
    reasons |= dict.fromkeys(_off_page(request), "not shown on this page")
    return reasons | dict.fromkeys(others[~request.candidates[others]].tolist(), "not a candidate")


def losses(request: Request, slate: Slate) -> dict[int, str]:
    """Why each candidate on the page that is not in `slate` is out."""
    pool, sizes, constraints = request.pool, request.scope.sizes, request.pool.constraints
    shown, groups = [pool.names.index(name) for name in slate.ads], constraints.groups
    full = room_left(np.array(shown, np.intp), groups, constraints.caps) <= 0
    otherwise = "the slate earns more without it"
    if len(shown) < sizes[0]:
        otherwise = "adding it would break a rule"
    elif len(shown) == sizes[-1] and np.isin(shown, constraints.pinned).all():
        otherwise = "every position is pinned"
    most = top_chances(request) * request.problem.bids[0]
    reasons = {}
    for ad in sorted(set(np.flatnonzero(request.candidates[pool.ads]).tolist()) - set(shown)):
        group, reason = max(groups[:, ad], key=full.__getitem__), otherwise
        if most[ad] < (floor := constraints.policy.min_revenue):
            reason = f"earns at most {money(most[ad])}, under min_revenue {money(floor)}"
        elif full[group]:
            rivals = listed(pool.names[other] for other in shown if group in groups[:, other])
            reason = f"{constraints.group_names[group]} is taken by {rivals}"
        reasons[pool.ads.item(ad)] = reason
    return reasons


def top_chances(request: Request) -> Floats:
    """The chance of its paid event at its best placement, for each ad of the pool."""
    if not len(request.pool.ads):
        return np.zeros(0)
    problem = request.problem
    return request.pool.matrix.forecast()(problem.visitors, problem.offers())[0].max(axis=0)


def _off_page(request: Request) -> list[int]:
    return np.flatnonzero(request.candidates & ~request.scope.on_page).tolist()


def _slate_notices(request: Request, slate: Slate) -> Iterator[str]:
    """Ads held back by the page or a missing value, pins not kept, and why a slate is short."""
    scope, eligibility = request.scope, request.scope.eligibility
    yield from eligibility.notices
    if request.named and (off := _off_page(request)):
        yield OFF_PAGE.format(listed(scope.catalog.names[ad] for ad in off))
    if eligibility.gates:
        candidates = request.candidates & scope.on_page
        yield from eligibility.unknowns(request.given, request.offered, candidates)
    for pinned, position in sorted(scope.policy.pins.items(), key=lambda pin: pin[1]):
        ad = scope.catalog.index(pinned)
        if (name := scope.catalog.names[ad]) not in slate.ads:
            reason = refusals(request).get(ad, "it is not eligible")
            yield f"{name} is pinned but not shown: {reason}."
        elif (actual := slate.ads.index(name) + 1) != position:
            yield f"{name} moved up from {position} to {actual}: too few ads may be shown."
    if len(slate.ads) < scope.sizes[0]:
        yield _why_short(request, slate)


def _why_short(request: Request, slate: Slate) -> str:
    by_cause: dict[str, list[str]] = {}
    for ad, cause in (losses(request, slate) | refusals(request)).items():
        by_cause.setdefault(cause, []).append(request.scope.catalog.names[ad])
    commonest = sorted(by_cause.items(), key=lambda item: -len(item[1]))
    causes = [f"{cause} ({listed(ads, 3)})" for cause, ads in commonest]
    source = "The request" if request.named else "The catalog"
    why = f"The others: {listed(causes, 5)}." if causes else f"{source} has no others."
    wanted = request.scope.sizes[0]
    count = f"Only {len(slate.ads)} of the {wanted} ads wanted" if slate.ads else "No ad"
    return f"{count} may be shown. {why}"
