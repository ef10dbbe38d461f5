"""Recognising rows that have been counted before.

What is found is a frame by file (`source`) and `day`: how many of its first rows are `ingested`,
whether their outcomes have `changed`, and the `file` of the manifest that they came from.
"""

from collections.abc import Sequence
from datetime import date

import numpy as np
import polars as pl

from bnads.core.arrays import Floats
from bnads.logs.cells import add_up, cell_schema, stacked
from bnads.logs.layout import Layout
from bnads.logs.manifest import ENTRY, overlapping_days

_SCHEMA = {
    "source": pl.UInt32,
    "day": pl.Date,
    "ingested": pl.Int64,
    "changed": pl.Boolean,
    "file": pl.UInt32,
}
_CONVINCING_ROWS = 30  # With no ids, fewer rows of a day could match by chance.
_CONVINCING_HASHES = 12
_CONVINCING_CHANCE = 0.001
_DATED = pl.col("day").is_not_null()


def nothing_ingested() -> pl.DataFrame:
    """No file or day."""
    return pl.DataFrame(schema=_SCHEMA)


def has_ids(layout: Layout) -> bool:
    """Whether rows that look alike are the same rows."""
    return "request" in layout.roles or "click_id" in layout.roles


def ingested_rows(rows: pl.DataFrame, ingested: pl.DataFrame) -> pl.Series:
    """For each row, how many of the first rows of its file and day are ingested."""
    found = rows.select(ENTRY).join(
        ingested, ENTRY, "left", nulls_equal=True, maintain_order="left"
    )
    return found["ingested"].fill_null(0)


def run_digests(rows: pl.DataFrame, manifest: pl.DataFrame, ingested: pl.DataFrame) -> pl.DataFrame:
    """Digests of a shard's rows that follow those `ingested`, in runs as long as manifest entries.

    Each row counts toward the shortest run that includes it, and `match_runs` adds them up.
    """
    day = pl.col("day").to_physical().fill_null(-1).alias("day_number")
    rank = pl.col("nth").cast(pl.Int64) + 1 - ingested_rows(rows, ingested)
    rest = rows.select(*ENTRY, day, pl.col("digest", "outcomes").cast(pl.Int64), length=rank)
    rest = rest.filter(pl.col("length") > 0).sort("length")
    lengths = manifest.select(day, length="rows", run="rows").unique().sort("length")
    runs = rest.join_asof(
        lengths, on="length", by="day_number", strategy="forward", check_sortedness=False
    )
    sums = pl.sum("digest", "outcomes")
    return runs.drop_nulls("run").group_by(*ENTRY, "run").agg(sums, rows=pl.len().cast(pl.Int64))


def match_runs(
    digests: Sequence[pl.DataFrame], manifest: pl.DataFrame, ingested: pl.DataFrame, layout: Layout
) -> pl.DataFrame:
    """`ingested`, extended by the longest run of each file and day that the manifest knows."""
    runs = pl.concat(digests).group_by(*ENTRY, "run").sum().sort("run")
    runs = runs.with_columns(pl.col("digest", "outcomes", "rows").cum_sum().over(ENTRY))
    days = pl.n_unique("day").over("source")
    known = manifest.select("day", "rows", "digest", was="outcomes", file="source", days=days)
    matches = runs.join(known, on=["day", "rows", "digest"], nulls_equal=True)
    matches = matches.with_columns(changed=pl.col("outcomes") != pl.col("was"))
    if not has_ids(layout):
        # With no times either, any two logs may be laid out alike and differ only in outcomes.
        matches = matches.filter(_DATED | ~pl.col("changed"))
        whole_file = pl.n_unique("day").over("source", "file") == pl.col("days")
        matches = matches.filter(whole_file | (pl.col("rows") >= _CONVINCING_ROWS))
    longest = matches.sort("rows", ~pl.col("changed"), "file").unique(ENTRY, keep="last")
    found = pl.concat([ingested, longest.rename({"rows": "ingested"}).select(*_SCHEMA)])
    return found.group_by(ENTRY).agg(pl.sum("ingested"), pl.any("changed"), pl.min("file"))


def copies(manifest: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """The days of one log's files that an earlier of its files has too, row for row."""
    same = ["day", "rows", "digest", "outcomes"]
    found = manifest.with_columns(file=pl.min("source").over(same), ingested="rows", changed=False)
    convincing = _DATED & (pl.col("rows") >= _CONVINCING_ROWS) | pl.lit(has_ids(layout))
    return found.filter(pl.col("source") != pl.col("file"), convincing).select(*_SCHEMA)


def days_within(
    manifest: pl.DataFrame, entries: pl.DataFrame, layout: Layout
) -> list[tuple[int, date | None]]:
    """The `entries` whose rows, to judge by the samples, are among the manifest's or include them.

    Nothing less is proof, as logs that number their requests alike share some rows by chance.
    """
    if not (has_ids(layout) and layout.features):
        return []
    sample = pl.col("sample")
    days = manifest.group_by("day").agg(ingested=sample.explode(), top=sample.list.max().min())
    found = []
    for source, day, theirs, ours, top in (
        entries.select(*ENTRY, sample).join(days, on="day", nulls_equal=True).sort(ENTRY).rows()
    ):
        top = min(top, max(theirs))
        few, many = sorted(({h for h in side if h <= top} for side in (theirs, ours)), key=len)
        if len(few) >= _CONVINCING_HASHES and few <= many:
            found.append((source, day))
    return found


def sample_shared(manifest: pl.DataFrame, rows: pl.DataFrame) -> bool:
    """Whether a fair share of the rows that the manifest's samples would have kept are in them."""
    days = manifest.group_by("day").agg(top=pl.col("sample").list.max().min())
    low = rows.select("day", "outcomes").join(days, on="day", nulls_equal=True)
    low = low.filter(pl.col("outcomes") <= pl.col("top"))
    hits = low["outcomes"].is_in(manifest["sample"].explode().implode()).sum()
    return hits >= max(3, len(low) / 10)


def cells_shared(
    cells: pl.DataFrame,
    manifest: pl.DataFrame,
    rows: pl.DataFrame,
    theirs: pl.DataFrame,
    layout: Layout,
) -> bool:
    """Whether, on some day, one log has no more impressions than the other in every cell.

    With no day to go by, that must be more than chance, as a small log fits in any large one.
    """
    sides = [cells.with_columns(ours="impressions"), rows.with_columns(ours=pl.lit(0.0))]
    if manifest["day"].is_null().all() != theirs["day"].is_null().all():
        sides = [side.with_columns(day=pl.lit(None, pl.Date)) for side in sides]
    else:
        days = overlapping_days(manifest, theirs)
        sides = [side.join(days, on="day", how="semi", nulls_equal=True) for side in sides]
    keys = {k: kind for k, kind in cell_schema(layout)[0].items() if "unattributed:" not in k}
    sums = ["impressions", "ours"]
    both = add_up(stacked(sides, keys, sums), sums)
    for (day,), counts in both.partition_by("day", as_dict=True).items():
        ours = counts["ours"].to_numpy()
        few, many = sorted((ours, counts["impressions"].to_numpy() - ours), key=np.sum)
        if (few < many + 1e-6).all() and (day is not None or _beyond_chance(few, many)):
            return True
    return False


def _beyond_chance(few: Floats, many: Floats) -> bool:
    """Whether two separate logs of one site would seldom nest as these counts, [cell], do."""
    from scipy.special import bdtr

    if few.sum() >= _CONVINCING_ROWS and np.allclose(few[few > 1e-6], many[few > 1e-6]):
        return True
    # Were they separate, each impression of a cell would fall to the smaller by its share.
    both = np.rint(few + many).astype(np.int64)
    return bdtr(both // 2, both, few.sum() / (few + many).sum()).prod() < _CONVINCING_CHANCE
