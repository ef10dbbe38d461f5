"""Checking what one request says of ads: its candidates, its bids, a slate of its own."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bnads.core.arrays import Bools, Floats
from bnads.core.catalog import Catalog
from bnads.core.errors import QueryError
from bnads.core.labels import as_number
from bnads.core.limits import MAX_BID, MAX_SLATE, check_limit

Seed = int | np.random.Generator | None
Bids = Mapping[str, Any]  # ad -> a number, or its text


def luck(seed: Seed, count: int) -> Floats:
    """A number in [0, 1) for each of `count` requests; fresh ones unless a seed is given."""
    try:
        return np.random.default_rng(seed).random(count)
    except (TypeError, ValueError):
        raise QueryError(f"`seed` must be a whole number from 0 up, not {seed!r}.") from None


def bids_with(catalog: Catalog, changes: Bids | None) -> Floats:
    """The catalog's bids, with some changed."""
    if changes is None:
        return catalog.bids
    if not hasattr(changes, "items"):
        raise QueryError("`bids` must map ads to bids, as in {'gold': 120}.")
    bids = catalog.bids.copy()
    ads = distinct_ads(catalog, (name for name, _ in changes.items()), "`bids` names")
    for ad, (name, written) in zip(ads, changes.items(), strict=True):
        if (bid := as_number(written)) is None or not 0 <= bid <= MAX_BID:
            raise QueryError(
                f"The bid for {name!r} must be a number from 0 up to {MAX_BID:g}, not {written!r}."
            )
        bids[ad] = bid
    return bids


def candidate_mask(catalog: Catalog, candidates: Iterable[str] | None) -> Bools:
    """Which ads of the catalog are candidates: all, unless some are named."""
    mask = np.full(len(catalog), candidates is None)
    if candidates is not None:
        mask[distinct_ads(catalog, _names(candidates, "candidates"), "`candidates` names")] = True
    return mask


def own_slate(catalog: Catalog, ads: Iterable[str]) -> tuple[str, ...]:
    """A slate that the caller chose, in the catalog's spelling."""
    names = _names(ads, "ads")
    check_limit("ads in a slate", len(names), MAX_SLATE, "Ask about a shorter slate.")
    return tuple(catalog.names[ad] for ad in distinct_ads(catalog, names, "The slate holds"))


def _names(ads: Iterable[str], what: str) -> list[str]:
    if isinstance(ads, str | bytes) or not isinstance(ads, Iterable):
        raise QueryError(f"`{what}` must be a list of ads, as in [{ads!r}].")
    return list(ads)


def distinct_ads(catalog: Catalog, names: Iterable[str], subject: str) -> list[int]:
    """The catalog's indexes of `names`; an error that begins with `subject` if one repeats."""
    ads: dict[int, None] = {}
    for name in names:
        if (ad := catalog.index(name)) in ads:
            raise QueryError(f"{subject} the ad {catalog.names[ad]!r} twice.")
        ads[ad] = None
    return list(ads)
