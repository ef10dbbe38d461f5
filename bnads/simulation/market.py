"""A marketplace with known truth: it makes visitors and logs, and scores anyone's slates."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import msgspec
import numpy as np
import polars as pl

from bnads.core.arrays import Floats, Ints
from bnads.core.forecast import depths_of
from bnads.core.placements import placements_of
from bnads.simulation.oracle import best_assignments, improved
from bnads.simulation.ranker import Ranker
from bnads.simulation.response import STAGES
from bnads.simulation.settings import Stream, check_range, generator
from bnads.simulation.slates import Slates, as_indexes
from bnads.simulation.truth import Truth

FIRST_DAY = date(2025, 3, 1)
DAYS = 28  # that a log spans, unless told otherwise
MOST_REQUESTS = 10_000_000  # in one log; it is also the gap between the request ids of two seeds
_DAY = 86_400
_KIN_RIVALRY = 3.0  # an ad of the same category takes this many times as many clicks


@dataclass(frozen=True, eq=False, repr=False)
class Marketplace(Truth):
    """Ads, visitors and an old ranker. As a `Forecaster` it gives the true probabilities.

    With `competition`, ads on a slate take clicks from each other. Logs, `value` and `best` count
    that; the forecasts, which cannot see the other ads, do not.
    """

    sizes: tuple[int, ...]
    seed: int
    competition: float = 0.0

    def __repr__(self) -> str:
        return (
            f"<Marketplace of {len(self.catalog)} ads, {len(self.vocabulary.names)} features "
            f"and {self.sizes[0]} to {self.sizes[-1]} slots>"
        )

    @property
    def ads(self) -> pl.DataFrame:
        """The catalog as a table, as `bnads.fit` takes it."""
        table = pl.DataFrame(map(msgspec.structs.asdict, self.catalog))
        return table.rename({"name": "ad"}).drop("attributes")

    def visitors(self, count: int, seed: int = 0) -> pl.DataFrame:
        """Random visitors, a column a feature."""
        check_range("visitors", count, 1, MOST_REQUESTS)
        rng = generator(Stream.VISITORS, self.seed, seed)
        return self.audience.describe(self.audience.sample(count, rng), rng)

    def log(
        self,
        requests: int,
        *,
        seed: int = 0,
        knowledge: float = 0.5,
        explore: float = 0.05,
        fixed_order: bool = False,
        users: int | None = None,
        start: date = FIRST_DAY,
        days: int = DAYS,
    ) -> pl.DataFrame:
        """What the old ranker showed and what came of it, a row an impression.

        `knowledge` is the weight of the truth in the ranker's scores, and `explore` the share of
        slates that are uniformly random. With `fixed_order` everyone sees the top of one list.
        With `users`, requests come from the people of `visitors(users)`, named in a `user` column.
        `propensity` is the exact chance of that ad, position and slate size for that visitor.
        """
        check_range("requests", requests, 1, MOST_REQUESTS)
        check_range("knowledge", knowledge, 0, 1)
        check_range("explore", explore, 0, 1)
        rng = generator(Stream.LOG, self.seed, seed)
        visitors, states = self._arrivals(requests, users, rng)
        if fixed_order:
            slates, chances = self._ranker.fixed_order(requests, knowledge)
        else:
            blocks = (states[block] for block in self.blocks(requests))
            chosen = [self._ranker.choose(block, knowledge, explore, rng) for block in blocks]
            slates, chances = map(np.concatenate, zip(*chosen, strict=True))
        slates[np.arange(self.sizes[-1]) >= rng.choice(self.sizes, (requests, 1))] = -1
        rows = self.show(visitors, slates, seed=seed, start=start, days=days)
        propensity = pl.Series("propensity", chances[slates >= 0] / len(self.sizes))
        return rows.insert_column(rows.get_column_index("ad_count") + 1, propensity)

    def show(
        self,
        visitors: pl.DataFrame,
        slates: Slates,
        *,
        seed: int = 0,
        start: date = FIRST_DAY,
        days: int = DAYS,
    ) -> pl.DataFrame:
        """The log of showing each visitor a slate that somebody else chose."""
        check_range("days", days, 1, 3650)
        rng = generator(Stream.OUTCOMES, self.seed, seed)
        ads = as_indexes(slates, self.catalog, len(visitors))
        request, slot = np.nonzero(ads >= 0)
        shown = ads[request, slot]
        # Reach falls down the funnel, so one draw says how far each visitor went.
        went = rng.random((len(shown), 1)) < self._reach_by_slot(visitors, ads)[request, slot]
        seconds = np.sort(rng.integers(days * _DAY, size=len(ads))).astype("timedelta64[s]")
        placed = {
            "request": seed * MOST_REQUESTS + request + 1,
            "time": (np.datetime64(start, "us") + seconds)[request],
            "ad": pl.Series(self.catalog.names).gather(shown),
            "position": slot + 1,
            "ad_count": (ads >= 0).sum(1)[request],
        }
        outcomes = dict(zip(STAGES, went[:, 1:].T.astype(np.int8), strict=True))
        paid = went[np.arange(len(shown)), self._depths[shown]] * self.catalog.bids[shown]
        features = pl.DataFrame(visitors)[request].to_dict()
        return pl.DataFrame(placed | features | outcomes | {"revenue": paid})

    def value(self, visitors: pl.DataFrame, slates: Slates) -> Floats:
        """True expected revenue of each visitor's slate. Features left out are summed over."""
        ads = as_indexes(slates, self.catalog, len(visitors))
        return self._revenue(self._reach_by_slot(visitors, ads), ads)

    def best(self, visitors: pl.DataFrame) -> Ints:
        """The oracle's slates: exact, or under competition the best that a local search finds."""
        states = self._states(visitors)
        return np.concatenate([self._best(states[block]) for block in self.blocks(len(states))])

    def regret(self, visitors: pl.DataFrame, slates: Slates) -> float:
        """The share of the oracle's true revenue that these slates miss."""
        oracle = self.value(visitors, self.best(visitors))
        return float(1 - self.value(visitors, slates).sum() / oracle.sum())

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(self, self.sizes[-1], generator(Stream.RANKER, self.seed))

    @cached_property
    def _depths(self) -> Ints:
        return depths_of(self.catalog.ads, STAGES)

    @cached_property
    def _categories(self) -> Ints:
        return np.unique([str(ad.category) for ad in self.catalog], return_inverse=True)[1]

    def _arrivals(
        self, requests: int, users: int | None, rng: np.random.Generator
    ) -> tuple[pl.DataFrame, Ints]:
        if users is None:
            states = self.audience.sample(requests, rng)
            return self.audience.describe(states, rng), states
        check_range("users", users, 1, MOST_REQUESTS)
        name = pl.format("u{}", pl.row_index() + 1).alias("user")
        visitors = self.visitors(users).select(name, "*")[rng.integers(users, size=requests)]
        return visitors, self._states(visitors)

    def _states(self, visitors: pl.DataFrame) -> Ints:
        check_range("visitors", len(visitors), 1, MOST_REQUESTS)
        return self.vocabulary.encode_table(pl.DataFrame(visitors))[0]

    def _reach_by_slot(self, visitors: pl.DataFrame, ads: Ints) -> Floats:
        states = self._states(visitors)
        blocks = self.blocks(len(states))
        return np.concatenate([self._placed(self.reach(states[b]), ads[b]) for b in blocks])

    def _placed(self, reach: Floats, ads: Ints) -> Floats:
        """From reach [visitor, depth, ad] to that of shown slates, [visitor, position, depth]."""
        used = ads >= 0
        placed = reach[np.arange(len(ads))[:, None], :, ads] * used[:, :, None]
        ad_count = np.maximum(used.sum(1, keepdims=True), 1)
        noticed = self.attention(ad_count, np.arange(1, ads.shape[1] + 1), ads)
        if self.competition:
            kin = self._categories[ads][:, :, None] == self._categories[ads][:, None, :]
            rivalry = np.where(kin, _KIN_RIVALRY, 1.0) * (1 - np.eye(ads.shape[1]))
            rivals = np.einsum("vij,vj->vi", rivalry, placed[:, :, 1] * noticed)
            noticed /= 1 + self.competition * rivals
        placed[:, :, 1:] *= noticed[:, :, None]
        return placed

    def _revenue(self, placed: Floats, ads: Ints) -> Floats:
        paid = np.take_along_axis(placed, self._depths[ads][:, :, None], axis=2)[:, :, 0]
        return (paid * self.catalog.bids[ads]).sum(1)

    def _best(self, states: Ints) -> Ints:
        chances = self.forecast(self.catalog.ads, placements_of(self.sizes))(states)
        slates = best_assignments(chances * self.catalog.bids, self.sizes)
        if not self.competition:
            return slates[0]
        reach = self.reach(states)
        return improved(
            slates, len(self.catalog), lambda a: self._revenue(self._placed(reach, a), a)
        )
