"""What `evaluate` answers with."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from bnads.core.text import money, percent
from bnads.evaluation.metrics import CalibrationBin
from bnads.evaluation.sections import (
    MOST_ROWS,
    Interval,
    Section,
    Sectioned,
    change,
    largest,
    shown,
    span,
    to_pandas,
)

if TYPE_CHECKING:
    import pandas as pd

REORDERING = (
    "The log lacks the signals of the ads that were not shown, so this keeps each slate's ads and "
    "size. To value choosing the ads too, give each request's candidates with --offers."
)


class Valuation(msgspec.Struct, frozen=True):
    """One estimator's revenue per request, and its lift. None is what the log cannot give."""

    estimator: str
    value: float | None
    interval: Interval | None
    lift: float | None
    lift_interval: Interval | None
    per_impression: float | None


class StageFit(msgspec.Struct, frozen=True):
    """How well the model predicted a stage, among those who reached it and whose outcome is in."""

    stage: str
    trials: float
    predicted: float  # mean chance
    observed: float
    log_loss: float
    base_log_loss: float  # of predicting `observed` for all
    calibration: tuple[CalibrationBin, ...]


class AdRevenue(msgspec.Struct, frozen=True):
    """What the model expected an ad's logged impressions to earn, and what they did."""

    ad: str
    impressions: float
    predicted: float
    earned: float


class Arm(msgspec.Struct, frozen=True):
    """What one arm of a test earned per request, and its lift over the first arm."""

    arm: str
    requests: float
    value: float
    interval: Interval
    lift: float | None
    lift_interval: Interval | None


class Evaluation(Sectioned, frozen=True, kw_only=True):
    """What a policy would have earned on a log. Intervals are 90%.

    When the log cannot answer, `refusal` says why, `lift` is None, and `value` is only the model's
    own forecast.
    """

    policy: str  # in words
    reordering: bool  # whether it could only reorder each logged slate, for want of the offers
    value: float  # revenue per request
    interval: Interval
    lift: float | None  # value / logged - 1
    lift_interval: Interval | None
    logged: float  # what the logged policy earned per request
    logged_interval: Interval
    estimator: str
    refusal: str | None
    requests: float
    impressions: float
    propensities: str  # "logged", "estimated" or "partly estimated"
    effective_sample_size: float  # in impressions
    missing_support: float  # the share of the policy's impressions that the log never tries
    folds: int  # of cross-fitting; 0 if the model had seen none of these rows
    estimates: tuple[Valuation, ...]
    stages: tuple[StageFit, ...]
    ads: tuple[AdRevenue, ...]  # most predicted revenue first
    by: str | None
    arms: tuple[Arm, ...]
    notices: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        """A row an estimator: value, low, high, lift, lift_low, lift_high and per_impression."""
        return to_pandas(self.estimates)

    @property
    def headline(self) -> str:
        """The answer in two sentences, and a third if it is only of reordering."""
        return f"{self._answer()}\n{REORDERING}" if self.reordering else self._answer()

    def _answer(self) -> str:
        logged = f"{money(self.logged)} per request"
        if self.refusal:
            return (
                f"This log cannot say what {self.policy} would earn: {self.refusal}\n"
                f"The logged policy earned {logged}. The model's forecast, which the log cannot "
                f"confirm, is {money(self.value)}."
            )
        return (
            f"{self.policy[0].upper()}{self.policy[1:]} would earn {money(self.value)} per request "
            f"(90%: {span(self.interval, money)}).\nThe logged policy earned {logged}, so the lift "
            f"is {shown(self.lift, change)} (90%: {span(self.lift_interval, change)})."
        )

    def sections(self) -> Iterator[Section]:
        if self.arms:
            yield self._arms()
        yield Section(self.headline)
        yield self._estimates()
        if self.stages:
            yield self._stages()
            yield self._ads()

    def _arms(self) -> Section:
        return Section(
            f"Revenue per request by {self.by}, and lift over {self.arms[0].arm}:",
            (str(self.by), "requests", "earned", "90%", "lift", "90%"),
            [(arm.arm, f"{arm.requests:,.0f}", *_value_and_lift(arm)) for arm in self.arms],
        )

    def _estimates(self) -> Section:
        text = (
            f"{self.requests:,.0f} requests, {self.impressions:,.0f} impressions, "
            f"{self.propensities} propensities. Effective sample size "
            f"{self.effective_sample_size:,.1f}, missing support {percent(self.missing_support)}."
        )
        if self.folds:
            text += (
                f"\nThe model holds rows like these, so it is cross-fitted in {self.folds} folds."
            )
        header = ("estimator", "per request", "90%", "lift", "90%", "per impression")
        rows = [
            (row.estimator, *_value_and_lift(row), shown(row.per_impression, "{:#.6g}".format))
            for row in self.estimates
        ]
        return Section(text, header, rows)

    def _stages(self) -> Section:
        header = ("stage", "trials", "predicted", "observed", "log loss", "base rate's")
        rows = [
            (
                fit.stage,
                f"{fit.trials:,.0f}",
                *map(percent, (fit.predicted, fit.observed)),
                *map("{:.4f}".format, (fit.log_loss, fit.base_log_loss)),
            )
            for fit in self.stages
        ]
        return Section("Each stage, among those who reached it:", header, rows)

    def _ads(self) -> Section:
        rows = [
            (row.ad, f"{row.impressions:,.0f}", money(row.predicted), money(row.earned))
            for row in self.ads[:MOST_ROWS]
        ]
        text = f"Revenue of the logged impressions{largest(len(self.ads))}:"
        return Section(text, ("ad", "impressions", "predicted", "earned"), rows)


def _value_and_lift(row: Valuation | Arm) -> tuple[str, ...]:
    value = shown(row.value, money), span(row.interval, money)
    return *value, shown(row.lift, change), span(row.lift_interval, change)
