"""Judging each column by its shape: a feature, or left out, and why."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from bnads.core.errors import InputError, LimitError
from bnads.core.limits import MAX_FEATURES, MAX_LABELS, check_limit
from bnads.logs.features.bins import round_edges
from bnads.logs.features.profile import MOST_LABELS, Profile
from bnads.logs.layout import IGNORED, FeatureSpec, Layout
from bnads.logs.options import LogOptions
from bnads.logs.plan import File, other_columns
from bnads.logs.roles import BOOKKEEPING
from bnads.logs.tables.numbers import to_numbers
from bnads.logs.tables.table import column_key

ID = "an id"
LEAK = "it leaks the outcome, as it leaves its usual value only where a stage happened"
POOLING_ROWS = 2_000_000  # In a larger log, rare labels are pooled while counting, to save memory.
_FEW_NUMBERS = 12  # So few are labels, such as tiers or months.
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|uuid|guid|key|hash))$|[a-z]I[dD]$")
_CODE_NAME = re.compile(r"(?i)zip|postal|postcode|(^|[\W_])(code|dma|fips)$")


@dataclass
class Columns:
    """The columns that play no role, as the options and headers sort them."""

    candidates: dict[str, str] = field(default_factory=dict)  # key -> name
    left_out: dict[str, str] = field(default_factory=dict)  # name -> why
    readable: dict[str, str] = field(default_factory=dict)  # key -> name, candidate or not


def sort_columns(logs: Sequence[File], options: LogOptions, layout: Layout | None) -> Columns:
    """Set aside the columns that cannot be features, whatever their values."""
    fixed = layout.features if layout else options.declared
    spelt = [
        *(options.features or ()),
        *(layout.left_out if layout else ()),
        *(f.name for f in fixed),
    ]
    wanted = {column_key(name) for name in (*(options.features or ()), *(f.name for f in fixed))}
    ignored, barred = (
        set(map(column_key, names or ())) for names in (options.ignore, options.barred)
    )
    unreadable = _unreadable(logs)
    columns = Columns()
    for key, name in other_columns(logs, spelt).items():
        if key in wanted and key in unreadable and key not in ignored:
            raise InputError(f"The column {name!r} cannot be a feature: {unreadable[key]}.")
        reasons = {
            "barred by the expert": key in barred,
            IGNORED: key in ignored,
            unreadable.get(key, ""): key in unreadable,
            "not a feature of the model": layout is not None and key not in wanted,
            "not in --features": options.features is not None and key not in wanted,
            "written by the service": key in BOOKKEEPING and key not in wanted,
        }
        if why := next((why for why, applies in reasons.items() if applies), None):
            columns.left_out[name] = why
        else:
            columns.candidates[key] = name
        if key not in unreadable and key not in barred:
            columns.readable[key] = name
    _check_features(logs, options, layout, columns)
    return columns


def _unreadable(logs: Sequence[File]) -> dict[str, str]:
    found = {}
    for file in logs:
        for key, indexes in file.others().items():
            if len(indexes) > 1:
                found[key] = "two columns have this name"
            elif file.table.head[str(indexes[0])].dtype.is_nested():
                found[key] = "it holds lists"
    return found


def _check_features(
    logs: Sequence[File], options: LogOptions, layout: Layout | None, columns: Columns
) -> None:
    remedy = "Choose some with --features A,B."
    check_limit(
        "columns that could be features", len(columns.candidates), 10 * MAX_FEATURES, remedy
    )
    for name in options.features or ():
        if column_key(name) not in columns.candidates and name not in columns.left_out:
            raise InputError(f"{name!r} plays a role, so it cannot be in --features too.")
    if layout is None or not layout.roles:
        return
    known = {column_key(feature.name): feature.name for feature in layout.features}
    if options.features is not None and set(map(column_key, options.features)) != set(known):
        raise InputError(
            "A model's features are fixed by its first fit. To change them, fit again."
        )
    excused = set(map(column_key, (*layout.absent, *(options.ignore or ()))))
    for file in logs:
        for key in sorted(known.keys() - file.others().keys() - excused):
            if not file.table.sparse:
                raise InputError(
                    f"{file.table.name} has no column for the model's feature {known[key]!r}. "
                    f"Add it, or pass --ignore {known[key]} to count it as blank."
                )


@dataclass(frozen=True)
class Judge:
    """Decides on each candidate from its profile."""

    options: LogOptions
    counted: bool  # whether the log has count rows
    requests: int  # or rows, where the log does not say which were shown together
    shared_requests: int  # those with more than one row

    def choose(
        self, profiles: Mapping[str, Profile]
    ) -> tuple[list[FeatureSpec], dict[str, str], list[str]]:
        """The features; why each other column is left out; and doubts about those the user chose."""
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
            features[name] = _feature(name, profile)
        check_limit("features", len(features), MAX_FEATURES, "Choose some with --features A,B.")
        return sorted(features.values(), key=lambda spec: column_key(spec.name)), left_out, doubts

    def _fault(self, name: str, profile: Profile) -> str | None:
        tallies, labels = profile.tallies, profile.labels
        if labels is not None and labels.height == 1:
            return "it has one value only" if labels["key"][0] else "it is empty"
        if self._leaks(profile):
            return LEAK
        if profile.by_ad is not None:
            return "it is fixed by the ad"
        if tallies["varied"] > 0.01 * self.shared_requests:
            return "it varies within a request"
        if tallies["dates"] > tallies["rows"] / 2:
            return "it holds dates"
        if self._is_id(name, profile):
            return ID
        if _is_number(name, profile):
            if self.counted:
                return "a measure; name it in --features if it describes the visitor"
            if tallies["rows"] - tallies["nothing"] < min(200, 0.02 * tallies["rows"]):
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
            share = profile.labels.filter(pl.col("key") == usual)["rows"].sum() / rows
        else:
            return False
        if usual and share < 2 / 3:
            return False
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
        serial = high - low < 1.1 * self.requests and count >= min(
            0.95 * self.requests, MOST_LABELS
        )
        serial |= high - low < 1.1 * tallies["rows"] and count >= min(
            0.95 * tallies["rows"], MOST_LABELS
        )
        return serial or low >= 1e7


def _is_number(name: str, profile: Profile) -> bool:
    """Whether a column is a quantity, perhaps with a word such as `unknown` here and there."""
    tallies = profile.tallies
    if (
        _ID_NAME.search(name)
        or _CODE_NAME.search(name)
        or tallies["padded"]
        or not tallies["numbers"]
    ):
        return False
    if tallies["words"] <= 0.02 * tallies["numbers"] or profile.labels is None:
        return tallies["words"] <= 0.02 * tallies["numbers"]
    words = to_numbers(profile.labels["key"]).is_nan().sum()
    return words <= 5 and profile.numbers.height > _FEW_NUMBERS


def _feature(name: str, profile: Profile) -> FeatureSpec:
    if _is_number(name, profile) and profile.numbers.height > _FEW_NUMBERS:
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
