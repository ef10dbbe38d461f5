"""Rule terms: a jump for visitors inside (some labels of one feature) and (some of another).

Each ad has at most one rule a stage. Every candidate is weighed by its evidence against what the
two features could explain alone, and the ad gets the average. Which features and labels make
rules, and how large the jumps are, is learned across ads.
"""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.learning.effects import FeatureEffects
from bnads.learning.likelihood import Likelihood
from bnads.learning.shrinkage import SCALES

MOST_LABELS = 12  # of a feature that rules may use
_ALL_SUBSETS = 6  # labels up to which every subset is tried; past it, runs and single labels
_MOST_FEATURES = 10  # the features that matter most; rules use no others
_MOST_CANDIDATES = 6_000_000  # ads x rules weighed at once; the ads with most events come first
_FEWEST_EVENTS = 4
_SMALL = SCALES <= 0.1
_KEPT = 3  # pairs of features that an ad keeps
_EM_STEPS = 6


@dataclass(frozen=True)
class Rule:
    """An ad's average rule on one pair of features."""

    row: int
    pair: tuple[int, int]
    table: Floats  # the mean jump, [first's label, second's label]
    sd: Floats
    inside: tuple[Floats, Floats]  # the labels of the likeliest rule
    jump: float
    chance: float


@dataclass(frozen=True)
class _Scan:
    """Every rule on one pair of features. Arrays are [row, first's subset, second's subset]."""

    pair: tuple[int, int]
    evidence: Floats  # log Bayes factor against no rule
    jump: Floats
    variance: Floats


class Cutoffs:
    """The rules of one stage."""

    def __init__(self, likelihood: Likelihood, effects: FeatureEffects, shares: Floats) -> None:
        self._likelihood, self._effects, self._shares = likelihood, effects, shares
        self.rules: list[Rule] = []
        self.jump, self.jump_variance, self.share = 0.5, 1.5**2, 0.2

    def update(self) -> None:
        """Weigh every rule afresh."""
        subsets = {feature: self._subsets(feature) for feature in self._candidates()}
        pairs = list(combinations(sorted(subsets), 2))
        size = sum(len(subsets[first]) * len(subsets[second]) for first, second in pairs)
        yes, trials = self._likelihood.yes, self._likelihood.trials
        events = np.minimum(yes, trials - yes)
        rows = np.argsort(-events, kind="stable")[: _MOST_CANDIDATES // max(size, 1)]
        rows = np.sort(rows[events[rows] >= _FEWEST_EVENTS])
        if not pairs or not len(rows):
            return
        scans = [self._scan(rows, pair, subsets) for pair in pairs]
        chances = self._weigh(scans, subsets)
        self._apply(-1)
        self.rules = _averaged(rows, scans, chances, subsets)
        self._apply(+1)

    def _apply(self, sign: int) -> None:
        for rule in self.rules:
            self._likelihood.shift_pair(rule.row, *rule.pair, sign * rule.table)

    def _candidates(self) -> list[int]:
        blocks = self._effects.blocks
        power = (self._effects.mean**2 * self._effects.precision).sum(axis=0)
        small = [f for f in blocks if 2 <= self._likelihood.sizes[f] <= MOST_LABELS]
        kept = {feature for rule in self.rules if rule.chance > 0.5 for feature in rule.pair}
        return sorted(small, key=lambda f: (f not in kept, -power[blocks[f]].sum()))[
            :_MOST_FEATURES
        ]

    def _subsets(self, feature: int) -> Floats:
        """Sets of labels, [subset, label]."""
        size = self._likelihood.sizes[feature]
        if size <= _ALL_SUBSETS:
            return np.array(list(product((0.0, 1.0), repeat=size))[1:-1])
        by_effect = np.argsort(np.argsort(self._effects.shared[self._effects.blocks[feature]]))
        runs = np.tri(size)[:-1]
        half = np.vstack([runs, runs[:, by_effect], np.eye(size)])
        return np.unique(np.vstack([half, 1 - half]), axis=0)

    def _scan(self, rows: Ints, pair: tuple[int, int], subsets: dict[int, Floats]) -> _Scan:
        """Evidence for each rule, with the level and both features' own departures summed out."""
        gradient, curvature = self._slopes_without(rows, pair)
        sizes = [self._likelihood.sizes[feature] for feature in pair]
        ones = [np.ones((size, 1)) for size in sizes]
        alone = np.hstack(
            [np.kron(*ones), np.kron(np.eye(sizes[0]), ones[1]), np.kron(ones[0], np.eye(sizes[1]))]
        )  # [cell of the pair's table, level and the two features' labels]
        inside = np.kron(subsets[pair[0]], subsets[pair[1]])  # [rule, cell]
        weighted = curvature[:, :, None] * alone
        slope, strength = gradient @ inside.T, curvature @ inside.T
        evidence, moments, baseline = [], [], []
        for first, second in product(self._classes(pair[0]), self._classes(pair[1])):
            variance = np.repeat([1.0, first[1], second[1]], [1, *sizes])
            root = np.linalg.cholesky(alone.T @ weighted + np.diag(1 / variance))
            whiten = np.linalg.inv(root)
            fitted = (whiten @ (gradient @ alone)[:, :, None])[:, :, 0]
            overlap = whiten @ weighted.mT
            fit = (fitted**2).sum(axis=1) - np.log(variance).sum()
            base = fit / 2 - np.log(np.einsum("rii->ri", root)).sum(axis=1)
            baseline.append(base + np.log(first[0] * second[0]))
            shared = (overlap.reshape(-1, len(alone)) @ inside.T).reshape(
                len(rows), -1, len(inside)
            )
            precision = strength - np.einsum("rik,rik->rk", shared, shared) + 1 / self.jump_variance
            pull = slope - (fitted[:, None] @ shared)[:, 0] + self.jump / self.jump_variance
            gain = pull**2 / precision - np.log(precision * self.jump_variance)
            evidence.append(baseline[-1][:, None] + (gain - self.jump**2 / self.jump_variance) / 2)
            moments.append((pull / precision, 1 / precision))
        stacked = np.array(evidence)
        top = stacked.max(axis=0)
        weight = np.exp(stacked - top)
        total = weight.sum(axis=0)
        jump, variance = np.einsum("crk,cmrk->mrk", weight, np.array(moments)) / total
        factor = top + np.log(total) - np.logaddexp.reduce(baseline)[:, None]
        shape = (len(rows), len(subsets[pair[0]]), -1)
        return _Scan(pair, factor.reshape(shape), jump.reshape(shape), variance.reshape(shape))

    def _slopes_without(self, rows: Ints, pair: tuple[int, int]) -> tuple[Floats, Floats]:
        """The pair's table, [row, cell], as if the row had no rule and no departure on the pair."""
        gradient, curvature = self._likelihood.pair_slopes(*pair)
        first, second = (self._effects.own[:, self._effects.blocks[feature]] for feature in pair)
        fitted = first[:, :, None] + second[:, None, :]
        for rule in self.rules:
            fitted[rule.row] += self._seen_on(pair, rule)
        # The level was fitted along with them, so only their contrasts are taken away.
        total = np.maximum(curvature.sum(axis=(1, 2), keepdims=True), 1e-300)
        fitted -= (curvature * fitted).sum(axis=(1, 2), keepdims=True) / total
        gradient += curvature * fitted
        return gradient[rows].reshape(len(rows), -1), curvature[rows].reshape(len(rows), -1)

    def _seen_on(self, pair: tuple[int, int], rule: Rule) -> Floats | float:
        """A rule's table, averaged over any feature that is not in `pair`."""
        if rule.pair == pair:
            return rule.table
        for side, axis in product((0, 1), repeat=2):
            if rule.pair[side] == pair[axis]:
                other = self._shares[self._effects.blocks[rule.pair[1 - side]]]
                return np.expand_dims(np.moveaxis(rule.table, side, 0) @ other, 1 - axis)
        return 0.0

    def _classes(self, feature: int) -> list[tuple[float, float]]:
        """The probability and variance of a small departure, and of a large one."""
        weights = self._effects.own_scales.weights(feature)
        return [
            (weights[kind].sum(), np.average(SCALES[kind] ** 2, weights=weights[kind]))
            for kind in (_SMALL, ~_SMALL)
        ]

    def _weigh(self, scans: list[_Scan], subsets: dict[int, Floats]) -> list[Floats]:
        """Each rule's probability. An ad's prior comes from the other ads' posteriors."""
        rows = len(scans[0].evidence)
        top = np.maximum(np.max([scan.evidence.max(axis=(1, 2)) for scan in scans], axis=0), 0)
        factors = [np.exp(scan.evidence - top[:, None, None]) for scan in scans]
        by_pair = np.zeros((rows, len(scans)))
        by_subset = {feature: np.zeros((rows, len(sets))) for feature, sets in subsets.items()}
        for _ in range(_EM_STEPS):
            pair_prior = _from_others(by_pair, np.full(len(scans), 1 / len(scans)))
            prior = {f: _from_others(by_subset[f], _plainness(subsets[f])) for f in subsets}
            sides = []
            for index, (scan, factor) in enumerate(zip(scans, factors, strict=True)):
                first = prior[scan.pair[0]] * (self.share * pair_prior[:, index, None])
                sides.append((first, prior[scan.pair[1]]))
                by_pair[:, index] = (first[:, None] @ factor @ sides[-1][1][:, :, None])[:, 0, 0]
            total = by_pair.sum(axis=1, keepdims=True) + (1 - self.share) * np.exp(-top)[:, None]
            by_pair /= total
            by_subset = {feature: np.zeros_like(seen) for feature, seen in by_subset.items()}
            for scan, factor, (first, second) in zip(scans, factors, sides, strict=True):
                by_subset[scan.pair[0]] += first * (factor @ second[:, :, None])[:, :, 0] / total
                by_subset[scan.pair[1]] += second * (first[:, None] @ factor)[:, 0] / total
            self.share = (by_pair.sum() + 0.2) / (rows + 2)
        chances = [
            factor * (first / total)[:, :, None] * second[:, None, :]
            for factor, (first, second) in zip(factors, sides, strict=True)
        ]
        self._learn_jumps(scans, chances)
        return chances

    def _learn_jumps(self, scans: list[_Scan], chances: list[Floats]) -> None:
        count, first, second = 2.0, 2 * 0.5, 2 * (0.5**2 + 1.5**2)
        for scan, chance in zip(scans, chances, strict=True):
            count += chance.sum()
            first += np.vdot(chance, scan.jump)
            second += np.vdot(chance, scan.jump**2 + scan.variance)
        self.jump = first / count
        self.jump_variance = second / count - self.jump**2


def _plainness(subsets: Floats) -> Floats:
    """The prior of each set of labels: half of it lies on those above or below one line."""
    one_line = np.abs(np.diff(subsets, axis=1)).sum(axis=1) == 1
    return (one_line / one_line.sum() + 1 / len(subsets)) / 2


def _from_others(seen: Floats, usual: Floats, worth: float = 4.0) -> Floats:
    """For each row, the shares that the other rows have `seen`, shrunk to the `usual` ones."""
    counts = np.maximum(seen.sum(axis=0) - seen, 0) + worth * usual
    return counts / counts.sum(axis=1, keepdims=True)


def _averaged(
    rows: Ints, scans: list[_Scan], chances: list[Floats], subsets: dict[int, Floats]
) -> list[Rule]:
    by_pair = np.array([chance.sum(axis=(1, 2)) for chance in chances]).T
    rules = []
    for index, row in enumerate(rows.tolist()):
        for best in np.argsort(-by_pair[index], kind="stable")[:_KEPT]:
            if by_pair[index, best] < 0.02:
                break
            scan, chance = scans[best], chances[best][index]
            first, second = (subsets[feature] for feature in scan.pair)
            jump = scan.jump[index]
            table = first.T @ (chance * jump) @ second
            square = first.T @ (chance * (jump**2 + scan.variance[index])) @ second
            i, j = np.unravel_index(chance.argmax(), chance.shape)
            sd = np.sqrt(np.maximum(square - table**2, 0))
            inside = first[i], second[j]
            rules.append(Rule(row, scan.pair, table, sd, inside, jump[i, j], by_pair[index, best]))
    return rules
