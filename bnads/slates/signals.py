"""Checking and coding the signals that one request gives for its ads."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bnads.core.errors import QueryError, listed, unknown_name
from bnads.core.labels import fold
from bnads.slates.requests import distinct_ads

if TYPE_CHECKING:
    from bnads.core.arrays import Floats, Ints
    from bnads.core.catalog import Catalog
    from bnads.core.features import Given
    from bnads.core.forecast import Forecaster
    from bnads.core.signals import GivenSignals, Signals

_SHAPE = "`signals` must map ads to their signals, as in {'gold': {'preapproved': 1}}."


class OfferSignals(NamedTuple):
    """One request's signals."""

    values: dict[int, Mapping[str, Any]]  # as given, by the ad's index in the catalog
    codes: Floats | None  # [ad of `values`, signal]; None if the model is told nothing
    notices: tuple[str, ...]

    def codes_of(self, ads: Ints) -> Floats | None:
        """Codes for these of the catalog's ads, [ad, signal]; NaN for one with no signals."""
        if self.codes is None:
            return None
        row = dict(zip(self.values, range(len(self.values)), strict=True))
        padded = np.concatenate([self.codes, np.full_like(self.codes[:1], np.nan)])
        return padded.take([row.get(ad, -1) for ad in ads.tolist()], axis=0)


NO_SIGNALS = OfferSignals({}, None, ())


class SignalReader:
    """Reads `signals` for a model. `ruled` names, folded, are accepted for the rules' sake."""

    def __init__(self, forecaster: Forecaster, catalog: Catalog, ruled: Collection[str]) -> None:
        self._signals, self._vocabulary = forecaster.signals, forecaster.vocabulary
        self._catalog, self._ruled = catalog, ruled
        self._names = frozenset(self._signals.names)

    def read(self, given: GivenSignals | None) -> OfferSignals:
        """Check and code the signals of some ads."""
        if given is None:
            return NO_SIGNALS
        if not isinstance(given, Mapping) or not all(hasattr(v, "items") for v in given.values()):
            raise QueryError(_SHAPE)
        ads = distinct_ads(self._catalog, given, "`signals` names")
        codes, notices = [], list[str]()
        for ad, values in given.items():
            as_spelt = self._names.issuperset(values.keys())
            coded, said = self._signals.encode(
                values if as_spelt else self._modelled(ad, values, notices)
            )
            codes.append(coded)
            notices += said
        return OfferSignals(
            dict(zip(ads, given.values(), strict=True)),
            np.array(codes) if codes and self._names else None,
            tuple(dict.fromkeys(notices)),
        )

    def _modelled(self, ad: str, values: Given, notices: list[str]) -> Given:
        """Those of an ad's values that the model reads. A notice is added for each idle one."""
        modelled, keys = {}, [fold(str(name)) for name in values.keys()]  # noqa: SIM118
        for key, (name, value) in zip(keys, values.items(), strict=True):
            if keys.count(key) > 1:
                raise QueryError(f"The signal {name!r} of {ad!r} is given twice.")
            if key in map(fold, self._names):
                modelled[name] = value
            elif key in map(fold, self._vocabulary.names):
                raise QueryError(
                    f"{name} is a feature of the visitor, not a signal. Put it in `given`."
                )
            elif key not in self._ruled:
                if key not in self._signals and key not in self._vocabulary:
                    raise QueryError(unknown_name("signal", name, self._signals.names))
                notices.append(f"{name} is not a signal of this model and has no effect.")
        return modelled


def unknown_signals(signals: Signals, codes: Floats | None) -> Iterator[str]:
    """A notice of the signals that some shown ad lacks. `codes` is [shown ad, signal]."""
    names = signals.names
    if codes is not None:
        names = tuple(names[column] for column in np.flatnonzero(np.isnan(codes).any(axis=0)))
    if names:
        yield f"Signals not given for a shown ad are summed over: {listed(names, 5)}."
