"""A log's rows as arrays: which ad was where, in which request, and what it earned."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import polars as pl

from bnads.core.arrays import Bools, Floats, Ints
from bnads.core.catalog import IMPRESSION, Catalog
from bnads.core.distinct import distinct_rows
from bnads.core.errors import InputError, listed, unknown_name
from bnads.core.forecast import depths_of
from bnads.core.labels import BLANK, fold
from bnads.core.text import money, percent
from bnads.learning.delays import trials
from bnads.logs import Rows
from bnads.logs.arrays import RowArrays, factorize
from bnads.logs.delays import count_delays

_LEAST_MATURE = 0.1  # With fewer of its outcomes decided, an ad's earnings count as unknown.
_REVENUE_GAP = 0.02  # between the log's revenue and the catalog's, beyond which a notice says so


def other_column(frame: pl.DataFrame, name: str) -> str:
    """The frame's name for a column of the log that plays no role, or an event that is no stage."""
    columns = {c.partition(":")[2]: c for c in frame.columns if c.startswith(("raw:", "event:"))}
    for written, column in columns.items():
        if fold(written) == fold(name):
            return column
    raise InputError(unknown_name("column", name, columns))


class Impressions(RowArrays):
    """Rows, priced by a catalog, whose ads come first among `names`.

    `bids`, [row], are for a log whose requests had bids of their own.
    """

    def __init__(self, rows: Rows, catalog: Catalog, bids: Floats | None = None) -> None:
        super().__init__(rows.frame, rows.layout.stages, catalog.names)
        self.rows, self.layout, self.catalog = rows, rows.layout, catalog
        self._own_bids = bids is not None
        self.bids = self._padded(catalog.bids.tolist())[self.ad] if bids is None else bids

    @cached_property
    def known_request(self) -> Ints | None:
        """`request`, if every row is one impression with an id; else None."""
        if self.frame["request"].has_nulls() or (self.impressions != 1).any():
            return None
        return self.request

    @cached_property
    def requests(self) -> Floats:
        """How much of a request each row is."""
        if self.known_request is None:
            return self.impressions / self.ad_count
        # A request may skip a position; and in a log with no positions each row stands alone.
        return 1 / np.minimum(np.bincount(self.request)[self.request], self.ad_count)

    @cached_property
    def slate(self) -> Ints:
        """Each row's slate: its request, unless that holds several, as with no positions."""
        rows = np.arange(self.frame.height)
        if not self.frame["request"].count():
            return rows
        slate = distinct_rows(self.request, self.ad_count)[1]
        apart = np.zeros(slate.max(initial=0) + 1, bool)
        apart[slate[self.impressions != 1]] = True
        for column in (self.position, self.ad):
            apart[slate[pl.Series(slate * (int(column.max()) + 1) + column).is_duplicated()]] = True
        if not apart.any():
            return slate
        return distinct_rows(slate, rows * apart[slate])[1]

    @cached_property
    def page(self) -> Ints:
        """Each row's page, numbered from 0. A log with no pages is all one."""
        if self.layout.page is None:
            return np.zeros(self.frame.height, np.intp)
        return factorize(self.frame[f"x:{self.layout.page}"].cast(pl.String).fill_null(BLANK))[1]

    @cached_property
    def decided(self) -> Floats:
        """Of those who reached a stage, how many have had time to show its outcome: [stage, row].

        Each ad's pending and young rows are spread over all its rows that have no event yet.
        """
        reached, yes, stages = self.reached[:-1], self.reached[1:], self.layout.stages
        pending = any(self.frame[f"pending:{stage}"].sum() for stage in stages)
        if not pending and count_delays(self.frame, stages).is_empty():
            return reached
        counts = self.rows.count()
        cell_ad = RowArrays(counts.cells, stages, self.names).ad
        noes = self._by_ad(trials(counts, self.catalog).T, cell_ad) - self._by_ad(yes)
        share = noes / np.maximum(self._by_ad(reached - yes), 1e-9)
        return yes + (reached - yes) * share[:, self.ad]

    @cached_property
    def depth(self) -> Ints:
        """The depth, [ad], at which each ad pays."""
        funnel = (IMPRESSION, *self.layout.stages)
        if absent := {ad.pays_on for ad in self.catalog} - set(funnel):
            raise InputError(
                f"Ads pay on {listed(sorted(absent))}, which the log lacks. "
                "Name that column with --column, or give its events with --outcomes."
            )
        return self._padded(depths_of(self.catalog.ads, self.stages).tolist()).astype(np.intp)

    @cached_property
    def seen(self) -> Floats:
        """The share, [ad], of each ad's payments that the log already shows."""
        reached = self._by_ad(self.reached[:-1])
        mature = np.divide(
            self._by_ad(self.decided), reached, np.ones_like(reached), where=reached > 0
        )
        shares = np.vstack([np.ones(len(self.names)), mature.cumprod(axis=0)])
        return shares[self.depth, np.arange(len(self.names))]

    @cached_property
    def priced(self) -> Bools:
        """Which ads, [ad], are in the catalog and have enough decided outcomes to be valued."""
        return (np.arange(len(self.names)) < len(self.catalog)) & (self.seen >= _LEAST_MATURE)

    @cached_property
    def price(self) -> Floats:
        """What a paid event is worth: the bid, and its share of the events still pending."""
        return self.bids * (self.priced / np.maximum(self.seen, _LEAST_MATURE))[self.ad]

    @cached_property
    def paid(self) -> Floats:
        """How many paid events each row shows."""
        return self.reached[self.depth[self.ad], np.arange(len(self.ad))]

    @cached_property
    def earned(self) -> Floats:
        """Revenue at `bids`, with pending outcomes turning out as decided ones did."""
        earned = self.price * self.paid
        if self.priced.all():
            return earned
        earned = np.where(self._as_logged[self.ad], self.frame["revenue"].to_numpy(), earned)
        known = ~self.guessed[self.ad]
        shown = np.bincount(self.placement, self.impressions * known)
        usual = np.bincount(self.placement, earned) / np.maximum(shown, 1)
        return np.where(known, earned, usual[self.placement] * self.impressions)

    @cached_property
    def guessed(self) -> Bools:
        """Which ads, [ad], are taken to earn as others do, since the log cannot say."""
        return ~self.priced & ~self._as_logged

    def share(self, ads: Bools) -> float:
        """The share of all impressions that these ads, [ad], have."""
        return float(self.impressions @ ads[self.ad] / self.impressions.sum())

    def notices(self) -> Iterator[str]:
        """Where `earned` is not simply what the log says."""
        outside = np.arange(len(self.names)) >= len(self.catalog)
        usual = "They count as earning what other ads did in their placements"
        for ads, message in (
            (outside & ~self.guessed, "ads outside the catalog. They count at the log's revenue"),
            (outside & self.guessed, f"ads outside the catalog, with no bid. {usual}"),
            (~outside & self.guessed, f"ads whose outcomes are nearly all pending. {usual}"),
        ):
            if share := self.share(ads):
                names = listed(np.array(self.names)[ads], most=5)
                yield f"{percent(share)} of impressions are of {message}: {names}."
        decided = self.earned * np.where(self.priced, self.seen, 1)[self.ad]
        if (pending := 1 - decided.sum() / (self.earned.sum() or 1)) > 1e-9 and decided.any():
            yield (
                f"{percent(pending)} of revenue is still pending, and is taken to turn out as each "
                "ad's decided outcomes did."
            )
        stated = self.frame["revenue"].to_numpy().sum()
        if stated and abs(decided.sum() - stated) > _REVENUE_GAP * abs(stated):
            whose = "offers'" if self._own_bids else "catalog's"
            yield (
                f"Both policies are valued at the {whose} bids, at which the log earned "
                f"{money(decided.sum())}. Its own revenue column says {money(stated)}."
            )
        if unattributed := [s for s in self.stages if self.frame[f"unattributed:{s}"].any()]:
            yield (
                f"{listed(unattributed)} is known only by ad and day, so the log cannot credit a "
                "policy for showing an ad to the right visitors at that stage."
            )

    @cached_property
    def _as_logged(self) -> Bools:
        outside = np.arange(len(self.names)) >= len(self.catalog)
        return outside & (self.frame["revenue"] != 0).any()

    def _by_ad(self, columns: Iterable[Floats], ad: Ints | None = None) -> Floats:
        ad = self.ad if ad is None else ad
        return np.array([np.bincount(ad, column, len(self.names)) for column in columns])

    def _padded(self, values: list[float] | list[int]) -> Floats:
        """A number for each ad of the catalog, and then 0 for each ad outside it."""
        return np.array([*values, *[0] * (len(self.names) - len(values))], np.float64)
