"""A marketplace or a site, written out as the files that an analyst would bring."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path

import polars as pl

from bnads.core.errors import OutputError
from bnads.core.files import PathLike
from bnads.logs import write_table
from bnads.simulation.market import DAYS, FIRST_DAY, MOST_REQUESTS, Marketplace
from bnads.simulation.settings import check_range
from bnads.simulation.sites.site import Site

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
    tables = {"ads.csv": market.ads, "visitors.csv": market.visitors(_VISITORS, seed + 1)}
    return _write(_with_logs(tables, log, requests, later, seed), folder, force)


def write_site_files(
    site: Site,
    folder: PathLike,
    requests: int,
    *,
    later: int = 0,
    seed: int = 0,
    force: bool = False,
) -> dict[Path, int]:
    """`write_files` for a site.

    It adds the candidates: of visitors.csv in offers.csv, and of later.csv in later-offers.csv.
    """
    check_range("later", later, 0, MOST_REQUESTS)
    visitors, offers = site.requests(_VISITORS, seed + 2)
    tables = {"ads.csv": site.ads, "visitors.csv": visitors, "offers.csv": offers}
    tables = _with_logs(tables, site.log, requests, later, seed)
    if later:
        tables["later-offers.csv"] = _next_weeks(site.offers, later, seed)
    return _write(tables, folder, force)


def _with_logs(
    others: dict[str, pl.DataFrame],
    log: Callable[..., pl.DataFrame],
    requests: int,
    later: int,
    seed: int,
) -> dict[str, pl.DataFrame]:
    tables = {"log.csv": _tidy(log(requests, seed=seed)), **others}
    if later:
        tables["later.csv"] = _tidy(_next_weeks(log, later, seed))
    return tables


def _next_weeks(make: Callable[..., pl.DataFrame], requests: int, seed: int) -> pl.DataFrame:
    return make(requests, seed=seed + 1, start=FIRST_DAY + timedelta(DAYS), days=_LATER_DAYS)


def _write(tables: dict[str, pl.DataFrame], folder: PathLike, force: bool) -> dict[Path, int]:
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
