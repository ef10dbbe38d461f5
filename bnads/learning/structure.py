"""Choosing the edges from features to stages, and making the fit obey them: no edge, no effect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bnads.core.arrays import Bools, Floats
from bnads.learning.population import Population
from bnads.learning.priors import StagePrior
from bnads.learning.rules import Rule, stacked
from bnads.learning.search import climb
from bnads.learning.stage import StageFit
from bnads.network.parameters import GENERAL, LEVEL, Edges, Effects, Interactions

EDGE_COST = 0.04**2  # the mean squared change in log-odds that an edge must be worth
# The climb is slow in its nodes. Other ads and features keep the edges that are worth it alone.
_SEARCHED_ADS, _SEARCHED_FEATURES = 300, 10  # the busiest, and those most in doubt
_IN_DOUBT = np.log(4)  # an edge that alone is worth from a quarter of its cost to four times it


@dataclass(frozen=True)
class _Joint:
    """What the rules on two features add to their separate effects."""

    stage: int
    rule: Rule
    power: float


def choose_edges(
    fits: Sequence[StageFit], priors: Sequence[StagePrior], population: Population
) -> tuple[Effects, Interactions, Edges]:
    """Search each network's edges, and project the fit onto them."""
    mean = np.stack([fit.mean for fit in fits], axis=1)
    # Nor is an edge worth having if it moves less than the noise in the stage's overall rate.
    costs = np.array([max(EDGE_COST, fit.noise) for fit in fits])
    joints = _separate(fits, mean, costs, population)
    level, mean = mean @ population.shares, population.centred(mean)
    power = population.by_feature(mean**2)
    departure = population.by_feature((mean - mean[GENERAL]) ** 2)

    worth = power / costs[:, None]  # of each edge on its own
    for joint in (joint for of in joints for joint in of):
        worth[joint.rule.row, joint.stage, joint.rule.pair] += joint.power / costs[joint.stage]
    for stage, prior in enumerate(priors):
        worth[:, stage, list(prior.required)] = np.inf
    present = worth > 1
    busiest = np.argsort(-fits[0].trials, kind="stable")[:_SEARCHED_ADS]
    for row in {GENERAL, *busiest[fits[0].trials[busiest] > 0].tolist()}:
        present[row] = _search(mean[row], joints[row], worth[row], costs, population)
    kept = [j for of in joints for j in of if present[j.rule.row, j.stage, j.rule.pair].all()]
    for joint in kept:
        for strength in (power, departure):
            strength[joint.rule.row, joint.stage, joint.rule.pair] += joint.power
    own = present & ((departure > np.maximum(power / 4, EDGE_COST)) | ~present[GENERAL])

    # What is dropped is not known to be zero: it counts toward the error.
    dropped = mean * population.by_term(~present)
    mean -= dropped
    mean[:, :, LEVEL] = level
    own_variance = np.stack([fit.own_variance for fit in fits], axis=1) + dropped**2
    effects = Effects(
        mean,
        np.sqrt(own_variance).astype(np.float32),
        np.sqrt(np.stack([fit.shared_variance for fit in fits], axis=1)).astype(np.float32),
        np.stack([fit.pull for fit in fits], axis=1).astype(np.float32),
    )
    edges = Edges(present, own, (np.sqrt(power) * present).astype(np.float32))
    return effects, _interactions(kept), edges


def _separate(
    fits: Sequence[StageFit], mean: Floats, costs: Floats, population: Population
) -> list[list[_Joint]]:
    """Move the rules' average effects into `mean`. Returns each row's remainders, one a pair."""
    merged: dict[tuple[int, int, tuple[int, int]], Rule] = {}
    for stage, fit in enumerate(fits):
        for rule in sorted(fit.rules, key=lambda rule: -abs(rule.jump) * rule.chance):
            effects, joint = rule.separated(population)
            mean[rule.row, stage] += effects
            if leading := merged.get(key := (rule.row, stage, rule.pair)):
                alike = np.array_equal(np.concatenate(leading.inside), np.concatenate(rule.inside))
                sd = np.copysign(np.hypot(leading.sd, joint.sd), leading.sd)
                jump = leading.jump + alike * rule.jump * rule.chance
                joint = replace(leading, table=leading.table + joint.table, sd=sd, jump=jump)
            merged[key] = joint
    joints: list[list[_Joint]] = [[] for _ in mean]
    for (row, stage, _), rule in sorted(merged.items()):
        if (power := rule.power(population)) > costs[stage] / 2:
            joints[row].append(_Joint(stage, rule, power))
    return joints


def _search(
    effects: Floats, joints: list[_Joint], worth: Floats, costs: Floats, population: Population
) -> Bools:
    """One network's edges, [stage, feature]. A parent set scores minus what it leaves out.

    Correlated features add up or cancel, so an edge may be worth more or less than it is alone.
    """
    apart = effects[:, None] * population.by_term(np.eye(len(population.sizes)))
    moments = apart @ population.covariance @ apart.mT  # [stage, feature, feature]
    present, doubt = worth > 1, np.abs(np.log(worth + 1e-9))
    nearest = np.argsort(doubt.min(axis=0), kind="stable")[:_SEARCHED_FEATURES]
    features = np.sort(nearest[doubt.min(axis=0)[nearest] < _IN_DOUBT])
    open_ = doubt[:, features] < _IN_DOUBT  # The other edges stay as they are.

    def parents_of(stage: int, chosen: tuple[int, ...]) -> Bools:
        parents = present[stage].copy()
        parents[features[open_[stage]]] = False
        parents[features[list(chosen)]] = True
        return parents

    def score(node: int, chosen: tuple[int, ...]) -> float:
        if (stage := node - len(features)) < 0:  # The nodes are the features, then the stages.
            return 0.0
        dropped = ~parents_of(stage, chosen)
        lost = sum(j.power for j in joints if j.stage == stage and dropped[list(j.rule.pair)].any())
        return -(dropped @ moments[stage] @ dropped + lost) / costs[stage] - len(chosen)

    def edges(chosen: Bools) -> list[tuple[int, int]]:
        return [(feature, len(features) + stage) for stage, feature in np.argwhere(chosen).tolist()]

    start = edges(open_ & present[:, features])
    found = climb(len(features) + len(effects), score, start=start, allowed=edges(open_))
    return np.array([parents_of(*stage) for stage in enumerate(found[len(features) :])])


def _interactions(joints: list[_Joint]) -> Interactions:
    rules = [joint.rule for joint in joints]
    where, tables = stacked(rules)
    inside = np.zeros((len(rules), 2, tables.shape[1]), np.bool_)
    for (first, second), rule in zip(inside, rules, strict=True):
        first[: len(rule.inside[0])], second[: len(rule.inside[1])] = rule.inside
    return Interactions(
        where=np.insert(where, 1, [joint.stage for joint in joints], axis=1),
        table=tables,
        sd=stacked([replace(rule, table=rule.sd) for rule in rules])[1],
        inside=inside,
        jump=np.array([rule.jump for rule in rules], np.float64),
        chance=np.array([rule.chance for rule in rules], np.float64),
    )
