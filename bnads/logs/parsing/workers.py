"""Who runs the tasks of a pass: this process, or a Dask cluster."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from bnads.core.errors import InputError, MissingExtraError

Item = TypeVar("Item")
Result = TypeVar("Result")
_CONNECT_SECONDS = 10
_WAIT_SECONDS = 120


@dataclass(frozen=True)
class Workers:
    """Runs a function on each of some items. Results come in the order of the items."""

    client: Any = None

    @property
    def size(self) -> int | None:
        """How many workers the cluster has; None without one."""
        return len(self.client.nthreads()) if self.client else None

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Dask runs a task again if its worker is lost, so a task must be safe to repeat."""
        if self.client is None:
            yield from map(task, items)
            return
        # Dask would look inside a bare tuple or dataclass for tasks of its own.
        futures = [self.client.submit(_Call(task, item), pure=False) for item in items]
        futures.reverse()
        while futures:
            yield futures.pop().result()

    def check_shared(self, folder: Path) -> None:
        """Refuse a cluster whose workers cannot see the scratch folder."""
        if self.client and not all(self.client.run(Path.is_dir, folder).values()):
            raise InputError(
                f"The cluster's workers cannot see {folder.parent}. "
                "Set TMPDIR to a folder that they and this machine share."
            )


class _Call:
    def __init__(self, task: Callable[[Any], Any], item: object) -> None:
        self.task, self.item = task, item

    def __call__(self) -> Any:
        return self.task(self.item)


@contextmanager
def start_workers(address: str | None) -> Iterator[Workers]:
    """This process alone, a Dask cluster started here for "local", or the one at `address`."""
    if address is None:
        yield Workers()
        return
    try:
        from distributed import Client, LocalCluster
    except ImportError as error:
        raise MissingExtraError("cluster") from error
    with ExitStack() as stack:
        scheduler = address
        if address == "local":
            cluster = LocalCluster(
                host="127.0.0.1",
                threads_per_worker=1,
                dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
            )
            scheduler = stack.enter_context(cluster)
        try:
            client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
            stack.enter_context(client).wait_for_workers(1, timeout=_WAIT_SECONDS)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(
                f"Cannot use the Dask scheduler at {address!r}: {error}. "
                "Check the address and that it has workers, or pass --cluster local."
            ) from error
        yield Workers(client)
