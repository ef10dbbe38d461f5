"""The exact optimizer under standing: branch and bound over which ads share the slate.

A node has some ads in and some out. Its bound is the best assignment with every ad at the best
standing that the node allows. Chances rise with standing, even when they are sums over unknown
features, so the forecast itself gives the bound, and at a full slate gives its exact revenue.
"""

from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints
from bnads.core.features import UNKNOWN
from bnads.core.signals import Offers
from bnads.slates.matrix import ScoreMatrix
from bnads.slates.optimizers.caps import room_left
from bnads.slates.optimizers.exact import assign
from bnads.slates.optimizers.exchanges import merge_terms
from bnads.slates.optimizers.workspace import OPEN, TIE
from bnads.slates.pool import Problem
from bnads.slates.rules.constraints import Constraints
from bnads.slates.standing import standing_terms

_SEARCH_CELLS = 20_000_000  # numbers forecast for one visitor before giving up: about a second
_NODE_CELLS = 400  # what the rest of a node's work costs, in the same unit
_BATCH_CELLS = 2**15
_COMPLETIONS, _MOST_COMPLETIONS = 4, 1024  # that a forecast sums: for each unknown, and in all


class _Node(NamedTuple):
    bound: float
    inside: Bools  # [ad]
    free: Bools  # [ad]: neither in nor out


class Search:
    """The search for one visitor. `slate` and `total` are the best found so far."""

    def __init__(
        self, matrix: ScoreMatrix, problem: Problem, chances: Floats, constraints: Constraints
    ) -> None:
        self._matrix, self._problem, self._constraints = matrix, problem, constraints
        self._allowed, self._terms = chances >= 0, merge_terms(standing_terms(matrix, problem)[0])
        assert problem.codes is not None
        vague = np.isnan(problem.codes[problem.eligible]).sum(axis=1).max(initial=0)
        unknown = int(vague) + int(np.count_nonzero(problem.visitors == UNKNOWN))
        self._cells_left, self._cost = _SEARCH_CELLS, min(_COMPLETIONS**unknown, _MOST_COMPLETIONS)
        self.slate: Ints = np.empty(0, np.int64)
        self.total = 0.0

    def prove(self, slate: Ints, total: float) -> float:
        """Search from a legal slate; return how much more the best may earn, 0 once proven."""
        self.slate, self.total = slate[slate != OPEN], total
        # The size that won is the likeliest to hold a better slate, so it gets its steps first.
        sizes = sorted(self._matrix.first_row, key=lambda n: abs(n - len(self.slate)))
        bound = max([self._search_size(n) for n in sizes])
        return max(bound - self.total, 0.0)

    def _search_size(self, n: int) -> float:
        """Search depth first; return the highest bound left unexplored."""
        matrix, first = self._matrix, self._matrix.first_row[n]
        allowed, single = self._allowed[first : first + n], matrix.of_size(n)
        cells = _NODE_CELLS + allowed.shape[1] * (n + len(matrix.slopes)) * self._cost
        free = np.asarray(allowed.any(axis=0))
        stack = [_Node(np.inf, np.zeros_like(free), free)] if free.sum() >= n else []
        while stack and (self._cells_left > 0 or stack[0].bound == np.inf):
            count = max(_BATCH_CELLS // cells, 1)
            nodes = [node for node in stack[-count:] if self._may_win(node.bound)]
            del stack[-count:]
            self._cells_left -= cells * len(nodes)
            if nodes:
                values = np.where(allowed, self._best_values(single, nodes), -np.inf)
                for node, block in zip(nodes, values, strict=True):
                    stack += self._branch(node, block)
        return max((node.bound for node in stack if self._may_win(node.bound)), default=0.0)

    def _may_win(self, bound: float) -> bool:
        return bound > self.total * (1 + TIE)

    def _best_values(self, matrix: ScoreMatrix, nodes: list[_Node]) -> Floats:
        """Revenue at the best standing that each node allows, [node, position, ad]."""
        inside, free = np.array([n.inside for n in nodes]), np.array([n.free for n in nodes])
        seats = matrix.sizes[0] - inside.sum(axis=1)
        shifts = np.zeros(inside.shape)
        for terms in self._terms.T:
            shifts += np.nan_to_num(terms - _least_mean(terms, inside, free, seats)[:, None])
        # A forecast sees standing only through slopes · standing, so any with that product will do.
        standing = shifts[:, :, None] * matrix.slopes / (matrix.slopes @ matrix.slopes)
        problem = self._problem.take(np.zeros(len(nodes), np.intp))
        assert problem.codes is not None
        offers = Offers(problem.codes, inside | free, standing)
        return matrix.forecast()(problem.visitors, offers) * problem.bids[0]

    def _branch(self, node: _Node, values: Floats) -> list[_Node]:
        """Bound a node, keep its slate if it is a better one, and return its children."""
        ads = np.flatnonzero(node.inside | node.free)
        values, inside = values[:, ads], node.inside[ads]
        # A bonus above any slate's revenue makes the assignment seat the ads that are in.
        seats = assign(values + inside * (2 * len(values) * values.max(initial=0) or 1.0))
        if seats is None or inside[seats].sum() < inside.sum():
            return []
        earned = values[np.arange(len(seats)), seats]
        if not self._may_win(bound := float(earned.sum())):
            return []
        if inside[seats].all():
            self.slate, self.total = ads[seats], bound
            return []
        ad = ads[seats[np.where(inside[seats], -1, earned).argmax()]]
        joined, free = node.inside.copy(), node.free.copy()
        joined[ad], free[ad] = True, False
        return [
            _Node(bound, node.inside, free),
            _Node(bound, joined, self._fitting(joined, free, len(seats))),
        ]

    def _fitting(self, inside: Bools, free: Bools, n: int) -> Bools:
        """Those of the free ads that could still join the slate."""
        groups, caps, ads = self._constraints.groups, self._constraints.caps, np.flatnonzero(inside)
        if len(ads) == n:
            return np.zeros_like(free)
        return (
            free
            if len(caps) == 1
            else free & (room_left(ads, groups, caps)[groups] > 0).all(axis=0)
        )


def _least_mean(terms: Floats, inside: Bools, free: Bools, seats: Ints) -> Floats:
    """The least mean of the known terms over each node's slates, which seat that many free ads."""
    known = ~np.isnan(terms)
    lowest = np.sort(np.where(free & known, terms, np.inf), axis=1)[:, : seats.max()]
    held = np.where(inside & known, terms, 0).sum(axis=1, keepdims=True)
    sums = np.hstack([held, lowest]).cumsum(axis=1)  # [node, known ads added]
    added = np.arange(sums.shape[1])
    counts = (inside & known).sum(axis=1, keepdims=True) + added
    fewest = seats - (free & ~known).sum(axis=1)
    possible = (fewest[:, None] <= added) & (added <= seats[:, None]) & (counts > 0)
    least = np.where(possible, sums / np.maximum(counts, 1), np.inf).min(axis=1)
    return np.where(least < np.inf, least, np.nan)
