"""`effect`: what showing an ad, or moving it, does to clicks and revenue.

An effect is the difference between two interventions on the same visitors:
E[y | do(ad at a placement), x] - E[y | do(the alternative), x]. The naive difference compares the
rows that the log happens to hold, whose visitors the old ranker chose.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from bnads.core.arrays import Bools, Floats, Ints
from bnads.core.catalog import IMPRESSION, Ad
from bnads.core.errors import QueryError
from bnads.core.features import UNKNOWN, Given
from bnads.core.forecast import Uncertain, interval
from bnads.core.labels import fold
from bnads.core.placements import Placement, parse_placement
from bnads.evaluation.effect_result import Effect, SegmentEffect
from bnads.evaluation.sections import Interval

if TYPE_CHECKING:
    from bnads.model import Model


def effect(
    model: Model,
    ad: str,
    *,
    at: str | None = None,
    moved_from: str | None = None,
    instead_of: str | None = None,
    by: str | None = None,
    given: Given | None = None,
) -> Effect:
    """The effect of showing `ad` at the placement `at`, such as "3P1", against an empty slot.

    With `moved_from` it is against the same ad at that placement, and with `instead_of` against
    another ad. `at` defaults to the top of the slate. `given` narrows the visitors, and `by` names
    the feature that splits them; by default, the one along which the effect varies most.
    """
    audience = _Audience(model, {} if given is None else given)
    offer = model.catalog[ad]
    source = None if moved_from is None else parse_placement(moved_from, QueryError)
    top = Placement(source.ad_count if source else audience.usual_size(), 1)
    arms = [_Arm(offer, top if at is None else parse_placement(at, QueryError))]
    if source or instead_of is not None:
        rival = offer if instead_of is None else model.catalog[instead_of]
        arms.append(_Arm(rival, source or arms[0].placement))
        if arms[0] == arms[1]:
            raise QueryError(f"That compares {arms[0]} with itself. Name another placement or ad.")
    contrast = _Contrast(model, arms, audience)
    feature = contrast.most_telling() if by is None else audience.column(by)
    return Effect(
        _words(arms) + (f", given {audience}," if audience.given else ""),
        model.stages[0],
        contrast.measure(audience.everyone),
        None if feature is None else model.features[feature].name,
        () if feature is None else tuple(map(contrast.measure, audience.segments(feature))),
        (*audience.notices, *contrast.caveats()),
    )


class _Arm(NamedTuple):
    ad: Ad
    placement: Placement

    def __str__(self) -> str:
        return f"{self.ad.name} at {self.placement}"


class _Segment(NamedTuple):
    name: str
    given: Given
    cells: Bools
    share: float | None


class _Audience:
    """The visitors in question, and the cells of the model's log that they fall in."""

    def __init__(self, model: Model, given: Given) -> None:
        self._vocabulary = vocabulary = model.networks.vocabulary
        self._sizes, self.cells = model.sizes, model.history.cells
        (self.states,), self.notices = vocabulary.encode(given)
        self.given = vocabulary.decode(self.states)
        labels = self.cells.select("ad", pl.col("^x:.*$").name.map(lambda name: name[2:]))
        self._logged: Ints = vocabulary.encode_table(labels)[0]
        self._requests = (self.cells["impressions"] / self.cells["ad_count"]).to_numpy()
        self._within = ((self._logged == self.states) | (self.states == UNKNOWN)).all(axis=1)
        self.everyone = self._segment("all", self.given, self._within)

    def __str__(self) -> str:
        return ", ".join(f"{name}={label}" for name, label in self.given.items())

    def usual_size(self) -> int:
        sizes = np.bincount(self.cells["ad_count"].to_numpy(), self._requests)
        return int(sizes.argmax()) if len(sizes) else self._sizes[0]

    def column(self, name: str) -> int:
        column = self._vocabulary.column(name)
        if column is None or self.states[column] != UNKNOWN:
            why = "was left out of the model" if column is None else "is already given"
            raise QueryError(f"{name} {why}, so it cannot split the visitors. Name another.")
        return column

    def segments(self, column: int) -> Iterator[_Segment]:
        feature = self._vocabulary.features[column]
        for state, label in enumerate(feature.labels):
            cells = self._within & (self._logged[:, column] == state)
            yield self._segment(label, {**self.given, feature.name: label}, cells)

    def _segment(self, name: str, given: Given, cells: Bools) -> _Segment:
        total = self._requests @ self._within
        return _Segment(
            name, given, cells, float(self._requests @ cells / total) if total else None
        )


class _Contrast:
    """One arm less the other, if any. Figures come in pairs: the first stage, and revenue."""

    def __init__(self, model: Model, arms: list[_Arm], audience: _Audience) -> None:
        self._model, self._arms, self._audience = model, arms, audience
        self._ads, self._placements = [arm.ad for arm in arms], [arm.placement for arm in arms]
        self._stages = model.stages[0], None
        self._forecasts = [
            model.forecaster.forecast(self._ads, self._placements, stage) for stage in self._stages
        ]
        self._signs = np.array([1.0, -1.0][: len(arms)])
        self._prices = np.array([[1.0] * len(arms), [arm.ad.bid for arm in arms]])
        self._logged = [self._rows_of(arm) for arm in arms]

    def measure(self, segment: _Segment) -> SegmentEffect:
        visitor = self._visitor(segment)
        clicks, revenue = self._expected(visitor).tolist()
        intervals: list[Interval | None] = [None, None]
        if isinstance(forecaster := self._model.forecaster, Uncertain):
            draws = [
                forecaster.draws(visitor, self._ads, self._placements, stage=stage)
                for stage in self._stages
            ]
            ends = interval(self._difference(np.stack(draws, axis=1)))
            intervals = [(low, high) for low, high in ends.T.tolist()]
        naive = self._naive(segment.cells)
        return SegmentEffect(
            segment.name, segment.share, clicks, intervals[0], naive[0],
            revenue, intervals[1], naive[1],
        )  # fmt: skip

    def most_telling(self) -> int | None:
        """The feature whose labels differ most in the effect on revenue, if any does."""
        spread = {}
        for column in np.flatnonzero(self._audience.states == UNKNOWN).tolist():
            segments = list(self._audience.segments(column))
            revenue = [self._expected(self._visitor(segment))[1] for segment in segments]
            shares = [(segment.share or 0) + 1e-12 for segment in segments]
            spread[column] = float(np.cov(revenue, aweights=shares, bias=True))
        best = max(spread, key=spread.__getitem__, default=None)
        return best if best is not None and spread[best] > 1e-18 else None

    def caveats(self) -> Iterator[str]:
        yield from self._model.forecaster.caveats(self._ads, self._placements)
        if not (positions := self._model.content.positions).settled:
            yield str(positions)

    def _visitor(self, segment: _Segment) -> np.ndarray:
        return self._model.forecaster.vocabulary.encode(segment.given)[0]

    def _expected(self, visitor: np.ndarray) -> Floats:
        return self._difference(np.array([each(visitor)[0].diagonal() for each in self._forecasts]))

    def _difference(self, chances: Floats) -> Floats:
        """From chances [..., 2, arm], the two effects [..., 2]."""
        return (chances * self._prices) @ self._signs

    def _naive(self, cells: Bools) -> list[float | None]:
        sums = np.array([counts[cells[rows]].sum(axis=0) for rows, counts in self._logged])
        if not sums[:, 0].all():
            return [None, None]
        return self._difference((sums[:, 1:] / sums[:, :1]).T).tolist()

    def _rows_of(self, arm: _Arm) -> tuple[Ints, Floats]:
        """An arm's cells, and their impressions, first-stage events and paid events."""
        cells = self._audience.cells
        spellings = [name for name in cells["ad"].unique() if fold(name) == fold(arm.ad.name)]
        rows = cells.with_row_index().filter(
            pl.col("ad").is_in(spellings), **arm.placement._asdict()
        )
        paid = "impressions" if arm.ad.pays_on == IMPRESSION else f"yes:{arm.ad.pays_on}"
        counts = rows.select("impressions", f"yes:{self._model.stages[0]}", paid=paid)
        return rows["index"].to_numpy(), counts.to_numpy()


def _words(arms: list[_Arm]) -> str:
    if len(arms) == 1:
        return f"Showing {arms[0]}"
    new, old = arms
    if new.ad == old.ad:
        return f"Moving {new.ad.name} from {old.placement} to {new.placement}"
    return f"Showing {new} instead of {old}"
