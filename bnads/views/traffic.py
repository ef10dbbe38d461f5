"""What a model forecasts for its whole audience: revenue, exposure and the main segments."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from bnads.core.arrays import Floats, sums
from bnads.core.errors import listed
from bnads.core.forecast import Forecaster, Uncertain, interval
from bnads.core.labels import BLANK
from bnads.model import Model
from bnads.slates import Policy, Slate
from bnads.slates.reasons import slate_of
from bnads.slates.valuation import placed_chances
from bnads.views.sampling import MOST_OFFERS, sample_requests

Grouping = Literal["advertiser", "category", "ad"]
_DRAWS, _PER_DRAW = 100, 1250  # posterior draws, and the most impressions that each is valued on
_SEGMENT_FEATURES, _SEGMENT_LABELS = 2, 7
_RARE = 0.05  # of the commonest label's share: too few visitors to be a main segment


class Segment(NamedTuple):
    """Visitors with one label, their share of the audience, and their best slate."""

    label: str
    share: float
    slate: Slate


class Traffic:
    """The slates that a policy gives a seeded sample of the audience."""

    def __init__(self, model: Model, policy: Policy | None, optimizer: str = "entropic") -> None:
        self.model, self.planner, self.optimizer = model, model.planner(policy), optimizer
        self._table, offers = sample_requests(model, self.planner, np.random.default_rng(0))
        self.slates = self.planner.slates(
            self._table, candidates=offers, optimizer=optimizer, seed=0
        )
        self._visitors, _ = model.forecaster.vocabulary.encode_table(self._table)
        self._codes = self.slates.signals

    @property
    def value(self) -> float:
        """Expected revenue per request."""
        return float(self.slates.totals.mean())

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """The 90% interval of `value`; None if the model cannot say how sure it is."""
        requests = _PER_DRAW // self.slates.ads.shape[1]
        forecaster, fitted = self.model.forecaster, self.slates.totals[:requests].sum()
        if not isinstance(forecaster, Uncertain) or not fitted:
            return None
        draws = np.array(
            [self._earned(forecaster.sample(i), requests).sum() for i in range(_DRAWS)]
        )
        low, high = interval(draws * self.value / draws.mean()).tolist()
        return low, high

    @cached_property
    def revenues(self) -> Floats:
        """Each catalog ad's part of `value`."""
        return self._earned(self.model.forecaster) / len(self.slates)

    @cached_property
    def shown(self) -> Floats:
        """Each catalog ad's impressions per request."""
        ads = self.slates.ads
        return np.bincount(ads[ads >= 0], minlength=len(self.model.catalog)) / len(ads)

    @cached_property
    def logged(self) -> Floats:
        """Each catalog ad's impressions in the fitted log."""
        return np.array([self.model.networks.events(ad)[0] for ad in self.model.catalog])

    @property
    def notices(self) -> tuple[str, ...]:
        """What a reader should know of these slates."""
        notices = list(self.slates.notices)
        if self.candidates:
            notices.append(
                f"Each drawn request offers at most {MOST_OFFERS} of its page's ads, at random. "
                f"Segments choose among the {MOST_OFFERS} that earned most there."
            )
        if ruled := self.planner.policy.features:
            notices.append(
                f"Forecasts test the rules on {listed(ruled)} against the model's own labels and "
                "bins. Where those cannot tell, the ad is held back, so a forecast may be low."
            )
        return tuple(notices)

    @property
    def groupings(self) -> list[Grouping]:
        """The ways in which the catalog lets ads be grouped."""
        groups: tuple[Grouping, ...] = ("advertiser", "category")
        return [by for by in groups if any(getattr(ad, by) for ad in self.model.catalog)] or ["ad"]

    @cached_property
    def candidates(self) -> list[str] | None:
        """The ads that earn most, where summing over every ad's signals would take too long."""
        catalog = self.model.catalog
        if self._codes is None or len(catalog) <= MOST_OFFERS:
            return None
        return [catalog.names[ad] for ad in np.argsort(-self.revenues, kind="stable")[:MOST_OFFERS]]

    @cached_property
    def usual_page(self) -> dict[str, str]:
        """The page with most visitors, as `given`; empty if the site has no pages."""
        if (pages := self.model.pages) is None or pages.feature not in self._table:
            return {}
        return {pages.feature: self._table[pages.feature].mode().sort()[0]}

    def shares(self, impressions: Floats, by: Grouping) -> dict[str, float]:
        """Each group's share of these impressions."""
        shares: dict[str, float] = {}
        for ad, share in zip(
            self.model.catalog, impressions / (impressions.sum() or 1), strict=True
        ):
            group = ad.name if by == "ad" else getattr(ad, by) or BLANK
            shares[group] = shares.get(group, 0.0) + share
        return shares

    def segments(self) -> dict[str, list[Segment]]:
        """The page and the features that move revenue most, and the segments that each makes."""
        rows = np.array([self.model.networks.row(ad) for ad in self.model.catalog], np.intp)
        strength = self.model.content.parameters.edges.strength[rows, :, : len(self.model.features)]
        weights = self.revenues @ (strength**2).sum(axis=1)
        names = self.model.networks.vocabulary.names
        pages = [names.index(name) for name in self.usual_page]
        main = [i for i in np.argsort(-weights, kind="stable") if weights[i] > 0 and i not in pages]
        return {names[i]: self._segments_by(i) for i in (*pages, *main[:_SEGMENT_FEATURES])}

    def best(self, given: dict[str, str]) -> Slate:
        """The best slate for a visitor, by default on the usual page. It never explores."""
        request = self.planner.request(self.usual_page | given, self.optimizer, self.candidates)
        return slate_of(request, request.best())

    def _segments_by(self, index: int) -> list[Segment]:
        """A feature's common labels: bins in their order, and others by revenue."""
        parameters, feature = self.model.content.parameters, self.model.features[index]
        shares = parameters.shares[parameters.columns.features[index]]
        common = np.argsort(-shares, kind="stable")[:_SEGMENT_LABELS]
        segments = [
            Segment(label, shares[state], self.best({feature.name: label}))
            for state, label in enumerate(feature.labels)
            if state in common and shares[state] >= _RARE * shares.max()
        ]
        return segments if feature.edges else sorted(segments, key=lambda one: one.slate.total)

    def _earned(self, forecaster: Forecaster, requests: int | None = None) -> Floats:
        """What each catalog ad earns in the first slates, if `forecaster` is right."""
        catalog, slates = self.model.catalog, self.slates.ads[:requests]
        codes = None if self._codes is None else self._codes[:requests]
        chances = placed_chances(forecaster, catalog, self._visitors[:requests], slates, codes)
        return sums(slates[slates >= 0], chances[slates >= 0], len(catalog)) * catalog.bids
