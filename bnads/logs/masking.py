"""Keeping the text of rare labels out of a model. A stray value may be anything, such as a name."""

import numpy as np
import polars as pl

from bnads.core.arrays import Floats, sums
from bnads.core.labels import BLANK, OTHER, bin_labels, is_masked, is_rare, masked
from bnads.logs.layout import Layout
from bnads.logs.tables.labels import enum_labels, spelt_once


def mask_rare(rows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """The rows of a history, with a token in place of each rare label."""
    if rows.is_empty():
        return rows
    specs = {f"x:{spec.name}": spec for spec in layout.features}
    specs |= {f"s:{spec.name}": spec for spec in layout.signals if not spec.knots}
    shares = _request_shares(rows)
    for name, spec in specs.items():
        labels, codes = enum_labels(rows[name]), rows[name].to_physical()
        own = {BLANK, OTHER, *(bin_labels(spec.edges) if spec.edges else ()), *spec.flag}
        rare = is_rare(_requests_seen(rows["request"], codes, shares, len(labels)), shares.sum())
        if hidden := [i for i in np.flatnonzero(rare).tolist() if labels[i] not in own]:
            tokens = labels.clone().scatter(hidden, [masked(label) for label in labels[hidden]])
            rows = rows.with_columns(spelt_once(tokens).gather(codes).alias(name))
    return rows


def unmasked(labels: pl.Series) -> pl.Series:
    """Each token replaced by its label, where that is among the others."""
    if not any(map(is_masked, labels.filter(labels.str.starts_with("(")))):
        return labels
    texts = {masked(label): label for label in labels if not is_masked(label)}
    return pl.Series([texts.get(label, label) for label in labels], dtype=pl.String)


def _request_shares(rows: pl.DataFrame) -> Floats:
    """How many requests each row amounts to."""
    shares = (rows["impressions"] / rows["ad_count"]).to_numpy(writable=True)
    request = rows["request"].drop_nulls().to_numpy()
    shares[rows["request"].is_not_null().to_numpy()] = 1 / np.bincount(request)[request]
    return shares


def _requests_seen(request: pl.Series, codes: pl.Series, shares: Floats, labels: int) -> Floats:
    """The requests in which each label is seen. It is exact for those that may be rare."""
    seen = sums(codes.to_numpy(), shares, labels)
    if not (rare := is_rare(seen, shares.sum())).any():
        return seen
    # A label on one row of a request has only a share of it so far.
    at = np.flatnonzero(rare[codes.to_numpy()])
    rows = pl.DataFrame({"code": codes[at], "request": request[at], "share": shares[at]})
    parts = rows.drop_nulls().group_by("code", "request").agg(rest=1 - pl.sum("share"))
    return seen + sums(parts["code"].to_numpy(), parts["rest"].to_numpy(), len(seen))
