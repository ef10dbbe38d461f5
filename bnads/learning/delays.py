"""How many rows have had a fair chance to show each stage's outcome."""

import numpy as np

from bnads.core.arrays import Floats
from bnads.core.catalog import Catalog
from bnads.logs.counts import Counts


def trials(counts: Counts, catalog: Catalog) -> Floats:
    """Rows that reached each stage, less those still pending, shaped [cell, stage]."""
    stages = counts.layout.stages
    reached = counts.cells.select("impressions", *(f"yes:{s}" for s in stages[:-1])).to_numpy()
    pending = counts.cells.select(f"pending:{s}" for s in stages).to_numpy()
    return np.maximum(reached - pending, 0.0)
