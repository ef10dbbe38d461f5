"""Files and frames in, a checked history out: the only code that reads a user's tables.

Names are imported on first use, so that loading a model's summary does not load Polars.
"""

from typing import TYPE_CHECKING

from bnads.core.lazy import lazy_names
from bnads.logs.layout import FeatureSpec, Layout
from bnads.logs.options import LogKeywords, LogOptions
from bnads.logs.summary import Summary
from bnads.logs.tables.sources import Source, Sources

if TYPE_CHECKING:
    from bnads.logs.catalogs import default_catalog, read_catalog
    from bnads.logs.cells import tally
    from bnads.logs.history import History
    from bnads.logs.offers import read_offers
    from bnads.logs.pipeline.counting import count_log, read_rows
    from bnads.logs.pipeline.updating import update_history
    from bnads.logs.rows import Rows
    from bnads.logs.visitors import read_visitors
    from bnads.logs.writing import write_table

__all__ = [
    "FeatureSpec",
    "History",
    "Layout",
    "LogKeywords",
    "LogOptions",
    "Rows",
    "Source",
    "Sources",
    "Summary",
    "count_log",
    "default_catalog",
    "read_catalog",
    "read_offers",
    "read_rows",
    "read_visitors",
    "tally",
    "update_history",
    "write_table",
]  # fmt: skip

_HOMES = {
    "History": "history",
    "Rows": "rows",
    "count_log": "pipeline.counting",
    "default_catalog": "catalogs",
    "read_catalog": "catalogs",
    "read_offers": "offers",
    "read_rows": "pipeline.counting",
    "read_visitors": "visitors",
    "tally": "cells",
    "update_history": "pipeline.updating",
    "write_table": "writing",
}
__getattr__ = lazy_names(__name__, _HOMES)
