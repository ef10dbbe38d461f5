"""How many rows have had a fair chance to show each stage's outcome.

A young application that is not approved yet is only partly a no. With F(t) the share of an
advertiser's approvals that arrive within t, rows of age t show approvals at the rate p·F(t).
F comes from a histogram, of no assumed family, shrunk toward the histogram of all advertisers.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from bnads.core.arrays import Floats, Ints, sums
from bnads.core.catalog import Catalog
from bnads.core.labels import fold
from bnads.logs.history import History
from bnads.logs.tables.labels import distinct

_BIN_HOURS = np.r_[1, 2, 4, 8, 16, np.arange(1, 366) * 24]  # where each bin but the first starts
_POOLED_EVENTS = 3.0  # what the curve of all advertisers is worth to each
_MATURE = 0.98  # Past this share of outcomes in, a no is a no, and a pending row simply unknown.
_SWEEPS = 30


def trials(history: History, catalog: Catalog, cells: pl.DataFrame | None = None) -> Floats:
    """Each cell's yeses, plus its noes weighed by how surely they are noes: [cell, stage].

    `cells` are the history's own, or else its rows.
    """
    cells, stages = history.cells if cells is None else cells, history.layout.stages
    totals = cells.select("impressions", *(f"yes:{stage}" for stage in stages)).to_numpy()
    reached, yes = totals[:, :-1], totals[:, 1:]
    decided = np.maximum(reached - cells.select(f"pending:{s}" for s in stages).to_numpy(), yes)
    if cells.is_empty() or not (history.delays["hours"] > 0).any():
        return decided
    cohorts = _Cohorts.of(history, cells, catalog)
    timed = history.delays.filter(pl.col("ad").is_in(list(cohorts.ad_index)))
    late = set(timed["stage"].unique())
    size = len(cohorts.ad)
    shown_before = np.ones(size)  # the share in of the stage before
    for index in (index for index, stage in enumerate(stages) if stage in late):
        events, rows = (sums(cohorts.of_cell, n[:, index], size) for n in (yes, reached))
        delays = timed.filter(stage=stages[index])
        shown, rate = cohorts.shown(delays, events, rows / shown_before)
        mature = np.minimum(shown / shown_before, 1.0)
        # The weight w for which yes / (yes + w·others) is the rate p, given that yes = p·mature.
        weight = (mature * (1 - rate) / (1 - rate * mature))[cohorts.of_cell]
        weighed = yes[:, index] + weight * (reached[:, index] - yes[:, index])
        decided[:, index] = np.where(mature[cohorts.of_cell] < _MATURE, weighed, decided[:, index])
        shown_before = np.maximum(shown, 1e-6)
    return decided


@dataclass(frozen=True)
class _Cohorts:
    """The rows of one ad on one day, which are about equally old."""

    of_cell: Ints  # [cell]
    ad: Ints  # [cohort]
    day: Ints  # [cohort]
    ages: Floats  # [day, 2]: the hours from its last and its first row to its horizon
    advertiser: Ints  # [ad]
    ad_index: dict[str, int]  # by folded name

    @classmethod
    def of(cls, history: History, cells: pl.DataFrame, catalog: Catalog) -> "_Cohorts":
        names, code = distinct(cells["ad"])
        ads = {key: index for index, key in enumerate(sorted(map(fold, names)))}
        ad = np.array([ads[fold(name)] for name in names])[code]
        owners = [
            (catalog[key].advertiser if key in catalog else None) or f"\0{key}" for key in ads
        ]
        advertiser = np.unique(list(map(fold, owners)), return_inverse=True)[1]
        days = cells.select("day").unique().sort("day").with_row_index()
        day = cells.select("day").join(days, on="day", nulls_equal=True, maintain_order="left")
        keys, of_cell = np.unique(
            day["index"].to_numpy() * np.int64(len(ads)) + ad, return_inverse=True
        )
        return cls(
            of_cell, keys % len(ads), keys // len(ads), _ages(days, history), advertiser, ads
        )

    def shown(self, delays: pl.DataFrame, events: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """For each cohort, the share of its outcomes that are in, and its ad's final rate.

        Events at a delay are Poisson with mean rows x the ad's rate x the advertiser's curve, where
        the rows are old enough to show them. The two factors are fitted in turn.
        """
        seen, visible = self._histogram(delays)
        owner, ads = self.advertiser[self.ad], len(self.advertiser)
        ad_events = sums(self.ad, events, ads)
        shown = np.ones(len(self.ad))
        for _ in range(_SWEEPS):
            rate = _rates(ad_events, sums(self.ad, rows * shown, ads))[self.ad]
            expected = np.zeros((len(seen), len(visible)))  # [advertiser, day]
            np.add.at(expected, (owner, self.day), rows * rate)
            shown = (1 - _curves(seen, expected @ visible) @ (1 - visible).T)[owner, self.day]
        return np.maximum(shown, 0.0), np.minimum(rate, 0.99)

    def _histogram(self, delays: pl.DataFrame) -> tuple[Floats, Floats]:
        """Events, [advertiser, bin]; and the share of rows, [day, bin], as old as each bin."""
        hours, events = delays["hours"].to_numpy(), delays["events"].to_numpy()
        used, column = np.unique(np.searchsorted(_BIN_HOURS, hours, "right"), return_inverse=True)
        ad = delays["ad"].replace_strict(self.ad_index, return_dtype=pl.Int64).to_numpy()
        seen = np.zeros((self.advertiser.max() + 1, len(used)))
        np.add.at(seen, (self.advertiser[ad], column), events)
        typical = sums(column, hours * events, len(used)) / seen.sum(axis=0)
        youngest, oldest = self.ages[:, :1], self.ages[:, 1:]
        return seen, np.clip((oldest - typical + 1e-6) / (oldest - youngest + 1e-6), 0, 1)


def _ages(days: pl.DataFrame, history: History) -> Floats:
    """Rows of no known day are older than any delay."""
    ages = {
        name: (pl.max("horizon") - end).dt.total_seconds() / 3600
        for name, end in (("youngest", pl.max("last")), ("oldest", pl.min("first")))
    }
    known = days.join(history.manifest.group_by("day").agg(**ages), on="day", how="left")
    return known.sort("index").select(*ages).fill_null(1e9).to_numpy()


def _rates(events: Floats, rows: Floats) -> Floats:
    """Each ad's rate, with one event's worth of the rate of all."""
    pooled = max(events.sum(), 1e-9) / max(rows.sum(), 1e-9)
    return (events + 1) / (rows + 1 / pooled)


def _curves(seen: Floats, at_risk: Floats) -> Floats:
    """The share of each advertiser's events that fall in each bin.

    `at_risk` is the events expected in all of the rows that are old enough to show that bin.
    """
    pooled = seen.sum(axis=0) / np.maximum(at_risk.sum(axis=0), seen.sum(axis=0))
    curves = (seen + _POOLED_EVENTS * pooled / pooled.sum()) / (at_risk + _POOLED_EVENTS)
    return curves / curves.sum(axis=1, keepdims=True)
