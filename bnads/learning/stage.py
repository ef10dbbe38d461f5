"""The pooled model of one stage: Newton steps, one term at a time, over count cells."""

from collections.abc import Sequence
from dataclasses import dataclass

from bnads.core.arrays import Floats
from bnads.core.placements import Placement
from bnads.learning.cutoffs import find_rules
from bnads.learning.effects import FeatureEffects
from bnads.learning.levels import Levels
from bnads.learning.likelihood import Likelihood
from bnads.learning.population import Population
from bnads.learning.positions import Positions
from bnads.learning.priors import StagePrior
from bnads.learning.rules import Rule
from bnads.network.parameters import LEVEL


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
        self._positions: Positions | None = None

    def add_positions(self, placements: Sequence[Placement]) -> Positions:
        """Fit an effect of placement too, which is the block after the features'."""
        self._positions = Positions(self.likelihood, self.levels, placements, self._prior.placement)
        return self._positions

    def sweep(self) -> None:
        """One Newton step for each term."""
        if self._positions:
            self._positions.update()
        self.levels.update()
        self.effects.update()

    def add_rules(self) -> list[Rule]:
        """Give each ad one more rule, as far as there is evidence for one."""
        found = find_rules(self.likelihood, self.effects)
        self.rules += found
        return found

    def finish(self, guided_rules: Sequence[Rule] = ()) -> StageFit:
        """The posterior as it now stands."""
        levels, effects = self.levels, self.effects
        for _ in range(2):
            levels.update()
        mean, (own, shared) = effects.mean.copy(), effects.variances()
        mean[:, LEVEL] = levels.mean
        own[:, LEVEL], shared[:, LEVEL] = levels.variances(effects.guided_variance[:, LEVEL])
        rules, trials = [*self.rules, *guided_rules], self.likelihood.trials
        noise = 1 / ((trials.sum() + 2) * self.rate * (1 - self.rate))
        return StageFit(mean, own, shared, effects.pull, rules, trials, noise)
