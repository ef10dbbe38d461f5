"""pgmpy's hill climb, on scores that are computed from counts."""

from collections.abc import Callable, Collection, Iterable
from functools import cache

import numpy as np
import pandas as pd
from pgmpy.base import DAG
from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch
from pgmpy.structure_score import BaseStructureScore

Edge = tuple[int, int]
LocalScore = Callable[[int, tuple[int, ...]], float]  # of a node, given its parents in order


class _Score(BaseStructureScore):
    def __init__(self, score: LocalScore) -> None:
        self._cached_local_score = self._local_score
        self._score = cache(score)

    def _local_score(self, variable: int, parents: tuple[int, ...]) -> float:
        # Of two equally good edges, the one that points to the later node wins.
        tie_break = 1e-7 * sum(parent > variable for parent in parents)
        return self._score(variable, tuple(sorted(parents))) - tie_break


def climb(
    nodes: int,
    score: LocalScore,
    *,
    start: Iterable[Edge] = (),
    allowed: Collection[Edge] | None = None,
    most_parents: int | None = None,
) -> list[tuple[int, ...]]:
    """Each node's parents in the best graph found.

    Nodes are numbers, because pgmpy walks sets, and a set of names is ordered by the hash seed.
    """
    if nodes < 2 or (allowed is not None and not allowed):
        return [()] * nodes
    graph = DAG()
    graph.add_nodes_from(range(nodes))
    graph.add_edges_from(start)
    search = HillClimbSearch(
        scoring_method=_Score(score),
        start_dag=graph,
        expert_knowledge=ExpertKnowledge(search_space=allowed),
        max_indegree=most_parents,
        return_type="dag",
        show_progress=False,
    )
    found = search.fit(pd.DataFrame(np.zeros((2, nodes)))).causal_graph_  # It reads only names.
    return [tuple(sorted(found.predecessors(node))) for node in range(nodes)]
