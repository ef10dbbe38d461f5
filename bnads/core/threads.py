"""Using the machine's cores. NumPy, Polars and the kernels let other threads run as they work."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    task: Callable[[Item], Result], items: Iterable[Item], most: int = 4
) -> list[Result]:
    """`task` of each item, side by side. Each thread adds to the peak of memory, hence `most`."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, most)) as pool:
        return list(pool.map(task, items))


class _BlasLimit:
    """The limit is the whole process's, so it is lifted only when its last holder leaves."""

    def __init__(self) -> None:
        self._lock, self._holders, self._limit = Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        from threadpoolctl import threadpool_limits

        with self._lock:
            if not self._holders:
                self._limit.enter_context(threadpool_limits(1, "blas"))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.close()


# On many small matrices BLAS's threads only wait for each other: several times slower on a busy
# machine, and with sums in an order that depends on the number of cores.
one_blas_thread = _BlasLimit()
