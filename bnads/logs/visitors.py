"""A table of visitors."""

from pathlib import Path

import polars as pl

from bnads.logs.options import Source


def read_visitors(source: Source, features: object = None) -> pl.DataFrame:
    """Read a table of visitors."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.lazy().collect()
    if isinstance(source, str | Path):
        if str(source).endswith(".parquet"):
            return pl.read_parquet(source)
        return pl.read_csv(source, infer_schema_length=10000)
    return pl.from_pandas(source)  # type: ignore[arg-type]
