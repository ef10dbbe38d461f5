"""What an ad is, as numbers: its advertiser, its category and the catalog's other columns."""

from collections.abc import Sequence

import numpy as np

from bnads.core.arrays import Floats
from bnads.core.catalog import Ad
from bnads.core.features import Feature
from bnads.core.labels import as_text, fold
from bnads.network.columns import state_weights

GROUPS = ("advertiser", "category")


def attributes_of(ad: Ad) -> dict[str, float | str]:
    """The attributes that an ad has, by folded name."""
    groups = ((name, getattr(ad, name)) for name in GROUPS)
    return {fold(name): value for name, value in (*ad.attributes, *groups) if value is not None}


def attribute_states(attributes: Sequence[Feature], ads: Sequence[Ad]) -> Floats:
    """Each ad's weights on the attributes' states, [ad, state].

    The last label of an attribute that is no number stands for a blank and for any other value.
    """
    values = [attributes_of(ad) for ad in ads] if attributes else []
    parts = [np.zeros((len(ads), 0))]
    for attribute in attributes:
        cells, size = [of_ad.get(attribute.name) for of_ad in values], len(attribute.labels)
        if attribute.knots:
            numbers = [np.nan if isinstance(cell, str | None) else cell for cell in cells]
            codes = np.interp(numbers, attribute.knots, range(size))
        else:
            state = {label: index for index, label in enumerate(attribute.labels)}
            labels = (None if cell is None else fold(as_text(cell)) for cell in cells)
            codes = np.array([state.get(label or "", size - 1) for label in labels], np.float64)
        parts.append(state_weights(codes, size))
    return np.hstack(parts)
