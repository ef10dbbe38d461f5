"""Learning the audience network from every request, whichever ads it was shown."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import combinations

import networkx as nx
import numpy as np

from bnads.core.arrays import Floats, Ints, sums
from bnads.learning.search import LocalScore, climb
from bnads.network.audience import Audience, elimination_order

_MOST_PARENTS = 3
_MOST_SEARCHED = 25  # features in one climb, whose time grows with their cube
_MOST_CELLS = 2**18  # in any table, stored or met while summing features out
_MOST_PROFILES = 40_000  # that the search reads; the tables are counted from all


def learn_audience(
    profiles: Ints,
    requests: Floats,
    sizes: Sequence[int],
    beliefs: Sequence[Floats],
    order: Sequence[int],
) -> Audience:
    """The BIC-best network. `beliefs` are pseudo-counts of each feature's labels.

    The search takes the features in `order`, which settles its ties.
    """
    some, weights = _thinned(profiles, requests)
    found = _choose_parents(some[:, list(order)], weights, [sizes[f] for f in order])
    parents = [tuple(sorted(order[p] for p in found[order.index(f)])) for f in range(len(sizes))]
    tables = []
    for feature, belief in enumerate(beliefs):
        overall = _count(profiles, requests, sizes, (feature,)) + belief
        overall /= overall.sum()
        table = _count(profiles, requests, sizes, (*parents[feature], feature)) + overall
        tables.append(table / table.sum(axis=-1, keepdims=True) if parents[feature] else overall)
    return Audience(tuple(parents), tuple(tables))


def _thinned(profiles: Ints, requests: Floats) -> tuple[Ints, Floats]:
    """At most _MOST_PROFILES profiles, drawn at even steps through the requests."""
    if len(profiles) <= _MOST_PROFILES:
        return profiles, requests
    total = np.cumsum(requests)
    steps = (np.arange(_MOST_PROFILES) + 0.5) * total[-1] / _MOST_PROFILES
    picked, times = np.unique(np.searchsorted(total, steps), return_counts=True)
    return profiles[picked], times * min(total[-1] / _MOST_PROFILES, 1.0)


def _count(
    profiles: Ints, requests: Floats, sizes: Sequence[int], features: Sequence[int]
) -> Floats:
    shape = [sizes[feature] for feature in features]
    key = np.zeros(len(profiles), np.intp)
    for feature in features:
        key *= sizes[feature]
        key += profiles[:, feature]
    return sums(key, requests, math.prod(shape)).reshape(shape)


def _choose_parents(
    profiles: Ints, requests: Floats, sizes: Sequence[int]
) -> list[tuple[int, ...]]:
    if requests.sum() <= 1:
        return [()] * len(sizes)
    profiles = np.asfortranarray(profiles)
    penalty = math.log(requests.sum()) / 2

    @cache
    def information(features: tuple[int, ...]) -> float:
        counts = _count(profiles, requests, sizes, features)
        return float(counts[counts > 0] @ np.log(counts[counts > 0]))

    def bic(feature: int, parents: tuple[int, ...]) -> float:
        rows = math.prod(sizes[parent] for parent in parents)
        if rows * sizes[feature] > _MOST_CELLS:
            return -1e300
        fit = information(tuple(sorted((*parents, feature)))) - information(parents)
        return fit - penalty * rows * (sizes[feature] - 1)

    # The best tree is quick to find, and spares the climb most of its steps.
    gains = nx.Graph()
    for first, second in combinations(range(len(sizes)), 2):
        if (gain := bic(second, (first,)) - bic(second, ())) > 0:
            gains.add_edge(first, second, weight=gain)
    tree = nx.maximum_spanning_tree(gains)
    tree.add_nodes_from(range(len(sizes)))
    order = list(nx.dfs_preorder_nodes(tree))
    parents: list[tuple[int, ...]] = [()] * len(sizes)
    for parent, feature in nx.dfs_edges(tree):
        parents[feature] = (parent,)
    for start in range(0, len(order), _MOST_SEARCHED):
        _improve(parents, sorted(order[start : start + _MOST_SEARCHED]), bic)

    def without(feature: int, parent: int) -> tuple[int, ...]:
        return tuple(other for other in parents[feature] if other != parent)

    while elimination_order([(f, *of) for f, of in enumerate(parents)], sizes)[1] > _MOST_CELLS:
        edges = [(f, parent) for f, of in enumerate(parents) if len(of) > 1 for parent in of]
        feature, weakest = min(
            edges, key=lambda e: bic(e[0], parents[e[0]]) - bic(e[0], without(*e))
        )
        parents[feature] = without(feature, weakest)
    return parents


def _improve(parents: list[tuple[int, ...]], group: list[int], bic: LocalScore) -> None:
    """Climb over the edges within a group of features. Those from earlier groups stay."""
    outside = [tuple(p for p in parents[feature] if p not in group) for feature in group]

    def all_of(node: int, chosen: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted((*outside[node], *(group[other] for other in chosen))))

    def score(node: int, chosen: tuple[int, ...]) -> float:
        return bic(group[node], all_of(node, chosen))

    start = [(group.index(p), n) for n, f in enumerate(group) for p in parents[f] if p in group]
    for node, chosen in enumerate(
        climb(len(group), score, start=start, most_parents=_MOST_PARENTS)
    ):
        parents[group[node]] = all_of(node, chosen)
