"""An array that a tuned peer computes from tables, kept on disk until they or its code change."""

import hashlib
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.peers.cache import _code
from bnads.core.files import replacing

_SHARED = ("tuning", "bases", "boosting", "logistic", "rows")
_LIBRARIES = ("numpy", "lightgbm", "scikit-learn")


def stored(
    compute: Callable[[], np.ndarray],
    folder: Path | None,
    *,
    modules: Iterable[str],
    tables: Iterable[pl.DataFrame],
    settings: object,
) -> np.ndarray:
    """`compute()`, read from `folder` if it was kept there.

    It may depend only on the peers' `modules`, the `tables`, and the repr of `settings`.
    """
    if folder is None:
        return compute()
    code = [_code(module) for module in (*modules, *_SHARED)]
    digest = hashlib.sha256(repr((code, [*map(version, _LIBRARIES)], settings)).encode())
    for table in tables:
        digest.update(table.hash_rows().to_numpy())
    path = folder / f"{digest.hexdigest()}.npy"
    if not path.exists():
        result = compute()
        with replacing(path) as scratch:
            np.save(scratch, result)
    return np.load(path)
