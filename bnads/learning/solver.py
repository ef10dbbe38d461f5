"""Fitting a list of terms: Newton's method on one objective, the log-posterior.

Each pass over the rows yields a gradient and a Hessian. Between passes all parameters move at once
and the prior variances are learned, so no order of columns or of ads can matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bnads.core.arrays import Floats
from bnads.learning.design import Effect, Rows, Space, Term
from bnads.learning.elimination import Normal, Parameters, Quadratic
from bnads.learning.hierarchy import Hierarchy
from bnads.learning.likelihood import Likelihood, Moments
from bnads.learning.scales import log_bayes_factor

CONVERGED = 0.02  # a step's size, in squared standard errors for each modelled ad
_MOST_PASSES, _MOST_HALVINGS = 60, 30
_SOLVES = 2  # between passes, each of which updates the prior variances
_STRIDE = 0.7  # of each update. Whole ones see-saw where two effects could explain one thing.
_LONGEST_STEP = 4.0  # in any row's log-odds


@dataclass(frozen=True)
class Fit:
    """The Laplace posterior of some terms."""

    hierarchy: Hierarchy
    likelihood: Likelihood
    mean: Parameters
    prior_variances: Parameters
    evidence: dict[Effect, tuple[Floats, Floats]]  # the score and information that set those
    quadratic: Quadratic
    normal: Normal
    moments: Moments
    residual: Floats  # [row]
    weight: Floats  # [row]

    def of(self, effect: Effect) -> Floats:
        """An effect's parameters, [ad or 1, parameter]."""
        return self.hierarchy.of(effect, self.mean)

    def part(self, effect: Effect) -> Floats:
        """What an effect adds to its columns' coefficients, [ad or 1, column]."""
        return (effect.loadings @ self.of(effect)[:, :, None])[:, :, 0]

    def spread(self, effect: Effect, shape: tuple[int, ...]) -> Floats:
        """The same for the first so many ads and columns of all, with zeros where it adds none."""
        spread, inside = np.zeros(shape), effect.columns < shape[1]
        if effect in self.evidence:
            part = self.part(effect)[: shape[0], inside]
            spread[: len(part), effect.columns[inside]] = part
        return spread

    def coefficients(self, width: int) -> Floats:
        """Each modelled ad's, in the first so many columns."""
        hierarchy, (shared, (own, *_)) = self.hierarchy, self.hierarchy.coefficients(self.mean)
        coefficients = np.zeros((len(own), max(width, len(hierarchy.number))))
        coefficients[:, hierarchy.columns] = shared
        coefficients[:, hierarchy.columns[: hierarchy.own_width]] += own
        return coefficients[:, :width]

    def errors(self, count: int, rng: np.random.Generator) -> Parameters:
        """Draws of the parameters' error, on a new last axis."""
        spreads = self.hierarchy.gather(
            {e: e.scale.spreads(*of) for e, of in self.evidence.items()}
        )
        return Normal(self.quadratic, self.mean, spreads).errors(count, rng)

    def support(self, effect: Effect) -> float:
        """The log Bayes factor of an effect against none."""
        variances = self.hierarchy.of(effect, self.prior_variances)
        return float(log_bayes_factor(*self.evidence[effect], variances).sum())


def fit_terms(
    space: Space,
    rows: Rows,
    terms: Sequence[Term],
    start: Fit | None = None,
    *,
    tolerance: float = CONVERGED,
    offset: Floats | float = 0.0,
) -> Fit:
    """The posterior of the terms. Effects that `start` has too begin where it left them."""
    hierarchy = Hierarchy(space, [effect for term in terms for effect in term.effects])
    entries = [entry for term in terms for entry in term.entries]
    likelihood = Likelihood(rows, entries, hierarchy.number, hierarchy.widths)
    centre, mean, variances = _starting_point(space, hierarchy, start)

    def log_odds_at(parameters: Parameters) -> Floats:
        shared, own = hierarchy.coefficients(parameters)
        return likelihood.log_odds(shared, np.concatenate([part.ravel() for part in own])) + offset

    def log_prior(flat: Floats) -> float:
        return -((flat - centre) ** 2 / variances.flat()).sum() / 2

    log_odds = log_odds_at(mean)
    height, residual, weight = likelihood.at(log_odds)
    for _ in range(_MOST_PASSES):
        moments, here = likelihood.moments(residual, weight), mean.flat()
        quadratic = hierarchy.quadratic(moments)
        for _ in range(_SOLVES):
            normal, used = Normal(quadratic, mean.like(centre - here), variances), variances
            evidence = _evidence(hierarchy, here + normal.step.flat() - centre, normal, used)
            wanted = hierarchy.gather({e: e.scale.variances(*of) for e, of in evidence.items()})
            variances = used.like(used.flat() * (wanted.flat() / used.flat()) ** _STRIDE)
        variances, learned, step = used, variances, normal.step.flat()
        change = log_odds_at(mean.like(here + step)) - log_odds
        size, before = weight @ change**2, height + log_prior(here)
        length = min(1.0, _LONGEST_STEP / np.abs(change).max(initial=1e-9))
        for _ in range(_MOST_HALVINGS):
            height, residual, weight = likelihood.at(log_odds + length * change)
            if height + log_prior(here + length * step) >= before - 1e-12 * abs(before):
                break
            length /= 2
        mean, log_odds = mean.like(here + length * step), log_odds + length * change
        variances = learned
        if size < tolerance * space.modelled:
            break
    return Fit(
        hierarchy,
        likelihood,
        mean,
        variances,
        evidence,
        quadratic,
        normal,
        moments,
        residual,
        weight,
    )


def _starting_point(
    space: Space, hierarchy: Hierarchy, start: Fit | None
) -> tuple[Floats, Parameters, Parameters]:
    """The prior's mean, flat; where to start; and the prior's first variances."""
    centres, means, variances = {}, {}, {}
    for effect in hierarchy.effects:
        nothing = np.zeros((space.ads if effect.own else 1, effect.loadings.shape[-1]))
        means[effect] = centres[effect] = nothing + effect.mean
        if start and effect in start.evidence:
            means[effect] = start.of(effect)
            variances[effect] = start.hierarchy.of(effect, start.prior_variances)
        else:
            variances[effect] = nothing + effect.scale.variances(nothing[:1], nothing[:1])
    return hierarchy.gather(centres).flat(), hierarchy.gather(means), hierarchy.gather(variances)


def _evidence(
    hierarchy: Hierarchy, departure: Floats, normal: Normal, prior: Parameters
) -> dict[Effect, tuple[Floats, Floats]]:
    """Each parameter's score and information: its posterior, with its own prior divided out."""
    precision = 1 / normal.variances().flat()
    score = prior.like(departure * precision)
    information = prior.like(np.maximum(precision - 1 / prior.flat(), 0))
    return {e: (hierarchy.of(e, score), hierarchy.of(e, information)) for e in hierarchy.effects}
