"""Slates that somebody else chose, as checked catalog indexes."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import polars as pl

from bnads.core.arrays import Ints
from bnads.core.catalog import Catalog
from bnads.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# Catalog indexes [visitor, position] with -1 where unused, or a table with columns ad_1, ad_2...
Slates: TypeAlias = "Ints | pl.DataFrame | pd.DataFrame"


def as_indexes(slates: Slates, catalog: Catalog, visitors: int) -> Ints:
    """The array form of one slate for each of so many visitors."""
    ads = slates if isinstance(slates, np.ndarray) else _from_table(pl.DataFrame(slates), catalog)
    if len(ads) != visitors:
        raise InputError(f"{len(ads):,} slates for {visitors:,} visitors. Give one each.")
    if ((ads < -1) | (ads >= len(catalog))).any():
        raise InputError(f"A slate holds an index outside the catalog of {len(catalog):,} ads.")
    if ((ads[:, :-1] < 0) & (ads[:, 1:] >= 0)).any():
        raise InputError("A slate has a gap. Put its unused positions last.")
    ordered = np.sort(ads)
    if ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any():
        raise InputError("A slate holds an ad twice. List each once.")
    return ads


def _from_table(table: pl.DataFrame, catalog: Catalog) -> Ints:
    columns = [name for k in range(1, table.width + 1) if (name := f"ad_{k}") in table]
    if not columns:
        raise InputError("A table of slates needs the columns ad_1, ad_2 and so on.")
    names = table.select(pl.col(columns).cast(pl.String))
    index = {name: catalog.index(name) for name in names.unpivot()["value"].drop_nulls().unique()}
    return names.select(
        pl.all().replace_strict(index, default=-1, return_dtype=pl.Int64)
    ).to_numpy()
