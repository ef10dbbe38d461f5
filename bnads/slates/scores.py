"""A table of scores by segment and ad, for teams that keep their own ad server."""

import math
from collections.abc import Iterable, Sequence

import polars as pl

from bnads.core.features import Feature, Vocabulary
from bnads.core.limits import MAX_TABLE_CELLS, check_limit
from bnads.core.placements import parse_placement
from bnads.slates.planner import Planner
from bnads.slates.signals import unknown_signals
from bnads.slates.tables.batch import Batch


def score_table(
    planner: Planner, features: Sequence[Feature], by: Iterable[str] | None, *, placements: bool
) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """A row for each segment and each ad that it may be shown, the best first; and notices.

    A segment is one label of each feature in `by` (default: all); the others are summed over.
    `score` is the ad's revenue per impression, averaged over its page's placements.
    """
    named = features if by is None else _named(features, by, planner.router.feature)
    segments = _segments(named, len(planner.catalog))
    batch = Batch(planner.router, segments, "entropic", None, None)
    names = pl.Series(planner.catalog.names, dtype=pl.String)
    parts = [
        pl.DataFrame(
            {"segment": rows, "ad": names.gather(ads), "score": values.mean(axis=1)}
            | {str(at): values[:, index] for index, at in enumerate(places) if placements}
        )
        for rows, ads, places, values in batch.values()
    ]
    scores = pl.concat(parts, how="diagonal")  # Pages differ in their placements.
    own, by_place = scores.columns[:3], scores.columns[3:]
    scores = scores.select(*own, *sorted(by_place, key=lambda at: parse_placement(at, ValueError)))
    scores = scores.sort("segment", "score", descending=[False, True], maintain_order=True)
    notices = (*batch.notices, *unknown_signals(planner.forecaster.signals, None))
    labels = [cells.gather(scores["segment"]) for cells in segments]
    return beside(pl.DataFrame(labels), scores.drop("segment")), notices


def beside(visitors: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """Visitors' columns, then the answers'. A visitor's column gives way in name only."""
    taken = set(answers.columns)
    kept = []
    for cells in visitors:
        name = cells.name
        while name in taken:
            name = f"visitor_{name}"
        taken.add(name)
        kept.append(cells.alias(name))
    return pl.DataFrame([*kept, *answers])


def _named(features: Sequence[Feature], names: Iterable[str], page: str | None) -> list[Feature]:
    page = page if any(feature.name == page for feature in features) else None
    columns = dict.fromkeys(map(Vocabulary(features, page=page).column, names))
    return [features[column] for column in columns if column is not None]


def _segments(features: Sequence[Feature], ads: int) -> pl.DataFrame:
    count = math.prod(len(feature.labels) for feature in features)
    check_limit("rows of scores", count * ads, MAX_TABLE_CELLS, "Name fewer features with --by.")
    segments = pl.DataFrame(height=1)
    for feature in features:
        labels = pl.DataFrame({feature.name: feature.labels})
        segments = segments.join(labels, how="cross", maintain_order="left_right")
    return segments
