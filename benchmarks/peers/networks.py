"""A network per ad in pyAgrum and in pgmpy: learned from a CSV file, and asked for a slate.

Both search only for the features that are parents of each stage, which is all that a slate needs,
and both get every placement's chance from one query per ad.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.peers.engines import Decide, best_slate
from benchmarks.peers.funnel import Task
from bnads.core.arrays import Floats
from bnads.core.catalog import IMPRESSION
from bnads.core.placements import placements_of

# From a visitor to the joint chance [placement, no or yes] of an ad's paid stage.
Query = Callable[[Mapping[str, str]], Floats]
Fit = Callable[[pd.DataFrame, str, Task], Query]  # from an ad's rows and its paid stage


def learn(fit: Fit, path: Path, task: Task) -> Decide:
    """Fit every ad's network with `fit_pyagrum` or `fit_pgmpy`."""
    ads = zip(_rows_by_ad(path, task), task.catalog, strict=True)
    queries = {
        index: fit(rows, ad.pays_on, task)
        for index, (rows, ad) in enumerate(ads)
        if ad.pays_on != IMPRESSION
    }

    def decide(visitor: Mapping[str, str]) -> list[int]:
        chances = np.ones((sum(task.sizes), len(task.catalog)))
        for index, query in queries.items():
            joint = query(visitor)
            chances[:, index] = joint[:, 1] / joint.sum(1)
        return best_slate(chances, task)

    return decide


def fit_pyagrum(rows: pd.DataFrame, stage: str, task: Task) -> Query:
    """Greedy hill climbing on BIC, and lazy propagation with one joint target."""
    import pyagrum as gum

    template = gum.BayesNet()
    for name, labels in _states(task).items():
        template.add(gum.LabelizedVariable(name, "", labels))
    learner = gum.BNLearner(rows, template)
    learner.useGreedyHillClimbing()
    learner.useScoreBIC()
    learner.setSliceOrder([[*task.labels, "placement"], *([name] for name in task.stages)])
    for edge in _allowed(task):
        learner.addPossibleEdge(*edge)
    for edge in _required(task):
        learner.addMandatoryArc(*edge)
    graph = learner.learnDAG()
    learner.useSmoothingPrior(0.1)
    network = learner.learnParameters(graph)
    engine = gum.LazyPropagation(network)
    engine.setNumberOfThreads(1)  # Threads only slow a network this small.
    engine.eraseAllTargets()
    engine.addJointTarget({"placement", stage})

    def query(visitor: Mapping[str, str]) -> Floats:
        engine.updateEvidence(visitor)
        return (
            engine.jointPosterior({"placement", stage}).reorganize([stage, "placement"]).toarray()
        )

    return query


def fit_pgmpy(rows: pd.DataFrame, stage: str, task: Task) -> Query:
    """Hill climbing on BIC, and variable elimination."""
    from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.parameter_estimator import DiscreteBayesianEstimator

    knowledge = ExpertKnowledge(required_edges=_required(task), search_space=_allowed(task))
    search = HillClimbSearch(
        "bic-d", expert_knowledge=knowledge, return_type="dag", show_progress=False
    )
    network = DiscreteBayesianNetwork(search.fit(rows).causal_graph_.edges())
    network.fit(rows[list(network)], DiscreteBayesianEstimator(state_names=_states(task)))
    engine = VariableElimination(network)

    def query(visitor: Mapping[str, str]) -> Floats:
        evidence = {name: label for name, label in visitor.items() if name in network}
        return engine.query(["placement", stage], evidence, show_progress=False).values

    return query


def _rows_by_ad(path: Path, task: Task) -> Iterator[pd.DataFrame]:
    """Polars reads the file, so that neither library is held back by its own reader."""
    log = pl.scan_csv(path, infer_schema=False)
    log = log.with_columns(placement=pl.format("{}P{}", "ad_count", "position"))
    kept = (pl.col(name).cast(pl.Enum(labels)) for name, labels in _states(task).items())
    parts = log.select("ad", *kept).collect().partition_by("ad", as_dict=True, include_key=False)
    return (parts[name,].to_pandas() for name in task.catalog.names)


def _states(task: Task) -> dict[str, list[str]]:
    features = {name: list(labels) for name, labels in task.labels.items()}
    placements = list(map(str, placements_of(task.sizes)))
    return features | {"placement": placements} | {stage: ["0", "1"] for stage in task.stages}


def _required(task: Task) -> list[tuple[str, str]]:
    return list(pairwise(("placement", *task.stages)))


def _allowed(task: Task) -> list[tuple[str, str]]:
    return [*product(task.labels, task.stages), *_required(task)]
