"""A log as the arrays that every peer learns from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from bnads.core.arrays import Bools, Floats, Ints

_FOLDS = 5
_PLENTY = 40_000  # rows past which one held-out fold is enough to tune on


@dataclass(frozen=True)
class Rows:
    """Impressions to learn from or to score, as codes from 0."""

    states: Ints  # [row, feature]
    ad: Ints
    ad_count: Ints
    position: Ints
    hint: Floats  # how much the old ranker favours this ad for this visitor; 0 if not given
    widths: tuple[int, ...]  # labels of each feature
    ads: int

    def __len__(self) -> int:
        return len(self.ad)

    def __getitem__(self, keep: Bools | Ints | slice) -> "Rows":
        arrays = ("states", "ad", "ad_count", "position", "hint")
        return replace(self, **{name: getattr(self, name)[keep] for name in arrays})

    @property
    def placement(self) -> Ints:
        """One code for each placement: 1P1, 2P1, 2P2, 3P1 and so on."""
        return self.ad_count * (self.ad_count - 1) // 2 + self.position - 1

    def unplaced(self) -> "Rows":
        """The same rows for a stage after the click, where placement plays no part."""
        return replace(self, ad_count=np.ones_like(self.ad), position=np.ones_like(self.ad))


Predict = Callable[[Rows], Floats]
Learn = Callable[[Rows, Floats, Floats], Predict]  # from rows, their trials and their yeses


def encode(frame: pl.DataFrame, labels: dict[str, Sequence[str]], ads: Sequence[str]) -> Rows:
    """The rows of a log whose features have these labels."""
    return Rows(
        codes(frame, labels),
        codes(frame, {"ad": ads})[:, 0],
        frame["ad_count"].to_numpy(),
        frame["position"].to_numpy(),
        np.zeros(frame.height),
        tuple(map(len, labels.values())),
        len(ads),
    )


def codes(frame: pl.DataFrame, labels: dict[str, Sequence[str]]) -> Ints:
    """The index of each cell's label, [row, column]."""
    columns = (pl.col(name).cast(pl.Enum(known)).to_physical() for name, known in labels.items())
    return frame.select(columns).to_numpy().astype(np.int32)


def folds(rows: int) -> Iterator[tuple[Bools, Bools]]:
    """Masks of training and held-out rows to tune on."""
    fold = np.random.default_rng(0).permutation(rows) % _FOLDS
    for held_out in range(1 if rows > _PLENTY else _FOLDS):
        yield fold != held_out, fold == held_out


def as_binary(trials: Floats, yes: Floats) -> tuple[Ints, Floats, Floats]:
    """Count rows as yes-or-no rows: the row that each comes from, its label and its weight."""
    weights = np.concatenate([trials - yes, yes])
    kept = np.flatnonzero(weights > 0)
    return kept % len(yes), (kept >= len(yes)).astype(float), weights[kept]


def summed_log_loss(chance: Floats, trials: Floats, yes: Floats) -> float:
    """Negative log likelihood of the counts."""
    chance = np.clip(chance, 1e-12, 1 - 1e-12)
    return float(-(yes * np.log(chance) + (trials - yes) * np.log1p(-chance)).sum())


def descend(loss: Callable[[int], float], start: int, steps: int) -> int:
    """The step of a grid with least loss, walking from `start` until no neighbour is better."""
    seen = {start: loss(start)}
    for direction in (1, -1):
        while (best := min(seen, key=seen.get)) + direction in set(range(steps)) - set(seen):
            seen[best + direction] = loss(best + direction)
    return min(seen, key=seen.get)
