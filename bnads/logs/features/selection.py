"""Deciding on each column by its shape: a feature, a signal, or left out, and why."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from bnads.core.errors import LimitError
from bnads.core.labels import masked
from bnads.core.limits import MAX_FEATURES, MAX_LABELS, check_limit
from bnads.core.values import MISSING
from bnads.logs.features.bins import BINS, round_edges, round_knots
from bnads.logs.features.leaks import (
    first_stage_odds_ratio,
    leaks_by_request,
    leaks_exactly,
    leaks_nearly,
)
from bnads.logs.features.profile import MOST_LABELS, Profile
from bnads.logs.features.shapes import FEW_NUMBERS, Shape
from bnads.logs.layout import FeatureSpec
from bnads.logs.options import LogOptions
from bnads.logs.roles import BID, PAGE
from bnads.logs.tables.table import column_key, column_keys

ID = "an id"
LEAK = "it leaks the outcome, as it leaves its usual value only where a stage happened"
_POSITION = "it restates the position"
POOLING_ROWS = 2_000_000  # In a larger log, rare labels are pooled while counting, to save memory.
MAX_SIGNALS = 100
_MOST_PAGES = 50
_FLAGGED_ROWS = 20  # A flag that is 1 on so many rows marks a segment, however rare.
_RARE_AD = 20  # rows, too few to tell an ad's own rate
# First-stage odds ratios that bar a signal named like behaviour, and cast doubt on any other.
_BEHAVIOUR_ODDS, _DOUBTFUL_ODDS = 20, 100


@dataclass
class Selection:
    """The columns that are used, why each other is not, and doubts about the user's choices."""

    features: list[FeatureSpec]
    signals: list[FeatureSpec] = field(default_factory=list)
    page: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FeatureSelector:
    """Decides on each candidate from its profile."""

    options: LogOptions
    page: str | None  # the column that the user named as the page
    counted: bool  # whether the log has count rows
    requests: int  # or rows, where the log does not say which were shown together
    shared_requests: int  # those with more than one row
    ad_rows: Mapping[str, int]

    def select(self, profiles: Mapping[str, Profile]) -> Selection:
        """Decide on every candidate, but keep those that the user or an expert named."""
        shapes = [Shape(n, p, self.requests, self.shared_requests) for n, p in profiles.items()]
        options, declared = self.options, {spec.name for spec in self.options.declared}
        features, signals = column_keys(options.features), column_keys(options.signals)
        found = Selection(list(options.declared))
        found.page = self._find_page([s for s in shapes if column_key(s.name) not in signals])
        if self.page and not found.page:
            found.doubts.append(
                f"{self.page} is not used as the page, which needs 2 to {MAX_LABELS} values."
            )
        for shape in (shape for shape in shapes if shape.name not in declared):
            name, key = shape.name, column_key(shape.name)
            signal = key in signals or (key not in features and self._may_be_signal(shape))
            why = self._fault(shape, signal=signal)
            if name == found.page:
                found.features.append(_labels(shape))
            elif why and key not in features | signals:
                found.left_out[name] = why
            elif signal:
                found.signals.append(spec := _signal(shape))
                if spec.knots and (words := shape.profile.tallies["words"]):
                    found.doubts.append(f"Rows where {name} is no number, so unknown: {words:,}.")
                if key not in signals and first_stage_odds_ratio(shape.profile) >= _DOUBTFUL_ODDS:
                    found.doubts.append(
                        f"{name} nearly decides the first stage. If it is set after the ad is "
                        f"shown, pass --ignore {name}."
                    )
            else:
                found.features.append(_feature(shape))
            if why == LEAK and name not in found.left_out:
                found.doubts.append(
                    f"{name} is a {'signal' if signal else 'feature'} as asked, but {why}."
                )
        for kind, specs, limit in (
            ("features", found.features, MAX_FEATURES),
            ("signals", found.signals, MAX_SIGNALS),
        ):
            check_limit(kind, len(specs), limit, f"Choose some with --{kind} A,B.")
            specs.sort(key=lambda spec: column_key(spec.name))
        return found

    def _find_page(self, shapes: Iterable[Shape]) -> str | None:
        by_key = {column_key(shape.name): shape for shape in shapes}
        for key in [column_key(self.page)] if self.page else PAGE:
            if (shape := by_key.get(key)) is None or shape.labels is None:
                continue
            pages = shape.labels["key"].filter(~shape.labels["key"].is_in(MISSING))
            # Addresses, and the 1, 2, 3 of a list's own pages, are not templates.
            unlike = pages.str.contains(r"://|^www\.|\?|^\d{1,2}$").sum() > len(pages) / 2
            plausible = len(pages) <= _MOST_PAGES and not unlike and not shape.varies
            if 2 <= len(pages) <= MAX_LABELS and (plausible or self.page):
                return shape.name
        return None

    def _may_be_signal(self, shape: Shape) -> bool:
        return shape.varies and not self.counted

    @property
    def _ads_are_rare(self) -> bool:
        """Whether much of the log is of ads that can be known only by what is said of them."""
        rare = [rows for rows in self.ad_rows.values() if rows < _RARE_AD]
        many = len(rare) >= 50 and sum(rare) >= sum(self.ad_rows.values()) / 5
        return many and self.shared_requests > 0 and not self.counted

    def _fault(self, shape: Shape, *, signal: bool) -> str | None:
        profile, tallies = shape.profile, shape.profile.tallies
        if profile.labels is not None and profile.labels.height == 1:
            return "it has one value only" if profile.labels["key"][0] else "it is empty"
        if leaks_exactly(profile, counted=self.counted):
            return LEAK
        if self.shared_requests and not self.counted and leaks_by_request(profile, self.requests):
            return LEAK
        if profile.by_ad is not None and not self._ads_are_rare:
            return "it is fixed by the ad"
        if signal and (why := self._signal_fault(shape)):
            return why
        if not (self.shared_requests or self.counted) and shape.follows_position:
            return _POSITION
        if shape.varies and not signal:
            return "it varies within a request"
        if tallies["dates"] > shape.rows / 2:
            return "it holds dates"
        if shape.is_rounded_id:
            return "a spreadsheet has rounded its ids; export it again, as text"
        if self.counted and shape.is_measure:
            return "a measure; name it in --features if it describes the visitor"
        if shape.is_id:
            return ID
        enough = _FLAGGED_ROWS if shape.flag else 500
        numeric = shape.is_number and shape.rows - tallies["nothing"]
        if numeric and numeric < min(enough, 0.02 * shape.rows):
            return "it is nearly always 0 or blank"
        if shape.labels is not None and shape.labels.height == 1:
            return "it has one value, a few strays aside"
        return None

    def _signal_fault(self, shape: Shape) -> str | None:
        if leaks_nearly(shape.profile):
            return LEAK
        if shape.follows_placement:
            return _POSITION
        if shape.names_behaviour and first_stage_odds_ratio(shape.profile) >= _BEHAVIOUR_ODDS:
            return "it seems to be measured after the ad is shown; if not, name it in --signals"
        if shape.orders_slates:
            return "slates are sorted by it; name it in --signals if visitors see it"
        if column_key(shape.name) in BID.usual:
            return "a bid, which visitors do not see"
        if self.options.signals is not None:
            return "it varies within a request, and is not in --signals"
        return None


def _feature(shape: Shape) -> FeatureSpec:
    # A small log has few ages or incomes, but unlike tiers they seldom come twice.
    if shape.is_number and shape.numbers > min(FEW_NUMBERS, max(BINS - 1, shape.requests / 3)):
        numbers = shape.profile.numbers.select("number", "impressions")
        return FeatureSpec(shape.name, round_edges(*numbers.to_numpy().T))
    return _labels(shape)


def _signal(shape: Shape) -> FeatureSpec:
    if shape.is_number and shape.numbers > 2:
        numbers = shape.profile.numbers.select("number", "impressions")
        return FeatureSpec(shape.name, knots=round_knots(*numbers.to_numpy().T))
    return _labels(shape)


def _labels(shape: Shape) -> FeatureSpec:
    if (labels := shape.labels) is None:
        raise LimitError(
            f"The column {shape.name!r} has more labels than the limit of {MOST_LABELS:,}. "
            "Group them, or leave it out of --features and --signals."
        )
    if labels.height <= MAX_LABELS or shape.rows <= POOLING_ROWS:
        return FeatureSpec(shape.name, flag=shape.flag)
    common = labels.sort("rows", "key", descending=[True, False]).head(MAX_LABELS - 1)
    kept = (masked(key) if rare else key for key, rare in common.select("key", "rare").rows())
    return FeatureSpec(shape.name, kept=tuple(sorted(kept)))
