"""What a column looks like over the whole log, in bounded memory and in any order of rows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from bnads.core.arrays import Floats, Ints
from bnads.core.threads import in_threads
from bnads.logs.features.labelling import other_column
from bnads.logs.tables.labels import MISSING, distinct, folded, label_keys
from bnads.logs.tables.numbers import to_numbers

MOST_LABELS = 100_000  # Past this a column's labels are not kept: it is an id or a number.
_NOTHING = ["0", "no", "false", *MISSING]
_DATE = r"^(\d{4}[-/]\d\d[-/]\d\d|\d{1,2}[./-]\d{1,2}[./-]\d{4})"


@dataclass(frozen=True)
class Profile:
    """One column. Profiles of shards add up to the profile of the log."""

    labels: pl.DataFrame | None  # key, rows; None past MOST_LABELS
    numbers: pl.DataFrame  # number (to four digits), impressions
    by_ad: pl.DataFrame | None  # ad, label (hashes) while each ad has a single label
    # The rows that went least far down the funnel: how far, and up to two of their labels.
    calm: tuple[int, frozenset[str]]
    tallies: dict[str, int]  # rows by kind, and "varied": requests within which the column varies

    def __add__(self, other: Profile) -> Profile:
        labels, by_ad = None, None
        if self.labels is not None and other.labels is not None:
            labels = _bounded(pl.concat([self.labels, other.labels]).group_by("key").sum())
        if self.by_ad is not None and other.by_ad is not None:
            by_ad = _one_each(pl.concat([self.by_ad, other.by_ad]).unique())
        depth = min(self.calm[0], other.calm[0])
        calm = [keys for level, keys in (self.calm, other.calm) if level == depth]
        return Profile(
            labels,
            pl.concat([self.numbers, other.numbers]).group_by("number").sum(),
            by_ad,
            (depth, frozenset(sorted(frozenset().union(*calm))[:2])),
            {kind: count + other.tallies[kind] for kind, count in self.tallies.items()},
        )


def _bounded(labels: pl.DataFrame) -> pl.DataFrame | None:
    return labels if labels.height <= MOST_LABELS else None


def _one_each(pairs: pl.DataFrame) -> pl.DataFrame | None:
    return pairs if pairs["ad"].is_unique().all() else None


def depth_reached(stages: Sequence[str]) -> pl.Expr:
    """How many stages of the funnel each row has an event in, or beyond."""
    levels = ((pl.col(f"stated:{stage}") > 0) * (i + 1) for i, stage in enumerate(stages))
    return pl.max_horizontal(levels).fill_null(0).cast(pl.Int8)


def profile_columns(rows: pl.DataFrame, names: Collection[str]) -> dict[str, Profile]:
    """Profiles of a shard's `raw:` columns. It must have `lead` and `depth`."""
    ads, depth, weights = distinct(rows["ad"]), rows["depth"].to_numpy(), rows["impressions"]
    shard = _Shard(
        ads=ads.codes.astype(np.intp),
        ad_hashes=folded(ads.values).hash(),
        lead=rows["lead"].to_numpy().astype(np.intp, copy=False),
        impressions=None if (weights == 1).all() else weights.to_numpy(),
        least_depth=int(depth.min()),
        deeper=np.flatnonzero(depth > depth.min()),
    )
    columns = (other_column(rows, name) for name in names)
    return dict(zip(names, in_threads(shard.profile, columns), strict=True))


@dataclass(frozen=True)
class _Shard:
    ads: Ints  # [row], indexes of ad_hashes
    ad_hashes: pl.Series
    lead: Ints  # [row]
    impressions: Floats | None  # [row]; None if each is 1
    least_depth: int
    deeper: Ints  # the rows that went further than that

    def profile(self, cells: pl.Series) -> Profile:
        values, codes = distinct(cells)
        keys, rows = label_keys(values), np.bincount(codes)
        weights = rows if self.impressions is None else np.bincount(codes, self.impressions)
        per_value = pl.DataFrame(
            {
                "key": keys,
                "number": to_numbers(keys),
                "rows": rows,
                "impressions": weights.astype(np.float64),
                "calm": rows - np.bincount(codes[self.deeper], minlength=len(rows)),
            }
        )
        hashes, label_of = np.unique(keys.hash().to_numpy(), return_inverse=True)
        labels = label_of.astype(np.min_scalar_type(len(hashes))).take(codes)
        calm = per_value.filter(pl.col("calm") > 0)["key"].replace(_NOTHING, "").unique()
        return Profile(
            per_value.group_by("key").agg(pl.sum("rows")) if len(hashes) <= MOST_LABELS else None,
            _histogram(per_value),
            self._by_ad(labels, hashes),
            (self.least_depth, frozenset(calm.bottom_k(2))),
            _tallies(per_value) | {"varied": self._varied(labels)},
        )

    def _by_ad(self, labels: Ints, hashes: Ints) -> pl.DataFrame | None:
        each = np.empty(len(self.ad_hashes), labels.dtype)
        each[self.ads] = labels
        if (each.take(self.ads) != labels).any():
            return None
        return _one_each(pl.DataFrame({"ad": self.ad_hashes, "label": hashes[each]}).unique())

    def _varied(self, labels: Ints) -> int:
        varied = np.zeros(len(labels), bool)
        varied[self.lead[labels != labels.take(self.lead)]] = True
        return int(np.count_nonzero(varied))


def _histogram(per_value: pl.DataFrame) -> pl.DataFrame:
    numbers = per_value.filter(pl.col("number").is_finite())
    return numbers.group_by(pl.col("number").round_sig_figs(4)).agg(pl.sum("impressions"))


def _tallies(per_value: pl.DataFrame) -> dict[str, int]:
    key, number, rows = pl.col("key"), pl.col("number"), pl.col("rows")
    kinds = {
        "numbers": number.is_finite(),
        "words": number.is_nan(),
        "padded": key.str.contains(r"^0\d+$"),  # a code such as 01 or 02134
        "fractions": number.is_finite() & (number != number.floor()),
        "dates": key.str.contains(_DATE),
        "nothing": key.is_in(_NOTHING),
    }
    sums = {kind: rows.filter(test).sum() for kind, test in kinds.items()}
    return per_value.select(pl.sum("rows", "calm"), **sums).row(0, named=True)
