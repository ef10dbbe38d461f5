"""Choosing the edges from features and signals to stages, by pgmpy's search on the evidence.

An edge goes only if the fit without it is nearly as good: both for the ad's own rows, by BIC, and
over the audience, for an ad with few rows. An ad has the general network's edges too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Bools, Floats
from bnads.learning.design import Space
from bnads.learning.posterior import Joint, StagePosterior
from bnads.learning.priors import EDGE_SD, StagePrior
from bnads.learning.search import climb
from bnads.learning.solver import Fit
from bnads.network.columns import INTERCEPT
from bnads.network.parameters import GENERAL

# The climb is slow in its nodes. Other ads and edges are judged each alone.
_SEARCHED_ADS, _SEARCHED_NODES = 100, 10  # the busiest, and those most in doubt
_IN_DOUBT = np.log(4)  # an edge that alone is worth from a quarter of its cost to four times it


class StageEdges(NamedTuple):
    """One stage's part of `Edges`, [modelled ad, node], and what is left of its fit."""

    present: Bools
    own: Bools
    strength: Floats
    coefficients: Floats  # [modelled ad, column]
    joints: list[Joint]


def choose_edges(
    space: Space, fit: Fit, posterior: StagePosterior, prior: StagePrior
) -> StageEdges:
    """Search each network's edges, and take away the effects of those that it lacks."""
    columns, shares, values = space.columns, space.shares, posterior.coefficients
    means = columns.by_node(values * shares)
    effects = (values - columns.of_nodes(means)) * columns.of_nodes(np.ones(len(space.nodes)))
    losses, events, cost = _losses(space, fit, effects)
    power, departure = (
        columns.by_node(x**2 * shares) for x in (effects, effects - effects[GENERAL])
    )

    placed = _placed_power(space, fit, values[GENERAL])
    power, forced = power + placed, np.tile(placed > 0, (len(power), 1))
    forced[:, list(prior.required)] = True
    joints = []
    for joint in posterior.joints:
        ad, pair = joint.interaction.ad, list(joint.interaction.pair)
        first, second = (shares[columns.states[feature]] for feature in pair)
        size = joint.coefficient**2 * (first @ joint.interaction.joint**2 @ second)
        if size * (1 / cost + events[ad] / _bic(events[ad])) > 1:
            joints.append(joint)
            forced[ad, pair] = True
            power[ad, pair] += size
            departure[ad, pair] += size

    present = np.empty_like(forced)
    for ad, loss in enumerate(losses):
        settled = forced[ad] | (present[GENERAL] if ad else False)
        present[ad] = _search(loss, settled, jointly=ad <= _SEARCHED_ADS)
    own = present & ((departure > np.maximum(power / 4, EDGE_SD**2)) | ~present[GENERAL])
    kept = values * columns.of_nodes(present, rest=True)
    kept[:, INTERCEPT] += (means * ~present).sum(axis=1)
    return StageEdges(present, own, np.sqrt(power) * present, kept, joints)


def _placed_power(space: Space, fit: Fit, general: Floats) -> Floats:
    """The mean square of each feature's effect on the curve, and of each signal's standing."""
    squares, columns = np.zeros(len(general) + len(fit.hierarchy.number)), space.columns
    squares[fit.hierarchy.columns] = fit.moments.hessian.diagonal()
    power = general**2 * squares[: len(general)] / (squares[INTERCEPT] + 1e-9)
    return np.append([power[part].sum() for part in columns.slopes], power[columns.standing])


def _bic(events: Floats) -> Floats:
    return np.log(np.maximum(events, np.exp(2)))


def _losses(space: Space, fit: Fit, effects: Floats) -> tuple[Floats, Floats, float]:
    """What is lost by dropping edges, in units of an edge's cost: [ad, node, node].

    Also each ad's information on its intercept, and the mean square that an edge costs.
    """
    hierarchy, moments, width = fit.hierarchy, fit.moments, fit.hierarchy.own_width
    padding = (0, 0), (0, len(hierarchy.number))
    effects = np.pad(effects, padding)[:, hierarchy.columns]
    member = np.pad(space.columns.of_nodes(np.eye(len(space.nodes))), padding)[:, hierarchy.columns]
    own = moments.own_hessian[: space.modelled * width, :width].reshape(-1, width, width)
    total, events = (
        moments.hessian[INTERCEPT, INTERCEPT] + 1e-9,
        own[:, INTERCEPT, INTERCEPT].copy(),
    )
    cost, events[GENERAL] = max(EDGE_SD**2, 1 / total), total

    def loss(ads: slice, hessian: Floats) -> Floats:
        """With the intercept free to make up for what it can."""
        apart = (effects[ads, None] * member)[..., : hessian.shape[-1]]
        pulled = apart @ hessian
        made_up = pulled[..., :1] / np.sqrt(hessian[..., :1, :1] + 1e-9)
        return pulled @ apart.mT - made_up * made_up.mT

    by_rows = loss(slice(None), own)
    by_rows[GENERAL] = loss(slice(GENERAL, 1), moments.hessian)[0]
    overall = loss(slice(None), moments.hessian) / (total * cost)
    return by_rows / _bic(events)[:, None, None] + overall, events, cost


def _search(loss: Floats, settled: Bools, *, jointly: bool) -> Bools:
    """One stage's parents. Correlated features add up or cancel, so edges are judged together."""
    present, doubt = (loss.diagonal() > 1) | settled, np.abs(np.log(np.abs(loss.diagonal()) + 1e-9))
    nodes = np.argsort(doubt + settled * _IN_DOUBT)[:_SEARCHED_NODES]
    nodes = nodes[(doubt[nodes] < _IN_DOUBT) & ~settled[nodes]]
    dropping = loss.diagonal() * np.where(present, 1, -1) + 2 * loss @ ~present
    if not jointly or ((dropping > 1) == present)[nodes].all():  # No one change would help.
        return present

    def parents_of(chosen: Sequence[int]) -> Bools:
        parents = present.copy()
        parents[nodes] = False
        parents[nodes[list(chosen)]] = True
        return parents

    def score(node: int, chosen: tuple[int, ...]) -> float:
        dropped = ~parents_of(chosen)
        return -float(dropped @ loss @ dropped) - len(chosen) if node == len(nodes) else 0.0

    edges = [(node, len(nodes)) for node in range(len(nodes))]
    start = [edge for edge in edges if present[nodes[edge[0]]]]
    return parents_of(climb(len(nodes) + 1, score, start=start, allowed=edges)[-1])
