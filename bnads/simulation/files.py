"""A marketplace written out as the files that an analyst would bring."""

from datetime import timedelta
from functools import partial
from pathlib import Path

import polars as pl

from bnads.core.errors import OutputError
from bnads.core.files import PathLike
from bnads.logs import write_table
from bnads.simulation.market import DAYS, FIRST_DAY, MOST_REQUESTS, Marketplace
from bnads.simulation.settings import check_range

_LATER_DAYS = 14
_VISITORS = 50
_REQUESTS_PER_USER = 3


def write_files(
    market: Marketplace,
    folder: PathLike,
    requests: int,
    *,
    later: int = 0,
    knowledge: float = 0.5,
    seed: int = 0,
    force: bool = False,
) -> dict[Path, int]:
    """Write log.csv, ads.csv and visitors.csv, and say how many rows each got.

    With `later`, later.csv holds that many requests of the next two weeks. Files that exist are
    replaced only with `force`: they may be real logs.
    """
    check_range("later", later, 0, MOST_REQUESTS)
    users = max(1, (requests + later) // _REQUESTS_PER_USER)
    log = partial(market.log, knowledge=knowledge, users=users)
    tables = {
        "log.csv": _tidy(log(requests, seed=seed)),
        "ads.csv": market.ads,
        "visitors.csv": market.visitors(_VISITORS, seed + 1),
    }
    if later:
        start = FIRST_DAY + timedelta(DAYS)
        tables["later.csv"] = _tidy(log(later, seed=seed + 1, start=start, days=_LATER_DAYS))
    files = {Path(folder, name): table for name, table in tables.items()}
    for path in files:
        if path.exists() and not force:
            raise OutputError(f"{path} exists. Use another folder, or replace it with --force.")
    for path, table in files.items():
        write_table(table, path)
    return {path: table.height for path, table in files.items()}


def _tidy(log: pl.DataFrame) -> pl.DataFrame:
    """Drop digits that only make the file larger."""
    return log.with_columns(
        pl.col("time").dt.to_string("%Y-%m-%d %H:%M:%S"), pl.col("propensity").round_sig_figs(5)
    )
