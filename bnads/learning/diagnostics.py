"""Can the log tell position from ad quality? Only if ads moved between placements.

With clicks = ad's rate x placement's effect, the information about the effects is the Laplacian of
a graph in which each ad links the placements that it was shown at. The variance of the log ratio
of two effects is then the electrical resistance between them: infinite if no path joins them, and
large if the path carries little traffic.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bnads.core.arrays import Bools, Floats, Ints
from bnads.core.placements import Placement
from bnads.network.diagnosis import PositionDiagnosis, Swap

if TYPE_CHECKING:
    from bnads.logs import History

COMPARABLE = 0.25  # the largest standard error of a log ratio at which two placements compare
SWAP_ERROR = 0.1  # the standard error that a proposed swap aims for
WELL_MIXED = 4  # ads moved enough if shuffling them would cut the variance by less than this
RARE = 0.05  # the share of traffic that may lie outside the main group


def diagnose_positions(history: History, thin: Collection[str] = ()) -> PositionDiagnosis:
    """Group the placements that the log can compare, and propose swaps that would join the rest.

    `thin` ads have too few rows to be compared with themselves.
    """
    shown = _traffic(history)
    places = _placements(shown)
    names = [str(Placement(*row)) for row in places.select("ad_count", "position").iter_rows()]
    if len(names) < 2:
        return PositionDiagnosis((tuple(names),) if names else ())
    if shown.filter(pl.col("ad").is_in(thin))["impressions"].sum() > shown["impressions"].sum() / 2:
        return PositionDiagnosis((tuple(names),), across_ads=True)
    share = places["impressions"].to_numpy() / places["impressions"].sum()
    variance, if_shuffled = _variances(shown)
    comparable = variance <= COMPARABLE**2
    group = _groups(comparable, share)
    groups = tuple(
        tuple(names[place] for place in np.flatnonzero(group == index))
        for index in range(group.max() + 1)
    )
    if share[group == 0].sum() >= 1 - RARE:
        return PositionDiagnosis(groups)
    mixed = _groups(comparable | (variance <= WELL_MIXED * if_shuffled), share)
    return PositionDiagnosis(groups, False, _swaps(places, names, mixed, share))


def _traffic(history: History) -> pl.DataFrame:
    """A row for each ad and placement, with the clicks to expect if position had no effect."""
    impressions, clicks = pl.col("impressions"), pl.col("clicks")
    overall = (clicks.sum() + 0.5) / (impressions.sum() + 1)
    rate = (clicks.sum().over("ad") + 1) / (impressions.sum().over("ad") + 1 / overall)
    return (
        history.rows.group_by("ad", "ad_count", "position")
        .agg(impressions.sum(), clicks=pl.col(f"yes:{history.layout.stages[0]}").sum())
        .filter(impressions > 0)
        .with_columns(pl.col("ad").cast(pl.String))
        .sort("ad_count", "position", "ad")
        .with_columns(
            rate=rate,
            ad_index=pl.col("ad").rank("dense") - 1,
            place=pl.struct("ad_count", "position").rle_id(),
        )
    )


def _placements(shown: pl.DataFrame) -> pl.DataFrame:
    """A row a placement, with its usual ad and that ad's click rate."""
    usual = pl.col("ad", "rate").get(pl.col("impressions").arg_max())
    return shown.group_by("ad_count", "position", maintain_order=True).agg(
        usual, pl.col("impressions").sum()
    )


def _variances(shown: pl.DataFrame) -> tuple[Floats, Floats]:
    """Variance of each log ratio, [placement, placement]: as logged, and with ads shuffled."""
    expected = (shown["impressions"] * shown["rate"]).to_numpy()
    clicks = sparse.csr_array((expected, (shown["ad_index"].to_numpy(), shown["place"].to_numpy())))
    at_place = clicks.sum(axis=0)
    links = (clicks.T @ (clicks / clicks.sum(axis=1)[:, None])).toarray()
    # A slight leak to ground makes the resistance between unlinked placements huge but finite.
    covariance = np.linalg.inv(np.diag(at_place * (1 + 1e-12) + 1e-6) - links)
    own = covariance.diagonal()
    return own[:, None] + own - 2 * covariance, 1 / at_place[:, None] + 1 / at_place


def _groups(linked: Bools, share: Floats) -> Ints:
    """Each placement's connected group, numbered from the one with most traffic."""
    _, group = connected_components(linked, directed=False)
    return np.argsort(np.argsort(-np.bincount(group, share), kind="stable"))[group]


def _swaps(places: pl.DataFrame, names: list[str], group: Ints, share: Floats) -> tuple[Swap, ...]:
    """The fewest swaps that join all but rare groups, between neighbours where possible."""
    traffic = np.bincount(group, share)
    needed = np.flatnonzero((traffic.cumsum() - traffic)[group] < 1 - RARE)
    sizes, ads, rates = (places[column].to_list() for column in ("ad_count", "ad", "rate"))
    neighbours = sorted(
        zip(needed[:-1].tolist(), needed[1:].tolist(), strict=True),
        key=lambda pair: (sizes[pair[0]] != sizes[pair[1]], -share[pair[0]]),
    )
    swaps = []
    for upper, lower in neighbours:
        if group[upper] != group[lower]:
            group = np.where(group == group[lower], group[upper], group)
            requests = 1 / (SWAP_ERROR**2 * (rates[upper] + rates[lower]))
            rounded = int(float(f"{requests:.2g}"))
            swaps.append(Swap((ads[upper], ads[lower]), (names[upper], names[lower]), rounded))
    return tuple(swaps)
