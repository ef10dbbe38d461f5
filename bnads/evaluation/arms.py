"""Comparing the arms of an A/B test: what each earned, with no model of what it might have."""

from dataclasses import replace

import numpy as np
import polars as pl

from bnads.core.arrays import Bools, Floats, Ints
from bnads.core.distinct import distinct_rows
from bnads.core.errors import InputError
from bnads.core.labels import BLANK, as_text, fold
from bnads.core.limits import check_limit
from bnads.evaluation.impressions import Impressions, other_column
from bnads.evaluation.intervals import Payments, Sums
from bnads.evaluation.result import Arm

MAX_ARMS = 50
_CONTROLS = ("control", "baseline", "holdout", "old")  # Such an arm comes first.
_ENOUGH_USERS = 200  # to resample users; a handful would give a useless variance


def read_arms(log: Impressions, by: str) -> tuple[list[str], Ints]:
    """The arms that a column names, the baseline first, and each row's arm."""
    column = log.frame[other_column(log.frame, by)]
    first, kind = distinct_rows(column)
    check_limit(f"values of {by}", len(first), MAX_ARMS, "Give the column that names each arm.")
    written = [BLANK if v is None else as_text(v).strip() or BLANK for v in column.gather(first)]
    spelling = {fold(label): label for label in sorted(written, reverse=True)}
    keys = sorted(spelling, key=lambda key: (key not in _CONTROLS, key == BLANK, key))
    if len(keys) < 2:
        raise InputError(f"{by} is {written[0]!r} on every row, so there are no arms to compare.")
    arm = np.array([keys.index(fold(label)) for label in written])[kind]
    request = log.known_request
    if request is not None and len(distinct_rows(request, arm)[0]) > request.max() + 1:
        raise InputError(f"{by} varies within a request. Give the column that names each arm.")
    return [spelling[key] for key in keys], arm


def compare_arms(
    log: Impressions, payments: Payments, names: list[str], arm: Ints
) -> tuple[Arm, ...]:
    """Each arm's revenue per request, and its lift over the first."""
    payments = replace(payments, request=_units(log))
    return tuple(
        _compare(name, payments, log.requests, arm == index, arm == 0)
        for index, name in enumerate(names)
    )


def _units(log: Impressions) -> Ints | None:
    """Tests assign users to arms, and one user's requests are alike, so users are resampled."""
    user: pl.Series = log.frame["user"]
    if log.known_request is None or user.n_unique() < _ENOUGH_USERS:
        return log.known_request
    return distinct_rows(user, np.where(user.is_null().to_numpy(), log.request, 0))[1]


def _compare(name: str, payments: Payments, requests: Floats, own: Bools, base: Bools) -> Arm:
    sums = Sums(
        payments,
        earnings={"earned": own.astype(float), "base_earned": base.astype(float)},
        others={"requests": requests * own, "base_requests": requests * base},
    )
    value = sums.estimate(lambda s: s.earned / s.requests).at_least(0)
    count = round(float(requests @ own), 6)
    if (own == base).all() or sums.value(lambda s: s.base_earned) <= 0:
        return Arm(name, count, value.value, value.interval, None, None)
    lift = sums.estimate(
        lambda s: s.earned / s.requests / (s.base_earned / s.base_requests) - 1
    ).at_least(-1)
    return Arm(name, count, value.value, value.interval, lift.value, lift.interval)
