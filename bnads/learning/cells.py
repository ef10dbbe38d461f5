"""Counts as arrays: labels numbered, rare ones pooled, days faded and merged."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from bnads.core.arrays import Bools, Floats, Ints, sums
from bnads.core.catalog import Catalog
from bnads.core.features import Feature
from bnads.core.labels import OTHER, as_number, bin_labels, fold
from bnads.core.limits import MAX_LABELS
from bnads.core.placements import Placement
from bnads.learning.delays import trials
from bnads.logs.history import History
from bnads.logs.layout import FeatureSpec

RARE = 20  # impressions under which a label is pooled, if its feature has many
FEW_LABELS = 30  # a feature with no more labels than this keeps them all


@dataclass(frozen=True)
class Cells:
    """A log by ad, visitor profile and placement. Cells are sorted by ad."""

    stages: tuple[str, ...]
    features: tuple[Feature, ...]
    ads: tuple[str, ...]
    placements: tuple[Placement, ...]
    logged: Floats  # [ad, 1 + stage]: impressions and each stage's yeses, unfaded
    running: Floats  # [ad]: the share of the log that lies between the ad's first and last day
    profiles: Ints  # [profile, feature]: each distinct visitor's states
    ad: Ints  # [cell]
    profile: Ints  # [cell]
    placement: Ints  # [cell]
    impressions: Floats  # [cell]
    yes: Floats  # [stage, cell]
    trials: Floats  # [stage, cell]
    unattributed: Bools  # [stage, cell]: the outcome is known by ad only, not by visitor

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of states of each feature."""
        return tuple(len(feature.labels) for feature in self.features)

    def requests(self) -> Floats:
        """Requests by profile: a slate of n ads is one request, not n."""
        ad_counts = np.array([placement.ad_count for placement in self.placements], np.float64)
        weights = self.impressions / ad_counts[self.placement]
        return sums(self.profile, weights, len(self.profiles))


def number_cells(
    counts: History,
    catalog: Catalog,
    half_life: float | None,
    stated_labels: Mapping[str, tuple[str, ...]],
    stated_placements: tuple[Placement, ...],
) -> Cells:
    """Number what the counts hold, along with any labels and placements that an expert stated."""
    frame, stages = counts.cells, counts.layout.stages
    impressions = frame["impressions"].to_numpy()
    features, states = [], np.empty((len(counts.layout.features), frame.height), np.uint8)
    for column, spec in enumerate(counts.layout.features):
        stated = stated_labels.get(fold(spec.name), ())
        feature, states[column] = _number_labels(spec, frame[f"x:{spec.name}"], impressions, stated)
        features.append(feature)
    profile, first = _distinct(frame.height, states, [len(feature.labels) for feature in features])

    spellings, ad = _codes(frame["ad"])
    ads = sorted(spellings, key=fold)
    ad = _ranks(spellings, ads)[ad]
    logged, placement = _codes(frame["ad_count"].cast(pl.Int32) * 1000 + frame["position"])
    logged = [Placement(*divmod(key, 1000)) for key in logged]
    placements = sorted({*logged, *stated_placements})
    placement = _ranks(logged, placements)[placement]

    yes = [frame[f"yes:{stage}"].to_numpy() for stage in stages]
    loose = frame.select(f"unattributed:{stage}" for stage in stages).to_numpy().T
    keys = [ad, profile, placement, *loose]
    cell, kept = _distinct(
        frame.height, keys, [len(ads), len(first), len(placements), *[2] * len(stages)]
    )
    weights = _fading(frame["day"], impressions, half_life)

    def merged(values: Floats) -> Floats:
        return sums(cell, values * weights, len(kept))

    return Cells(
        stages,
        tuple(features),
        tuple(ads),
        tuple(placements),
        np.column_stack([sums(ad, column, len(ads)) for column in (impressions, *yes)]),
        _running(frame["day"], ad, len(ads), impressions * weights),
        states[:, first].T,
        ad[kept],
        profile[kept],
        placement[kept],
        merged(impressions),
        np.array([merged(stage) for stage in yes]),
        np.array([merged(stage) for stage in trials(counts, catalog).T]),
        loose[:, kept],
    )


def _number_labels(
    spec: FeatureSpec, column: pl.Series, impressions: Floats, stated: tuple[str, ...]
) -> tuple[Feature, Ints]:
    """The feature with its rare labels pooled, and each cell's state."""
    seen, code = _codes(column)
    weight = dict(zip(seen, sums(code, impressions, len(seen)).tolist(), strict=True))
    fixed = {fold(label): label for label in (bin_labels(spec.edges) if spec.edges else stated)}
    free = sorted((x for x in seen if fold(x) not in fixed), key=lambda x: (-weight[x], x))
    kept = [label for label in free if label != OTHER]
    if len(free) > FEW_LABELS:
        kept = [label for label in kept if weight[label] >= RARE][: MAX_LABELS - 1 - len(fixed)]
    pooled = set(free) - set(kept)
    labels = (*fixed.values(), *sorted(kept, key=_natural), *([OTHER] if pooled else []))
    state = {fold(label): index for index, label in enumerate(labels)}
    states = np.array([state.get(fold(label), len(labels) - 1) for label in seen], np.uint8)
    return Feature(spec.name, labels, spec.edges, tuple(sorted(pooled - {OTHER}))), states[code]


def _natural(label: str) -> tuple[bool, float, str]:
    number = as_number(label)
    return number is None, number or 0.0, fold(label)


def _codes(column: pl.Series) -> tuple[list[Any], Ints]:
    """A column's distinct values, and each row's index among them. It holds labels or numbers."""
    physical = column.to_physical().to_numpy().astype(np.intp)
    row_of = np.full(physical.max(initial=-1) + 1, -1)
    row_of[physical] = np.arange(len(physical))
    index = np.cumsum(row_of >= 0, dtype=np.int32) - 1
    return column.gather(row_of[row_of >= 0]).to_list(), index[physical]


def _ranks(values: list[Any], ordered: list[Any]) -> Ints:
    rank = {value: index for index, value in enumerate(ordered)}
    return np.array([rank[value] for value in values], np.int32)


def _distinct(rows: int, columns: Iterable[np.ndarray], sizes: list[int]) -> tuple[Ints, Ints]:
    """Each row's rank among the distinct rows, and one row of each rank."""
    key, span = np.zeros(rows, np.int64), 1
    for column, size in zip(columns, sizes, strict=True):
        if span * size >= 2**62:
            key, span = _dense(key).astype(np.int64), rows
        key *= size
        key += column
        span *= size
    rank = _dense(key)
    one_of_each = np.empty(rank.max(initial=-1) + 1, np.int32)
    one_of_each[rank] = np.arange(rows, dtype=np.int32)
    return rank, one_of_each


def _dense(key: Ints) -> Ints:
    return pl.Series(key).rank("dense").to_numpy().astype(np.int32) - 1


def _running(days: pl.Series, ad: Ints, ads: int, impressions: Floats) -> Floats:
    """The share of impressions in each ad's span of days. With undated rows, every ad has all."""
    if days.is_empty() or days.has_nulls():
        return np.ones(ads)
    day = days.to_physical().to_numpy()
    day = day - day.min()
    spans = pl.DataFrame({"ad": ad, "day": day}).group_by("ad")
    first, last = spans.agg(first=pl.min("day"), last=pl.max("day")).sort("ad").drop("ad")
    before = np.pad(sums(day, impressions, day.max() + 1).cumsum(), (1, 0))
    return (before[last.to_numpy() + 1] - before[first.to_numpy()] + 1) / (before[-1] + 1)


def _fading(days: pl.Series, impressions: Floats, half_life: float | None) -> Floats | float:
    """A day's weight halves for each `half_life` days before the log's end.

    Undated rows stay whole. A few rows with a mistyped year must not age all the others, so the
    end is the day by which nearly all impressions had been seen.
    """
    dated = days.is_not_null().to_numpy()
    if half_life is None or not impressions[dated].any():
        return 1.0
    day = days.to_physical().fill_null(0).to_numpy()
    end = np.quantile(day[dated], 0.999, weights=impressions[dated], method="inverted_cdf")
    return 0.5 ** (np.maximum(end - day, 0) * dated / half_life)
