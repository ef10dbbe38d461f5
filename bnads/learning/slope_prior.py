"""The prior of each row's slopes on the guides, across the stages of the funnel.

A ranker knows what an ad earns, not at which stage. So a guide has one coefficient for revenue,
shared out over the stages that the ad is paid through, beside a small one for each stage. A row's
slopes scatter around those in two ways: freely, and by a *split* that sums to zero over its paid
stages. By the split, what clicks do not explain of the ranker's belief, later stages must.
"""

import numpy as np

from bnads.core.arrays import Bools, Floats

# Prior standard deviations, in log-odds per unit of a guide.
_REVENUE_SD, _STAGE_SD = 0.4, 0.08  # of the coefficients
_FREE_SD, _SPLIT_SD = 0.07, 0.25  # of the scatter, before the log says
_BORROWED_SD = 0.5  # of both, for a taste that was found at the first stage
_PRIOR_ADS = 0.4  # ads that the expected scatter is worth


class SlopePrior:
    """Slopes are [row, stage, k]: `guides`, then `tastes` borrowed, then `tastes` of unit prior."""

    def __init__(self, paid: Bools, rates: Floats, guides: int, tastes: int) -> None:
        rows, stages = paid.shape
        self._tastes = tastes
        # A unit of log-odds is worth less to the log of revenue where the rate is already high.
        worth = np.maximum(1 - rates, 0.3)
        share = paid / np.maximum(paid.sum(axis=1, keepdims=True), 1)
        free = np.broadcast_to(np.eye(stages), (rows, stages, stages))
        split = free - paid[:, :, None] * share[:, None, :]
        self._shapes = np.stack([free, split]) / np.outer(worth, worth)  # [part, row, stage, stage]
        self._loads = np.concatenate([(share / worth)[:, :, None], free], axis=2)

        kinds = [guides, tastes]
        scatter = np.array([[_FREE_SD, _BORROWED_SD], [_SPLIT_SD, 1e-6]])
        self._usual = self._scatter = np.repeat(scatter**2, kinds, axis=1)  # [part, k]
        sd = np.array([[_REVENUE_SD, *[_STAGE_SD] * stages], [1e-6, *[_BORROWED_SD] * stages]])
        self._coefficient_precision = np.diag(np.repeat(sd**-2, kinds, axis=0).ravel())

    def posterior(
        self, gradient: Floats, curvature: Floats, scores: Floats
    ) -> tuple[Floats, Floats]:
        """The slopes' means and variances. The prior's scatter is learned along the way.

        `gradient` is at zero, `curvature` is [row, stage, k, k] and `scores` is [row, k].
        """
        rows, stages, width = shape = gradient.shape
        size = stages * width
        curvature = np.einsum("rsgh,st->rsgth", curvature, np.eye(stages)).reshape(rows, size, size)
        own = scores[:, None, :] * np.eye(width, scores.shape[1])
        design = np.einsum("rsc,rgk->rsgkc", self._loads, own).reshape(rows, size, -1)
        prior = self._covariance()

        carry = np.linalg.inv(np.eye(size) + curvature @ prior)
        precision, slope = carry @ curvature, times(carry, gradient.reshape(rows, size))
        weighted = precision @ design
        information = np.tensordot(design, weighted, axes=((0, 1), (0, 1)))
        covariance = np.linalg.inv(information + self._coefficient_precision)
        coefficients = covariance @ np.tensordot(slope, design, axes=2)
        slope -= weighted @ coefficients
        self._learn_scatter(slope.reshape(shape), precision.reshape(*shape, stages, width))

        mean = design @ coefficients + times(prior, slope)
        inherited = design - prior @ weighted
        variance = np.einsum("rij,rji->ri", prior, carry)
        variance += np.einsum("rij,rij->ri", inherited @ covariance, inherited)
        return mean.reshape(shape), np.maximum(variance, 1e-12).reshape(shape)

    def _covariance(self) -> Floats:
        """[row, stage and k, stage and k]."""
        _, rows, stages, _ = self._shapes.shape
        unit = np.broadcast_to(np.eye(stages), (rows, self._tastes, stages, stages))
        each = np.concatenate(
            [np.einsum("prst,pg->rgst", self._shapes, self._scatter), unit], axis=1
        )
        width = each.shape[1]
        return np.einsum("rgst,gh->rsgth", each, np.eye(width)).reshape(rows, stages * width, -1)

    def _learn_scatter(self, slope: Floats, precision: Floats) -> None:
        count = self._scatter.shape[1]
        slope, within = slope[..., :count], np.einsum("rsgtg->rstg", precision)[..., :count]
        squares = np.einsum("prst,rsg,rtg->pg", self._shapes, slope, slope) * self._scatter**2
        seen = np.einsum("prst,rstg->pg", self._shapes, within) * self._scatter
        self._scatter = (squares + _PRIOR_ADS * self._usual) / (seen + _PRIOR_ADS)


def times(matrices: Floats, vectors: Floats) -> Floats:
    """Each matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]
