"""A `Forecaster` that takes the first stage from a click model and the rest from the networks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bnads.challengers.signals import states_of
from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import Ad
from bnads.core.errors import listed
from bnads.core.features import UNKNOWN, Feature, Given, Vocabulary
from bnads.core.forecast import Forecaster, depths_of
from bnads.core.labels import fold
from bnads.core.placements import Placement
from bnads.core.signals import Offers, Signals
from bnads.network.networks import Networks

if TYPE_CHECKING:
    import polars as pl

# The chance of a click, [visitor, placement, ad], from the model's own states and any `signals`.
ClickChances = Callable[[Ints, Floats | None], Floats]
Clicks = Callable[[Sequence[Ad], Sequence[Placement]], ClickChances]

_COMPLETIONS = 256  # Past this many combinations of unknown features, this many are sampled.
_MANY_LABELS = 50  # With more, an unknown label takes the rare labels' embedding, with no sum.
_CELLS = 2**20  # chances computed at a time


class BothVocabularies:
    """Codes a visitor twice: the networks' states, then the click model's."""

    def __init__(self, networks: Vocabulary, features: Sequence[Feature]) -> None:
        self._networks = networks
        self._own = Vocabulary(features, (*networks.names, *networks.ignored))
        self._own_only = {fold(name) for name in self._own.names} - set(map(fold, networks.names))
        self.names = tuple(dict.fromkeys((*networks.names, *self._own.names)))

    def __contains__(self, name: str) -> bool:
        return name in self._own

    def encode(self, given: Given) -> tuple[Ints, tuple[str, ...]]:
        """One visitor's row. A new user or id is no cause for a notice."""
        own = self._own.encode(given)[0]
        shared = {name: v for name, v in given.items() if fold(str(name)) not in self._own_only}
        states, notices = self._networks.encode(shared)
        return np.hstack([states, own]), notices

    def encode_table(self, visitors: pl.DataFrame) -> tuple[Ints, tuple[str, ...]]:
        """A row a visitor."""
        states, notices = self._networks.encode_table(visitors)
        return np.hstack([states, self._own.encode_table(visitors)[0]]), notices


class HybridForecaster(Forecaster):
    """The networks, with `clicks` in place of their click table. It reads `features`."""

    def __init__(
        self, networks: Networks, clicks: Clicks, features: Sequence[Feature] = ()
    ) -> None:
        self.networks, self.clicks = networks, clicks
        self._vocabulary = BothVocabularies(networks.vocabulary, features)
        self._shared = len(networks.vocabulary.names)
        # For each feature that is summed over: its own column, and its own state for each label.
        self._twins: dict[int, tuple[int, Ints]] = {}
        columns = {feature.name: column for column, feature in enumerate(features)}
        for index, feature in enumerate(networks.vocabulary.features):
            if feature.name in columns and len(feature.labels) <= _MANY_LABELS:
                states = states_of(features[columns[feature.name]], feature.labels)
                self._twins[index] = self._shared + columns[feature.name], states

    @property
    def stages(self) -> tuple[str, ...]:
        return self.networks.stages

    @property
    def vocabulary(self) -> BothVocabularies:
        return self._vocabulary

    @property
    def signals(self) -> Signals:
        return self.networks.signals

    def forecast(
        self, ads: Sequence[Ad], placements: Sequence[Placement], stage: str | None = None
    ) -> HybridForecast:
        """Prepare to answer for `stage`, or else for the stage that each ad pays on."""
        return HybridForecast(self, ads, placements, stage)

    def caveats(self, ads: Sequence[Ad], placements: Sequence[Placement]) -> tuple[str, ...]:
        """Say which ads are new, and which placements were never logged."""
        caveats = self.networks.caveats(ads, ())
        if unlogged := sorted(set(placements) - set(self.networks.parameters.placement.known)):
            return (*caveats, f"Placements never logged copy the nearest: {listed(unlogged)}.")
        return caveats

    def split(self, visitors: Ints) -> tuple[Ints, Ints]:
        """The networks' states and the click model's."""
        return np.ascontiguousarray(visitors[:, : self._shared]), visitors[:, self._shared :]

    def unknown(self, visitor: Ints) -> list[int]:
        """The features that one visitor, shaped [column], is summed over."""
        return [feature for feature in self._twins if visitor[feature] == UNKNOWN]

    def is_sampled(self, unknown: list[int]) -> bool:
        """Whether these features have too many combinations to list."""
        return math.prod(len(self._twins[feature][1]) for feature in unknown) > _COMPLETIONS

    def completions(self, visitors: Ints) -> tuple[Ints, Floats]:
        """Visitors who lack the same features, filled in [visitor, way, column], with shares."""
        audience, shared = self.networks.parameters.audience, self.split(visitors)[0]
        unknown = self.unknown(visitors[0])
        if self.is_sampled(unknown):
            draws = (
                audience.sample(v[None], _COMPLETIONS, np.random.default_rng(0)) for v in shared
            )
            ways = np.array([drawn[:, unknown] for drawn in draws])
            shares = np.full(ways.shape[:2], 1 / _COMPLETIONS)
        else:
            ways = np.argwhere(np.ones([audience.sizes[feature] for feature in unknown]))[None]
            shares = audience.joint(shared, unknown)
        complete = np.repeat(visitors[:, None], ways.shape[1], axis=1)
        for feature, states in zip(unknown, np.moveaxis(ways, 2, 0), strict=True):
            column, own_states = self._twins[feature]
            complete[:, :, feature], complete[:, :, column] = states, own_states[states]
        return complete, shares


class HybridForecast:
    """P(paid) = the click model's P(click) × the networks' P(paid | click), summed outside.

    Both are given the offers' signals. Neither is given their standing, so slates are additive.
    """

    def __init__(
        self,
        owner: HybridForecaster,
        ads: Sequence[Ad],
        placements: Sequence[Placement],
        stage: str | None,
    ) -> None:
        self._owner, self._shape = owner, (len(placements), len(ads))
        self._clicks = owner.clicks(ads, placements)
        depths = depths_of(ads, owner.stages, stage)
        self._shown, self._later = np.flatnonzero(depths == 0), np.flatnonzero(depths > 1)
        if later := [ads[index] for index in self._later.tolist()]:
            # No later stage depends on the placement, so one serves for all.
            self._reached = owner.networks.forecast(later, placements[:1], stage)
            self._clicked = owner.networks.forecast(later, placements[:1], owner.stages[0])

    def __call__(self, visitors: Ints, offers: Offers | None = None) -> Floats:
        paid = np.empty((len(visitors), *self._shape))
        for rows in self._alike(visitors) if paid.size else ():
            if self._owner.unknown(visitors[rows[0]]):
                each, shares = self._completed(visitors, offers, rows)
                paid[rows] = np.einsum("vw,vwpa->vpa", shares, each)
            else:
                paid[rows] = self._paid(visitors[rows], offers, rows)
        return paid

    def sampling_error(self, visitor: Ints, offers: Offers | None = None) -> Floats | None:
        """Standard errors, [placement, ad], if one visitor's answer was sampled; else None."""
        if not self._owner.is_sampled(self._owner.unknown(visitor[0])):
            return None
        each, _ = self._completed(visitor, offers, np.zeros(1, np.intp))
        return each[0].std(axis=0) / math.sqrt(_COMPLETIONS)

    def _alike(self, visitors: Ints) -> Iterator[Ints]:
        """Rows of visitors who lack the same features, few enough to be completed at once."""
        lacking = self._owner.split(visitors)[0] == UNKNOWN
        complete = ~lacking.any(1)
        if complete.any():
            yield np.flatnonzero(complete)
        step = max(_CELLS // (_COMPLETIONS * math.prod(self._shape)), 1)
        for pattern in np.unique(lacking[~complete], axis=0):
            rows = np.flatnonzero((lacking == pattern).all(1))
            yield from np.split(rows, range(step, len(rows), step))

    def _completed(
        self, visitors: Ints, offers: Offers | None, rows: Ints
    ) -> tuple[Floats, Floats]:
        complete, shares = self._owner.completions(visitors[rows])
        paid = self._paid(
            complete.reshape(-1, visitors.shape[1]), offers, rows.repeat(shares.shape[1])
        )
        return paid.reshape(*shares.shape, *self._shape), shares

    def _paid(self, visitors: Ints, offers: Offers | None, rows: Ints) -> Floats:
        """`rows` gives each visitor's request among the offers."""
        shared, own = self._owner.split(visitors)
        paid = self._clicks(own, None if offers is None else offers.signals[rows])
        paid[:, :, self._shown] = 1
        if len(self._later):
            later = None
            if offers is not None:
                codes, offered, _ = (part[np.ix_(rows, self._later)] for part in offers)
                later = Offers(codes, offered, np.zeros_like(codes))
            reached, clicked = self._reached(shared, later), self._clicked(shared, later)
            paid[:, :, self._later] *= np.divide(reached, clicked, 0 * reached, where=clicked > 0)
        return paid if offers is None else paid * offers.offered[rows, None]
