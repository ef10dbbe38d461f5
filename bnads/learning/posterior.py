"""A stage's posterior in the columns of the networks: coefficients, and draws of their errors."""

from dataclasses import dataclass
from math import erf

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.learning.design import Space
from bnads.learning.elimination import Parameters
from bnads.learning.priors import RIDGES, WITHIN_BIN_SD
from bnads.learning.solver import Fit
from bnads.learning.stages import StageFit
from bnads.learning.terms.attributes import AttributeEffect, Described
from bnads.learning.terms.interactions import Interaction
from bnads.network.columns import INTERCEPT
from bnads.network.parameters import GENERAL


@dataclass(frozen=True)
class Joint:
    """An interaction, the coefficient of its joint part, and draws of that one's error."""

    interaction: Interaction
    coefficient: float
    errors: Floats

    @property
    def chance(self) -> float:
        """That there is such a rule, at this stage."""
        return self.interaction.chance * erf(self.z_score / 2**0.5) ** 4

    @property
    def z_score(self) -> float:
        """The coefficient's size in standard errors."""
        return abs(self.coefficient) / (float(self.errors.std()) + 1e-12)

    @property
    def jump(self) -> float:
        """The likeliest rule's jump in log-odds."""
        return self.coefficient * self.interaction.jump


class StagePosterior:
    """`own_errors` are [modelled ad, one of `own_columns`, draw]. Draws always come last."""

    def __init__(
        self, space: Space, stage: StageFit, described: Described, draws: int, seed: int
    ) -> None:
        fit, rng, width = stage.fit, np.random.default_rng(seed), space.columns.width
        hierarchy, errors = fit.hierarchy, fit.errors(draws, rng)
        _, (own, *thin) = hierarchy.coefficients(fit.mean)
        shared_errors, (own_errors, *thin_errors) = hierarchy.coefficients(errors)
        self.joints = [
            Joint(member, own[at := (member.ad, hierarchy.number[layer.column])], own_errors[at])
            for layer in stage.layers
            for member in layer.members
        ]
        plain = hierarchy.columns < width
        self.own_columns: Ints = hierarchy.columns[: hierarchy.own_width][plain[: own.shape[1]]]
        self.own_errors = own_errors[:, : len(self.own_columns)]
        self.shared_errors = np.zeros((width, draws))
        self.shared_errors[hierarchy.columns[plain]] = shared_errors[plain]
        self.coefficients = fit.coefficients(width)

        self._place_within_bins(space, draws)

        self.thin_intercepts = thin[0][:, INTERCEPT] if thin else np.zeros(0)
        self.attribute_effects, self.attribute_errors = _attributes(space, fit, described, errors)
        self._describe_new_ads(space, fit, described, rng)
        new = self.own_errors[GENERAL, INTERCEPT].std()
        self.thin_spreads = thin_errors[0][:, INTERCEPT].std(axis=1) / new if thin else np.zeros(0)

    def _place_within_bins(self, space: Space, draws: int) -> None:
        """A number is known only by its bin, so each draw takes it to lie somewhere in that bin.

        Its effect there follows the slope from bin to bin. Every stage draws the same places.
        """
        rng, own = np.random.default_rng(len(space.nodes)), np.zeros(space.columns.width, np.intp)
        own[self.own_columns] = np.arange(len(self.own_columns))
        for feature, part in zip(space.nodes, space.columns.features, strict=False):
            if feature.edges:
                bins = part.start + np.arange(len(feature.edges) + 1)
                places = WITHIN_BIN_SD * rng.standard_normal((len(bins), draws))
                places[[0, -1]] *= 2  # The outer bins are open.
                errors = np.gradient(self.coefficients[:, bins], axis=1)[:, :, None] * places
                self.shared_errors[bins] += errors[GENERAL]
                if own[part.start]:
                    self.own_errors[:, own[bins]] += errors - errors[GENERAL]

    def _describe_new_ads(
        self, space: Space, fit: Fit, described: Described, rng: np.random.Generator
    ) -> None:
        """Logged ads have covariates that a new ad lacks, such as the logging policy's favour.

        What those add is predicted from its attributes, and the rest is part of its error.
        """
        stop = space.columns.labels.stop
        count = space.modelled if space.modelled > 1 else space.ads
        added = np.zeros((count, stop))
        for effect in fit.evidence:
            if effect.loadings.ndim == 3 and not isinstance(effect, AttributeEffect):
                added += fit.spread(effect, added.shape)
        if count > 1:
            design = described.states[1:count] @ described.basis
            slopes, residuals = _ridge(design, added[1:], space.shares[:stop])
            self.attribute_effects += described.basis @ slopes
            inside = self.own_columns < stop
            like = rng.integers(count - 1, size=self.own_errors.shape[2])
            self.own_errors[GENERAL, inside] += residuals[like][:, self.own_columns[inside]].T


def _attributes(
    space: Space, fit: Fit, described: Described, errors: Parameters
) -> tuple[Floats, Floats]:
    """Each state's effects, [state, column], and the errors of its intercept, [state, draw]."""
    effects = np.zeros((len(described.basis), space.columns.labels.stop))
    drawn = np.zeros((len(described.basis), errors.shared.shape[1]))
    for effect in fit.evidence:
        if isinstance(effect, AttributeEffect):
            effects[:, effect.columns] += effect.by_state @ fit.of(effect)[0]
            if effect.columns[0] == INTERCEPT:
                drawn += effect.by_state[:, 0] @ fit.hierarchy.of(effect, errors)[0]
    return effects, drawn


def _ridge(design: Floats, targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Slopes and leave-one-out residuals, under the penalty that makes those smallest."""
    left, sizes, right = np.linalg.svd(design, full_matrices=False)
    along = left.T @ targets

    def residuals(penalty: float) -> Floats:
        kept = sizes**2 / (sizes**2 + penalty)
        return (targets - left * kept @ along) / (1 - left**2 @ kept)[:, None]

    best = min(RIDGES, key=lambda penalty: (residuals(penalty) ** 2 @ weights).sum())
    return right.T * (sizes / (sizes**2 + best)) @ along, residuals(best)
