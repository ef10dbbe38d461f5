"""The old ranker's beliefs, cut into guides.

A ranker is partly right. What it believes of many ads alike, believes strongly, or believes as a
sharp rule tends to be truer than the rest, so each such part gets a slope of its own.
"""

import numpy as np

from bnads.core.arrays import Floats
from bnads.learning.guides import Guide
from bnads.learning.population import Population
from bnads.learning.ranker import Beliefs
from bnads.learning.rules import Rule
from bnads.network.parameters import LEVEL

_AXES = 3  # patterns that many ads share
_STRONGEST = 2  # features of each ad that get a guide each
_LEAST_POWER = 0.02**2  # below it, the ranker showed ads to everyone alike


def ranker_guides(beliefs: Beliefs, ads: int, population: Population) -> list[Guide]:
    """Guides for rows of which the logged ads are 1 to `ads`."""
    logged, each = slice(1, 1 + ads), np.ones(len(beliefs.effects))
    ruled = [_separated(found, len(each), population) for found in beliefs.rules if found]
    plain = _departures(beliefs.effects, logged)
    whole = _departures(beliefs.effects + sum(pattern for pattern, _ in ruled), logged)
    favour = whole @ population.shares
    favour = np.clip(favour / np.sqrt(np.mean(favour[logged] ** 2) + 0.1), -2, 2)
    guides = [Guide(0.7 * (np.arange(whole.shape[1]) == LEVEL), favour)]

    power = np.mean(population.centred(whole[logged]) ** 2 @ population.shares)
    if power < _LEAST_POWER:
        return guides
    unit = 1 / np.sqrt(power + 0.01)
    plain, whole = unit * population.centred(plain), unit * population.centred(whole)
    guides += [Guide(whole, each), *_axes(whole, ads, population)]
    guides += [Guide(part, each) for part in _peaks(plain, logged, population)]
    for pattern, joints in ruled:
        rules = [joint.times(unit) for joint in joints]
        guides.append(Guide(unit * population.centred(pattern), each, rules))
    return guides


def _departures(effects: Floats, logged: slice) -> Floats:
    """How each logged ad differs from their average. Other rows get zero."""
    departures = np.zeros_like(effects)
    departures[logged] = effects[logged] - effects[logged].mean(axis=0)
    return departures


def _axes(effects: Floats, ads: int, population: Population) -> list[Guide]:
    """The leading patterns across ads, and each ad's place on them."""
    weight = np.sqrt(population.shares)
    scaled, guides = effects * weight, []
    for axis in np.linalg.eigh(scaled.T @ scaled).eigenvectors.T[::-1][:_AXES]:
        score = scaled @ axis
        if (size := np.sqrt(score @ score / ads)) > 1e-3:
            guides.append(Guide(effects.T @ score / (ads * size), score / size))
    return guides


def _peaks(effects: Floats, logged: slice, population: Population) -> list[Floats]:
    """Each ad's strongest feature, its next, and the rest, as far as they stand out."""
    power = population.by_feature(effects**2)
    freedom = 1 - population.by_feature(population.shares) + 1e-9
    usual = np.median(power[logged] / freedom) * freedom
    excess = np.maximum(power - usual, 0)
    rank = np.minimum(np.argsort(np.argsort(-excess, axis=1, kind="stable"), axis=1), _STRONGEST)
    standing_out = excess / (power + 1e-12)
    return [effects * population.by_term(standing_out * (rank == k)) for k in np.unique(rank)]


def _separated(rules: list[Rule], rows: int, population: Population) -> tuple[Floats, list[Rule]]:
    """The rules' average effects, [row, term], and their joint parts."""
    pattern, joints = np.zeros((rows, len(population.shares))), []
    for rule in rules:
        effects, joint = rule.separated(population)
        pattern[rule.row] += effects
        joints.append(joint)
    return pattern, joints
