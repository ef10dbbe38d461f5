"""Slopes on the logging policy's covariates.

A policy knows what an ad earns, and not at which stage. So a slope is one on the log of revenue,
shared out over the stages that an ad is paid through, and each stage starts from the slopes of the
one before. An ad may split its share unevenly: what one stage has too much of, the later ones lack.
"""

import numpy as np

from bnads.core.arrays import Ints
from bnads.learning import priors
from bnads.learning.covariates import Covariates
from bnads.learning.design import Effect, Rows, Space, Term
from bnads.learning.scales import Fixed, Learned
from bnads.learning.solver import Fit
from bnads.learning.terms import intercepts


class CovariateSlopes:
    """The term of each stage in turn. `depths` counts the stages that each ad is paid through."""

    def __init__(self, space: Space, covariates: Covariates, depths: Ints) -> None:
        self._space, self._covariates, self._depths = space, covariates, depths
        patterns = covariates.patterns.shape[2]
        whole = np.arange(1 + patterns + len(covariates.layers)) < 2  # favour, and all its beliefs
        self._mean = priors.COVARIATE_MEAN * whole
        self._sd = np.full(len(whole), priors.COVARIATE_SD)
        self._sd[2 : 1 + patterns] = priors.COVARIATE_PART_SD
        self._excess = np.zeros((space.modelled, space.columns.labels.stop))  # in log revenue

    def term(self, stage: int, rows: Rows, labels: Ints) -> Term:
        """Favour, the other covariates, the earlier stages' excess, and each ad's own slopes.

        Only `labels` may differ by ad.
        """
        space, covariates, modelled = self._space, self._covariates, self._space.modelled
        layers = [layer.within(space, labels) for layer in covariates.layers]
        count, width = covariates.patterns.shape[2], len(labels)
        patterns = np.zeros((modelled, width + len(layers), count + len(layers)))
        patterns[:, :width, :count] = covariates.patterns[:, labels]
        for index, layer in enumerate(layers):
            where = np.append(np.arange(width), width + index)
            patterns[:, where, count + index] = layer.loadings(space, labels)
        scores = np.pad(covariates.scores, ((0, 0), (0, len(layers))), constant_values=1)
        columns = np.append(labels, [layer.column for layer in layers]).astype(np.intp)

        share = ((stage < self._depths) / np.maximum(self._depths, 1) / _worth(rows))[:, None, None]
        left = np.maximum(self._depths[:modelled] - stage, 1)[:, None, None]
        spread = np.sqrt(priors.FREE_COVARIATE_SHARE + 1 - 1 / left)
        own = Learned(priors.OWN_COVARIATE_SD, priors.COVARIATE_WORTH, np.arange(patterns.shape[2]))
        favour, shared = covariates.favour[:, None, None], patterns * scores[:, None]
        excess = self._excess[:, labels, None] / (left * _worth(rows))
        mean, sd = np.array([self._mean, self._sd], np.float64)
        effects = [
            Effect(intercepts.COLUMN, favour * share, Fixed(sd[:1]), mean=mean[:1]),
            Effect(columns, shared * share[:modelled], Fixed(sd[1:]), mean=mean[1:]),
            Effect(labels, excess, Fixed(priors.EXCESS_SD), mean=priors.EXCESS_MEAN),
            Effect(columns, patterns * spread, own, own=True),
        ]
        return Term([layer.entry(rows) for layer in layers], effects)

    def learn(self, term: Term, fit: Fit) -> None:
        """Take in what a stage's fit found, for the next stage."""
        variances, places = fit.normal.variances(), (slice(0, 1), slice(1, None))
        for effect, place in zip(term.effects[:2], places, strict=True):
            if effect in fit.evidence:
                variance = fit.hierarchy.of(effect, variances)[0]
                self._mean[place] = fit.of(effect)[0]
                self._sd[place] = np.sqrt(variance + priors.COVARIATE_DRIFT_SD**2)
        for effect in term.effects[2:]:
            self._excess += _worth(fit.likelihood.rows) * fit.spread(effect, self._excess.shape)


def _worth(rows: Rows) -> float:
    """A unit of log-odds is worth less to the log of revenue where the rate is already high."""
    return max(1 - (rows.yes.sum() + 0.5) / (rows.trials.sum() + 2), 0.3)
