"""The site's parts, put together: what is true of any request and any slate."""

from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.simulation.sites.browsing import Browsing, Scene
from bnads.simulation.sites.drift import Drift
from bnads.simulation.sites.layouts import Layouts
from bnads.simulation.sites.lenders import Lenders
from bnads.simulation.sites.payouts import Payouts
from bnads.simulation.sites.people import People
from bnads.simulation.sites.products import Products
from bnads.simulation.sites.requests import USUAL_APR, Arrivals

_SAMPLE = 2000  # visitors, to set the payouts by
_PREAPPROVAL_DRAW = 0.35  # worth of an offer with the flag, over one without
_PER_POINT = 0.015  # worth lost for each point of APR, whatever the other offers are
_STEEPNESS_BY_DEVICE = np.array([1.35, 0.7, 1.0])
_FORM_EASE_BY_DEVICE = np.array([-0.12, 0.2, 0.0])


class Traits(NamedTuple):
    """What a site has."""

    signals: bool = False
    pages: bool = False
    reading_down: bool = False
    one_pick: bool = False
    payouts: bool = False
    drift: bool = False


class World:
    """One seed gives the same cards and lenders whatever the traits."""

    def __init__(self, ads: int, traits: Traits, rng: np.random.Generator) -> None:
        self.products = Products(ads, rng)
        self.lenders = Lenders(self.products, rng)
        self.layouts = Layouts(self.products.categories, traits.pages)
        categories = np.unique(self.products.categories, return_inverse=True)[1]
        self.browsing = Browsing(categories, traits.reading_down, traits.one_pick)
        moving = Drift.sample(ads, rng)
        self.drift = moving if traits.drift else Drift.none(ads)

        zeros = np.zeros(_SAMPLE, np.intp)
        everything = np.ones((_SAMPLE, ads), bool)
        self.sample = Arrivals.without_signals(
            People.sample(_SAMPLE, rng), zeros, zeros, everything
        )
        reached = self._reached_if_noticed(self.sample)
        self.payouts = Payouts(self.sample.people, reached, traits.payouts, rng)

    def scene(self, arrivals: Arrivals) -> Scene:
        people, page = arrivals.people, arrivals.page
        worth = self.products.worth(people) + self.layouts.worth[page]
        worth += self.drift.worth[arrivals.day] - _PER_POINT * (arrivals.apr - USUAL_APR)
        worth += _PREAPPROVAL_DRAW * np.nan_to_num(arrivals.preapproved - 0.5)
        ease = self.products.form_ease + _FORM_EASE_BY_DEVICE[people.device, None]
        steepness = self.layouts.steepness[page] * _STEEPNESS_BY_DEVICE[people.device]
        intent = 0.4 * worth + ease
        return Scene(worth, arrivals.apr, intent, people.needs.T, people.impatience, steepness)

    def headroom(self, arrivals: Arrivals) -> Floats:
        return self.lenders.headroom(arrivals.people) - self.drift.cutoff[arrivals.day]

    def approval(self, arrivals: Arrivals) -> Floats:
        """The chance that an application is approved, [request, ad]."""
        people, flags = arrivals.people, arrivals.preapproved
        return self.lenders.approval_given_all(people, self.headroom(arrivals), flags)

    def per_click(self, arrivals: Arrivals, scene: Scene) -> Floats:
        """Expected revenue of a click, [need, request, ad]."""
        stage = self.payouts.stage
        approved = np.where(stage == 2, self.approval(arrivals), 1)
        paid = np.where(stage == 0, 1, scene.applies() * approved)
        return paid * self.payouts.amounts(arrivals.people)

    def revenue(self, scene: Scene, per_click: Floats, requests: Ints, slates: Ints) -> Floats:
        """Expected revenue of slates [row, position], each shown to one of the scene's requests."""
        clicks = self.browsing.clicks(scene, requests, slates)
        return (clicks * per_click[:, requests, slates.T]).sum((0, 1))

    def revenue_if_noticed(self, arrivals: Arrivals) -> Floats:
        """Each offer's revenue, [request, ad], from its own signals and with no neighbours."""
        reached, stage = self._reached_if_noticed(arrivals), self.payouts.stage
        return reached[stage, :, np.arange(len(stage))].T * self.payouts.amounts(arrivals.people)

    def _reached_if_noticed(self, arrivals: Arrivals) -> Floats:
        """[stage, request, ad]"""
        scene = self.scene(arrivals)
        clicks = self.browsing.clicks_if_noticed(scene)
        applies = (clicks * scene.applies()).sum(0)
        headroom = self.headroom(arrivals)
        approval = self.lenders.approval(arrivals.people, headroom, arrivals.preapproved)
        return np.array([clicks.sum(0), applies, applies * approval])
