"""One simulated marketplace and log, and the regret of bnads and of each peer on it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import polars as pl

import bnads
from benchmarks.peers.cache import peer_slates
from benchmarks.peers.funnel import PEERS, Task
from bnads.simulation import KINDS, Marketplace, marketplace
from bnads.simulation.slates import Slates

FIRST_PUBLISHED_SEED = 100  # bnads and the peers are tuned on lower ones


def published(seeds: int) -> range:
    """The first so many of the seeds that nothing was tuned on."""
    return range(FIRST_PUBLISHED_SEED, FIRST_PUBLISHED_SEED + seeds)


@dataclass(frozen=True)
class Trial:
    """A marketplace, its log, and what is known of the visitors that slates are judged on."""

    requests: int
    kind: str = KINDS[0]
    seed: int = 0
    ads: int = 30
    features: int = 8
    slots: tuple[int, int] = (2, 5)
    competition: float = 0.0
    knowledge: float = 0.5
    known: int | None = None  # how many of a visitor's features are given; None for all
    hinted: bool = False  # whether the peers get the old ranker's preferences

    def across(self, seeds: Iterable[int]) -> Iterator["Trial"]:
        """This trial in every kind of marketplace, for each seed."""
        return (replace(self, kind=kind, seed=seed) for seed in seeds for kind in KINDS)

    @cached_property
    def market(self) -> Marketplace:
        return marketplace(
            self.kind,
            ads=self.ads,
            features=self.features,
            min_ads=self.slots[0],
            max_ads=self.slots[1],
            competition=self.competition,
            seed=self.seed,
        )

    @cached_property
    def log(self) -> pl.DataFrame:
        return self.market.log(self.requests, knowledge=self.knowledge)

    @cached_property
    def visitors(self) -> pl.DataFrame:
        """The visitors, as far as they are known. A large catalog gets fewer, to save time."""
        whole = self.market.visitors(max(300, 30_000 // self.ads))
        return whole.with_row_index("visitor").select("visitor", *whole.columns[: self.known])

    def model(self) -> "bnads.Model":
        """bnads, fitted with its defaults. Trials that share a log share the fit."""
        return _fitted(replace(self, known=None, hinted=False))

    def task(self) -> Task:
        """What a peer is told."""
        market = self.market
        labels = {feature.name: feature.labels for feature in market.audience.features}
        shape = market.catalog, market.stages, labels, market.sizes
        return Task(self.log, *shape, self.visitors, self.hinted)

    def regrets(self, cache: Path | None) -> dict[str, float]:
        """The regret of each peer and of bnads."""
        slates = {peer: peer_slates(peer, self.task(), cache) for peer in PEERS}
        slates["bnads"] = self.model().slates(self.visitors)
        return {name: self.regret(chosen) for name, chosen in slates.items()}

    def regret(self, slates: Slates) -> float:
        """`Marketplace.regret`, with the oracle's slates found only once."""
        return float(1 - self.market.value(self.visitors, slates).sum() / self._oracle)

    @cached_property
    def _oracle(self) -> float:
        return self.market.value(self.visitors, self.market.best(self.visitors)).sum()


@lru_cache(maxsize=32)
def _fitted(trial: Trial) -> "bnads.Model":
    log = trial.market.log(trial.requests, knowledge=trial.knowledge)
    return bnads.fit(log, ads=trial.market.ads)
