"""What a slate must obey, and how much to explore."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import combinations
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from bnads.core.errors import PolicyError, unknown_name
from bnads.core.files import PathLike, read_toml
from bnads.core.labels import as_text, fold
from bnads.core.limits import MAX_SLATE
from bnads.slates.rules.conditions import Condition

EVERY_AD = "*"  # in place of an ad's name, in `eligible` and in a page's list of ads
PAGE_ADS = "ads"  # in a page's settings, the list of its ads

_Count = Annotated[int, Meta(ge=1)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_Name = str | int


class _Table(dict[str, Any]):
    """A mapping that is hashed and never changed, and so can be part of a frozen policy."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Table, (dict(self),)

    def _refuse(self, *_arguments: Any) -> Any:
        raise TypeError("A policy cannot be changed. Make another with policy.replace(...).")

    __setitem__ = __delitem__ = clear = pop = setdefault = update = _refuse  # type: ignore[assignment]


class Policy(msgspec.Struct, frozen=True, kw_only=True, cache_hash=True, repr_omit_defaults=True):
    """Slate sizes, business rules and exploration. Rules that contradict raise `PolicyError`.

    min_ads, max_ads: slate sizes; by default those that the log holds.
    max_per_advertiser, max_per_category: how many ads of one may share a slate.
    pins: {ad: position}, from 1.
    exclude: ads never shown.
    never_together: lists of ads, of which a slate holds at most one.
    eligible: {ad or "*": {feature or signal: label, [labels] or {"min": x, "not": [labels]}}}.
    min_revenue: the least that an unpinned ad must earn per impression where it is placed.
    min_approval: the least chance that an applicant is approved.
    thompson_share, random_share: shares of requests that get a slate chosen on a posterior draw,
        or a random legal one.
    pages: {page: {setting: value}}, which replace these on that page; and "ads", its list of ads,
        or ["*"] for all.
    """

    min_ads: int | None = None
    max_ads: int | None = None
    max_per_advertiser: int | None = None
    max_per_category: int | None = None
    pins: Mapping[str, int] = _Table()
    exclude: Iterable[str] = ()
    never_together: Iterable[Iterable[str]] = ()
    eligible: Mapping[str, Mapping[str, Any]] = _Table()
    min_revenue: float = 0.0
    min_approval: float = 0.0
    thompson_share: float = 0.0
    random_share: float = 0.0
    pages: Mapping[str, Mapping[str, Any]] = _Table()

    def __post_init__(self) -> None:
        for name, default in _DEFAULTS:
            if (value := getattr(self, name)) is not default:
                checked = default if value is None else _checked(name, value)
                msgspec.structs.force_setattr(self, name, checked)
        if self.min_ads and self.max_ads and self.min_ads > self.max_ads:
            raise PolicyError(f"min_ads {self.min_ads} is more than max_ads {self.max_ads}.")
        if self.thompson_share + self.random_share > 1 + 1e-9:
            raise PolicyError("thompson_share and random_share add up to more than 1.")
        if self.pins:
            self._check_pins()
        if EVERY_AD in self.eligible:
            self._check_eligible()
        for page in self.pages:
            with naming_page(page):
                self.on_page(page)

    @classmethod
    def load(cls, path: PathLike) -> Policy:
        """Read a TOML file whose keys are the arguments of `Policy`."""
        settings = read_toml(path, dict[str, Any], PolicyError)
        try:
            for name in settings.keys() - _TYPES.keys():
                raise PolicyError(unknown_name("rule", name, _TYPES))
            return cls(**settings)
        except PolicyError as error:
            raise PolicyError(f"{path}: {error}") from None

    def replace(self, **changes: Any) -> Policy:
        """A copy with some settings changed, checked anew."""
        return Policy(**(msgspec.structs.asdict(self) | changes))

    def resized(self, min_ads: int | None, max_ads: int | None) -> Policy:
        """A copy with whichever sizes are given. One that is not gives way to the other."""
        pages = {
            page: {**own, **_resized(own.get("min_ads"), own.get("max_ads"), min_ads, max_ads)}
            for page, own in self.pages.items()
        }
        return self.replace(**_resized(self.min_ads, self.max_ads, min_ads, max_ads), pages=pages)

    def on_page(self, page: str | None) -> Policy:
        """The settings that hold on one page, or on none, as a policy with no pages."""
        if not self.pages:
            return self
        own = {name: value for name, value in self._own(page).items() if name != PAGE_ADS}
        sizes = _resized(self.min_ads, self.max_ads, own.get("min_ads"), own.get("max_ads"))
        return self.replace(**own | sizes, pages=None)

    def ads_on(self, page: str) -> tuple[str, ...] | None:
        """The ads listed for a page; None if that is left to the log."""
        return self._own(page).get(PAGE_ADS)

    @property
    def features(self) -> tuple[str, ...]:
        """The features and signals that the eligibility rules read, on any page."""
        tables = [self.eligible, *(own.get("eligible", {}) for own in self.pages.values())]
        return tuple(sorted({name for table in tables for rule in table.values() for name in rule}))

    @property
    def explores(self) -> bool:
        """Whether some requests get another slate than the best."""
        return self.thompson_share + self.random_share > 0 or any(
            own.get("thompson_share") or own.get("random_share") for own in self.pages.values()
        )

    @property
    def version(self) -> str:
        """A short hash of the settings, the same in every process."""
        settings = msgspec.structs.asdict(self)
        if not self.pages:  # Logs already hold the versions of policies without pages.
            del settings["pages"]
        return hashlib.sha256(msgspec.json.encode(settings, order="sorted")).hexdigest()[:12]

    def sizes(self, logged: Iterable[int]) -> tuple[int, ...]:
        """The slate sizes allowed, given those that the log holds."""
        held = sorted(set(logged)) or [1]
        if self.min_ads is None and self.max_ads is None:
            return tuple(held)
        most = self.max_ads or max(held[-1], self.min_ads or 1)
        least = min(held[0], most) if self.min_ads is None else max(self.min_ads, 1)
        return tuple(range(least, most + 1))

    def _own(self, page: str | None) -> Mapping[str, Any]:
        found = (own for name, own in self.pages.items() if page and fold(name) == fold(page))
        return next(found, {})

    def _check_eligible(self) -> None:
        for_all = {fold(name): condition for name, condition in self.eligible[EVERY_AD].items()}
        for ad, rule in self.eligible.items():
            for name, own in rule.items():
                if not own.overlaps(shared := for_all.get(fold(name), own)):
                    raise PolicyError(
                        f"eligible.{ad}.{name} ({own}) contradicts that of every ad ({shared})."
                    )

    def _check_pins(self) -> None:
        excluded = set(map(fold, self.exclude))
        apart = [set(map(fold, ads)) for ads in self.never_together]
        for ad, position in self.pins.items():
            if fold(ad) in excluded:
                raise PolicyError(f"{ad!r} is both pinned and excluded. Drop one of the two rules.")
            if self.max_ads and position > self.max_ads:
                raise PolicyError(
                    f"{ad!r} is pinned to position {position}, past max_ads {self.max_ads}."
                )
        for (one, here), (other, there) in combinations(self.pins.items(), 2):
            if here == there:
                raise PolicyError(f"{one!r} and {other!r} are both pinned to position {here}.")
            if any({fold(one), fold(other)} <= ads for ads in apart):
                raise PolicyError(f"{one!r} and {other!r} are both pinned, yet never_together.")


_DEFAULTS = [(field.name, field.default) for field in msgspec.structs.fields(Policy)]
_TYPES: dict[str, Any] = {
    "min_ads": Annotated[int, Meta(ge=0, le=MAX_SLATE)],
    "max_ads": Annotated[int, Meta(ge=1, le=MAX_SLATE)],
    "max_per_advertiser": _Count,
    "max_per_category": _Count,
    "pins": dict[_Name, Annotated[int, Meta(ge=1, le=MAX_SLATE)]],
    "exclude": list[_Name],
    "never_together": list[list[_Name]],
    "eligible": dict[_Name, dict[str, Any]],
    "min_revenue": Annotated[float, Meta(ge=0, le=1e15)],
    "min_approval": _Share,
    "thompson_share": _Share,
    "random_share": _Share,
    "pages": dict[_Name, dict[str, Any]],
}
_PAGE_TYPES = {name: kind for name, kind in _TYPES.items() if name != "pages"} | {
    PAGE_ADS: list[_Name]
}


@contextmanager
def naming_page(page: object) -> Iterator[None]:
    """Say on which page a policy's error arose."""
    try:
        yield
    except PolicyError as error:
        raise PolicyError(f"On the page {page!r}: {error}") from None


def _resized(
    least: int | None, most: int | None, min_ads: int | None, max_ads: int | None
) -> dict[str, int]:
    """`min_ads` and `max_ads` where given; else `least` and `most`, giving way to them."""
    if min_ads is None and least is not None:
        min_ads = min(least, max(max_ads or MAX_SLATE, 0))
    if max_ads is None and most is not None:
        max_ads = max(most, min_ads or 0)
    sizes = {"min_ads": min_ads, "max_ads": max_ads}
    return {name: size for name, size in sizes.items() if size is not None}


def _page_settings(page: _Name, settings: dict[str, Any]) -> _Table:
    with naming_page(page):
        for name in settings.keys() - _PAGE_TYPES.keys():
            raise PolicyError(unknown_name("rule", name, _PAGE_TYPES))
        given = sorted(name for name, value in settings.items() if value is not None)
        return _Table((name, _checked(name, settings[name])) for name in given)


def _checked(name: str, value: Any) -> Any:
    """A setting, checked against its type and made hashable."""
    kind = _TYPES.get(name) or _PAGE_TYPES[name]
    try:
        value = msgspec.convert(value if type(value) is int else _plain(value), kind)
    except msgspec.ValidationError as error:
        raise PolicyError(f"{name} cannot be {value!r}. {error}.") from None
    if name in ("exclude", PAGE_ADS):
        return _names(value)
    if name == "never_together":
        for ads in value:
            if len({fold(as_text(ad)) for ad in ads}) < 2:
                raise PolicyError(f"never_together takes lists of two or more ads, not {ads}.")
        return tuple(sorted({_names(ads) for ads in value}))
    if name == "eligible":
        value = {ad: _conditions(ad, rule) for ad, rule in value.items()}
    if name == "pages":
        value = {page: _page_settings(page, settings) for page, settings in value.items()}
    return _by_name(name, value) if isinstance(value, dict) else value


def _plain(value: Any) -> Any:
    """NumPy numbers, sets, arrays and the like as the built-in types."""
    if isinstance(value, int | float | str | Condition):
        return value.item() if hasattr(value, "item") else value
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, Iterable) else value


def _names(ads: Iterable[_Name]) -> tuple[str, ...]:
    return tuple(sorted(set(map(as_text, ads))))


def _conditions(ad: _Name, rule: dict[str, Any]) -> _Table:
    parsed = {name: Condition.parse(f"eligible.{ad}.{name}", rule[name]) for name in rule}
    return _by_name(f"eligible.{ad}", parsed)


def _by_name(where: str, entries: Mapping[Any, Any]) -> _Table:
    seen = set()
    for name in entries:
        if (key := fold(as_text(name))) in seen:
            raise PolicyError(f"{where} names {name!r} twice.")
        seen.add(key)
    return _Table(sorted((as_text(name), entry) for name, entry in entries.items()))
