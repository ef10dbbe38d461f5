"""A peer's model of each stage, joined into a funnel that picks slates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np
import polars as pl

from benchmarks.peers.rows import Learn, Predict, Rows, codes, encode
from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import IMPRESSION, Catalog
from bnads.core.placements import Placement, placements_of

PEERS = {
    "Averages": "averages",
    "Textbook tables": "tables",
    "LightGBM": "boosting",
    "Logistic": "logistic",
}
_STAND_INS = 3000  # logged visitors over whom unknown features are averaged


def learner(peer: str) -> Learn:
    """The function that fits one stage for this peer."""
    return import_module(f"benchmarks.peers.{PEERS[peer]}").learn


def fit_stages(learn: Learn, rows: Rows, counts: Floats) -> list[Predict]:
    """Fit each stage on the rows that reached it. `counts` holds impressions, then each stage."""
    models = []
    for trials, yes in zip(counts.T[:-1], counts.T[1:], strict=True):
        reached = trials > 0
        models.append(learn(rows[reached], trials[reached], yes[reached]))
        rows = rows.unplaced()
    return models


@dataclass(frozen=True)
class Task:
    """All that a peer is told: it learns from `log`, and values ads for `visitors`."""

    log: pl.DataFrame
    catalog: Catalog
    stages: tuple[str, ...]
    labels: dict[str, Sequence[str]]
    sizes: tuple[int, ...]
    visitors: pl.DataFrame  # with every feature, or some, or none but another column
    hinted: bool = False  # whether the old ranker's preferences are an input

    def rows(self) -> tuple[Rows, Floats]:
        """The log, and its counts for `fit_stages`."""
        counts = self.log.select(pl.lit(1).alias("impressions"), *self.stages).cast(pl.Float64)
        return encode(self.log, self.labels, self.catalog.names), counts.to_numpy()


def worth(peer: str, task: Task) -> Floats:
    """The peer's expected revenue, [visitor, placement, ad]."""
    rows, counts = task.rows()
    hint = _hint(rows) if task.hinted else lambda some: some.hint
    models = fit_stages(learner(peer), replace(rows, hint=hint(rows)), counts)
    known = {name: labels for name, labels in task.labels.items() if name in task.visitors}
    if whole := len(known) == len(task.labels):
        states = codes(task.visitors, known)
    else:
        states = rows.states[rows.position == 1][:_STAND_INS]
    pairs = every_ad(states, rows)
    values = paid(models, replace(pairs, hint=hint(pairs)), task) * task.catalog.bids
    return values if whole else _averaged(values, states, known, task)


def every_ad(states: Ints, like: Rows) -> Rows:
    """A row for each visitor with each ad."""
    ad = np.tile(np.arange(like.ads), len(states))
    states = np.repeat(states, like.ads, axis=0)
    return replace(like, states=states, ad=ad, hint=np.zeros(len(ad))).unplaced()


def paid(models: Sequence[Predict], pairs: Rows, task: Task) -> Floats:
    """Chance of each ad's paid event, [visitor, placement, ad], for the rows of `every_ad`."""
    placements = placements_of(task.sizes)
    depths = np.array([(IMPRESSION, *task.stages).index(ad.pays_on) for ad in task.catalog])
    chance = models[0](_placed(pairs, placements)).reshape(len(placements), -1, pairs.ads)
    # Where a peer sees no effect of position, it should still put its better ads first.
    chance *= 1 - 1e-9 * np.array(placements)[:, 1, None, None]
    chance[:, :, depths == 0] = 1
    for depth, model in enumerate(models[1:], start=2):
        chance *= np.where(depths >= depth, model(pairs).reshape(-1, pairs.ads), 1)
    return chance.swapaxes(0, 1)


def _placed(pairs: Rows, placements: Sequence[Placement]) -> Rows:
    ad_count, position = np.repeat(placements, len(pairs), axis=0).T
    repeated = pairs[np.tile(np.arange(len(pairs)), len(placements))]
    return replace(repeated, ad_count=ad_count, position=position)


def _hint(rows: Rows) -> Predict:
    from benchmarks.peers.ranker_hint import learn_hint  # Only this needs scikit-learn.

    return learn_hint(rows)


def _averaged(values: Floats, states: Ints, known: dict[str, Sequence[str]], task: Task) -> Floats:
    """Each visitor gets the mean over logged visitors who agree on the known features."""
    logged = states[:, [list(task.labels).index(name) for name in known]]
    asked = codes(task.visitors, known) if known else np.zeros((task.visitors.height, 0))
    agree = (asked[:, None] == logged).all(2) + 1e-9  # With no match, everyone stands in.
    return np.tensordot(agree / agree.sum(1, keepdims=True), values, 1)
