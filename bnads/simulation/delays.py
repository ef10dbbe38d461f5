"""Approvals that arrive days after the application, in a file of their own."""

from collections.abc import Mapping

import polars as pl

from bnads.core.catalog import Catalog
from bnads.core.errors import InputError, unknown_name
from bnads.simulation.settings import Stream, check_range, generator

_SHAPE = 4.0  # of the gamma distribution of a delay: few come at once, and few very late


def delay_approvals(
    log: pl.DataFrame, catalog: Catalog, mean_days: Mapping[str, float], *, seed: int = 0
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A simulated log as it looks when it ends: impressions, and the approvals come in by then.

    `mean_days` gives each advertiser's mean delay; those left out take a day. The second table is
    an outcome file: request, ad, event, time and revenue.
    """
    advertisers = sorted({str(ad.advertiser) for ad in catalog})
    for advertiser, days in mean_days.items():
        if advertiser not in advertisers:
            raise InputError(unknown_name("advertiser", advertiser, advertisers))
        check_range(f"The delay of {advertiser}", days, 0, 3650)
    approved = log.filter(pl.col("approve") == 1)
    means = [mean_days.get(str(catalog[ad].advertiser), 1.0) for ad in approved["ad"]]
    waits = generator(Stream.DELAYS, seed).gamma(_SHAPE, 1 / _SHAPE, len(means)) * means
    paid_late = pl.col("ad").is_in([ad.name for ad in catalog if ad.pays_on == "approve"])
    outcomes = approved.select(
        "request",
        "ad",
        event=pl.lit("approve"),
        time=pl.col("time") + pl.duration(seconds=pl.lit(waits * 86_400).cast(pl.Int64)),
        revenue=pl.col("revenue") * paid_late,
    )
    impressions = log.drop("approve").with_columns(pl.col("revenue") * ~paid_late)
    return impressions, outcomes.filter(pl.col("time") <= log["time"].max()).sort("time", "request")
