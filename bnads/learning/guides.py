"""Patterns that an ad's effects may follow, each with a slope learned at every stage together.

A guide is a guess at the shape of an ad's effects: what the old ranker believed of the ad, or a
taste that divides the audience. One slope needs far fewer events than a free effect for every
label, and a guide that says nothing gets a slope of zero.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import erf
from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Bools, Floats
from bnads.learning.rules import Rule, stacked
from bnads.learning.slope_prior import SlopePrior, times
from bnads.learning.stage import Stage


class Guide(NamedTuple):
    """Row i is expected to follow `pattern` and its `rules`, by score[i] times a learned slope."""

    pattern: Floats  # [row, term] or [term], centred on the audience
    score: Floats  # [row]
    rules: Sequence[Rule] = ()  # with only their joint part


class Guides:
    """Slopes are [row, stage, k], where k runs over three kinds of pattern.

    Those are the given guides, the first stage's tastes (which has most data to find them), and
    the stage's own tastes, whose slopes are each row's appeal.
    """

    def __init__(self, stages: Sequence[Stage], paid: Bools, guides: Sequence[Guide]) -> None:
        self._stages, self._guides = stages, guides
        tastes = len(stages[0].effects.tastes)
        rates = np.array([stage.rate for stage in stages])
        self._prior = SlopePrior(paid, rates, len(guides), tastes)
        self._count = len(guides) + tastes  # of slopes that are not appeal
        self._slopes = np.zeros((len(paid), len(stages), self._count + tastes))
        self._variance = np.zeros_like(self._slopes)
        self._rules = [
            [
                (k, rule)
                for k, guide in enumerate(guides)
                for rule in guide.rules
                if all(feature in stage.effects.free for feature in rule.pair)
            ]
            for stage in stages
        ]
        self._stacks = [
            (np.array([k for k, _ in rules], np.intp), *stacked([rule for _, rule in rules]))
            for rules in self._rules
        ]

    def update(self) -> None:
        """One Newton step for all slopes."""
        rows, stages, width = self._slopes.shape
        if width == 0:
            return
        patterns = [self._patterns(stage) for stage in self._stages]
        gradient, curvature = (
            np.zeros((rows, stages, width)),
            np.zeros((rows, stages, width, width)),
        )
        for index, stage in enumerate(self._stages):
            self._slopes[:, index, self._count :] = stage.effects.appeal
            gradient[:, index], curvature[:, index] = self._slopes_along(index, patterns[index])
        before = self._slopes
        scores = np.column_stack([*(g.score for g in self._guides), self._stages[0].effects.appeal])
        at_zero = gradient + times(curvature, before)
        self._slopes, self._variance = self._prior.posterior(at_zero, curvature, scores)
        for index, pattern in enumerate(patterns):
            self._apply(index, pattern, self._slopes[:, index] - before[:, index])

    def rules(self, stage: int) -> list[Rule]:
        """The guides' rules at the size that this stage gives them."""
        rules = []
        for k, rule in self._rules[stage]:
            slope, sd = self._slopes[rule.row, stage, k], self._variance[rule.row, stage, k] ** 0.5
            sure = rule.chance * erf(abs(slope) / sd / 2**0.5) ** 4
            rules.append(replace(rule.times(slope), sd=rule.table * sd, chance=sure))
        return rules

    def _patterns(self, stage: Stage) -> Floats:
        """[row, term, k], and zero where an edge is forbidden."""
        first, effects = self._stages[0].effects, stage.effects
        borrowed = first.tastes * (effects is not first)
        parts = [*(guide.pattern for guide in self._guides), *borrowed, *effects.tastes]
        whole = [np.broadcast_to(part, effects.mean.shape) for part in parts]
        return np.stack(whole, axis=2) * effects.allowed[:, None]

    def _slopes_along(self, index: int, patterns: Floats) -> tuple[Floats, Floats]:
        stage, (k, where, tables) = self._stages[index], self._stacks[index]
        gradient, curvature = stage.effects.slopes_along(patterns)
        slope, weight = stage.likelihood.pair_slopes(where, tables.shape[1:])
        mean = (weight * tables).sum(axis=(1, 2)) / (weight.sum(axis=(1, 2)) + 1e-9)
        centred = tables - mean[:, None, None]
        np.add.at(gradient, (where[:, 0], k), (slope * centred).sum(axis=(1, 2)))
        # Twice the curvature keeps the step safe where a row's tables overlap each other.
        np.add.at(curvature, (where[:, 0], k, k), 2 * (weight * centred**2).sum(axis=(1, 2)))
        return gradient, curvature

    def _apply(self, index: int, patterns: Floats, change: Floats) -> None:
        stage, (k, where, tables) = self._stages[index], self._stacks[index]
        stage.likelihood.shift_pairs(where, tables * change[where[:, 0], k, None, None])
        effects, given = stage.effects, patterns[:, :, : self._count]
        effects.follow(times(patterns, change))
        slopes, effects.appeal = np.hsplit(self._slopes[:, index], [self._count])
        variance, effects.appeal_variance = np.hsplit(self._variance[:, index], [self._count])
        effects.guided, effects.guided_variance = times(given, slopes), times(given**2, variance)
