"""The pooled model of one stage: Newton steps, one term at a time, over count cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.placements import Placement
from bnads.learning.cutoffs import Cutoffs, Rule
from bnads.learning.effects import FeatureEffects
from bnads.learning.guides import Guide, Guides
from bnads.learning.levels import Levels
from bnads.learning.likelihood import Likelihood
from bnads.learning.positions import Positions
from bnads.learning.priors import StagePrior
from bnads.network.parameters import LEVEL, term_slices

T = dict(sweeps=14, rules=(3, 6, 9), tastes=2, taste_at=2, groups=1)


@dataclass(frozen=True)
class Population:
    """What all stages share: the audience, and each row's advertiser and category."""

    sizes: tuple[int, ...]
    shares: Floats  # [term]: each label's share of the audience
    groups: tuple[Ints, ...]  # each [row]; -1 for none

    def centred(self, effects: Floats) -> Floats:
        """`effects`, [.., term], with each feature's average over the audience taken out."""
        centred = effects.copy()
        centred[..., LEVEL] = 0
        for block in term_slices(self.sizes):
            centred[..., block] -= (effects[..., block] @ self.shares[block])[..., None]
        return centred


@dataclass(frozen=True)
class StageFit:
    """A stage's posterior. Arrays are [row, term], as in `network.parameters.Effects`."""

    mean: Floats
    own_variance: Floats
    shared_variance: Floats
    pull: Floats
    rules: list[Rule]
    positions: Positions | None
    position_pull: Floats
    debug: object = None


def fit_stage(
    likelihood: Likelihood,
    population: Population,
    prior: StagePrior,
    *,
    placements: Sequence[Placement] | None = None,
    guides: Sequence[Guide] = (),
    traits: Floats | None = None,
    brief: bool = False,
) -> StageFit:
    """Fit one stage. With `placements`, they are the likelihood's last block."""
    levels = Levels(likelihood, prior, population.groups)
    effects = FeatureEffects(
        likelihood,
        levels,
        population.sizes,
        prior,
        population.groups if T["groups"] and not brief else (),
    )
    if traits is not None:
        effects.add_traits(traits)
    guided = Guides(likelihood, levels, effects, population.sizes, guides)
    cutoffs = Cutoffs(likelihood, effects, population.shares)
    positions = None
    if placements is not None:
        positions = Positions(likelihood, levels, placements, prior.placement)
    for sweep in range(T.get("brief", 6) if brief else T["sweeps"]):
        if positions:
            positions.update()
        levels.update()
        if sweep == T["taste_at"] and T["tastes"] and not brief:
            tastes = _leading_traits(effects, T["tastes"])
            effects.add_traits(tastes)
            guided.tastes = tastes.shape[1]
        if sweep in T["rules"] and not brief:
            cutoffs.update()
        effects.update()
        guided.update()
    for _ in range(3):
        levels.update()

    mean, own = effects.mean.copy(), effects.own_variance.copy()
    own += effects.carry**2 * (effects.inherited_variance() + guided.inherited_variance())
    shared = effects.carry**2 * effects.shared_variance
    mean[:, LEVEL], own[:, LEVEL] = levels.mean, levels.own_variance
    shared[:, LEVEL] = levels.shared_variance
    held = likelihood.slopes(None)[1] + levels.holding().precision[:, None]
    pulls = [likelihood.slopes(block)[1] / held for block in range(len(likelihood.sizes))]
    pull = np.hstack([np.zeros_like(held), *pulls[: len(population.sizes)]])
    return StageFit(
        mean,
        own,
        shared,
        pull,
        cutoffs.rules,
        positions,
        pulls[-1] if positions else pull[:, :0],
        (guided, cutoffs, effects, levels),
    )


def _leading_traits(effects: FeatureEffects, count: int) -> Floats:
    """A first guess at each row's tastes: the leading pattern of what its prior mean misses."""
    missed = effects.gradient / np.sqrt(effects.precision + 1e-9)
    informed = (effects.precision.sum(axis=1) > 0).sum()
    count = min(count, informed // 4, missed.shape[1] // 4)
    _, axes = np.linalg.eigh(missed.T @ missed)
    scores = missed @ axes[:, ::-1][:, :count]
    return scores / np.sqrt((scores**2).sum(axis=0) / max(informed, 1) + 1e-9)
