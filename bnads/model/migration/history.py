"""Format 1 kept cells, which are history without neighbours or signals."""

from collections.abc import Mapping

import msgspec
import polars as pl

from bnads.logs import History, Layout, Summary
from bnads.logs.history import reading_history
from bnads.logs.requests import merge_rows


def history_of_format_1(members: Mapping[str, bytes]) -> History:
    """The history in the members under `counts/`."""
    with reading_history():
        layout, summary = msgspec.json.decode(members["counts.json"], type=tuple[Layout, Summary])
        cells, delays, manifest = (
            pl.read_parquet(members[f"{name}.parquet"]) for name in ("cells", "delays", "ledger")
        )
        cells = cells.rename({f"loose:{stage}": f"unattributed:{stage}" for stage in layout.stages})
        rows = merge_rows([cells.with_columns(request=pl.lit(None, pl.Int64))], layout)
    return History(layout, rows, delays, manifest, summary)
