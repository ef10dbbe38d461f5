"""The audience network: P(unknown features | known features), by variable elimination."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import msgspec
import numpy as np

from bnads.core.arrays import Floats, Ints

Family = tuple[tuple[int, ...], Floats]  # a feature's parents, and its table [*parents, feature]


class Audience(msgspec.Struct, frozen=True):
    """A Bayesian network over the features, which are named by index."""

    parents: tuple[tuple[int, ...], ...]
    tables: tuple[np.ndarray, ...]  # per feature: [*parents, feature]

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of states of each feature."""
        return tuple(table.shape[-1] for table in self.tables)

    def joint(self, visitors: Ints, wanted: Sequence[int]) -> Floats:
        """P(wanted | known) for visitors who all lack the same features. See `Query`."""
        shares = Query(self, visitors[0], wanted)(visitors)
        return np.broadcast_to(shares, (len(visitors), shares.shape[1]))

    def sample(self, visitor: Ints, count: int, rng: np.random.Generator) -> Ints:
        """`count` independent completions of one visitor, [1, feature], each drawn exactly."""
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
        factors = Query(self, visitor[0], np.flatnonzero(visitor[0] < 0).tolist()).factors(visitor)
        families = {}
        for feature in elimination_order([factor.scope for factor in factors], self.sizes)[0]:
            factors, (scope, values) = _eliminate(factors, feature)
            table = np.moveaxis(values[0], scope.index(feature), -1)
            parents = tuple(other for other in scope if other != feature)
            families[feature] = parents, table / table.sum(axis=-1, keepdims=True)
        return dict(reversed(families.items()))


class _Factor(NamedTuple):
    scope: tuple[int, ...]  # features, ascending
    values: Floats  # [visitor or 1, *scope]


class Query:
    """P(wanted | known), planned once for all who lack the features that `states` lacks.

    `wanted` ascends. `cells` is the size, a visitor, of the largest table that an answer builds.
    """

    def __init__(self, audience: Audience, states: Ints, wanted: Sequence[int]) -> None:
        known = {feature for feature, state in enumerate(states.tolist()) if state >= 0}
        needed, frontier = set(), {*wanted, *known}
        while frontier:  # A feature with nothing known or wanted below it sums to one.
            needed |= frontier
            frontier = {parent for f in frontier for parent in audience.parents[f]} - needed
        self._tables = []  # each with its known features first
        for feature in sorted(needed):
            family = (*audience.parents[feature], feature)
            given, scope = sorted(known.intersection(family)), sorted(set(family) - known)
            if scope:
                table = audience.tables[feature].transpose([*map(family.index, given + scope)])
                self._tables.append((given, tuple(scope), table))
        scopes = [scope for _, scope, _ in self._tables]
        self._order, self.cells = elimination_order(scopes, audience.sizes, wanted)
        self._wanted = tuple(wanted)

    def __call__(self, visitors: Ints) -> Floats:
        """[visitor or 1, combination of the wanted features], of which the last runs fastest."""
        factors = self.factors(visitors)
        for feature in self._order:
            factors = _eliminate(factors, feature)[0]
        joint = _product(factors, self._wanted)
        joint = joint.reshape(len(joint), -1)
        return joint / joint.sum(axis=1, keepdims=True)

    def factors(self, visitors: Ints) -> list[_Factor]:
        """The tables that bear on the question, with the known features filled in."""
        if len(visitors) == 1:  # Plain indexing takes a fraction of the time.
            states = visitors[0].tolist()
            return [
                _Factor(scope, table[(None, *[states[f] for f in given])])
                for given, scope, table in self._tables
            ]
        return [
            _Factor(scope, table[tuple(visitors[:, given].T)] if given else table[None])
            for given, scope, table in self._tables
        ]


def elimination_order(
    scopes: Iterable[Iterable[int]], sizes: Sequence[int], kept: Sequence[int] = ()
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


def _product(factors: list[_Factor], scope: tuple[int, ...]) -> Floats:
    whole = slice(None)
    spread = [
        values[(whole, *[whole if f in own else None for f in scope])] for own, values in factors
    ]
    return reduce(np.multiply, spread) if spread else np.ones(1)


def _eliminate(factors: list[_Factor], feature: int) -> tuple[list[_Factor], _Factor]:
    """The factors with `feature` summed out, and the product that it was summed out of."""
    inside = [factor for factor in factors if feature in factor.scope]
    scope = tuple(sorted({f for factor in inside for f in factor.scope}))
    product = _product(inside, scope)
    summed = product.sum(axis=1 + scope.index(feature))
    scale = summed.max(axis=tuple(range(1, summed.ndim)), keepdims=True)  # against underflow
    message = _Factor(tuple(f for f in scope if f != feature), summed / scale)
    return [*(f for f in factors if feature not in f.scope), message], _Factor(scope, product)
