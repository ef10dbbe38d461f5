"""The catalog: read from a table, or made from the log when there is none."""

from collections.abc import Sequence

import polars as pl

from bnads.core.catalog import Ad, Catalog
from bnads.logs.counts import Counts
from bnads.logs.options import Source
from bnads.logs.visitors import read_visitors


def read_catalog(source: Source, stages: Sequence[str]) -> Catalog:
    """Read a catalog."""
    return Catalog(
        Ad(str(r["ad"]), float(r["bid"]), r["pays_on"], r.get("advertiser"), r.get("category"))
        for r in read_visitors(source).iter_rows(named=True)
    )


def default_catalog(counts: Counts) -> Catalog:
    """Every logged ad, paid on the last stage at its mean revenue per such event, or 1."""
    last = counts.layout.stages[-1]
    sums = counts.cells.group_by("ad").agg(pl.col("revenue", f"yes:{last}").sum())
    return Catalog(Ad(ad, r / n if r and n else 1.0, last) for ad, r, n in sums.iter_rows())
