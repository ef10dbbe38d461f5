"""How a visitor goes through a slate: acted out in `act`, and summed exactly in `clicks`.

A visitor notices each offer with a chance that falls down the page. They want it if its worth,
plus a passing whim, is above the threshold that their need sets. Whims are standard normal.
Arrays are [position, request], after any axes for what is hidden.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints
from bnads.simulation.sites.normal import normal_cdf

_THRESHOLDS = np.array([1.8, 1.2, 0.6])  # of those browsing, shopping and in urgent need
# Where people come to choose one card, most of those in need find one, and the rest only look.
_ONE_PICK_THRESHOLDS = np.array([2.4, 1.1, -0.3])
_APPLY_THRESHOLDS = np.array([1.05, 0.8, 0.55])
_HURRY = np.array([0.7, 1.5])  # multiplies the steepness, for the patient and the hurried
_CROWDING = 0.3  # attention falls as ad_count ** -crowding
_PER_POINT_DEARER = 0.045  # worth lost for each point of APR above the other offers
_LEAVES = 0.75  # share of those reading down who do not come back from a click
_SKIPS_ALIKE = 0.15  # chance of skipping an offer, for each of its category above it


class Scene(NamedTuple):
    """What decides the outcomes of some requests. Each array is [request] or [request, ad]."""

    worth: Floats
    apr: Floats
    intent: Floats  # to finish the application; compared with a threshold, as worth is
    needs: Floats  # [request, need]
    impatience: Floats
    steepness: Floats

    def applies(self) -> Floats:
        """The chance of applying after a click, [need, request, ad]."""
        return normal_cdf(self.intent - _APPLY_THRESHOLDS[:, None, None])


@dataclass(frozen=True)
class Browsing:
    """`slates` are catalog indexes [request, position], with -1 where unused.

    `requests` says which of the scene's requests each slate is for.
    """

    categories: Ints  # by ad
    reading_down: bool
    one_pick: bool

    def act(self, scene: Scene, slates: Ints, rng: np.random.Generator) -> tuple[Bools, Bools]:
        """Draw each visitor's hidden traits and whims, and say what they click and apply for."""
        requests = np.arange(len(slates))
        need = (rng.random((len(slates), 1)) > scene.needs.cumsum(1)[:, :-1]).sum(1)
        hurried = (rng.random(len(slates)) < scene.impatience).astype(int)
        attention, worth = self._seen(scene, requests, slates)
        shape = worth.shape
        noticed = rng.random(shape) < attention[hurried, :, requests].T
        clicked = noticed & (worth + rng.normal(size=shape) > self._thresholds[need])
        if self.reading_down:
            left = clicked & (rng.random(shape) < self._leaves)
            clicked &= left.cumsum(0) - left == 0
        elif self.one_pick:
            fancy = rng.random(shape) * clicked
            clicked &= fancy == fancy.max(0)
        intent = scene.intent[requests, slates.T] + rng.normal(size=shape)
        return clicked, clicked & (intent > _APPLY_THRESHOLDS[need])

    def clicks(self, scene: Scene, requests: Ints, slates: Ints) -> Floats:
        """The chance of having each need and clicking, [need, position, request]."""
        attention, worth = self._seen(scene, requests, slates)
        wants = attention[:, None] * normal_cdf(worth - self._thresholds[:, None, None])
        if self.reading_down:
            wants[:, :, 1:] *= np.cumprod(1 - self._leaves * wants[:, :, :-1], axis=2)
        elif self.one_pick:
            wants *= _chosen_if_wanted(wants)
        patient, hurried = wants
        mixed = patient + scene.impatience[requests] * (hurried - patient)
        return mixed * scene.needs.T[:, None, requests]

    def clicks_if_noticed(self, scene: Scene) -> Floats:
        """The same for an offer seen alone, [need, request, ad]."""
        wants = normal_cdf(scene.worth - self._thresholds[:, None, None])
        return wants * scene.needs.T[:, :, None]

    @property
    def _thresholds(self) -> Floats:
        return _ONE_PICK_THRESHOLDS if self.one_pick else _THRESHOLDS

    @property
    def _leaves(self) -> float:
        return 1.0 if self.one_pick else _LEAVES

    def _seen(self, scene: Scene, requests: Ints, slates: Ints) -> tuple[Floats, Floats]:
        """Attention, [hurry, position, request], and each offer's worth beside the others."""
        ads = np.ascontiguousarray(slates.T)
        attention = _attention(scene.steepness[requests], ads >= 0)
        if self.reading_down or self.one_pick:
            kind = self.categories[ads]
            alike = np.array([(kind[:k] == kind[k]).sum(0) for k in range(len(ads))])
            attention *= (1 - _SKIPS_ALIKE) ** alike
        # The rates that a visitor is likelier to see weigh more in the comparison.
        apr, weight = scene.apr[requests, ads], attention[0]
        others = weight.sum(0) - weight
        dearer = (apr * weight.sum(0) - (apr * weight).sum(0)) / np.where(others > 0, others, 1)
        return attention, scene.worth[requests, ads] - _PER_POINT_DEARER * dearer


def _attention(steepness: Floats, used: Bools) -> Floats:
    """The chance of noticing each used position, [hurry, position, request]."""
    depth = np.log(np.arange(1, len(used) + 1))[:, None]
    crowding = np.maximum(used.sum(0), 1) ** -_CROWDING
    return np.exp(-_HURRY[:, None, None] * depth * steepness) * (used * crowding)


def _chosen_if_wanted(wants: Floats) -> Floats:
    """E[1 / (1 + others wanted)], for `wants` [..., position, request].

    It is the integral from 0 to 1 of the product of (1 - t * p) over the others: a polynomial,
    which Gauss-Legendre quadrature integrates exactly.
    """
    nodes, weights = np.polynomial.legendre.leggauss((wants.shape[-2] + 1) // 2)
    chosen = np.zeros(wants.shape)
    for node, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
        factors = 1 - node * wants
        chosen += weight * factors.prod(-2, keepdims=True) / factors
    return chosen
