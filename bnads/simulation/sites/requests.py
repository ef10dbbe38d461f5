"""Requests: the two tables that a user sees, and the arrays that the site works with."""

from typing import NamedTuple

import numpy as np
import polars as pl

from bnads.core.arrays import Bools, Floats, Ints
from bnads.core.errors import InputError
from bnads.simulation.sites.layouts import Layouts
from bnads.simulation.sites.people import People, label_indexes, numbers

SIGNALS = ("preapproved", "apr")
USUAL_APR = 22.0


class Requests(NamedTuple):
    """As `model.slates(visitors, candidates=offers)` takes them."""

    visitors: pl.DataFrame  # request, and the features
    offers: pl.DataFrame  # request, ad, and any signals: a row a candidate


class Arrivals(NamedTuple):
    """Requests as arrays, [request] or [request, ad]."""

    people: People
    page: Ints
    day: Ints
    offered: Bools
    preapproved: Floats  # NaN where there is no flag
    apr: Floats

    @classmethod
    def without_signals(cls, people: People, page: Ints, day: Ints, offered: Bools) -> "Arrivals":
        flags, apr = np.full(offered.shape, np.nan), np.full(offered.shape, USUAL_APR)
        return cls(people, page, day, offered, flags, apr)

    def take(self, rows: Ints | slice) -> "Arrivals":
        people = People._make(array[rows] for array in self.people)
        return Arrivals._make([people, *(array[rows] for array in self[1:])])


class Tables(NamedTuple):
    """Converts between the two forms."""

    ads: tuple[str, ...]
    layouts: Layouts
    signals: bool

    def visitors(self, arrivals: Arrivals) -> pl.DataFrame:
        table = arrivals.people.table()
        if len(self.layouts.names) == 1:
            return table
        return table.with_columns(page=pl.Series(self.layouts.names).gather(arrivals.page))

    def offers(self, arrivals: Arrivals, request: Ints, ad: Ints) -> pl.DataFrame:
        """The name and signals of each ad in its request."""
        table = pl.DataFrame({"ad": pl.Series(self.ads).gather(ad)})
        if not self.signals:
            return table
        flags = arrivals.preapproved[request, ad].astype(np.int8)
        return table.with_columns(preapproved=flags, apr=arrivals.apr[request, ad])

    def read(self, requests: Requests, day: int) -> Arrivals:
        if not isinstance(requests, tuple) or len(requests) != 2:
            raise InputError("Give the pair of visitors and offers, as `requests` returns it.")
        visitors, offers = map(pl.DataFrame, requests)
        ids = numbers(visitors, "request")
        if not len(ids) or len(np.unique(ids)) < len(ids):
            raise InputError("The visitors need at least one row, and each its own request.")
        page: Ints = np.zeros(len(ids), np.intp)
        if len(self.layouts.names) > 1:
            page = label_indexes(visitors, "page", self.layouts.names)

        offers = offers.filter(np.isin(numbers(offers, "request"), ids))
        order = np.argsort(ids)
        request = order[np.searchsorted(ids[order], numbers(offers, "request"))]
        cells = request, label_indexes(offers, "ad", self.ads)
        offered = np.zeros((len(ids), len(self.ads)), bool)
        offered[cells] = True
        offered &= self.layouts.listed[page]
        arrivals = Arrivals.without_signals(
            People.from_table(visitors), page, np.full(len(ids), day), offered
        )
        if self.signals:
            arrivals.preapproved[cells] = numbers(offers, "preapproved") > 0
            arrivals.apr[cells] = numbers(offers, "apr")
        return arrivals
