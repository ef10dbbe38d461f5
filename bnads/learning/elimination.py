"""The normal posterior of shared and own parameters, by eliminating each ad's block."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from bnads.core.arrays import Floats

_DAMPING = 1e-11  # of the diagonal: more than rounding can take from it, with billions of events


class Parameters(NamedTuple):
    """A number for each shared parameter, and for each tier [ad, own parameter]."""

    shared: Floats
    own: list[Floats]

    def flat(self) -> Floats:
        """All of them, end to end."""
        return np.concatenate([self.shared, *(own.ravel() for own in self.own)])

    def like(self, flat: Floats) -> "Parameters":
        """The inverse of `flat`."""
        shared, *own = np.split(flat, np.cumsum([self.shared.size, *map(np.size, self.own[:-1])]))
        return Parameters(shared, [a.reshape(b.shape) for a, b in zip(own, self.own, strict=True)])


class Block(NamedTuple):
    """One tier's part of a `Quadratic`."""

    gradient: Floats  # [ad, own]
    hessian: Floats  # [ad, own, own]
    cross: Floats  # [ad, own, shared]


class Quadratic(NamedTuple):
    """The gradient of a log-likelihood, and minus its Hessian. No two ads' own parameters meet."""

    gradient: Floats
    hessian: Floats
    blocks: list[Block]


class Normal:
    """The posterior under a quadratic likelihood, for a prior of these `variances`.

    `offset` is how far the prior mean is from the point at which the likelihood was expanded, and
    `step` how far the posterior mean is.
    """

    def __init__(self, likelihood: Quadratic, offset: Parameters, variances: Parameters) -> None:
        gradient = likelihood.gradient + offset.shared / variances.shared
        precision = _with_prior(likelihood.hessian, variances.shared)
        self._roots, self._gains, alone = [], [], []
        for block, prior, variance in zip(
            likelihood.blocks, offset.own, variances.own, strict=True
        ):
            root = _inverse_roots(_with_prior(block.hessian, variance))
            cross, slope = root @ block.cross, root @ (block.gradient + prior / variance)[..., None]
            flat = cross.reshape(-1, len(gradient))
            precision -= flat.T @ flat
            gradient -= slope.ravel() @ flat
            self._roots.append(root)
            self._gains.append(root.mT @ cross)  # how far each own parameter gives way to a shared
            alone.append((root.mT @ slope)[..., 0])
        self._root = _inverse_roots(precision[None])[0]
        shared = self._root.T @ (self._root @ gradient)
        own = [step - gain @ shared for step, gain in zip(alone, self._gains, strict=True)]
        self.step = Parameters(shared, own)

    def variances(self) -> Parameters:
        """Of each parameter. Thin ads are too many and too slight to count the shared error in."""
        own = [np.einsum("aij,aij->aj", root, root) for root in self._roots]
        inherited = self._gains[0] @ self._root.T
        own[0] += np.einsum("aij,aij->ai", inherited, inherited)
        return Parameters(np.einsum("ij,ij->j", self._root, self._root), own)

    def errors(self, count: int, rng: np.random.Generator) -> Parameters:
        """Draws of the error, on a new last axis."""
        shared = self._root.T @ rng.standard_normal((len(self._root), count))
        own = [
            root.mT @ rng.standard_normal((*root.shape[:2], count)) - gain @ shared
            for root, gain in zip(self._roots, self._gains, strict=True)
        ]
        return Parameters(shared, own)


def _with_prior(hessian: Floats, variances: Floats) -> Floats:
    precision, diagonal = hessian.copy(), np.arange(variances.shape[-1])
    precision[..., diagonal, diagonal] *= 1 + _DAMPING
    precision[..., diagonal, diagonal] += 1 / variances
    return precision


def _inverse_roots(precisions: Floats) -> Floats:
    """For each matrix, the triangular R with RᵀR its inverse."""
    if precisions.shape[1] == 1:
        return precisions**-0.5
    return np.array([dtrtri(root.T)[0].T for root in np.linalg.cholesky(precisions)])
