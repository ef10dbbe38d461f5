"""What `exposure` answers with."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from bnads.core.text import percent
from bnads.evaluation.sections import MOST_ROWS, Section, Sectioned, largest, shown, to_pandas

if TYPE_CHECKING:
    import pandas as pd


class Share(msgspec.Struct, frozen=True):
    """One ad, advertiser, category or band of ad age, and its part of the impressions."""

    by: str
    name: str
    impressions: float
    share: float
    click_rate: float  # of the funnel's first stage


class Sight(msgspec.Struct, frozen=True):
    """Impressions that were a user's nth sight of that ad."""

    sight: str
    impressions: float
    click_rate: float
    relative: float | None  # to the same users' first sight of the same ads, placement aside


class PerUser(msgspec.Struct, frozen=True):
    """What the mean user saw."""

    users: int
    impressions: float
    ads: float  # distinct ones
    categories: float | None
    diversity: float  # distinct ads over impressions
    novelty: float  # the share of impressions that were of an ad new to that user
    fatigue: tuple[Sight, ...]


class Outcome(msgspec.Struct, frozen=True):
    """The mean per impression of a stage or another outcome: overall, and in the two periods."""

    name: str
    rate: float
    before: float | None
    after: float | None


class Shift(msgspec.Struct, frozen=True):
    """How the mix of ads, or of a feature's labels, moved between two periods."""

    of: str
    distance: float  # total variation: the share that would have to move back
    by_chance: float  # the distance that sampling alone gives, on average
    mover: str  # the label that moved most, and its two shares
    before: float
    after: float


class Exposure(Sectioned, frozen=True, kw_only=True):
    """Who got the impressions of a log, what users saw, and what has changed."""

    impressions: float
    ads: int
    coverage: float
    gini: float
    stage: str
    shares: dict[str, tuple[Share, ...]]  # by "ad", "advertiser", "category" and "ad age"
    outcomes: tuple[Outcome, ...]
    per_user: PerUser | None
    periods: tuple[str, str] | None
    drift: tuple[Shift, ...]
    notices: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """Every share: by, name, impressions, share and click_rate."""
        return to_pandas([share for shares in self.shares.values() for share in shares])

    def sections(self) -> Iterator[Section]:
        yield Section(
            f"{self.impressions:,.0f} impressions covered {percent(self.coverage)} of "
            f"{self.ads:,} ads, with a Gini of {self.gini:.2f}."
        )
        for by, shares in self.shares.items():
            rows = [
                (s.name, f"{s.impressions:,.0f}", percent(s.share), percent(s.click_rate))
                for s in shares[:MOST_ROWS]
            ]
            header = (by, "impressions", "share", f"{self.stage} rate")
            yield Section(f"By {by}{largest(len(shares))}:", header, rows)
        if self.per_user:
            yield self._users(self.per_user)
        yield self._outcomes()
        if self.periods:
            yield self._drift(self.periods)

    def _users(self, mean: PerUser) -> Section:
        users = "1 user" if mean.users == 1 else f"{mean.users:,} users"
        kinds = "" if mean.categories is None else f" from {mean.categories:.1f} categories"
        text = (
            f"{users} saw on average {mean.ads:.1f} ads{kinds} in "
            f"{mean.impressions:.1f} impressions: diversity {mean.diversity:.2f}, novelty "
            f"{mean.novelty:.2f}.\nFatigue, by a user's nth sight of an ad:"
        )
        rows = [
            (s.sight, f"{s.impressions:,.0f}", percent(s.click_rate), shown(s.relative, _times))
            for s in mean.fatigue
        ]
        return Section(text, ("sight", "impressions", f"{self.stage} rate", "of their first"), rows)

    def _outcomes(self) -> Section:
        columns = 4 if self.periods else 2
        rows = [
            (o.name, *(shown(rate, "{:.4g}".format) for rate in (o.rate, o.before, o.after)))
            for o in self.outcomes
        ]
        header = ("outcome", "mean", "before", "after")[:columns]
        return Section("Outcomes per impression:", header, [row[:columns] for row in rows])

    def _drift(self, periods: tuple[str, str]) -> Section:
        rows = [
            (
                s.of,
                percent(s.distance),
                percent(s.by_chance),
                s.mover,
                *map(percent, (s.before, s.after)),
            )
            for s in self.drift
        ]
        header = ("mix of", "moved", "by chance", "most", "before", "after")
        return Section("Drift from {} to {}:".format(*periods), header, rows)


def _times(ratio: float) -> str:
    return f"{ratio:.2f}×"
