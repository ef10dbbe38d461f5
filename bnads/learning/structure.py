"""Choosing the edges from features to stages, and making the fit obey them: no edge, no effect."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bnads.core.arrays import Bools, Floats
from bnads.learning.cutoffs import Rule
from bnads.learning.priors import StagePrior
from bnads.learning.search import climb
from bnads.learning.stage import Population, StageFit
from bnads.network.parameters import (
    GENERAL,
    LEVEL,
    Edges,
    Effects,
    Interactions,
    term_slices,
    term_starts,
)

EDGE_COST = 0.03**2  # the mean squared change in log-odds that an edge must be worth


@dataclass(frozen=True)
class _Joint:
    """What a rule adds to its two features' separate effects."""

    stage: int
    rule: Rule
    table: Floats
    power: float  # its mean square over the audience


def choose_edges(
    fits: Sequence[StageFit],
    priors: Sequence[StagePrior],
    population: Population,
    covariance: Floats,
) -> tuple[Effects, Interactions, Edges]:
    """Search each network's edges, and project the fit onto them."""
    mean = np.stack([fit.mean for fit in fits], axis=1)
    own_variance = np.stack([fit.own_variance for fit in fits], axis=1)
    joints: list[list[_Joint]] = [[] for _ in mean]
    for stage, fit in enumerate(fits):
        for rule in fit.rules:
            joint = _split(rule, stage, mean[rule.row, stage], population)
            if joint.power > EDGE_COST / 4:
                joints[rule.row].append(joint)
    level = mean @ population.shares
    mean = population.centred(mean)

    power = _power(mean, population)
    departure = _power(mean - mean[GENERAL], population)
    present = np.zeros(power.shape, np.bool_)
    for row in range(len(mean)):
        like_general = row != GENERAL and not joints[row] and departure[row].sum() < EDGE_COST
        if like_general:
            present[row] = present[GENERAL]
        else:
            present[row] = _search(mean[row], joints[row], priors, population.sizes, covariance)
    kept = [
        j for row, of in enumerate(joints) for j in of if present[row, j.stage, j.rule.pair].all()
    ]
    for joint in kept:
        for strength in (power, departure):
            strength[joint.rule.row, joint.stage, joint.rule.pair] += joint.power
    own = present & ((departure > 4 * EDGE_COST) | ~present[GENERAL])
    own[GENERAL] = False

    # What is dropped is not known to be zero: it counts toward the error.
    dropped = np.repeat(~present, population.sizes, axis=2)
    own_variance[:, :, 1:] += dropped * mean[:, :, 1:] ** 2
    mean[:, :, 1:][dropped] = 0
    mean[:, :, LEVEL] = level
    effects = Effects(
        mean,
        np.sqrt(own_variance).astype(np.float32),
        np.sqrt(np.stack([fit.shared_variance for fit in fits], axis=1)).astype(np.float32),
        np.stack([fit.pull for fit in fits], axis=1).astype(np.float32),
    )
    edges = Edges(present, own, (np.sqrt(power) * present).astype(np.float32))
    return effects, _interactions(kept), edges


def _split(rule: Rule, stage: int, effects: Floats, population: Population) -> _Joint:
    """Move the rule's average effect of each feature into `effects`, and return the rest."""
    first, second = (term_slices(population.sizes)[feature] for feature in rule.pair)
    by_first = rule.table @ population.shares[second]
    by_second = population.shares[first] @ (rule.table - by_first[:, None])
    effects[first] += by_first
    effects[second] += by_second
    table = rule.table - by_first[:, None] - by_second
    return _Joint(
        stage, rule, table, population.shares[first] @ table**2 @ population.shares[second]
    )


def _power(effects: Floats, population: Population) -> Floats:
    """Each feature's mean square effect, [row, stage, feature]."""
    starts = [LEVEL, *term_starts(population.sizes)[:-1]]
    return np.add.reduceat(effects**2 * population.shares, starts, axis=2)[:, :, 1:]


def _search(
    effects: Floats,
    joints: list[_Joint],
    priors: Sequence[StagePrior],
    sizes: Sequence[int],
    covariance: Floats,
) -> Bools:
    """One network's edges, [stage, feature]. A parent set scores minus what it leaves out."""
    spread = np.zeros((len(effects), len(sizes), effects.shape[1]))
    for feature, block in enumerate(term_slices(sizes)):
        spread[:, feature, block] = effects[:, block]
    moments = spread @ covariance @ spread.mT  # [stage, feature, feature]
    power = np.einsum("sff->sf", moments).copy()
    for joint in joints:
        power[joint.stage, joint.rule.pair] += joint.power
    for stage, prior in enumerate(priors):
        power[stage, list(prior.required)] = np.inf

    # Nodes are the features that could earn an edge, then the stages.
    features = np.flatnonzero((power > EDGE_COST / 10).any(axis=0))

    def score(node: int, parents: tuple[int, ...]) -> float:
        if node < len(features):
            return 0.0
        stage, dropped = node - len(features), np.ones(len(sizes))
        dropped[features[list(parents)]] = 0
        lost = sum(j.power for j in joints if j.stage == stage and dropped[list(j.rule.pair)].any())
        return -(dropped @ moments[stage] @ dropped + lost) / EDGE_COST - len(parents)

    def edges(chosen: Bools) -> list[tuple[int, int]]:
        return [(f, len(features) + s) for s, f in np.argwhere(chosen[:, features]).tolist()]

    parents = climb(
        len(features) + len(effects),
        score,
        start=edges(power > EDGE_COST),
        allowed=edges(power > EDGE_COST / 10),
        required=edges(power == np.inf),
    )
    present = np.zeros(power.shape, np.bool_)
    for stage, chosen in enumerate(parents[len(features) :]):
        present[stage, features[list(chosen)]] = True
    return present


def _interactions(joints: list[_Joint]) -> Interactions:
    width = max((size for joint in joints for size in joint.table.shape), default=1)
    tables, sds = np.zeros((2, len(joints), width, width))
    inside = np.zeros((len(joints), 2, width), np.bool_)
    for index, joint in enumerate(joints):
        first, second = joint.table.shape
        tables[index, :first, :second], sds[index, :first, :second] = joint.table, joint.rule.sd
        inside[index, 0, :first], inside[index, 1, :second] = joint.rule.inside
    where = np.array([(j.rule.row, j.stage, *j.rule.pair) for j in joints], np.int64).reshape(-1, 4)
    jump, chance = np.array([(j.rule.jump, j.rule.chance) for j in joints]).reshape(-1, 2).T
    return Interactions(where, tables, sds, inside, jump.copy(), chance.copy())
