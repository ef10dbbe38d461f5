"""Judging each column by its shape: a feature, or left out, and why."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from bnads.core.errors import LimitError
from bnads.core.limits import MAX_FEATURES, MAX_LABELS, check_limit
from bnads.logs.features.bins import BINS, round_edges
from bnads.logs.features.profile import MOST_LABELS, Profile
from bnads.logs.layout import FeatureSpec
from bnads.logs.options import LogOptions
from bnads.logs.tables.numbers import to_numbers
from bnads.logs.tables.table import column_key

ID = "an id"
LEAK = "it leaks the outcome, as it leaves its usual value only where a stage happened"
POOLING_ROWS = 2_000_000  # In a larger log, rare labels are pooled while counting, to save memory.
_FEW_NUMBERS = 12  # So few are labels, such as tiers or months.
_FEW_WORDS = 5
_FLAGGED_ROWS = 20  # A flag that is 1 on so many rows marks a segment, however rare.
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|uuid|guid|key|hash))$|[a-z]I[dD]$")
_CODE_NAME = re.compile(r"(?i)zip|postal|postcode|(^|[\W_])(code|dma|fips)$")


class Choice(NamedTuple):
    """The features, why each other column is left out, and doubts about those the user chose."""

    features: list[FeatureSpec]
    left_out: dict[str, str]
    doubts: list[str]


@dataclass(frozen=True)
class Judge:
    """Decides on each candidate from its profile."""

    options: LogOptions
    counted: bool  # whether the log has count rows
    requests: int  # or rows, where the log does not say which were shown together
    shared_requests: int  # those with more than one row

    def choose(self, profiles: Mapping[str, Profile]) -> Choice:
        """Judge every candidate, but keep those that the user or an expert named."""
        features = {spec.name: spec for spec in self.options.declared}
        left_out, doubts = {}, []
        for name, profile in profiles.items():
            if name in features:
                continue
            why = self._fault(name, profile)
            if why and self.options.features is None:
                left_out[name] = why
                continue
            if why == LEAK:
                doubts.append(f"{name} is a feature as asked, but {why}.")
            features[name] = _feature(name, profile, self.requests)
        check_limit("features", len(features), MAX_FEATURES, "Choose some with --features A,B.")
        ordered = sorted(features.values(), key=lambda spec: column_key(spec.name))
        return Choice(ordered, left_out, doubts)

    def _fault(self, name: str, profile: Profile) -> str | None:
        tallies, labels = profile.tallies, profile.labels
        if labels is not None and labels.height == 1:
            return "it has one value only" if labels["key"][0] else "it is empty"
        if self._leaks(profile):
            return LEAK
        if profile.by_ad is not None:
            return "it is fixed by the ad"
        slips = max(0.01 * self.shared_requests, min(2, 0.1 * self.shared_requests))
        if tallies["varied"] > slips:
            return "it varies within a request"
        if tallies["dates"] > tallies["rows"] / 2:
            return "it holds dates"
        if self._is_id(name, profile):
            return ID
        number = _is_number(name, profile)
        if self.counted and (number or tallies["fractions"] > tallies["words"]):
            return "a measure; name it in --features if it describes the visitor"
        enough = _FLAGGED_ROWS if profile.numbers["number"].is_in([0.0, 1.0]).all() else 500
        if number and tallies["rows"] - tallies["nothing"] < min(enough, 0.02 * tallies["rows"]):
            return "it is nearly always 0 or blank"
        return None

    def _leaks(self, profile: Profile) -> bool:
        """Rows where nothing happened all have one value, which is the usual one."""
        _, calm = profile.calm
        if len(calm) > 1:
            return False
        usual, rows = min(calm), profile.tallies["rows"]
        if usual == "":
            share = profile.tallies["nothing"] / rows
        elif profile.labels is not None:
            share = profile.labels.filter(pl.col("key") == usual)["rows"].item() / rows
            if share * rows < 2 * profile.labels["rows"].top_k(2).sort()[0]:
                return False  # It is one label among its like, and not the usual one.
        else:
            return False
        if (1 - share) * rows < min(2.5, rows / 1000):
            return False  # A row or two of many may differ by chance.
        # Among count rows few may be without events, and those few may agree by chance.
        return share < 1 and (not self.counted or share ** profile.tallies["calm"] < 0.01)

    def _is_id(self, name: str, profile: Profile) -> bool:
        labels, tallies = profile.labels, profile.tallies
        count = labels.height if labels is not None else MOST_LABELS
        if _ID_NAME.search(name) and count > MAX_LABELS:
            return True
        unique = labels is None or (count > 20 and count > self.requests / 2)
        if not _is_number(name, profile):
            return unique
        if not unique or tallies["fractions"]:
            return False
        low, high = profile.numbers.select(low=pl.min("number"), high=pl.max("number")).row(0)
        sizes = (self.requests, tallies["rows"])
        serial = any(high - low < 1.1 * n and count >= min(0.95 * n, MOST_LABELS) for n in sizes)
        return serial or low >= 1e7


def _is_number(name: str, profile: Profile) -> bool:
    """Whether a column is a quantity, perhaps with a word such as `unknown` here and there."""
    tallies = profile.tallies
    coded = _ID_NAME.search(name) or _CODE_NAME.search(name) or tallies["padded"]
    if coded or not tallies["numbers"]:
        return False
    if tallies["words"] <= 0.02 * tallies["numbers"]:
        return True
    if profile.labels is None or profile.numbers.height <= _FEW_NUMBERS:
        return False
    return to_numbers(profile.labels["key"]).is_nan().sum() <= _FEW_WORDS


def _feature(name: str, profile: Profile, requests: int) -> FeatureSpec:
    # A small log has few ages or incomes, but unlike tiers they seldom come twice.
    few = min(_FEW_NUMBERS, max(BINS - 1, requests / 3))
    if _is_number(name, profile) and profile.numbers.height > few:
        numbers = profile.numbers.sort("number")
        return FeatureSpec(name, round_edges(*numbers.to_numpy().T))
    if profile.labels is None:
        raise LimitError(
            f"The feature {name!r} has more labels than the limit of {MOST_LABELS:,}. "
            "Group them, or leave it out of --features."
        )
    if profile.labels.height <= MAX_LABELS or profile.tallies["rows"] <= POOLING_ROWS:
        return FeatureSpec(name)
    common = profile.labels.sort("rows", "key", descending=[True, False]).head(MAX_LABELS - 1)
    return FeatureSpec(name, kept=tuple(sorted(common["key"])))
