"""From the cells of a feature or a signal to the labels and numbers that are kept."""

import numpy as np
import polars as pl

from bnads.core.labels import BLANK, OTHER, bin_labels, is_masked, masked
from bnads.core.values import TRUTH
from bnads.logs.layout import FeatureSpec
from bnads.logs.tables.labels import distinct, folded, spelt_once, tidy
from bnads.logs.tables.numbers import to_numbers


def other_column(rows: pl.DataFrame, name: str) -> pl.Series:
    """A column that plays no role. It is blank if these rows' files lack it."""
    return rows[f"raw:{name}"] if f"raw:{name}" in rows else pl.repeat("", rows.height, eager=True)


def label_feature(rows: pl.DataFrame, feature: FeatureSpec) -> pl.Series:
    """The column `x:<feature>`, an Enum. A word among binned numbers is a label of its own."""
    column = distinct(other_column(rows, feature.name))
    labels = tidy(column.values)
    if feature.edges:
        numbers = to_numbers(labels)
        bins = np.searchsorted(feature.edges, numbers.fill_null(0).to_numpy(), side="right")
        binned = pl.Series(bin_labels(feature.edges)).gather(bins)
        labels = labels.zip_with(numbers.is_nan().fill_null(False), binned)
        labels = labels.set(numbers.is_null(), "")
    elif feature.kept:
        kept = folded(labels).is_in(["", *feature.kept])
        if any(map(is_masked, feature.kept)):
            kept |= labels.map_elements(masked, pl.String).is_in(feature.kept)
        labels = labels.set(~kept, OTHER)
    elif feature.flag:
        spelt = {w: feature.flag[truth] for w, truth in TRUTH.items() if w not in feature.flag}
        labels = folded(labels).replace_strict(spelt, default=labels)
    return column.spread(spelt_once(labels.replace("", BLANK))).alias(f"x:{feature.name}")


def code_signal(rows: pl.DataFrame, signal: FeatureSpec) -> pl.Series:
    """The column `s:<signal>`: labels as a feature's, or numbers with null for anything else."""
    if not signal.knots:
        return label_feature(rows, signal).alias(f"s:{signal.name}")
    column = distinct(other_column(rows, signal.name))
    return column.spread(to_numbers(tidy(column.values)).fill_nan(None)).alias(f"s:{signal.name}")


def raw_feature(cells: pl.Series) -> pl.Series:
    """A column unbinned: numbers if all its cells are, or else text. A blank is null."""
    column = distinct(cells)
    labels = tidy(column.values)
    numbers = to_numbers(labels)
    coded = labels.str.contains(r"^0\d+$|^\d{16,}$").any()  # A float would change these.
    if numbers.is_finite().all() and numbers.count() and not coded:
        return column.spread(numbers)
    return column.spread(spelt_once(labels).cast(pl.String).replace("", None))
