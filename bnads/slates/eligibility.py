"""Which ads a visitor may be shown, by the raw values of their features."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from bnads.core.arrays import Bools, Ints
from bnads.core.catalog import Catalog
from bnads.core.errors import PolicyError, QueryError, listed, unknown_name
from bnads.core.features import Given
from bnads.core.forecast import Encoder
from bnads.core.labels import fold
from bnads.slates.conditions import Condition
from bnads.slates.policy import EVERY_AD, Policy

if TYPE_CHECKING:
    import polars as pl

Verdicts = tuple[bool | None, ...]


@lru_cache(1024, typed=True)
def _key(feature: object) -> str:
    return fold(str(feature))


class _Gate:
    """All the conditions on one feature, each with the ads that it guards."""

    def __init__(self, name: str, ad_count: int) -> None:
        self.name = name
        self.guarded: dict[Condition, list[int]] = {}
        self._ad_count = ad_count
        self.verdicts = lru_cache(4096, typed=True)(self._verdicts)
        self.opens = lru_cache(256)(self._opens)

    def _verdicts(self, value: object) -> Verdicts:
        return tuple(condition.test(value) for condition in self.guarded)

    def _opens(self, verdicts: Verdicts) -> Bools:
        passed = np.ones(self._ad_count, bool)
        for ads, verdict in zip(self.guarded.values(), verdicts, strict=True):
            passed[ads] &= bool(verdict)
        return passed


class Eligibility:
    """A policy's `exclude` and `eligible`, bound to a catalog. Unknown values pass no condition."""

    def __init__(self, policy: Policy, catalog: Catalog, vocabulary: Encoder) -> None:
        self._catalog = catalog
        self.excluded = np.zeros(len(catalog), bool)
        self.excluded[[ad_index(catalog, ad, "exclude") for ad in policy.exclude]] = True
        self.gates: dict[str, _Gate] = {}
        for ad, rule in policy.eligible.items():
            ads = range(len(catalog)) if ad == EVERY_AD else [ad_index(catalog, ad, "eligible")]
            for name, condition in rule.items():
                gate = self.gates.setdefault(fold(name), _Gate(name, len(catalog)))
                gate.guarded.setdefault(condition, []).extend(ads)
        for key in self.gates:
            if key not in vocabulary and get_close_matches(
                key, map(fold, vocabulary.names), cutoff=0.75
            ):
                misspelt = unknown_name("feature", self.gates[key].name, vocabulary.names)
                raise PolicyError(f"eligible: {misspelt} If not, give it a less similar name.")
        modelled = set(map(fold, vocabulary.names))
        self._unmodelled = self.gates.keys() - modelled
        self.notices = tuple(self._unseen_labels(vocabulary, modelled))

    def modelled(self, given: Given) -> Given:
        """`given` without the features that only the rules read."""
        if not self._unmodelled or not hasattr(given, "items"):
            return given
        return {n: value for n, value in given.items() if _key(n) not in self._unmodelled}

    def opens(self, given: Given) -> Bools:
        """Which ads one visitor may be shown."""
        passed = ~self.excluded
        for gate, verdicts in zip(self.gates.values(), self.kind(given), strict=True):
            passed &= gate.opens(verdicts)
        return passed

    def kind(self, given: Given) -> tuple[Verdicts, ...]:
        """A key that is equal for visitors whom the rules cannot tell apart."""
        values = self._values(given)
        return tuple(gate.verdicts(values.get(key)) for key, gate in self.gates.items())

    def classify(self, visitors: pl.DataFrame) -> tuple[Ints, list[Bools]]:
        """Each visitor's class at each gate, [visitor, gate], and each gate's [class, ad]."""
        import polars as pl

        columns = {fold(name): name for name in visitors.columns}
        codes = np.zeros((visitors.height, len(self.gates)), np.int32)
        tables = []
        for index, (key, gate) in enumerate(self.gates.items()):
            classes = {gate.verdicts(None): 0}
            if key in columns:
                cells = visitors[columns[key]]
                if cells.dtype.is_nested() or cells.dtype == pl.Object:
                    raise QueryError(f"The column {cells.name!r} must hold one value a visitor.")
                cells = cells if cells.dtype.is_numeric() else cells.cast(pl.String)
                values = cells.drop_nulls().unique().sort()
                found = [classes.setdefault(gate.verdicts(v), len(classes)) for v in values]
                if found:
                    codes[:, index] = cells.replace_strict(values, found, default=0).to_numpy()
            tables.append(np.array([gate.opens(verdicts) for verdicts in classes]))
        return codes, tables

    def refusals(self, given: Given) -> dict[int, str]:
        """Why each ad that the visitor may not be shown is refused."""
        return {
            ad: f"needs {gate.name} {condition}"
            + (", which is not known" if verdict is None else "")
            for gate, condition, verdict in self._failures(given)
            for ad in gate.guarded[condition]
        } | dict.fromkeys(np.flatnonzero(self.excluded).tolist(), "excluded")

    def table_notices(self, visitors: pl.DataFrame) -> Iterator[str]:
        """Notices of the rules, and of the features that they read and a table lacks."""
        yield from self.notices
        columns = set(map(fold, visitors.columns))
        if absent := [gate.name for key, gate in self.gates.items() if key not in columns]:
            yield f"The table has no {listed(absent)}, so ads with a rule on it are not shown."

    def unknowns(self, given: Given) -> Iterator[str]:
        """Notices of the ads held back only because a value is missing."""
        held: dict[str, set[int]] = {}
        for gate, condition, verdict in self._failures(given):
            if verdict is None:
                held.setdefault(gate.name, set()).update(gate.guarded[condition])
        for name, ads in held.items():
            names = listed(self._catalog.names[ad] for ad in sorted(ads))
            yield f"{name} is not known, so ads with a rule on it are not shown: {names}."

    def _failures(self, given: Given) -> Iterator[tuple[_Gate, Condition, bool | None]]:
        values = self._values(given)
        for key, gate in self.gates.items():
            for condition, verdict in zip(
                gate.guarded, gate.verdicts(values.get(key)), strict=True
            ):
                if not verdict:
                    yield gate, condition, verdict

    def _values(self, given: Given) -> dict[str, object]:
        values: dict[str, object] = {}
        for name, value in given.items() if self.gates else ():
            if (key := _key(name)) in self.gates:
                if key in values:
                    raise QueryError(f"The feature {name!r} is given twice.")
                if not isinstance(value, str) and (
                    hasattr(value, "__iter__") or not value.__hash__
                ):
                    raise QueryError(f"{name} must be one value, not a {type(value).__name__}.")
                values[key] = value
        return values

    def _unseen_labels(self, vocabulary: Encoder, modelled: set[str]) -> Iterator[str]:
        for key, gate in self.gates.items():
            if key in modelled:
                labels = {x for c in gate.guarded for x in (*(c.labels or ()), *c.barred)}
                if unseen := [x for x in sorted(labels) if vocabulary.encode({key: x})[1]]:
                    yield f"The rules name {gate.name} labels never seen: {listed(unseen)}."


def ad_index(catalog: Catalog, name: str, rule: str) -> int:
    """The index of an ad that a rule names."""
    try:
        return catalog.index(name)
    except QueryError as error:
        raise PolicyError(f"{rule}: {error}") from None
