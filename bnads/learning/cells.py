"""A history as arrays: ads and visitors numbered, days faded and merged."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from bnads.core.arrays import Bools, Floats, Ints, sums
from bnads.core.catalog import Catalog
from bnads.core.features import Feature
from bnads.core.labels import fold
from bnads.core.placements import Placement
from bnads.core.signals import Signals
from bnads.learning.coding import Coded, code_column, most_labels
from bnads.learning.delays import trials
from bnads.learning.expert import Expert
from bnads.logs.arrays import RowArrays
from bnads.logs.history import History
from bnads.logs.layout import FeatureSpec


@dataclass(frozen=True)
class Cells:
    """A log by ad, visitor profile, placement and signals. Cells are sorted by ad and profile.

    Ads are numbered from 1, those with most impressions first. Ad 0 is the general network.
    """

    stages: tuple[str, ...]
    features: tuple[Feature, ...]
    signals: tuple[Feature, ...]
    page: int | None  # the feature that names the page
    order: list[int]  # the features in an order that owes nothing to their names
    ads: tuple[str, ...]
    placements: tuple[Placement, ...]
    logged: Floats  # [ad less 1, 1 + stage]: impressions and each stage's yeses, unfaded
    revenue: Floats  # [ad less 1]
    running: Floats  # [ad]: the share of the log that lies between the ad's first and last day
    profiles: Ints  # [profile, feature]: each distinct visitor's states
    ad: Ints  # [cell]
    profile: Ints  # [cell]
    placement: Ints  # [cell]
    codes: Floats  # [cell, signal]
    standing: Floats  # [cell, signal]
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
    history: History, catalog: Catalog, expert: Expert, half_life: float | None
) -> Cells:
    """Number what a history holds, along with any labels and placements that an expert stated."""
    frame, layout, stated = history.rows, history.layout, expert.labels
    rows = RowArrays(frame, layout.stages, placements=expert.placement_rates)
    requests, most = rows.impressions / rows.ad_count, most_labels(frame, len(rows.names))

    def coded(spec: FeatureSpec, prefix: str) -> Coded:
        column = frame[prefix + spec.name]
        return code_column(spec, column, requests, stated.get(fold(spec.name), ()), most)

    features = [coded(spec, "x:") for spec in layout.features]
    signals = [coded(spec, "s:") for spec in layout.signals]
    states = np.array([x.codes for x in features], np.uint8).reshape(len(features), frame.height)
    codes = np.array([x.codes for x in signals], np.float64).reshape(len(signals), frame.height).T
    stray = np.any([np.zeros(frame.height, bool), *(x.stray for x in features + signals)], axis=0)
    weights = _fading(frame["day"], rows.impressions, half_life) * ~stray
    used = np.flatnonzero(~stray) if stray.any() else slice(None)

    logged = np.column_stack([sums(rows.ad, column, len(rows.names)) for column in rows.reached])
    by_size = np.lexsort(-logged.T[::-1])
    ad = (np.argsort(by_size) + 1).astype(np.int32)[rows.ad]
    order = sorted(range(len(features)), key=lambda f: _content(features[f], rows.reached[1]))
    profile, first = _distinct(
        len(ad[used]), (states[f, used] for f in order), [len(features[f][0].labels) for f in order]
    )
    unattributed = frame.select(f"unattributed:{stage}" for stage in layout.stages).to_numpy().T
    index = np.arange(frame.height)
    # Rows with numbers are seldom alike, so those are not merged.
    apart = [index] if any(x.feature.knots for x in signals) else codes.T.astype(np.intp)
    others = (rows.placement, *unattributed, *apart)
    keys = [ad[used], profile, *(key[used] for key in others)]
    cell, kept = _distinct(len(profile), keys, [int(key.max(initial=0)) + 1 for key in keys])
    source = index[used][kept]

    def merged(values: Floats) -> Floats:
        return sums(cell, (values * weights)[used], len(kept))

    names = [spec.name for spec in layout.features]
    return Cells(
        layout.stages,
        tuple(x.feature for x in features),
        tuple(x.feature for x in signals),
        None if layout.page is None else names.index(layout.page),
        order,
        tuple(rows.names[index] for index in by_size),
        rows.placements,
        logged[by_size],
        sums(rows.ad, frame["revenue"].to_numpy(), len(logged))[by_size],
        _running(frame["day"], ad, len(logged), rows.impressions * weights),
        np.ascontiguousarray(states[:, index[used][first]].T),
        ad[source],
        profile[kept],
        rows.placement[source],
        codes[source],
        _standing(Signals(x.feature for x in signals), codes, frame["request"])[source],
        merged(rows.impressions),
        np.array([merged(stage) for stage in rows.reached[1:]]),
        np.array([merged(stage) for stage in trials(history, catalog, frame).T]),
        unattributed[:, source],
    )


def _content(coded: Coded, events: Floats) -> tuple[tuple[str, ...], list[float]]:
    """What tells a feature from the others, its name aside."""
    return coded.feature.labels, np.bincount(coded.codes, events * ~coded.stray).tolist()


def _standing(signals: Signals, codes: Floats, request: pl.Series) -> Floats:
    """Each row's standing in its request. The rows of no request come first, and have none."""
    standing = np.zeros(codes.shape)
    if any(signal.knots for signal in signals.features):
        sizes = np.bincount(request.drop_nulls().to_numpy())
        starts = request.null_count() + sizes.cumsum() - sizes
        for size in np.unique(sizes[sizes > 1]):
            rows = starts[sizes == size, None] + np.arange(size)
            standing[rows] = signals.standing(codes[rows], np.ones(rows.shape, bool))
    return standing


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
        return np.ones(1 + ads)
    day = days.to_physical().to_numpy()
    day = day - day.min()
    spans = pl.DataFrame({"ad": ad, "day": day}).group_by("ad")
    first, last = spans.agg(first=pl.min("day"), last=pl.max("day")).sort("ad").drop("ad")
    before = np.pad(sums(day, impressions, day.max() + 1).cumsum(), (1, 0))
    spanned = before[last.to_numpy() + 1] - before[first.to_numpy()]
    return np.append(1, (spanned + 1) / (before[-1] + 1))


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
