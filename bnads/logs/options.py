"""How a user steers the reading of a log."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import date
from typing import Any, TypedDict

from bnads.core.catalog import Catalog
from bnads.core.errors import InputError, unknown_name
from bnads.logs.layout import FeatureSpec
from bnads.logs.tables.sources import Source, Sources

_CHOICES = {"blank": ("no", "pending"), "dates": ("dmy", "mdy"), "decimal": (".", ",")}


class LogKeywords(TypedDict, total=False):
    """The keywords that every function reading a log accepts. `LogOptions` explains each."""

    columns: Mapping[str, str] | None
    stages: Sequence[str] | None
    features: Sequence[str] | None
    signals: Sequence[str] | None
    ignore: Sequence[str] | None
    one_ad: str | None
    outcomes: Sources | None
    map_events: Mapping[str, str] | None
    blank: str | None
    as_of: str | date | None
    dates: str | None
    decimal: str | None
    cluster: str | None


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """What a log cannot say for itself. Each is worked out from the log when left as None."""

    columns: Mapping[str, str] | None = None  # role -> column
    stages: Sequence[str] | None = None  # the funnel's columns, in order
    features: Sequence[str] | None = None  # use these columns as features, and no others
    signals: Sequence[str] | None = None  # use these columns as signals, and no others
    ignore: Sequence[str] | None = None  # columns to read past
    one_ad: str | None = None  # the name of the only ad, in a log that has no column for it
    outcomes: Sources | None = None  # files of clicks and conversions to join to the log
    map_events: Mapping[str, str] | None = None  # an event's name -> its stage, or "none"
    blank: str | None = None  # what a blank beside noes means: "no" or "pending"
    as_of: str | date | None = None  # use only what was known by then
    dates: str | None = None  # the order of 01/02/2024: "dmy" or "mdy"
    decimal: str | None = None  # the decimal mark of 1,234: "." or ","
    cluster: str | None = None  # a Dask scheduler's address, or "local"
    declared: Sequence[FeatureSpec] = ()  # an expert's features: always used, with these bins
    barred: Sequence[str] = ()  # an expert's barred attributes, which the log need not have
    ads: Source | Catalog | None = None  # the catalog, which says what stage each ad pays on

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None and value not in choices:
                raise InputError(f"{name} must be {choices[0]!r} or {choices[1]!r}, not {value!r}.")
        for name in ("stages", "features", "signals", "ignore"):
            object.__setattr__(self, name, _names(name, getattr(self, name)))
        if self.columns is not None and not isinstance(self.columns, Mapping):
            raise InputError("columns must map roles to columns, as in {'ad': 'item_id'}.")
        if self.map_events is not None and not isinstance(self.map_events, Mapping):
            raise InputError("map_events must map events to stages, as in {'Lead': 'apply'}.")

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> LogOptions:
        """Options from a caller's keywords; a misspelt one is an error with the nearest name."""
        for name in keywords.keys() - {field.name for field in fields(cls)}:
            raise InputError(unknown_name("option", name, LogKeywords.__annotations__))
        return cls(**keywords)


def _names(option: str, value: Any) -> tuple[str, ...] | None:
    if value is None:
        return None
    if isinstance(value, str):
        return tuple(name.strip() for name in value.split(",") if name.strip())
    try:
        return tuple(map(str, value))
    except TypeError:
        raise InputError(f"{option} must be a list of column names, not {value!r}.") from None
