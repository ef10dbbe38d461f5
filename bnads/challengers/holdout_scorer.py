"""Score every model on one temporal holdout."""

from typing import NamedTuple

import numpy as np
import polars as pl

from bnads.challengers.examples import ads_named, outcomes_of
from bnads.challengers.holdout import Holdout
from bnads.core.arrays import Floats, Ints, sums
from bnads.core.catalog import Catalog
from bnads.core.errors import InputError
from bnads.core.forecast import Forecaster
from bnads.core.placements import Placement
from bnads.core.signals import Offers, Signals
from bnads.evaluation.forecasts import (
    Placed,
    RewardModel,
    Visitors,
    logged_signals,
    visitor_columns,
)
from bnads.evaluation.impressions import Impressions
from bnads.evaluation.intervals import Z
from bnads.evaluation.metrics import log_loss
from bnads.evaluation.ranking import Accuracy, Spread, accuracy, ranked, spread
from bnads.logs.arrays import RowArrays

_LISTED_CELLS = 2_000_000  # requests x ads that are ranked
_LISTS_AT_ONCE = 128
_MAX_RARITY = 10  # the most that a click weighs, beside one on an ad shown as often as the mean
_BATCHES = 100  # of requests, whose scatter gives the error of a gap in log loss


class Lists(NamedTuple):
    """How a model's ranked lists did."""

    accuracy: Accuracy | None
    spread: Spread


class HoldoutScorer:
    """Arrays are [later row] unless they say otherwise."""

    def __init__(self, holdout: Holdout, catalog: Catalog, top: int, seed: int) -> None:
        stages = holdout.later.layout.stages
        self._stage, self._top, self._seed = stages[0], top, seed
        ads = pl.concat([part.frame.select("ad") for part in (holdout.earlier, holdout.later)])
        names = RowArrays(ads, stages, catalog.names).names
        self.ads = Catalog(ads_named(names, catalog))
        self._rows = Impressions(holdout.later, self.ads)
        self._request = self._rows.request
        self.shown, self.clicks = outcomes_of(self._rows)
        if not self.shown.any():
            raise InputError(f"Every later {self._stage} is still pending. Try again with --as-of.")
        self._past = past = RowArrays(holdout.earlier.frame, stages, self.ads.names)
        self.past_shown, self.past_clicks = (  # [ad]
            sums(past.ad, column, len(self.ads)) for column in outcomes_of(past)
        )
        self._placement = Placement(int(np.bincount(self._rows.ad_count).argmax()), 1)
        self._listed, self._list_clicks = self._lists()

    def chances(self, forecaster: Forecaster) -> Floats:
        """The chance of a click that a model gives each row, with its own placement and signals."""
        rows = self._rows
        visitors, of_row = self._visitors(forecaster)
        reward_model = RewardModel(forecaster, self.ads, visitors)
        codes, _ = reward_model.encode(logged_signals(rows.frame, forecaster.signals))
        shown = Placed.of_rows(rows, np.arange(len(of_row)), of_row)._replace(codes=codes)
        return reward_model.chances(shown, self._stage)

    def scores(self, forecaster: Forecaster) -> Floats:
        """[list, ad]: the chance of a click on each ad, were it first with its usual signals."""
        visitors, of_row = self._visitors(forecaster)
        forecast = forecaster.forecast(self.ads.ads, [self._placement], self._stage)
        listed = visitors[of_row[self._listed]]
        if not len(forecaster.signals):
            return forecast(listed)[:, 0]
        usual, scores = self._usual_signals(forecaster.signals), []
        for some in np.split(listed, range(_LISTS_AT_ONCE, len(listed), _LISTS_AT_ONCE)):
            codes = np.tile(usual, (len(some), 1, 1))
            offers = Offers(codes, np.ones(codes.shape[:2], bool), np.zeros_like(codes))
            scores.append(forecast(some, offers)[:, 0])
        return np.concatenate(scores)

    def rate_lists(self, scores: Floats) -> Lists:
        """Score the lists that `scores` make: [list, ad], or [ad] for one list for all."""
        clicks = self._list_clicks
        ranking = ranked(np.broadcast_to(scores, clicks.shape), np.random.default_rng(self._seed))
        found = accuracy(ranking, clicks > 0, self._top, self._list_weights())
        return Lists(found, spread(ranking, self.past_shown, self._top))

    def gap_interval(self, chances: Floats, reference: Floats) -> tuple[float, float] | None:
        """90% interval of one model's log loss less another's."""
        batches = (self._request % _BATCHES == batch for batch in range(_BATCHES))
        parts = [rows for rows in map(np.flatnonzero, batches) if self.shown[rows].any()]
        if len(parts) < 10:
            return None
        share = np.array([self.shown[rows].sum() for rows in parts]) / self.shown.sum()
        own, other = (
            np.array([log_loss(self.clicks[rows], p[rows], self.shown[rows]) for rows in parts])
            for p in (chances, reference)
        )
        gap = share @ (own - other)
        error = np.sqrt(share**2 @ (own - other - gap) ** 2 * len(parts) / (len(parts) - 1))
        return float(gap - Z * error), float(gap + Z * error)

    def _usual_signals(self, signals: Signals) -> Floats:
        """Each ad's commonest earlier state, [ad, signal]. A new ad has that of all ads.

        A clicked ad's own signals would tell it from the ads that the request did not show.
        """
        past, usual = self._past, np.empty((len(self.ads), len(signals)))
        codes, _ = signals.encode_table(logged_signals(past.frame, signals))
        for column, signal in enumerate(signals.features):
            known, states = ~np.isnan(codes[:, column]), len(signal.labels)
            cell = past.ad[known] * states + np.rint(codes[known, column]).astype(np.intp)
            counts = sums(cell, past.impressions[known], len(usual) * states).reshape(-1, states)
            usual[:, column] = (counts + counts.sum(axis=0) / (counts.sum() + 1)).argmax(axis=1)
        return usual

    def _list_weights(self) -> Floats:
        """Only a shown ad can be clicked, so a click counts less the more its ad was shown.

        Unweighted, the lists would reward agreeing with the old ranker.
        """
        shown = np.bincount(self._rows.ad, self.shown, len(self.ads))
        rarity = 1 / np.maximum(shown / shown[shown > 0].mean(), 1 / _MAX_RARITY)
        return self._list_clicks @ rarity / (self._list_clicks > 0).sum(1).clip(1)

    def _visitors(self, forecaster: Forecaster) -> tuple[Ints, Ints]:
        """The distinct visitors in a model's own coding, and each row's visitor."""
        columns = visitor_columns(self._rows.rows, forecaster.vocabulary)
        visitors = Visitors.of(self._rows.frame, np.arange(len(self.shown)), columns.values())
        return forecaster.vocabulary.encode_table(visitors.table(columns))[0], visitors.of_row

    def _lists(self) -> tuple[Ints, Floats]:
        """A row of each request to rank the ads for, and its clicks, [list, ad].

        When not all fit, those with a click come first. Requests are numbered in no real order.
        """
        unclicked = np.bincount(self._request, self.clicks) == 0
        chosen = np.argsort(unclicked, kind="stable")[: _LISTED_CELLS // len(self.ads)]
        place = np.full(len(unclicked), -1)
        place[chosen] = np.arange(len(chosen))
        clicks = np.zeros((len(chosen) + 1, len(self.ads)))
        np.add.at(clicks, (place[self._request], self._rows.ad), self.clicks)
        return np.unique(self._request, return_index=True)[1][chosen], clicks[:-1]
