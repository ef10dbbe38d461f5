"""Lenders: they pre-approve, quote a rate, and underwrite by cut-offs.

A lender's score of a visitor is the mean that the features give, plus a hidden part that all
lenders see, plus the error of its own scorecard. It accepts a score above its cut-off, if the
income is high enough and the papers are in order. A soft check, when it runs, pre-approves those
who are above the cut-off by a margin.
"""

import numpy as np

from bnads.core.arrays import Bools, Floats
from bnads.simulation.sites.normal import normal_cdf
from bnads.simulation.sites.people import People
from bnads.simulation.sites.products import Products

_SHARED, _OWN = 0.35, 0.7  # standard deviations of the score's two hidden parts
_MARGIN = 0.25
_CHECKED = 0.7  # share of offers whose soft check runs
_VERIFIED = 0.85  # share of accepted applications whose papers are in order
_WAIVED = 0.15  # share of applications whose income is not looked at
_GRID = np.linspace(-4.2, 4.2, 15)  # of the shared part, in standard deviations


class Lenders:
    """Arrays are [visitor, ad]. `headroom` is the mean score less the cut-off."""

    def __init__(self, products: Products, rng: np.random.Generator) -> None:
        self._cutoff = rng.normal([kind.cutoff for kind in products.kinds], 0.35)
        floors = np.round(np.interp(self._cutoff, (-0.7, 1.3), (15_000, 55_000)), -3)
        self._least_income = floors * (rng.random(len(floors)) < 0.4)
        self._apr = rng.normal([kind.apr for kind in products.kinds], 1.5)

    def headroom(self, people: People) -> Floats:
        return people.creditworthiness[:, None] - self._cutoff

    def quote(self, people: People, rng: np.random.Generator) -> Floats:
        """Personal rates: lower for better credit, and priced afresh for each request."""
        usual = self._apr - 2 * people.creditworthiness[:, None]
        return np.round(usual * rng.lognormal(0, 0.13, usual.shape), 1)

    def decide(
        self, people: People, headroom: Floats, rng: np.random.Generator
    ) -> tuple[Bools, Bools]:
        """Who is pre-approved, and who would be approved on applying."""
        shape = headroom.shape
        score = headroom + rng.normal(0, _SHARED, (shape[0], 1)) + rng.normal(0, _OWN, shape)
        qualifies = rng.random(shape) < self._income_passes(people)
        preapproved = qualifies & (score > _MARGIN) & (rng.random(shape) < _CHECKED)
        return preapproved, qualifies & (score > 0) & (rng.random(shape) < _VERIFIED)

    def approval(self, people: People, headroom: Floats, flags: Floats) -> Floats:
        """The chance of approval given the offer's own flag: 1, 0, or NaN if unknown."""
        spread = float(np.hypot(_SHARED, _OWN))
        return _given_flag(*_chances(headroom, spread, self._income_passes(people)), flags)

    def approval_given_all(self, people: People, headroom: Floats, flags: Floats) -> Floats:
        """The same given all of the visitor's flags, which hint at the score's shared part."""
        if np.isnan(flags).all():
            return self.approval(people, headroom, flags)
        passes = self._income_passes(people)
        total, log_total = np.zeros(headroom.shape), np.full((len(headroom), 1), -np.inf)
        for node in _GRID:
            accepted, flagged = _chances(headroom + _SHARED * node, _OWN, passes)
            likelihood = np.where(flags == 1, flagged, np.where(flags == 0, 1 - flagged, 1))
            log_weight = np.log(likelihood).sum(1, keepdims=True) - node**2 / 2
            # A running weighted mean, as the weights of many flags would underflow.
            log_total = np.logaddexp(log_total, log_weight)
            total += np.exp(log_weight - log_total) * (
                _given_flag(accepted, flagged, flags) - total
            )
        return total

    def _income_passes(self, people: People) -> Floats:
        return np.where(people.income[:, None] >= self._least_income, 1.0, _WAIVED)


def _chances(headroom: Floats, spread: float, passes: Floats) -> tuple[Floats, Floats]:
    """The chances of being accepted, and of being pre-approved."""
    flagged = _CHECKED * normal_cdf((headroom - _MARGIN) / spread)
    return passes * normal_cdf(headroom / spread), passes * flagged


def _given_flag(accepted: Floats, flagged: Floats, flags: Floats) -> Floats:
    unflagged = (accepted - flagged) / (1 - flagged)
    return _VERIFIED * np.where(flags == 1, 1, np.where(flags == 0, unflagged, accepted))
