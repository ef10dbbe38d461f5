"""The audience network: P(unknown features | known features), by variable elimination."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import msgspec
import numpy as np

from bnads.core.arrays import Floats, Ints

Family = tuple[tuple[int, ...], Floats]  # a feature's parents, and its table [*parents, feature]


class _Factor(NamedTuple):
    scope: tuple[int, ...]  # features, ascending
    values: Floats  # [visitor or 1, *scope]


class Audience(msgspec.Struct, frozen=True):
    """A Bayesian network over the features, which are named by index.

    Its methods take visitors, [visitor, feature], who all lack the same features.
    """

    parents: tuple[tuple[int, ...], ...]
    tables: tuple[np.ndarray, ...]  # per feature: [*parents, feature]

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of states of each feature."""
        return tuple(table.shape[-1] for table in self.tables)

    def joint(self, visitors: Ints, wanted: Sequence[int]) -> Floats:
        """P(wanted | known), [visitor, combination]. `wanted` ascends; the last runs fastest."""
        factors = self._factors(visitors, wanted)
        for feature in self._plan(factors, wanted)[0]:
            factors = _eliminate(factors, feature)[0]
        joint = reduce(_multiply, factors).values
        joint = joint.reshape(len(joint), -1)
        shares = joint / joint.sum(axis=1, keepdims=True)
        return np.broadcast_to(shares, (len(visitors), shares.shape[1]))

    def work(self, visitor: Ints, wanted: Sequence[int]) -> int:
        """Cells in the largest table that `joint` would build for one visitor."""
        return self._plan(self._factors(visitor, wanted), wanted)[1]

    def sample(self, visitor: Ints, count: int, rng: np.random.Generator) -> Ints:
        """`count` independent completions of one visitor, each drawn exactly."""
        states = np.repeat(visitor, count, axis=0)
        for feature, (parents, table) in self._by_elimination(visitor).items():
            below = table[tuple(states[:, parent] for parent in parents)].cumsum(axis=-1)
            states[:, feature] = (below[..., :-1] < rng.random((count, 1))).sum(axis=1)
        return states

    def conditioned(self, visitor: Ints) -> dict[int, Family]:
        """The network over one visitor's unknown features, given the known ones."""
        if (visitor >= 0).any():
            return self._by_elimination(visitor)
        return dict(enumerate(zip(self.parents, self.tables, strict=True)))

    def _by_elimination(self, visitor: Ints) -> dict[int, Family]:
        """Each unknown feature given those that are summed out after it, parents first."""
        factors = self._factors(visitor, np.flatnonzero(visitor[0] < 0).tolist())
        families = {}
        for feature in self._plan(factors, ())[0]:
            factors, (scope, values) = _eliminate(factors, feature)
            table = np.moveaxis(values[0], scope.index(feature), -1)
            parents = tuple(other for other in scope if other != feature)
            families[feature] = parents, table / table.sum(axis=-1, keepdims=True)
        return dict(reversed(families.items()))

    def _factors(self, visitors: Ints, wanted: Iterable[int]) -> list[_Factor]:
        """The tables that bear on `wanted`, with the known features filled in."""
        known = {feature for feature, state in enumerate(visitors[0].tolist()) if state >= 0}
        needed, frontier = set(), {*wanted, *known}
        while frontier:  # A feature with nothing known or wanted below it sums to one.
            needed |= frontier
            frontier = {parent for f in frontier for parent in self.parents[f]} - needed
        factors = []
        for feature in sorted(needed):
            family = (*self.parents[feature], feature)
            given, scope = sorted(known.intersection(family)), sorted(set(family) - known)
            if scope:
                table = self.tables[feature].transpose([family.index(f) for f in given + scope])
                values = table[tuple(visitors[:, f] for f in given)] if given else table[None]
                factors.append(_Factor(tuple(scope), values))
        return factors

    def _plan(self, factors: list[_Factor], wanted: Iterable[int]) -> tuple[list[int], int]:
        return elimination_order([factor.scope for factor in factors], self.sizes, wanted)


def elimination_order(
    scopes: Iterable[Iterable[int]], sizes: Sequence[int], kept: Iterable[int] = ()
) -> tuple[list[int], int]:
    """Sum out the cheapest feature first. Returns the order, and the largest table's cells."""
    linked: dict[int, set[int]] = {}
    for scope in scopes:
        for feature in scope:
            linked.setdefault(feature, set()).update(scope)

    def cells(features: Iterable[int]) -> int:
        return math.prod(sizes[feature] for feature in features)

    order, largest = [], cells(kept)
    left = sorted(linked.keys() - set(kept))
    while left:
        feature = min(left, key=lambda candidate: cells(linked[candidate]))
        left.remove(feature)
        order.append(feature)
        largest = max(largest, cells(linked[feature]))
        neighbours = linked.pop(feature) - {feature}
        for neighbour in neighbours:
            linked[neighbour] = (linked[neighbour] | neighbours) - {feature}
    return order, largest


def _multiply(left: _Factor, right: _Factor) -> _Factor:
    scope = tuple(sorted({*left.scope, *right.scope}))

    def spread(factor: _Factor) -> Floats:
        axes = (slice(None) if feature in factor.scope else None for feature in scope)
        return factor.values[(slice(None), *axes)]

    return _Factor(scope, spread(left) * spread(right))


def _eliminate(factors: list[_Factor], feature: int) -> tuple[list[_Factor], _Factor]:
    """The factors with `feature` summed out, and the product that it was summed out of."""
    bucket = reduce(_multiply, [factor for factor in factors if feature in factor.scope])
    summed = bucket.values.sum(axis=1 + bucket.scope.index(feature))
    scale = summed.max(axis=tuple(range(1, summed.ndim)), keepdims=True)  # against underflow
    message = _Factor(tuple(f for f in bucket.scope if f != feature), summed / scale)
    return [*(factor for factor in factors if feature not in factor.scope), message], bucket
