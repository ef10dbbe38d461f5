"""A simulated site: it makes requests and logs, and scores anyone's slates against the truth."""

from collections.abc import Iterator
from datetime import date
from functools import cached_property, partial

import numpy as np
import polars as pl

from bnads.core.arrays import Bools, Floats, Ints
from bnads.core.catalog import Ad, Catalog
from bnads.core.errors import InputError
from bnads.simulation.market import DAYS, FIRST_DAY, MOST_REQUESTS
from bnads.simulation.response import STAGES
from bnads.simulation.settings import Stream, check_range, generator
from bnads.simulation.sites.drift import HORIZON
from bnads.simulation.sites.incumbent import LAG, Incumbent
from bnads.simulation.sites.people import People
from bnads.simulation.sites.requests import Arrivals, Requests, Tables
from bnads.simulation.sites.search import best_slates
from bnads.simulation.sites.world import Traits, World
from bnads.simulation.slates import Slates, as_indexes

_DAY = 86_400
_LAST_DAY = DAYS - 1
_EXPLORE = 0.05
_CELLS = 200_000  # requests x ads in one block, to bound memory
_SEARCH_CELLS = 8000  # fewer, as each cell is tried as a whole slate


def site(
    seed: int = 0,
    *,
    ads: int = 30,
    signals: bool = False,
    pages: bool = False,
    reading_down: bool = False,
    one_pick: bool = False,
    payouts: bool = False,
    drift: bool = False,
    knowledge: float = 0.5,
) -> "Site":
    """A comparison site for credit cards, with the traits that are switched on.

    signals: each offer has a pre-approval flag and a personal rate.
    pages: four pages, each with its own ads, sizes and attention.
    reading_down: visitors read from the top, and most leave at a click.
    one_pick: visitors click at most one offer.
    payouts: some lenders pay by credit tier, and some by the balance.
    drift: rates wander and jump.
    knowledge: the weight of the truth in the scores of the ranker that made the log.
    """
    check_range("ads", ads, 5, 10_000)
    check_range("knowledge", knowledge, 0, 1)
    return Site(
        seed, ads, Traits(signals, pages, reading_down, one_pick, payouts, drift), knowledge
    )


class Site:
    """Made by `site`. Days count from 0; requests come on the last day of the usual log."""

    def __init__(self, seed: int, ads: int, traits: Traits, knowledge: float) -> None:
        self.seed, self.traits, self.knowledge = seed, traits, knowledge
        self._world = world = World(ads, traits, generator(Stream.SITE, seed))
        self._tables = Tables(world.products.names, world.layouts, traits.signals)
        self.catalog = Catalog(Ad(*row) for row in self.ads[:, :5].iter_rows())

    def __repr__(self) -> str:
        traits = [name for name, on in self.traits._asdict().items() if on]
        return f"<Site of {len(self.catalog)} ads with {', '.join(traits) or 'nothing special'}>"

    @property
    def ads(self) -> pl.DataFrame:
        """The catalog as a table, as `bnads.fit` takes it. A bid is the mean payout."""
        products, payouts = self._world.products, self._world.payouts
        return pl.DataFrame(
            {
                "ad": products.names,
                "bid": payouts.bids,
                "pays_on": pl.Series(STAGES).gather(payouts.stage),
                "advertiser": products.issuers,
                "category": products.categories,
                "annual_fee": products.annual_fee.astype(int),
                "bonus": products.bonus.astype(int),
            }
        )

    @property
    def sizes(self) -> dict[str, tuple[int, ...]]:
        """The slate sizes of each page. A site without pages has only `home`."""
        return dict(zip(self._world.layouts.names, self._world.layouts.sizes, strict=True))

    def requests(self, count: int, seed: int = 0, *, day: int = _LAST_DAY) -> Requests:
        """Random visitors, and the offers of each one's page."""
        check_range("requests", count, 1, MOST_REQUESTS)
        rng = generator(Stream.VISITORS, self.seed, seed)
        arrivals, _ = self._arrive(np.full(count, _checked_day(day)), rng)
        ids = _request_ids(count, seed)
        visitors = self._tables.visitors(arrivals).insert_column(0, ids)
        return Requests(visitors, self._offers(ids, arrivals))

    def log(
        self,
        requests: int,
        *,
        seed: int = 0,
        explore: float = _EXPLORE,
        start: date = FIRST_DAY,
        days: int = DAYS,
    ) -> pl.DataFrame:
        """What the old ranker showed and what came of it, a row an impression.

        `explore` is the share of slates that are uniformly random. `propensity` is the exact
        chance of that ad, position and slate size in that request.
        """
        blocks = self._logged(requests, seed, explore, start, days)
        return pl.concat((rows for rows, _, _ in blocks), rechunk=True)

    def offers(
        self,
        requests: int,
        *,
        seed: int = 0,
        explore: float = _EXPLORE,
        start: date = FIRST_DAY,
        days: int = DAYS,
    ) -> pl.DataFrame:
        """Every candidate of the requests that `log` makes from the same arguments."""
        blocks = self._logged(requests, seed, explore, start, days)
        return pl.concat((self._offers(ids, arrivals) for _, ids, arrivals in blocks), rechunk=True)

    def show(
        self, requests: Requests, slates: Slates, *, seed: int = 0, day: int = _LAST_DAY
    ) -> pl.DataFrame:
        """The log of showing each visitor a slate that somebody else chose."""
        arrivals, ads = self._read(requests, slates, day)
        rng = generator(Stream.OUTCOMES, self.seed, seed)
        seconds = day * _DAY + np.sort(rng.integers(_DAY, size=len(ads)))
        approved = rng.random(arrivals.offered.shape) < self._world.approval(arrivals)
        ids = pl.DataFrame(requests[0])["request"]
        return self._rows(ids, seconds, arrivals, approved, ads, rng)

    def value(self, requests: Requests, slates: Slates, *, day: int = _LAST_DAY) -> Floats:
        """True expected revenue of each request's slate, given its features and all its offers."""
        arrivals, ads = self._read(requests, slates, day)
        blocks = self._blocks(len(ads), _CELLS)
        return np.concatenate([self._value(arrivals.take(b), ads[b]) for b in blocks])

    def best(self, requests: Requests, *, day: int = _LAST_DAY) -> Ints:
        """The oracle's slates, as catalog indexes [request, position] with -1 where unused.

        They are exact where ads do not affect each other, and otherwise a local optimum.
        """
        arrivals = self._tables.read(requests, _checked_day(day))
        blocks = self._blocks(len(arrivals.page), _SEARCH_CELLS)
        return np.concatenate([self._best(arrivals.take(block)) for block in blocks])

    def regret(self, requests: Requests, slates: Slates, *, day: int = _LAST_DAY) -> float:
        """The share of the oracle's true revenue that these slates miss."""
        earned = self.value(requests, slates, day=day).sum()
        oracle = self.value(requests, self.best(requests, day=day), day=day).sum()
        return float(1 - earned / oracle)

    @cached_property
    def _incumbent(self) -> Incumbent:
        world = self._world
        usual = np.log(world.revenue_if_noticed(world.sample))
        return Incumbent(world.layouts, usual, self.knowledge, generator(Stream.RANKER, self.seed))

    def _logged(
        self, requests: int, seed: int, explore: float, start: date, days: int
    ) -> Iterator[tuple[pl.DataFrame, pl.Series, Arrivals]]:
        """The log in blocks, each with its requests' ids and arrivals."""
        check_range("requests", requests, 1, MOST_REQUESTS)
        check_range("explore", explore, 0, 1)
        first = (start - FIRST_DAY).days
        check_range(f"the days from {FIRST_DAY} to start", first, 0, HORIZON - 1)
        check_range("days", days, 1, HORIZON - first)
        rng = generator(Stream.LOG, self.seed, seed)
        seconds = first * _DAY + np.sort(rng.integers(days * _DAY, size=requests))
        ids = _request_ids(requests, seed)
        for block in self._blocks(requests, _CELLS):
            arrivals, approved = self._arrive(seconds[block] // _DAY, rng)
            earlier = arrivals._replace(day=np.maximum(arrivals.day - LAG, 0))
            believed = np.log(self._world.revenue_if_noticed(earlier))
            slates, chances = self._incumbent.choose(arrivals, believed, explore, rng)
            rows = self._rows(ids[block], seconds[block], arrivals, approved, slates, rng)
            rows.insert_column(5, pl.Series("propensity", chances[slates >= 0]))
            yield rows, ids[block], arrivals

    def _offers(self, ids: pl.Series, arrivals: Arrivals) -> pl.DataFrame:
        request, ad = np.nonzero(arrivals.offered)
        return self._tables.offers(arrivals, request, ad).insert_column(0, ids.gather(request))

    def _blocks(self, requests: int, cells: int) -> Iterator[slice]:
        step = max(1, cells // len(self.catalog))
        return (slice(start, start + step) for start in range(0, requests, step))

    def _arrive(self, day: Ints, rng: np.random.Generator) -> tuple[Arrivals, Bools]:
        """A request on each of these days, and which applications its lenders would approve."""
        world = self._world
        people = People.sample(len(day), rng)
        page = world.layouts.land(people, rng)
        arrivals = Arrivals.without_signals(people, page, day, world.layouts.listed[page])
        flags, approved = world.lenders.decide(people, world.headroom(arrivals), rng)
        if self.traits.signals:
            arrivals = arrivals._replace(
                preapproved=np.where(arrivals.offered, flags, np.nan),
                apr=world.lenders.quote(people, rng),
            )
        return arrivals, approved

    def _read(self, requests: Requests, slates: Slates, day: int) -> tuple[Arrivals, Ints]:
        arrivals = self._tables.read(requests, _checked_day(day))
        ads = as_indexes(slates, self.catalog, len(arrivals.page))
        stray = (ads >= 0) & ~np.take_along_axis(arrivals.offered, ads, axis=1)
        if stray.any():
            row, slot = np.argwhere(stray)[0]
            name = self.catalog.names[ads[row, slot]]
            raise InputError(f"Slate {row + 1:,} holds {name}, which its request does not offer.")
        room = np.array([sizes[-1] for sizes in self.sizes.values()])[arrivals.page]
        if len(rows := np.flatnonzero((ads >= 0).sum(1) > room)):
            raise InputError(
                f"Slate {rows[0] + 1:,} is too long: its page has room for {room[rows[0]]} ads."
            )
        return arrivals, ads

    def _rows(
        self,
        ids: pl.Series,
        seconds: Ints,
        arrivals: Arrivals,
        approved: Bools,
        slates: Ints,
        rng: np.random.Generator,
    ) -> pl.DataFrame:
        world = self._world
        clicked, applied = world.browsing.act(world.scene(arrivals), slates, rng)
        request, slot = np.nonzero(slates >= 0)
        ad, applied = slates[request, slot], applied[slot, request]
        went = np.array([clicked[slot, request], applied, applied & approved[request, ad]])
        paid = went[world.payouts.stage[ad], np.arange(len(ad))]
        offers = self._tables.offers(arrivals, request, ad)
        return pl.DataFrame(
            {
                "request": ids.gather(request),
                "time": np.datetime64(FIRST_DAY, "us") + seconds[request].astype("timedelta64[s]"),
                "ad": offers["ad"],
                "position": slot + 1,
                "ad_count": (slates >= 0).sum(1)[request],
                **self._tables.visitors(arrivals)[request].to_dict(),
                **offers.drop("ad").to_dict(),
                **dict(zip(STAGES, went.astype(np.int8), strict=True)),
                "revenue": paid * world.payouts.amounts(arrivals.people)[request, ad],
            }
        )

    def _value(self, arrivals: Arrivals, slates: Ints) -> Floats:
        scene = self._world.scene(arrivals)
        per_click = self._world.per_click(arrivals, scene)
        return self._world.revenue(scene, per_click, np.arange(len(slates)), slates)

    def _best(self, arrivals: Arrivals) -> Ints:
        world = self._world
        scene = world.scene(arrivals)
        per_click = world.per_click(arrivals, scene)
        alone = (world.browsing.clicks_if_noticed(scene) * per_click).sum(0)
        revenue = partial(world.revenue, scene, per_click)
        return best_slates(alone, arrivals.offered, world.layouts.allows[arrivals.page], revenue)


def _checked_day(day: int) -> int:
    check_range("day", day, 0, HORIZON - 1)
    return day


def _request_ids(count: int, seed: int) -> pl.Series:
    return pl.Series("request", seed * MOST_REQUESTS + np.arange(1, count + 1))
