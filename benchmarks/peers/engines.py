"""Vowpal Wabbit and LightGBM, each set up to answer as fast as its interface allows."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from benchmarks.peers.funnel import Task, every_ad, fit_stages, paid
from bnads.core.arrays import Floats
from bnads.simulation.oracle import best_assignments

Decide = Callable[[Mapping[str, str]], list[int]]  # from a visitor to the ads' indexes, in order
_LEARNT_REQUESTS = 2000  # Vowpal Wabbit answers no slower for having learned from more.


def vowpal_wabbit(task: Task, *, parse_once: bool) -> Decide:
    """Conditional contextual bandit with visitor x ad interactions, filling the largest slate.

    Its tutorial passes the whole request as text. With `parse_once`, only the visitor is parsed.
    """
    from vowpalwabbit import Workspace

    workspace = Workspace("--ccb_explore_adf -q UA --epsilon 0 --quiet")
    actions = [f"ccb action |A {name}" for name in task.catalog.names]

    def shared(visitor: Mapping[str, str]) -> str:
        return "ccb shared |U " + " ".join(f"{name}={label}" for name, label in visitor.items())

    for rows in task.log.head(_LEARNT_REQUESTS * task.sizes[-1]).partition_by("request"):
        outcomes = rows.select("ad", "revenue", "propensity").rows()
        slots = [f"ccb slot {task.catalog.index(ad)}:{-won}:{p} |" for ad, won, p in outcomes]
        visitor = rows.select(*task.labels).row(0, named=True)
        workspace.learn([shared(visitor), *actions, *slots])
    rest = [*actions, *["ccb slot |"] * task.sizes[-1]]
    parsed = workspace.parse([shared({}), *rest])[1:]

    def from_text(visitor: Mapping[str, str]) -> list[int]:
        return [slot[0][0] for slot in workspace.predict([shared(visitor), *rest])]

    def from_parsed(visitor: Mapping[str, str]) -> list[int]:
        context = workspace.parse(shared(visitor))
        slots = workspace.predict(context + parsed)
        workspace.finish_example(context)
        return [slot[0][0] for slot in slots]

    return from_parsed if parse_once else from_text


def lightgbm(task: Task) -> Decide:
    """The regret benchmark's boosters: one call a stage, over all ads and placements."""
    from benchmarks.peers import boosting

    rows, counts = task.rows()
    models = fit_stages(boosting.learn, rows, counts)
    pairs = every_ad(rows.states[:1], rows)

    def decide(visitor: Mapping[str, str]) -> list[int]:
        states = [labels.index(visitor[name]) for name, labels in task.labels.items()]
        asked = replace(pairs, states=np.broadcast_to(states, pairs.states.shape))
        return best_slate(paid(models, asked, task)[0], task)

    return decide


def best_slate(chances: Floats, task: Task) -> list[int]:
    """The slate that earns most, from one visitor's paid chances [placement, ad]."""
    slate = best_assignments(chances[None] * task.catalog.bids, task.sizes)[0, 0]
    return slate[slate >= 0].tolist()
