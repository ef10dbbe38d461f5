"""The prior of each row's slopes on the guides, across the stages of the funnel.

A ranker knows what an ad earns, not at which stage. So a guide has one coefficient for revenue,
shared out over the stages that the ad is paid through, beside a small one for each stage. A row's
slopes scatter around those in two ways: freely, and by a *split* that sums to zero over its paid
stages. By the split, what clicks do not explain of the ranker's belief, later stages must.
"""

from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints

# Prior standard deviations, in log-odds per unit of a guide.
_REVENUE_SD, _STAGE_SD = 0.4, 0.08  # of the coefficients
_FREE_SD, _SPLIT_SD = 0.07, 0.25  # of the scatter, before the log says
_BORROWED_SD = 0.5  # of both, for a taste that was found at the first stage
_PRIOR_ADS = 0.4  # ads that the expected scatter is worth
_BATCH = 512  # rows solved at a time


class _Batch(NamedTuple):
    """Some rows, with stage and k as one axis. The slopes are those of the rows' prior mean."""

    gradient: Floats
    precision: Floats
    carry: Floats  # how far the posterior follows the prior mean
    prior: Floats  # the covariance
    design: Floats  # from coefficients to the prior mean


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
        """The slopes' means and variances. The prior is learned along the way.

        `gradient` is at zero, `curvature` is [row, stage, k, k] and `scores` is [row, k].
        """
        by_data = np.argsort(-np.einsum("rskk->r", curvature), kind="stable")
        mean, variance = np.empty((2, *gradient.shape))
        for start in range(0, len(by_data), _BATCH):
            rows = by_data[start : start + _BATCH]
            batch = self._batch(rows, gradient[rows], curvature[rows], scores[rows])
            if start == 0:  # The rows with most data are enough to learn the prior from.
                coefficients, covariance = self._learn(rows, batch)
            expected = batch.design @ coefficients
            moved = times(batch.prior, batch.gradient - times(batch.precision, expected))
            own = np.einsum("rij,rji->ri", batch.prior, batch.carry)
            inherited = np.einsum("rij,rij->ri", batch.design @ covariance, batch.design)
            own += np.einsum("rii->ri", batch.carry) ** 2 * inherited
            mean[rows], variance[rows] = np.reshape(
                [expected + moved, own], (2, -1, *mean.shape[1:])
            )
        return mean, np.maximum(variance, 1e-12)

    def _batch(self, rows: Ints, gradient: Floats, curvature: Floats, scores: Floats) -> _Batch:
        _, stages, width = gradient.shape
        size, ks, ss = stages * width, np.arange(width), np.arange(stages)
        whole, prior = np.zeros((2, len(rows), stages, width, stages, width))
        whole[:, ss, :, ss] = curvature.swapaxes(0, 1)
        count = self._scatter.shape[1]
        scatter = np.einsum("prst,pk->krst", self._shapes[:, rows], self._scatter)
        prior[:, :, ks[:count], :, ks[:count]] = scatter
        prior[:, :, ks[count:], :, ks[count:]] = np.eye(stages)
        design = np.zeros((len(rows), stages, width, count, 1 + stages))
        design[:, :, ks[:count], ks[:count]] = scores[:, None, :, None] * self._loads[rows, :, None]

        whole, prior = whole.reshape(-1, size, size), prior.reshape(-1, size, size)
        carry: np.ndarray = np.linalg.inv(np.eye(size) + whole @ prior)
        slope = times(carry, gradient.reshape(-1, size))
        return _Batch(slope, carry @ whole, carry, prior, design.reshape(len(rows), size, -1))

    def _learn(self, rows: Ints, batch: _Batch) -> tuple[Floats, Floats]:
        """Update the scatter, and return the coefficients' mean and covariance."""
        weighted = batch.precision @ batch.design
        information = np.tensordot(batch.design, weighted, axes=((0, 1), (0, 1)))
        covariance: np.ndarray = np.linalg.inv(information + self._coefficient_precision)
        coefficients = covariance @ np.tensordot(batch.gradient, batch.design, axes=2)

        shapes, count = self._shapes[:, rows], self._scatter.shape[1]
        shape = (len(rows), shapes.shape[2], count + self._tastes)
        slope = (batch.gradient - weighted @ coefficients).reshape(shape)[..., :count]
        within = np.einsum("rsktk->rstk", batch.precision.reshape(*shape, *shape[1:]))[..., :count]
        squares = np.einsum("prst,rsk,rtk->pk", shapes, slope, slope) * self._scatter**2
        seen = np.einsum("prst,rstk->pk", shapes, within) * self._scatter
        self._scatter = (squares + _PRIOR_ADS * self._usual) / (seen + _PRIOR_ADS)
        return coefficients, covariance


def times(matrices: Floats, vectors: Floats) -> Floats:
    """Each matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]
