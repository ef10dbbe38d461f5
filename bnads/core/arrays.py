"""Array types, and the one way that hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def sums(index: Ints, values: Floats, size: int) -> Floats:
    """The sum of `values` at each index below `size`."""
    return np.bincount(index, values, size).astype(np.float64, copy=False)


def compiled(function: Kernel) -> Kernel:
    """Compile with Numba on first call, and keep the machine code on disk where possible.

    Numba notices edits only in a kernel's own file, so kernels call kernels of that file alone.
    """
    kernel = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Neither the install nor the user's cache can be written.
        kernel.enable_caching()
    return cast(Kernel, kernel)
