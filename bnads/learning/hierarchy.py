"""From effects to coefficients, as matrices.

Ads fall in two tiers: the modelled ones, which may depart in many columns, and the thin ones, which
depart only in the intercept. For an ad of either, with shared parameters β and its own u,

    coefficients = common @ β + (by_ad @ β + own @ u, in the tier's first columns)
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bnads.core.arrays import Floats, Ints
from bnads.learning.design import Effect, Space
from bnads.learning.elimination import Block, Parameters, Quadratic
from bnads.learning.likelihood import Moments
from bnads.network.columns import INTERCEPT


class Tier(NamedTuple):
    """Some ads, and their loadings."""

    ads: slice
    span: slice  # among all ads' own columns, end to end
    own: Floats  # [ad, column, own parameter]
    by_ad: Floats  # [ad, column, each shared parameter that is not common]
    places: dict[Effect, slice]  # of the own effects' parameters


class Hierarchy:
    """`columns` are those in use, the first `own_width` of which may differ by ad."""

    def __init__(self, space: Space, effects: Sequence[Effect]) -> None:
        self.effects = [effect for effect in effects if effect.loadings.size]
        shared = [effect for effect in self.effects if not effect.own]
        common = [effect for effect in shared if effect.loadings.ndim == 2]
        by_ad = [effect for effect in shared if effect.loadings.ndim == 3]
        own = [effect for effect in self.effects if effect.own]
        varying = np.unique(np.concatenate([effect.columns for effect in (*own, *by_ad)]))
        rest = np.setdiff1d(np.concatenate([effect.columns for effect in effects]), varying)
        self.columns: Ints = np.concatenate([varying, rest])
        self.own_width, self.places = len(varying), _places([*common, *by_ad])
        self.number = np.zeros(self.columns.max() + 1, np.intp)
        self.number[self.columns] = np.arange(len(self.columns))
        self._common = csr_array(self._laid_out(common, slice(0, 1), len(self.columns))[0])

        modelled, thin = slice(0, space.modelled), slice(space.modelled, space.ads)
        self.widths = np.where(np.arange(space.ads) < space.modelled, self.own_width, 1)
        cut = space.modelled * self.own_width
        intercepts = [e for e in own if e.columns.tolist() == [INTERCEPT] and e.loadings.ndim == 2]
        self.tiers = [
            Tier(
                ads, span, self._laid_out(theirs, ads, width), self._laid_out(by_ad, ads, width),
                _places(theirs),
            )
            for ads, span, theirs, width in (
                (modelled, slice(0, cut), own, self.own_width),
                (thin, slice(cut, None), intercepts, 1),
            )
            if ads.stop > ads.start
        ]  # fmt: skip

    def coefficients(self, parameters: Parameters) -> tuple[Floats, list[Floats]]:
        """Those that ads share, [column, ...], and each tier's additions, [ad, column, ...]."""
        common, by_ad = np.split(parameters.shared, [self._common.shape[1]])
        return self._common @ common, [
            tier.by_ad @ by_ad + np.einsum("acq,aq...->ac...", tier.own, own, optimize=own.ndim > 2)
            for tier, own in zip(self.tiers, parameters.own, strict=True)
        ]

    def quadratic(self, moments: Moments) -> Quadratic:
        """The log-likelihood's gradient and Hessian in the parameters, by the chain rule."""
        common, count = self._common, sum(e.loadings.shape[-1] for e in self.places)
        gradient, hessian, first = np.zeros(count), np.zeros((count, count)), common.shape[1]
        gradient[:first] = moments.gradient @ common
        hessian[:first, :first] = common.T @ moments.hessian @ common
        blocks = []
        for tier in self.tiers:
            ads, width, _ = tier.own.shape
            slope, rows = moments.own_gradient[tier.span], moments.own_hessian[tier.span]
            square = rows.reshape(ads, width, -1)[:, :, :width]
            along = (rows @ common).reshape(ads, width, first)
            along = np.concatenate([along, square @ tier.by_ad], axis=2)
            loadings = tier.by_ad.reshape(ads * width, count - first)
            gradient[first:] += slope @ loadings
            hessian[first:] += loadings.T @ along.reshape(ads * width, count)
            own = tier.own.mT
            own_gradient = (own @ slope.reshape(ads, width, 1))[:, :, 0]
            blocks.append(Block(own_gradient, own @ square @ tier.own, own @ along))
        hessian[:first, first:] = hessian[first:, :first].T
        return Quadratic(gradient, hessian, blocks)

    def of(self, effect: Effect, parameters: Parameters) -> Floats:
        """One effect's part, [ad or 1, parameter, ...]."""
        parts = list(self._parts(effect, parameters))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def gather(self, values: dict[Effect, Floats]) -> Parameters:
        """The inverse of `of`, for every effect."""
        count = sum(effect.loadings.shape[-1] for effect in self.places)
        own = [np.empty(tier.own.shape[::2]) for tier in self.tiers]
        whole = Parameters(np.empty(count), own)
        for effect, value in values.items():
            start = 0
            for part in self._parts(effect, whole):
                part[:], start = value[start : start + len(part)], start + len(part)
        return whole

    def _parts(self, effect: Effect, parameters: Parameters) -> Iterator[Floats]:
        if not effect.own:
            yield parameters.shared[None, self.places[effect]]
        for tier, own in zip(self.tiers, parameters.own, strict=True):
            if effect in tier.places:
                yield own[:, tier.places[effect]]

    def _laid_out(self, effects: Sequence[Effect], ads: slice, width: int) -> Floats:
        """The effects' loadings side by side, [ad, column, parameter]."""
        count = sum(effect.loadings.shape[-1] for effect in effects)
        loadings = np.zeros((ads.stop - ads.start, width, count))
        for effect, place in _places(effects).items():
            theirs = effect.loadings if effect.loadings.ndim == 2 else effect.loadings[ads]
            if len(theirs):
                loadings[:, self.number[effect.columns], place] = theirs
        return loadings


def _places(effects: Sequence[Effect]) -> dict[Effect, slice]:
    ends = np.cumsum([0, *(effect.loadings.shape[-1] for effect in effects)]).tolist()
    return {effect: slice(*ends[index : index + 2]) for index, effect in enumerate(effects)}
