"""Which ads a visitor may be shown, by the raw values of features and of each offer's signals."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from bnads.core.arrays import Bools, Ints
from bnads.core.catalog import Catalog
from bnads.core.errors import PolicyError, QueryError, listed, unknown_name
from bnads.core.features import Given, Vocabulary
from bnads.core.forecast import Forecaster
from bnads.core.labels import fold
from bnads.core.states import is_flag
from bnads.slates.rules.conditions import Condition
from bnads.slates.rules.policy import EVERY_AD, Policy

if TYPE_CHECKING:
    import polars as pl

Verdicts = tuple[bool | None, ...]
Offered = Mapping[int, Given]  # an ad's index -> its signals, as given


@lru_cache(1024, typed=True)
def key_of(name: object) -> str:
    """The key under which the rules know a feature or a signal."""
    return fold(str(name))


class Gate:
    """All the conditions on one name, each with the ads that it guards.

    A name that the model does not use may be given for the request, for an offer, or for both,
    and then the offer's value wins. It is taken for a `flag`, as nothing says that it is not one.
    """

    def __init__(
        self, name: str, ad_count: int, *, of_request: bool, of_offer: bool, flag: bool
    ) -> None:
        self.name, self.of_request, self.of_offer, self._flag = name, of_request, of_offer, flag
        self.guarded: dict[Condition, Ints] = {}
        self._ad_count = ad_count
        self.verdicts = lru_cache(4096, typed=True)(self._verdicts)
        self.passed = lru_cache(256)(self._passed)

    def guard(self, condition: Condition, ads: Sequence[int]) -> None:
        """Put one more condition on these ads."""
        self.guarded[condition] = np.append(self.guarded.get(condition, []), ads).astype(np.intp)

    def of_visitors(self, table: pl.DataFrame) -> tuple[Ints, Bools]:
        """`classify` for a table of visitors, which cannot give a signal of the model."""
        if self.of_request:
            return self.classify(table)
        return np.zeros(table.height, np.int32), self.passed(self.verdicts(None))[None]

    def classify(self, table: pl.DataFrame) -> tuple[Ints, Bools]:
        """Each row's class (0 if it has no value), and the ads that pass, [class, ad]."""
        import polars as pl

        codes, classes = np.zeros(table.height, np.int32), dict[Verdicts, int]()
        for cells in (table[name] for name in table.columns if fold(name) == fold(self.name)):
            if cells.dtype.is_nested() or cells.dtype == pl.Object:
                raise QueryError(f"The column {cells.name!r} must hold one value a row.")
            cells = cells if cells.dtype.is_numeric() else cells.cast(pl.String)
            values = cells.drop_nulls().unique().sort()
            found = [classes.setdefault(self.verdicts(v), 1 + len(classes)) for v in values]
            if found:
                codes = cells.replace_strict(values, found, default=0).to_numpy()
        return codes, np.array([self.passed(v) for v in (self.verdicts(None), *classes)])

    def _verdicts(self, value: object) -> Verdicts:
        return tuple(condition.test(value, flag=self._flag) for condition in self.guarded)

    def _passed(self, verdicts: Verdicts) -> Bools:
        passed = np.ones(self._ad_count, bool)
        for ads, verdict in zip(self.guarded.values(), verdicts, strict=True):
            passed[ads] &= bool(verdict)
        return passed


class Eligibility:
    """A policy's `exclude` and `eligible`, bound to a catalog. Unknown values pass no condition."""

    def __init__(self, policy: Policy, catalog: Catalog, forecaster: Forecaster) -> None:
        self._catalog = catalog
        self.excluded = np.zeros(len(catalog), bool)
        self.excluded[[ad_index(catalog, ad, "exclude") for ad in policy.exclude]] = True
        self.gates: dict[str, Gate] = {}
        for ad, rule in policy.eligible.items():
            ads = range(len(catalog)) if ad == EVERY_AD else [ad_index(catalog, ad, "eligible")]
            for name, condition in rule.items():
                if fold(name) not in self.gates:
                    self.gates[fold(name)] = _gate(name, len(catalog), forecaster)
                self.gates[fold(name)].guard(condition, ads)
        self.notices = tuple(self._unseen_labels(forecaster))

    def eligible(self, given: Given, offered: Offered) -> Bools:
        """Which ads one visitor may be shown."""
        eligible = ~self.excluded
        for gate, shared, own in self._verdicts(given, offered):
            passed = gate.passed(shared).copy() if own else gate.passed(shared)
            for ad, verdicts in own.items():
                passed[ad] = gate.passed(verdicts)[ad]
            eligible &= passed
        return eligible

    def kind(self, given: Given) -> tuple[Verdicts, ...]:
        """A key that is equal for visitors whom the rules cannot tell apart, signals aside."""
        return tuple(shared for _, shared, _ in self._verdicts(given, {}))

    def refusals(self, given: Given, offered: Offered, among: Bools) -> dict[int, str]:
        """Why each of these ads that the visitor may not be shown is refused."""
        return {
            ad: f"needs {gate.name} {condition}"
            + (", which is not known" if verdict is None else "")
            for ad, gate, condition, verdict in self._failures(given, offered, among)
        } | dict.fromkeys(np.flatnonzero(self.excluded & among).tolist(), "excluded")

    def table_notices(self, visitors: pl.DataFrame, offers: pl.DataFrame | None) -> Iterator[str]:
        """Notices of the rules, and of the names that they read and the tables lack."""
        yield from self.notices
        features = set(map(fold, visitors.columns))
        signals = set() if offers is None else set(map(fold, offers.columns))
        absent = [
            gate.name
            for key, gate in self.gates.items()
            if not ((gate.of_request and key in features) or (gate.of_offer and key in signals))
        ]
        if absent:
            yield f"The table has no {listed(absent)}, so ads with a rule on it are not shown."

    def unknowns(self, given: Given, offered: Offered, candidates: Bools) -> Iterator[str]:
        """Notices of the candidates held back because a value is missing."""
        held: dict[str, set[int]] = {}
        for ad, gate, _, verdict in self._failures(given, offered, candidates):
            if verdict is None:
                held.setdefault(gate.name, set()).add(ad)
        for name, ads in held.items():
            names = listed(self._catalog.names[ad] for ad in sorted(ads))
            yield f"{name} is not known, so ads with a rule on it are not shown: {names}."

    def _failures(
        self, given: Given, offered: Offered, among: Bools
    ) -> Iterator[tuple[int, Gate, Condition, bool | None]]:
        for gate, shared, own in self._verdicts(given, offered):
            for index, (condition, ads) in enumerate(gate.guarded.items()):
                for ad in ads[among[ads]].tolist() if own or not shared[index] else ():
                    if not (verdict := own.get(ad, shared)[index]):
                        yield ad, gate, condition, verdict

    def _verdicts(
        self, given: Given, offered: Offered
    ) -> Iterator[tuple[Gate, Verdicts, dict[int, Verdicts]]]:
        """Each gate's verdicts on the request's value, and on each offer that has its own."""
        if not self.gates:
            return
        values, offers = self._values(given), {ad: self._values(v) for ad, v in offered.items()}
        for key, gate in self.gates.items():
            own = {ad: gate.verdicts(v[key]) for ad, v in offers.items() if v.get(key) is not None}
            yield gate, gate.verdicts(values.get(key) if gate.of_request else None), own

    def _values(self, given: Given) -> dict[str, object]:
        values: dict[str, object] = {}
        for name, value in given.items():
            if (key := key_of(name)) in self.gates:
                if key in values:
                    raise QueryError(f"The feature {name!r} is given twice.")
                if not isinstance(value, str) and (
                    hasattr(value, "__iter__") or not value.__hash__
                ):
                    raise QueryError(f"{name} must be one value, not a {type(value).__name__}.")
                values[key] = value
        return values

    def _unseen_labels(self, forecaster: Forecaster) -> Iterator[str]:
        for key, gate in self.gates.items():
            if gate.of_request != gate.of_offer:  # The model knows its labels.
                coder = forecaster.vocabulary if gate.of_request else forecaster.signals
                labels = {x for c in gate.guarded for x in (*(c.labels or ()), *c.barred)}
                if unseen := [x for x in sorted(labels) if coder.encode({key: x})[1]]:
                    yield f"The rules name {gate.name} labels never seen: {listed(unseen)}."


def ad_index(catalog: Catalog, name: str, rule: str) -> int:
    """The index of an ad that a rule names."""
    try:
        return catalog.index(name)
    except QueryError as error:
        raise PolicyError(f"{rule}: {error}") from None


def _gate(name: str, ad_count: int, forecaster: Forecaster) -> Gate:
    key, vocabulary, signals = fold(name), forecaster.vocabulary, forecaster.signals
    if key not in vocabulary and key not in signals:
        for kind, names in (("feature", vocabulary.names), ("signal", signals.names)):
            if get_close_matches(key, map(fold, names), cutoff=0.75):
                misspelt = unknown_name(kind, name, names)
                raise PolicyError(f"eligible: {misspelt} If not, give it a less similar name.")
    is_feature, is_signal = (key in map(fold, coder.names) for coder in (vocabulary, signals))
    known = (
        *(vocabulary.features if isinstance(vocabulary, Vocabulary) else ()),
        *signals.features,
    )
    flag = all(is_flag(feature.labels) for feature in known if fold(feature.name) == key)
    return Gate(name, ad_count, of_request=not is_signal, of_offer=not is_feature, flag=flag)
