"""Writing a table in the format that its suffix names."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from bnads.core.errors import OutputError
from bnads.core.files import PathLike, replacing

if TYPE_CHECKING:
    import pandas as pd

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA = r"^\s*[=+@-]"  # what a spreadsheet would run
_NUMBER = r"^[+-]?\d*\.?\d+$"


def write_table(frame: pl.DataFrame | pd.DataFrame, path: PathLike) -> None:
    """Write CSV, TSV, Parquet or JSON Lines. A failure leaves the old file whole."""
    suffix = Path(path).suffix.lower()
    if suffix not in (*_SEPARATORS, ".parquet", ".jsonl"):
        raise OutputError(f"Cannot write {path}: end its name in .csv, .tsv, .parquet or .jsonl.")
    table = frame if isinstance(frame, pl.DataFrame) else pl.from_pandas(frame)
    with replacing(path) as scratch:
        if suffix == ".parquet":
            table.write_parquet(scratch)
        elif suffix == ".jsonl":
            table.write_ndjson(scratch)
        else:
            names = _as_text(pl.Series(table.columns, dtype=pl.String))
            safe = [_as_text(cells).alias(name) for cells, name in zip(table, names, strict=True)]
            pl.DataFrame(safe).write_csv(scratch, separator=_SEPARATORS[suffix])


def _as_text(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    texts = cells.unique().cast(pl.String)
    risky = texts.filter(texts.str.contains(_FORMULA) & ~texts.str.contains(_NUMBER))
    return cells.cast(pl.String).replace(risky, "'" + risky) if len(risky) else cells
