"""The pooled model of one stage: Newton steps, one term at a time, over count cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bnads.core.arrays import Floats
from bnads.core.placements import Placement
from bnads.learning.cutoffs import find_rules
from bnads.learning.effects import FeatureEffects
from bnads.learning.levels import MAX_STEP, Levels
from bnads.learning.likelihood import LEVEL_BLOCK, Likelihood
from bnads.learning.population import Population
from bnads.learning.positions import Positions
from bnads.learning.priors import StagePrior
from bnads.learning.rules import Rule
from bnads.network.parameters import LEVEL

_SETTLED = 0.05  # a sweep's change, in squared standard errors an ad
_MOST_LEAPS = 12
_STRONG = 25.0  # a rule's joint part, in squared standard errors
_MOST_SEARCHES = 3


@dataclass(frozen=True)
class StageFit:
    """A stage's posterior. Arrays are [row, term], as in `network.parameters.Effects`."""

    mean: Floats
    own_variance: Floats
    shared_variance: Floats
    pull: Floats
    rules: list[Rule]
    trials: Floats  # [row]
    noise: float  # the variance with which the log gives the stage's overall log-odds


class Stage:
    """A stage while it is being fitted."""

    def __init__(
        self, likelihood: Likelihood, population: Population, prior: StagePrior, tastes: int = 0
    ) -> None:
        self.likelihood, self._prior = likelihood, prior
        self.rate = (likelihood.yes.sum() + 0.5) / (likelihood.trials.sum() + 2)
        self.levels = Levels(likelihood, prior, population.groups)
        self.effects = FeatureEffects(likelihood, self.levels, population, prior, tastes)
        self.rules: list[Rule] = []
        self._population = population
        self._positions: Positions | None = None
        self._change = np.zeros(0)  # that the last sweep made
        self._strong_rules = False

    def add_positions(self, placements: Sequence[Placement]) -> Positions:
        """Fit an effect of placement too, which is the block after the features'."""
        self._positions = Positions(self.likelihood, self.levels, placements, self._prior.placement)
        return self._positions

    def sweep(self) -> None:
        """One Newton step for each term."""
        before = self._terms()
        if self._positions:
            self._positions.update()
        self.levels.update()
        self.effects.update()
        self._change = self._terms() - before

    def add_rules(self) -> list[Rule]:
        """Give each ad one more rule, as far as there is evidence for one."""
        found = find_rules(self.likelihood, self.effects)
        information = self.likelihood.slopes(LEVEL_BLOCK)[1][:, 0]
        joint = (rule.separated(self._population)[1] for rule in found)
        self._strong_rules = any(
            rule.power(self._population) * information[rule.row] > _STRONG for rule in joint
        )
        self.rules += found
        return found

    def settle(self) -> None:
        """Go on until the terms stop moving, by more than the log could tell.

        Where placement and features nearly determine each other, each sweep covers the same small
        share of the way that is left. Two sweeps show that share, and the rest is taken at once.
        """
        searches = 0
        for _ in range(_MOST_LEAPS):
            weight = self._weights()
            if self._strong_rules and searches < _MOST_SEARCHES:
                self.add_rules()  # A strong rule is underrated at first, and may hide another.
                searches += 1
                self.sweep()
            elif np.vdot(weight, self._change**2) < _SETTLED * np.count_nonzero(weight.any(axis=1)):
                return
            self.sweep()
            first = self._change
            self.sweep()
            square, product, next_square = (
                np.vdot(weight * a, b) + 1e-300
                for a, b in ((first, first), (first, self._change), (self._change, self._change))
            )
            if product > 0.9 * np.sqrt(square * next_square):
                rate = min(product / square, 0.99)
                longest = MAX_STEP / (np.abs(self._change[weight > 0]).max(initial=0) + 1e-12)
                self._leap(self._change * min(rate / (1 - rate), longest))
                self.sweep()

    def _terms(self) -> Floats:
        """The level, the features' terms, and then any placements', [row, term]."""
        placed = [self._positions.effect] if self._positions else []
        return np.hstack([self.levels.mean[:, None], self.effects.mean[:, 1:], *placed])

    def _weights(self) -> Floats:
        """The curvature of each of `_terms`. The level only follows the others, so it gets none."""
        blocks = range(len(self.likelihood.sizes) - 1)
        curvatures = (self.likelihood.slopes(block)[1] for block in blocks)
        return np.hstack([np.zeros((self.likelihood.rows, 1)), *curvatures])

    def _leap(self, change: Floats) -> None:
        effects, placed = np.hsplit(change, [self.effects.mean.shape[1]])
        self.levels.move(effects[:, LEVEL])
        self.effects.move(effects)
        if self._positions:
            self._positions.move(placed)

    def finish(self, guided_rules: Sequence[Rule] = (), doubt: Floats | float = 0.0) -> StageFit:
        """The posterior as it now stands. `doubt` adds to the variance of the effects."""
        levels, effects = self.levels, self.effects
        for _ in range(2):
            levels.update()
        mean, (own, shared) = effects.mean.copy(), effects.variances()
        own += doubt * effects.allowed
        mean[:, LEVEL] = levels.mean
        own[:, LEVEL], shared[:, LEVEL] = levels.variances(effects.guided_variance[:, LEVEL])
        rules, trials = [*self.rules, *guided_rules], self.likelihood.trials
        noise = 1 / ((trials.sum() + 2) * self.rate * (1 - self.rate))
        return StageFit(mean, own, shared, effects.pull, rules, trials, noise)
