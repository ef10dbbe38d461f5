"""Finding each ad's rule at one stage: a niche, or an underwriting cut-off.

Each ad has at most one. Every candidate is weighed by its evidence, and the ad gets the average.
Which features and labels make rules, and how large the jumps are, is learned across ads.
"""

from itertools import combinations, product

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.threads import in_threads
from bnads.learning.effects import FeatureEffects
from bnads.learning.likelihood import Likelihood
from bnads.learning.rule_evidence import Evidence, Size, weigh_rules
from bnads.learning.rules import MOST_LABELS, Rule, stacked
from bnads.learning.shrinkage import SCALES

Pair = tuple[int, int]

_ALL_SUBSETS = 6  # labels up to which every subset is tried; past it, runs and single labels
_MOST_FEATURES = 10  # the features that matter most; rules use no others
_MOST_CANDIDATES = 4_000_000  # ads x rules weighed at once; the ads with most events come first
_FEWEST_EVENTS = 4
_JUMP = (0.5, 1.5**2)  # the prior mean and variance of a jump, in log-odds
_KEPT, _LEAST_CHANCE = 2, 0.05  # the pairs of features that an ad keeps
_USUAL_SHARE, _PRIOR_ADS = 0.03, 5.0  # of ads that have a rule, and the ads that this is worth
_EM_STEPS = 5


def find_rules(likelihood: Likelihood, effects: FeatureEffects) -> list[Rule]:
    """Find the rules that the fit so far misses, and add them to the likelihood's log-odds."""
    subsets = {feature: _subsets(effects, feature) for feature in _candidates(effects)}
    pairs = list(combinations(sorted(subsets), 2))
    size = sum(len(subsets[first]) * len(subsets[second]) for first, second in pairs)
    events = np.minimum(likelihood.yes, likelihood.trials - likelihood.yes)
    rows = np.argsort(-events, kind="stable")[: _MOST_CANDIDATES // max(size, 1)]
    rows = np.sort(rows[events[rows] >= _FEWEST_EVENTS])
    if not pairs or not len(rows):
        return []
    found = in_threads(lambda pair: _scan(likelihood, effects, rows, pair, subsets), pairs)
    scans = dict(zip(pairs, found, strict=True))
    chances = _chances(scans, subsets)
    by_pair = np.array([chance.sum(axis=(1, 2)) for chance in chances.values()]).T
    rules = [
        _average(row, pairs[best], chances[pairs[best]][index], scans[pairs[best]], index, subsets)
        for index, row in enumerate(rows.tolist())
        for best in np.argsort(-by_pair[index], kind="stable")[:_KEPT]
        if by_pair[index, best] >= _LEAST_CHANCE
    ]
    likelihood.shift_pairs(*stacked(rules))
    return rules


def _candidates(effects: FeatureEffects) -> list[int]:
    power = (effects.mean**2 * effects.precision).sum(axis=0)
    blocks = {f: b for f, b in effects.blocks.items() if 2 <= b.stop - b.start <= MOST_LABELS}
    ranked = sorted(blocks.keys() & effects.free, key=lambda f: (-power[blocks[f]].sum(), f))
    return ranked[:_MOST_FEATURES]


def _subsets(effects: FeatureEffects, feature: int) -> Floats:
    """Sets of a feature's labels, [subset, label]."""
    shared = effects.shared[effects.blocks[feature]]
    if len(shared) <= _ALL_SUBSETS:
        return np.array(list(product((0.0, 1.0), repeat=len(shared)))[1:-1])
    runs = np.tri(len(shared))[:-1]
    half = np.vstack([runs, runs[:, np.argsort(np.argsort(shared))], np.eye(len(shared))])
    return np.unique(np.vstack([half, 1 - half]), axis=0)


def _scan(
    likelihood: Likelihood,
    effects: FeatureEffects,
    rows: Ints,
    pair: Pair,
    subsets: dict[int, Floats],
) -> Evidence:
    first, second = (effects.own[rows, effects.blocks[feature]] for feature in pair)
    own = first[:, :, None] + second[:, None, :]
    where = np.column_stack([rows, np.tile(pair, (len(rows), 1))])
    gradient, curvature = likelihood.pair_slopes(where, own.shape[1:])
    # Take the departures away. The level was fitted along with them, so only their contrasts go.
    total = curvature.sum(axis=(1, 2), keepdims=True) + 1e-12
    gradient += curvature * (own - (curvature * own).sum(axis=(1, 2), keepdims=True) / total)
    sets = subsets[pair[0]], subsets[pair[1]]
    sizes = _sizes(effects, pair[0]), _sizes(effects, pair[1])
    return weigh_rules(gradient, curvature, sets, sizes, _JUMP)


def _sizes(effects: FeatureEffects, feature: int) -> list[Size]:
    weights = effects.own_scales.weights(feature)
    return [
        Size(weights[kind].sum(), np.average(SCALES[kind] ** 2, weights=weights[kind]))
        for kind in (SCALES <= 0.1, SCALES > 0.1)
    ]


def _chances(scans: dict[Pair, Evidence], subsets: dict[int, Floats]) -> dict[Pair, Floats]:
    """Each rule's probability. An ad's prior comes from the other ads' posteriors."""
    top = np.max([scan.log_factor.max(axis=(1, 2), initial=0) for scan in scans.values()], axis=0)
    factors = {pair: np.exp(scan.log_factor - top[:, None, None]) for pair, scan in scans.items()}
    by_pair, with_rule = np.zeros((len(top), len(scans))), _USUAL_SHARE
    by_subset = {feature: np.zeros((len(top), len(sets))) for feature, sets in subsets.items()}
    plain = {feature: _plainness(sets) for feature, sets in subsets.items()}
    for _ in range(_EM_STEPS):
        pair_prior = with_rule * _from_others(by_pair, np.full(len(scans), 1 / len(scans)))
        prior = {feature: _from_others(by_subset[feature], plain[feature]) for feature in subsets}
        joint = {
            (a, b): factor * (prior[a] * pair_prior[:, i, None])[:, :, None] * prior[b][:, None]
            for i, ((a, b), factor) in enumerate(factors.items())
        }
        by_pair = np.array([weight.sum(axis=(1, 2)) for weight in joint.values()]).T
        total = by_pair.sum(axis=1, keepdims=True) + (1 - with_rule) * np.exp(-top)[:, None]
        by_pair /= total
        by_subset = {feature: np.zeros_like(seen) for feature, seen in by_subset.items()}
        for (first, second), weight in joint.items():
            by_subset[first] += np.einsum("rij->ri", weight) / total
            by_subset[second] += np.einsum("rij->rj", weight) / total
        with_rule = (by_pair.sum() + _PRIOR_ADS * _USUAL_SHARE) / (len(top) + _PRIOR_ADS)
    return {pair: weight / total[:, :, None] for pair, weight in joint.items()}


def _plainness(subsets: Floats) -> Floats:
    """The prior of each set of labels: half of it lies on those above or below one line."""
    one_line = np.abs(np.diff(subsets, axis=1)).sum(axis=1) == 1
    return (one_line / one_line.sum() + 1 / len(subsets)) / 2


def _from_others(seen: Floats, usual: Floats, worth: float = 4.0) -> Floats:
    """For each row, the shares that the other rows have `seen`, shrunk to the `usual` ones."""
    counts = np.maximum(seen.sum(axis=0) - seen, 0) + worth * usual
    return counts / counts.sum(axis=1, keepdims=True)


def _average(
    row: int, pair: Pair, chance: Floats, scan: Evidence, index: int, subsets: dict[int, Floats]
) -> Rule:
    first, second, jump = subsets[pair[0]], subsets[pair[1]], scan.jump[index]
    table = first.T @ (chance * jump) @ second
    square = first.T @ (chance * (jump**2 + scan.variance[index])) @ second
    i, j = np.unravel_index(chance.argmax(), chance.shape)
    sd = np.sqrt(np.maximum(square - table**2, 0))
    return Rule(row, pair, table, sd, (first[i], second[j]), jump[i, j], chance.sum())
