"""What a column looks like over the whole log, in bounded memory and in any order of rows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from bnads.core.arrays import Floats, Ints
from bnads.core.threads import in_threads
from bnads.core.values import MISSING
from bnads.logs.features.labelling import other_column
from bnads.logs.tables.labels import distinct, folded, label_keys
from bnads.logs.tables.numbers import ROUNDED_ID, to_numbers

MOST_LABELS = 100_000  # Past this a column's labels are not kept: it is an id or a number.
REACHED = "^reached:.*$"  # for each stage, the rows that have its event or a later one
PLACEMENT_BASE = 128  # A placement is coded as its ad count times this, plus its position.
_MOST_PLACED = 500  # labels, past which a column is not counted by placement
_NOTHING = ["0", "no", "false", *MISSING]
_DATE = r"^(\d{4}[-/]\d\d[-/]\d\d|\d{1,2}[./-]\d{1,2}[./-]\d{4})"


@dataclass(frozen=True)
class Profile:
    """One column. Profiles of shards add up to the profile of the log."""

    # Counts are `rows`, `impressions`, REACHED and `quiet`: rows of requests with no event.
    labels: pl.DataFrame | None  # key and counts; None past MOST_LABELS
    values: pl.DataFrame  # number (to four digits; null if blank, NaN if a word) and counts
    by_ad: pl.DataFrame | None  # ad, label (hashes) while each ad has a single label
    by_placement: pl.DataFrame | None  # placement, label (a hash), rows; if labels are few
    # The rows that went least far down the funnel: how far, and up to two of their labels.
    calm: tuple[int, frozenset[str]]
    # Rows by kind; "varied": requests within which the column varies; and how often it "rises"
    # and "falls" from one position of a request to the next.
    tallies: dict[str, int]

    @cached_property
    def numbers(self) -> pl.DataFrame:
        """The `values` that are numbers, in order."""
        return self.values.filter(pl.col("number").is_finite()).sort("number")

    def __add__(self, other: Profile) -> Profile:
        labels = _summed(self.labels, other.labels, "key")
        placed = _summed(self.by_placement, other.by_placement, "placement", "label")
        by_ad = None
        if self.by_ad is not None and other.by_ad is not None:
            by_ad = _one_each(pl.concat([self.by_ad, other.by_ad]).unique())
        depth = min(self.calm[0], other.calm[0])
        calm = [keys for level, keys in (self.calm, other.calm) if level == depth]
        return Profile(
            labels if labels is not None and labels.height <= MOST_LABELS else None,
            pl.concat([self.values, other.values]).group_by("number").sum(),
            by_ad,
            placed if placed is not None and placed["label"].n_unique() <= _MOST_PLACED else None,
            (depth, frozenset(sorted(frozenset().union(*calm))[:2])),
            {kind: count + other.tallies[kind] for kind, count in self.tallies.items()},
        )


def _summed(one: pl.DataFrame | None, other: pl.DataFrame | None, *by: str) -> pl.DataFrame | None:
    return None if one is None or other is None else pl.concat([one, other]).group_by(by).sum()


def _one_each(pairs: pl.DataFrame) -> pl.DataFrame | None:
    return pairs if pairs["ad"].is_unique().all() else None


def depth_reached(stages: Sequence[str]) -> pl.Expr:
    """How many stages of the funnel each row has an event in, or beyond."""
    levels = ((pl.col(f"stated:{stage}") > 0) * (i + 1) for i, stage in enumerate(stages))
    return pl.max_horizontal(levels).fill_null(0).cast(pl.Int8)


def profile_columns(rows: pl.DataFrame, names: Collection[str], stages: int) -> dict[str, Profile]:
    """Profiles of a shard's `raw:` columns. It must have `lead` and `depth`."""
    ads, depth, weights = distinct(rows["ad"]), rows["depth"].to_numpy(), rows["impressions"]
    lead, position = rows["lead"].to_numpy().astype(np.intp), rows["position"].to_numpy()
    placement = rows["ad_count"].to_numpy().astype(np.intp) * PLACEMENT_BASE + position
    placements = np.flatnonzero(np.bincount(placement))
    eventful = np.zeros(len(lead), bool)
    eventful[lead[depth > 0]] = True
    order = np.argsort(lead * PLACEMENT_BASE + position, kind="stable")
    follows = (np.diff(lead[order]) == 0) & (np.diff(position[order]) > 0)
    shard = _Shard(
        ads=ads.codes.astype(np.intp),
        ad_hashes=folded(ads.values).hash(),
        lead=lead,
        placements=placements,
        placement=np.searchsorted(placements, np.arange(placements[-1] + 1))[placement],
        above=order[:-1][follows],
        below=order[1:][follows],
        impressions=None if (weights == 1).all() else weights.to_numpy(),
        least_depth=int(depth.min()),
        reached=[np.flatnonzero(depth > stage) for stage in range(stages + 1)],
        eventful=np.flatnonzero(eventful[lead]),
    )
    columns = (other_column(rows, name) for name in names)
    return dict(zip(names, in_threads(shard.profile, columns), strict=True))


@dataclass(frozen=True)
class _Shard:
    ads: Ints  # [row], indexes of ad_hashes
    ad_hashes: pl.Series
    lead: Ints  # [row]
    placements: Ints
    placement: Ints  # [row], indexes of placements
    above: Ints  # [pair]: a row, and
    below: Ints  # [pair]: the next of its request
    impressions: Floats | None  # [row]; None if each is 1
    least_depth: int
    reached: list[Ints]  # for each depth, the rows that went further
    eventful: Ints  # the rows of requests in which something happened

    def profile(self, cells: pl.Series) -> Profile:
        values, codes = distinct(cells)
        keys, rows = label_keys(values), np.bincount(codes)
        weights = rows if self.impressions is None else np.bincount(codes, self.impressions)
        reached = [np.bincount(codes[deeper], minlength=len(rows)) for deeper in self.reached]
        counts = {"rows": rows, "impressions": weights.astype(np.float64)}
        counts |= {f"reached:{stage}": count for stage, count in enumerate(reached[:-1])}
        counts["quiet"] = rows - np.bincount(codes[self.eventful], minlength=len(rows))
        per_value = pl.DataFrame(counts).with_columns(
            key=keys, number=to_numbers(keys), calm=rows - reached[self.least_depth]
        )
        hashes, label_of = np.unique(keys.hash().to_numpy(), return_inverse=True)
        labels = label_of.astype(np.min_scalar_type(len(hashes))).take(codes)
        calm = per_value.filter(pl.col("calm") > 0)["key"].replace(_NOTHING, "").unique()
        varied = self._varied(labels)
        steps = self._steps(per_value["number"].to_numpy(), codes) if varied else np.zeros(0)
        order = {"varied": varied, "rises": int((steps > 0).sum()), "falls": int((steps < 0).sum())}
        return Profile(
            per_value.group_by("key").agg(pl.sum(*counts)) if len(hashes) <= MOST_LABELS else None,
            per_value.group_by(pl.col("number").round_sig_figs(4)).agg(pl.sum(*counts)),
            self._by_ad(labels, hashes),
            self._by_placement(labels, hashes) if len(hashes) <= _MOST_PLACED else None,
            (self.least_depth, frozenset(calm.bottom_k(2))),
            _tallies(per_value) | order,
        )

    def _by_ad(self, labels: Ints, hashes: Ints) -> pl.DataFrame | None:
        each = np.empty(len(self.ad_hashes), labels.dtype)
        each[self.ads] = labels
        if (each.take(self.ads) != labels).any():
            return None
        return _one_each(pl.DataFrame({"ad": self.ad_hashes, "label": hashes[each]}).unique())

    def _by_placement(self, labels: Ints, hashes: Ints) -> pl.DataFrame:
        rows = np.bincount(self.placement * len(hashes) + labels)
        placement, label = np.divmod(np.flatnonzero(rows), len(hashes))
        columns = {"placement": self.placements[placement], "label": hashes[label]}
        return pl.DataFrame({**columns, "rows": rows[rows > 0]})

    def _varied(self, labels: Ints) -> int:
        varied = np.zeros(len(labels), bool)
        varied[self.lead[labels != labels.take(self.lead)]] = True
        return int(np.count_nonzero(varied))

    def _steps(self, numbers: Floats, codes: Ints) -> Floats:
        return numbers[codes[self.below]] - numbers[codes[self.above]]


def _tallies(per_value: pl.DataFrame) -> dict[str, int]:
    key, number, rows = pl.col("key"), pl.col("number"), pl.col("rows")
    kinds = {
        "numbers": number.is_finite(),
        "words": number.is_nan(),
        "padded": key.str.contains(r"^0\d+$"),  # a code such as 01 or 02134
        "fractions": number.is_finite() & (number != number.floor()),
        "dates": key.str.contains(_DATE),
        "rounded": key.str.contains(ROUNDED_ID),
        "nothing": key.is_in(_NOTHING),
    }
    sums = {kind: rows.filter(test).sum() for kind, test in kinds.items()}
    return per_value.select(pl.sum("rows", "calm"), **sums).row(0, named=True)
