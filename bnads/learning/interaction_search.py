"""Finding each ad's interaction at one stage: a niche, or an underwriting cut-off.

A search takes each ad to have at most one rule. Every candidate is weighed by its evidence, and the
ad gets the average. Which features and labels make rules is learned across ads.
"""

from itertools import combinations, product

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.threads import in_threads
from bnads.learning.design import Effect, Space
from bnads.learning.interaction_evidence import Evidence, Size, weigh_rules
from bnads.learning.priors import INTERACTION_SHARE, INTERACTION_WORTH, JUMP_MEAN, JUMP_SD, SCALES
from bnads.learning.scales import HeavyTailed
from bnads.learning.solver import Fit
from bnads.learning.terms.interactions import Interaction
from bnads.network.columns import INTERCEPT

Pair = tuple[int, int]

_MOST_LABELS = 12  # of a feature that a rule may use
_ALL_SUBSETS = 6  # labels up to which every subset is tried; past it, runs and single labels
_MOST_FEATURES = 10  # the features that matter most; rules use no others
_MOST_CANDIDATES = 4_000_000  # ads x rules weighed at once; the ads with most events come first
_FEWEST_EVENTS = 3
_KEPT, _LEAST_CHANCE = 2, 0.05  # the pairs of features that an ad keeps
_EM_STEPS = 5


def find_interactions(space: Space, fit: Fit, own: Effect) -> list[Interaction]:
    """The interactions that a fit misses. `own` is its effect of each state on each ad."""
    if own not in fit.evidence:
        return []
    slopes = _Slopes(space, fit, own)
    subsets = {f: _subsets(slopes.shared[slopes.labels[f]]) for f in slopes.candidates()}
    pairs = list(combinations(sorted(subsets), 2))
    size = sum(len(subsets[first]) * len(subsets[second]) for first, second in pairs)
    events = slopes.curvature[:, INTERCEPT, INTERCEPT]
    ads = np.argsort(-events, kind="stable")[: _MOST_CANDIDATES // max(size, 1)]
    ads = np.sort(ads[events[ads] >= _FEWEST_EVENTS])
    if not pairs or not len(ads):
        return []
    found = in_threads(lambda pair: slopes.scan(ads, pair, subsets), pairs)
    scans = dict(zip(pairs, found, strict=True))
    chances = _chances(scans, subsets)
    by_pair = np.array([chance.sum(axis=(1, 2)) for chance in chances.values()]).T
    no_rule, interactions = np.maximum(1 - by_pair.sum(axis=1), 0), []
    for i, ad in enumerate(ads.tolist()):
        for best in np.argsort(-by_pair[i], kind="stable")[:_KEPT]:
            if by_pair[i, best] >= _LEAST_CHANCE:
                pair, scan = pairs[best], Evidence(*(part[i] for part in scans[pairs[best]]))
                rivals = [bool(set(pair) & set(other)) for other in pairs]  # Others can both hold.
                chance = chances[pair][i] / (by_pair[i] @ rivals + no_rule[i])
                interactions.append(_average(space, ad, pair, chance, scan, subsets))
    return interactions


class _Slopes:
    """Each modelled ad's gradient and curvature for every two labels, in the fit's own columns."""

    def __init__(self, space: Space, fit: Fit, own: Effect) -> None:
        assert isinstance(own.scale, HeavyTailed)
        hierarchy, width = fit.hierarchy, fit.hierarchy.own_width
        self.gradient, self.curvature = (
            of.own_hessian[: space.modelled * width, :width].reshape(-1, width, width)
            for of in (fit.likelihood.moments(fit.residual, x) for x in (fit.residual, fit.weight))
        )
        self.shared, (added, *_) = hierarchy.coefficients(fit.mean)
        self._total, self._own = self.shared[:width] + added, np.zeros_like(added)
        self._own[:, hierarchy.number[own.columns]] = fit.part(own)
        self._nodes = own.scale.blocks // 2
        # [scale, parameter], as expected of a new ad
        self._scales = own.scale.chances(*fit.evidence[own])[:, 0, own.scale.blocks]
        self.labels = {
            feature: slice(start := hierarchy.number[part.start], start + part.stop - part.start)
            for feature, part in enumerate(space.columns.features)
            if part.start in own.columns and 2 <= part.stop - part.start <= _MOST_LABELS
        }

    def candidates(self) -> list[int]:
        """The features that matter most."""
        power = (self._total**2 * self.curvature[:, INTERCEPT]).sum(axis=0)
        return sorted(self.labels, key=lambda f: -power[self.labels[f]].sum())[:_MOST_FEATURES]

    def scan(self, ads: Ints, pair: Pair, subsets: dict[int, Floats]) -> Evidence:
        """The evidence for each rule on a pair of features."""
        first, second = (self.labels[feature] for feature in pair)
        own = self._own[ads, first, None] + self._own[ads, None, second]
        gradient, curvature = self.gradient[ads, first, second], self.curvature[ads, first, second]
        # Far from the data the curvature vanishes, and a quadratic would promise any gain.
        curvature = np.maximum(curvature, (np.abs(gradient) - 1) / 2)
        # Take the departures away. The intercept was fitted with them, so only their contrasts go.
        total = curvature.sum(axis=(1, 2), keepdims=True) + 1e-12
        gradient += curvature * (own - (curvature * own).sum(axis=(1, 2), keepdims=True) / total)
        sets, sizes = (
            (subsets[pair[0]], subsets[pair[1]]),
            (self._sizes(pair[0]), self._sizes(pair[1])),
        )
        return weigh_rules(gradient, curvature, sets, sizes, (JUMP_MEAN, JUMP_SD**2))

    def _sizes(self, feature: int) -> list[Size]:
        weights = self._scales[:, self._nodes == feature].mean(axis=1)
        return [
            Size(weights[kind].sum(), np.average(SCALES[kind] ** 2, weights=weights[kind]))
            for kind in (SCALES <= 0.1, SCALES > 0.1)
        ]


def _subsets(shared: Floats) -> Floats:
    """Sets of a feature's labels, [subset, label], given the effect of each on all ads."""
    if len(shared) <= _ALL_SUBSETS:
        return np.array(list(product((0.0, 1.0), repeat=len(shared)))[1:-1])
    runs = np.tri(len(shared))[:-1]
    half = np.vstack([runs, runs[:, np.argsort(np.argsort(shared))], np.eye(len(shared))])
    return np.unique(np.vstack([half, 1 - half]), axis=0)


def _chances(scans: dict[Pair, Evidence], subsets: dict[int, Floats]) -> dict[Pair, Floats]:
    """Each rule's probability. An ad's prior comes from the other ads' posteriors."""
    top = np.max([scan.log_factor.max(axis=(1, 2), initial=0) for scan in scans.values()], axis=0)
    factors = {pair: np.exp(scan.log_factor - top[:, None, None]) for pair, scan in scans.items()}
    by_pair, with_rule = np.zeros((len(top), len(scans))), INTERACTION_SHARE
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
        with_rule = (by_pair.sum() + INTERACTION_WORTH * INTERACTION_SHARE) / (
            len(top) + INTERACTION_WORTH
        )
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
    space: Space, ad: int, pair: Pair, chance: Floats, scan: Evidence, subsets: dict[int, Floats]
) -> Interaction:
    first, second = (subsets[feature] for feature in pair)
    table = first.T @ (chance * scan.jump) @ second
    rows, columns = (space.columns.features[feature] for feature in pair)
    separate = np.zeros(space.columns.labels.stop)
    mean = space.shares[rows] @ table @ space.shares[columns]
    separate[rows] = table @ space.shares[columns] - mean
    separate[columns] = space.shares[rows] @ table - mean
    joint = table - mean - separate[rows, None] - separate[columns]
    i, j = np.unravel_index(chance.argmax(), chance.shape)
    # With these odds of a rule, a normal prior shrinks its estimate as much as the average does.
    total, variance = chance.sum(), np.vdot(chance, scan.variance)
    variance /= max(1 - total, 0) + variance / JUMP_SD**2
    sd = variance**0.5 / (np.vdot(chance, np.abs(scan.jump)) + 1e-9)
    return Interaction(ad, pair, separate, joint, (first[i], second[j]), scan.jump[i, j], total, sd)
