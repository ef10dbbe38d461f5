"""The ads that may be served, and what each pays."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from bnads.core.errors import InputError, QueryError, unknown_name
from bnads.core.labels import as_text, fold

IMPRESSION = "impression"  # `pays_on` for an ad that pays for being shown


class Ad(msgspec.Struct, frozen=True, repr_omit_defaults=True):
    """An offer that pays `bid` each time a visitor reaches the stage `pays_on`."""

    name: str
    bid: float
    pays_on: str
    advertiser: str | None = None
    category: str | None = None
    attributes: tuple[tuple[str, float | str], ...] = ()  # by name; those not blank


class Catalog:
    """Ads sorted by name, so that no answer depends on the order in which they were listed."""

    def __init__(self, ads: Iterable[Ad]) -> None:
        self.ads = tuple(sorted(ads, key=lambda ad: fold(ad.name)))
        self.names = tuple(ad.name for ad in self.ads)
        self.bids = np.array([ad.bid for ad in self.ads], np.float64)
        self._index: dict[str, int] = {}
        for index, name in enumerate(self.names):
            if self._index.setdefault(fold(name), index) != index:
                raise InputError(f"The catalog lists the ad {name!r} twice.")
        self._index |= {name: index for index, name in enumerate(self.names)}

    def __len__(self) -> int:
        return len(self.ads)

    def __iter__(self) -> Iterator[Ad]:
        return iter(self.ads)

    def __getitem__(self, name: object) -> Ad:
        return self.ads[self.index(name)]

    def __contains__(self, name: object) -> bool:
        return self.find(name) is not None

    def find(self, name: object) -> int | None:
        """An ad's index, whatever the case or spacing of `name`; None if it is not listed."""
        if type(name) is str and name in self._index:
            return self._index[name]
        return self._index.get(fold(as_text(name)))

    def index(self, name: object) -> int:
        """An ad's index; an error with the nearest name if it is not listed."""
        index = self.find(name)
        if index is None:
            raise QueryError(unknown_name("ad", name, self.names))
        return index
