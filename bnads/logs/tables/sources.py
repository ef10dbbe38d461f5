"""What a user may hand over as a table. Importing this loads no table library."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from bnads.core.files import PathLike

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Source: TypeAlias = "PathLike | pd.DataFrame | pl.DataFrame | pl.LazyFrame"
Sources: TypeAlias = "Source | Sequence[Source]"
