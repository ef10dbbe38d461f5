"""Format 1 kept counts, which are history without neighbours."""

import io
from collections.abc import Mapping

import polars as pl

from bnads.logs.history import History


def history_of_format_1(members: Mapping[str, bytes]) -> History:
    """The history in the members under `counts/`."""
    cells = pl.read_parquet(members["cells.parquet"])
    cells = cells.rename(lambda name: name.replace("loose:", "unattributed:", 1))
    cells.write_parquet(buffer := io.BytesIO())
    renamed = {"cells.parquet": buffer.getvalue(), "manifest.parquet": members["ledger.parquet"]}
    return History.from_members({**members, **renamed})
