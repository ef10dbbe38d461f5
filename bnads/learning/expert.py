"""An expert's network, as a TOML file states it. docs/experts.md describes the format."""

import math
from typing import Annotated

import msgspec
from msgspec import Meta

from bnads.core.catalog import IMPRESSION
from bnads.core.errors import InputError, unknown_name
from bnads.core.files import PathLike, read_toml
from bnads.core.labels import bin_labels, fold
from bnads.core.limits import MAX_LABELS
from bnads.core.placements import Placement, parse_placement

PLACEMENT, BASE = "placement", "base"  # in a stage's rates, beside the features

_Rate = Annotated[float, Meta(gt=0, lt=1)]
_Shares = Annotated[dict[str, Annotated[float, Meta(gt=0, le=1e12)]], Meta(min_length=1)]
_Edges = Annotated[tuple[float, ...], Meta(min_length=1, max_length=MAX_LABELS - 3)]
Rates = dict[str, _Rate | Annotated[dict[str, _Rate], Meta(min_length=1)]]


class Expert(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Beliefs about rates, and constraints on edges. The default believes nothing."""

    worth: Annotated[float, Meta(ge=1, le=1e12)] = 1000.0  # impressions
    rates: dict[str, Rates] = {}  # by stage, in the funnel's order
    audience: dict[str, _Shares] = {}  # feature -> label -> share
    bins: dict[str, _Edges] = {}
    require: tuple[tuple[str, str], ...] = ()  # edges, as (feature, stage)
    forbid: tuple[tuple[str, str], ...] = ()
    bar: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for index, (stage, rates) in enumerate(self.rates.items()):
            _check_rates(stage, rates, first=index == 0)
        self._check_names()
        for name, edges in self.bins.items():
            if list(edges) != sorted(set(filter(math.isfinite, edges))):
                raise ValueError(f"the bins of {name} must be rising numbers")
        for name, labels in self.labels.items():
            if len(labels) >= MAX_LABELS:
                raise ValueError(f"{name} has more than {MAX_LABELS - 1} labels")
        for name, table in self._tables():
            self._check_labels(name, table)
        used = {fold(name) for name in (*self.features, *(f for f, _ in self.require))}
        for name in self.bar:
            if fold(name) in used:
                raise ValueError(f"{name} is barred, and also used")
        rated = [(name, stage) for stage, rates in self.rates.items() for name in rates]
        wanted = {(fold(name), fold(stage)) for name, stage in (*self.require, *rated)}
        for name, stage in self.forbid:
            if (fold(name), fold(stage)) in wanted:
                raise ValueError(
                    f"{name} -> {stage} is forbidden, and also required or given rates"
                )

    @classmethod
    def load(cls, path: PathLike) -> "Expert":
        """Read a TOML file."""
        return read_toml(path, cls, InputError)

    @property
    def features(self) -> dict[str, tuple[float, ...]]:
        """The features that the expert describes, with the bin edges of those that are numbers."""
        named = {fold(name): name for name, _ in reversed(self._tables())}
        for name in self.bins:
            named.pop(fold(name), None)
        return dict.fromkeys(named.values(), ()) | self.bins

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """The labels that the expert names, in order, by folded feature."""
        labels: dict[str, dict[str, str]] = {}
        for name, table in self._tables():
            for label in table:
                labels.setdefault(fold(name), {}).setdefault(fold(label), label)
        return {name: tuple(spellings.values()) for name, spellings in labels.items()}

    @property
    def placement_rates(self) -> dict[Placement, float]:
        """The first stage's rates by placement."""
        table = next(iter(self.rates.values()), {}).get(PLACEMENT, {})
        rates = table if isinstance(table, dict) else {}
        return {parse_placement(text, ValueError): rate for text, rate in rates.items()}

    def _tables(self) -> list[tuple[str, dict[str, float]]]:
        rated = [item for rates in self.rates.values() for item in rates.items()]
        tables = [(name, t) for name, t in rated if isinstance(t, dict) and name != PLACEMENT]
        return [*self.audience.items(), *tables]

    def _check_names(self) -> None:
        """Stages and features are nodes of one network, and stages are columns of a slate."""
        taken = {PLACEMENT, BASE, IMPRESSION, "impressions", "ad", "revenue"}
        for name in (*self.rates, *self.features):
            if fold(name) in taken:
                raise ValueError(f"{name!r} cannot name a stage or a feature: the name is taken")
            taken.add(fold(name))

    def _check_labels(self, name: str, table: dict[str, float]) -> None:
        """Labels must be among a feature's bins or audience shares, where it has those."""
        declared = {fold(feature): tuple(shares) for feature, shares in self.audience.items()}
        declared |= {fold(feature): bin_labels(edges) for feature, edges in self.bins.items()}
        known = declared.get(fold(name), tuple(table))
        if len(set(map(fold, table))) < len(table):
            raise ValueError(f"a table of {name} has one label twice")
        for label in table:
            if fold(label) not in map(fold, known):
                raise ValueError(unknown_name(f"{name} label", label, known))


def _check_rates(stage: str, rates: Rates, *, first: bool) -> None:
    if not rates:
        raise ValueError(f"rates.{stage} is empty: give `{BASE}`, or rates by label")
    for name, value in rates.items():
        if isinstance(value, dict) == (name == BASE):
            raise ValueError(
                f"in rates.{stage}, `{BASE}` is a number and all else is a table: {name}"
            )
        if name == PLACEMENT and isinstance(value, dict):
            if not first:
                raise ValueError(f"placement bears only on the first stage, not on {stage}")
            for text in value:
                parse_placement(text, ValueError)
