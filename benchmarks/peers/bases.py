"""Columns for a logistic regression: indicators, splines and their crosses."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from bnads.core.arrays import Floats, Ints


def indicators(codes: Ints, width: int) -> sparse.csr_array:
    """A column for each code."""
    return crossed(codes, width, sparse.csr_array(np.ones((len(codes), 1))))


def crossed(codes: Ints, width: int, columns: sparse.csr_array) -> sparse.csr_array:
    """A copy of the columns for each code, filled in that code's rows."""
    shift = np.repeat(codes.astype(np.int32) * columns.shape[1], np.diff(columns.indptr))
    shape = len(codes), width * columns.shape[1]
    return sparse.csr_array((columns.data, columns.indices + shift, columns.indptr), shape)


def normal_scores(seen: Floats) -> Callable[[Floats], Floats]:
    """Maps values by their rank among those `seen` to about -2.3 to 2.3, and a blank to 0."""
    values, counts = np.unique(seen[~np.isnan(seen)], return_counts=True)
    if not len(values):
        return np.zeros_like
    scores = ndtri(np.clip((counts.cumsum() - counts / 2) / counts.sum(), 0.01, 0.99))
    return lambda new: np.nan_to_num(np.interp(new, values, scores))


def hats(values: Floats, knots: Floats) -> sparse.csr_array:
    """Linear splines: a column for each knot, and two filled in each row."""
    place = np.interp(values, knots, np.arange(len(knots)))
    left = np.minimum(place.astype(np.int32), len(knots) - 2)
    data = np.column_stack([left + 1 - place, place - left]).ravel()
    ends = np.arange(0, len(data) + 1, 2, dtype=np.int32)
    indices = np.column_stack([left, left + 1]).ravel()
    return sparse.csr_array((data, indices, ends), (len(values), len(knots)))


def side_by_side(*parts: sparse.csr_array | Floats) -> sparse.csr_array:
    """Sparse or dense columns, joined."""
    return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
