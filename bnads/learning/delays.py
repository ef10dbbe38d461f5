"""How many rows have had a fair chance to show each stage's outcome.

A young application that is not approved yet is only partly a no. With F(t) the share of an
advertiser's approvals that arrive within t days, rows of age t show approvals at the rate p·F(t).
F is a histogram by day, of no assumed family, shrunk toward the histogram of all advertisers.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import Catalog
from bnads.core.labels import fold
from bnads.logs.counts import Counts
from bnads.logs.tables.labels import distinct
from bnads.logs.tables.times import DAY

_POOLED_EVENTS = 3.0  # what the curve of all advertisers is worth to each
_LONGEST = 365  # days; longer delays count as this long
_RIPE = 0.98  # Past this share of outcomes in, a row that is still pending is simply unknown.
_SWEEPS = 50


def trials(counts: Counts, catalog: Catalog) -> Floats:
    """Each cell's yeses, plus its noes weighed by how surely they are noes: [cell, stage]."""
    cells, stages = counts.cells, counts.layout.stages
    totals = cells.select("impressions", *(f"yes:{stage}" for stage in stages)).to_numpy()
    reached, yes = totals[:, :-1], totals[:, 1:]
    decided = np.maximum(reached - cells.select(f"pending:{s}" for s in stages).to_numpy(), yes)
    late = counts.delays.filter(pl.col("delay") > 0)["stage"].unique().to_list()
    if not late or cells.is_empty():
        return decided
    cohorts = _Cohorts.of(counts, catalog)
    shown_before = np.ones(len(cohorts.ad))  # the share in of the stage before
    for index, stage in enumerate(stages):
        if stage not in late:
            continue
        events, rows = (np.bincount(cohorts.of_cell, column[:, index]) for column in (yes, reached))
        delays = counts.delays.filter(pl.col("stage") == stage)
        shown, rate = cohorts.shown(delays, events, rows / shown_before)
        ripe = np.minimum(shown / shown_before, 1.0)
        # The weight w for which yes / (yes + w·noes) is the rate p, given that yes = p·ripe.
        weight = (ripe * (1 - rate) / (1 - rate * ripe))[cohorts.of_cell]
        young = (ripe < _RIPE)[cohorts.of_cell]
        noes = np.where(young, reached[:, index], decided[:, index]) - yes[:, index]
        decided[:, index] = yes[:, index] + weight * noes
        shown_before = np.maximum(shown, 1e-6)
    return decided


@dataclass(frozen=True)
class _Cohorts:
    """The rows of one ad on one day, which are all equally old. Arrays are by cohort."""

    of_cell: Ints  # [cell]
    ad: Ints
    age: Floats  # in days, up to the time when its outcomes were last known
    advertiser: Ints  # [ad]
    ad_index: dict[str, int]

    @classmethod
    def of(cls, counts: Counts, catalog: Catalog) -> "_Cohorts":
        names, ad = distinct(counts.cells["ad"])
        ad_index = {key: index for index, key in enumerate(sorted(map(fold, names)))}
        ad = np.array([ad_index[fold(name)] for name in names])[ad]
        owners = [
            (catalog[key].advertiser if key in catalog else None) or f"\0{key}" for key in ad_index
        ]
        advertiser = np.unique([fold(owner) for owner in owners], return_inverse=True)[1]

        horizons = counts.ledger.group_by("day").agg(pl.max("horizon"))
        days = counts.cells.select("day").join(
            horizons, on="day", how="left", maintain_order="left"
        )
        age = pl.col("horizon").dt.epoch("us") / DAY - pl.col("day").cast(pl.Int32)
        ages = days.select(age.clip(0, _LONGEST + 1).fill_null(_LONGEST + 1)).to_series().to_numpy()
        known_ages, age_index = np.unique(ages, return_inverse=True)
        keys, of_cell = np.unique(age_index * len(ad_index) + ad, return_inverse=True)
        return cls(
            of_cell, keys % len(ad_index), known_ages[keys // len(ad_index)], advertiser, ad_index
        )

    def shown(self, delays: pl.DataFrame, events: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """For each cohort, the share of its outcomes that are in, and its ad's final rate.

        Events at a delay are Poisson with mean rows x the ad's rate x the advertiser's curve, where
        the rows are old enough to show them. The two factors are fitted in turn.
        """
        delays = delays.filter(pl.col("ad").is_in(list(self.ad_index)))
        delay = delays["delay"].clip(0, _LONGEST).to_numpy()
        timed_ad = delays["ad"].replace_strict(self.ad_index, return_dtype=pl.Int64).to_numpy()
        seen = np.zeros(
            (self.advertiser.max() + 1, int(delay.max(initial=0)) + 2)
        )  # [advertiser, delay]
        np.add.at(seen, (self.advertiser[timed_ad], delay), delays["events"].to_numpy())
        owner, ads = self.advertiser[self.ad], len(self.advertiser)
        # A cohort has shown every delay below `whole` days, and `part` of the next. Most outcomes
        # on the day itself follow their impression at once, so that day counts as shown.
        part, whole = np.modf(np.clip(self.age, 1, seen.shape[1] - 1))
        day = whole.astype(np.intp)
        ad_events = np.bincount(self.ad, events, ads)
        shown = np.ones(len(self.ad))
        for _ in range(_SWEEPS):
            rate = _rates(ad_events, np.bincount(self.ad, rows * shown, ads))[self.ad]
            curve = _curves(seen, _at_risk(seen.shape, owner, day, part, rows * rate))
            shown = np.cumsum(curve, axis=1)[owner, day - 1] + part * curve[owner, day]
        return shown, np.minimum(rate, 0.99)


def _rates(events: Floats, rows: Floats) -> Floats:
    """Each ad's rate, with one event's worth of the rate of all."""
    pooled = max(events.sum(), 1e-9) / max(rows.sum(), 1e-9)
    return (events + 1) / (rows + 1 / pooled)


def _at_risk(
    shape: tuple[int, ...], owner: Ints, day: Ints, part: Floats, expected: Floats
) -> Floats:
    """Expected events, [advertiser, delay], of the cohorts old enough to show each delay."""
    last = np.zeros(shape)
    np.add.at(last, (owner, day - 1), expected * (1 - part))
    np.add.at(last, (owner, day), expected * part)
    return np.cumsum(last[:, ::-1], axis=1)[:, ::-1]


def _curves(seen: Floats, at_risk: Floats) -> Floats:
    """The share of each advertiser's events that come at each delay."""
    pooled = seen.sum(axis=0) / np.maximum(at_risk.sum(axis=0), 1e-9)
    pooled /= max(pooled.sum(), 1e-9)
    curves = (seen + _POOLED_EVENTS * pooled) / (at_risk + _POOLED_EVENTS)
    return curves / np.maximum(curves.sum(axis=1, keepdims=True), 1e-12)
