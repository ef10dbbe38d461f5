"""What given slates earn. Every total, table and interval is read from a forecast through here.

An offer's standing is measured among the offers shown with it, which is how a model learns it.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnads.core.placements import Placement, placements_of
from bnads.core.signals import Offers, Signals

if TYPE_CHECKING:
    from bnads.core.arrays import Floats, Ints
    from bnads.core.catalog import Ad
    from bnads.core.forecast import Forecast, Forecaster, Uncertain, Visitors

_BLOCK_CELLS = 2**17  # numbers in one forecast: about what preparing another one costs
_STANDING_CELLS = 2**23  # signals' codes whose standing is worked out at a time


class Shown(NamedTuple):
    """Where some slates lie in a forecast, each [request, position], and their offers' signals."""

    rows: Ints  # placements
    columns: Ints  # ads; −1 if the position is unused
    codes: Floats | None = None  # [request, position, signal]
    standing: Floats | None = None

    @classmethod
    def of(cls, signals: Signals, rows: Ints, columns: Ints, codes: Floats | None) -> Shown:
        """Whole slates, so that each offer's standing follows from the others."""
        if codes is None or not len(signals):
            return cls(rows, columns)
        return cls(rows, columns, codes, signals.standing(codes, columns >= 0))

    def offers(self, width: int) -> Offers | None:
        """What to tell a forecast of `width` ads."""
        if self.codes is None or self.standing is None:
            return None
        used = self.columns >= 0
        shape = len(used), width, self.codes.shape[2]
        offers = Offers(np.full(shape, np.nan), np.zeros(shape[:2], bool), np.zeros(shape))
        cells = used.nonzero()[0], self.columns[used]
        offers.signals[cells], offers.offered[cells] = self.codes[used], True
        offers.standing[cells] = self.standing[used]
        return offers

    def chances(self, forecast: Forecast, width: int, visitors: Visitors) -> Floats:
        """The forecast at each [request, position]; 0 where unused."""
        matrix = forecast(visitors, self.offers(width))
        requests = np.arange(len(visitors))[:, None]
        return np.where(self.columns >= 0, matrix[requests, self.rows, self.columns], 0.0)


def placed_chances(
    forecaster: Forecaster,
    ads: Iterable[Ad],
    visitors: Visitors,
    slates: Ints,
    signals: Floats | None = None,
    stage: str | None = None,
    *,
    ad_counts: Ints | None = None,
) -> Floats:
    """The chance that each shown ad reaches `stage`, or else is paid: [request, position].

    `slates` is [request, position] of indexes into `ads`, with −1 (answered by 0) where unused.
    `signals` is [request, position, signal] of codes. A slate's size is the count of its ads,
    unless `ad_counts`, [request], says otherwise, as for a log that lacks some of a request's rows.
    """
    ads, chances = tuple(ads), np.zeros(slates.shape)
    sizes = (slates >= 0).sum(axis=1) if ad_counts is None else np.asarray(ad_counts)
    step = max(_STANDING_CELLS // max(slates.shape[1] * len(forecaster.signals), 1), 1)
    for start in range(0, len(slates), step):
        part = slice(start, start + step)
        rows = sizes[part, None].astype(np.int64) * slates.shape[1] + np.arange(slates.shape[1])
        codes = None if signals is None else signals[part]
        shown = Shown.of(forecaster.signals, rows, slates[part], codes)
        _fill(chances[part], forecaster, ads, visitors[part], shown, stage)
    return chances


def slate_totals(chances: Floats, bids: Floats) -> Floats:
    """Each request's revenue from its paid chances and bids, both [request, position]."""
    # A running sum adds in the optimizers' order, so that totals agree to the last digit.
    running = (chances * bids).cumsum(axis=1)
    return running[:, -1] if running.shape[1] else np.zeros(len(running))


def placed_draws(
    forecaster: Uncertain,
    signals: Signals,
    ads: Sequence[Ad],
    visitor: Visitors,
    codes: Floats | None = None,
    stage: str | None = None,
) -> Floats:
    """Posterior draws, [draw, position], of one slate's chances. `codes` is [position, signal]."""
    order = np.arange(len(ads))[None]
    shown = Shown.of(signals, order, order, None if codes is None else codes[None])
    return forecaster.draws(visitor, ads, placements_of([len(ads)]), shown.offers(len(ads)), stage)


def _fill(
    chances: Floats, forecaster: Forecaster, ads: Sequence[Ad], visitors: Visitors,
    shown: Shown, stage: str | None,
) -> None:  # fmt: skip
    """Forecast impressions ad by ad, so that the work follows them and not the catalog."""
    width = shown.columns.shape[1]
    requests, positions = np.nonzero(shown.columns >= 0)
    ad, placement = shown.columns[requests, positions], shown.rows[requests, positions]
    order = np.lexsort((placement, ad))
    for block in _blocks(ad[order], placement[order], len(forecaster.signals)):
        cells = requests[order[block]], positions[order[block]]
        some, columns = np.unique(shown.columns[cells], return_inverse=True)
        places, rows = np.unique(shown.rows[cells], return_inverse=True)
        placements = [Placement(place // width, place % width + 1) for place in places.tolist()]
        forecast = forecaster.forecast([ads[i] for i in some.tolist()], placements, stage)
        said = (None if part is None else part[cells][:, None] for part in shown[2:])
        alone = Shown(rows[:, None], columns[:, None], *said)
        chances[cells] = alone.chances(forecast, len(some), visitors[cells[0]])[:, 0]


def _blocks(ads: Ints, placements: Ints, signals: int) -> Iterator[slice]:
    """Runs of sorted impressions, each as long as one forecast of bounded size can answer."""
    new_ad = np.diff(ads, prepend=-1) != 0
    ad_rank, pair_rank = new_ad.cumsum(), (new_ad | (np.diff(placements, prepend=-1) != 0)).cumsum()
    most = np.count_nonzero(np.bincount(placements))

    def cells(first: int, last: int) -> int:
        rows = min(pair_rank.item(last) - pair_rank.item(first) + 1, most)
        columns = ad_rank.item(last) - ad_rank.item(first) + 1
        return int((last - first + 1) * columns * (rows + signals))

    start = 0
    while start < len(ads):
        stop = bisect_right(range(len(ads)), _BLOCK_CELLS, start + 1, key=partial(cells, start))
        yield slice(start, stop)
        start = stop
