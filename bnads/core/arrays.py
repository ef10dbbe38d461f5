"""Array types, and the one way that hot loops are compiled."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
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

    A kernel may use kernels and constants of its own file and of the others in its package.
    """
    kernel = numba.njit(nogil=True, error_model="numpy")(function)
    stamp = _source_stamp(function.__code__.co_filename, function.__module__.rpartition(".")[0])
    with suppress(RuntimeError):  # Neither the install nor the user's cache can be written.
        kernel.enable_caching()
    # Numba's own stamp covers only the kernel's file, and it has no setting for more.
    if stamp and (index := getattr(kernel._cache, "_cache_file", None)):
        index._source_stamp = stamp
    return cast(Kernel, kernel)


def kernel_step(function: Kernel) -> Kernel:
    """A plain function that kernels may call too. It must not allocate.

    That lets it skip reference counting, which would cost more than a small step does.
    """
    return cast(Kernel, register_jitable(error_model="numpy", _nrt=False)(function))


@cache
def _source_stamp(file: str, package: str) -> bytes | None:
    """A hash of a file and of all those in its package that it imports, however indirectly."""
    imports = re.compile(rf"^from {re.escape(package)}\.([\w.]+) import".encode(), re.MULTILINE)
    sources: dict[Path, bytes] = {}
    folder, waiting = Path(file).parent, [Path(file)]
    while waiting:
        if (path := waiting.pop()) not in sources and path.is_file():
            sources[path] = path.read_bytes()
            modules = (name.decode() for name in imports.findall(sources[path]))
            waiting += [folder / f"{module.replace('.', '/')}.py" for module in modules]
    return sha256(b"".join(sources.values())).digest() if sources else None
