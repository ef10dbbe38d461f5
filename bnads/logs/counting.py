"""From sources to counts."""

from dataclasses import replace

import polars as pl

from bnads.core.labels import BLANK, bin_labels
from bnads.core.progress import Progress, quiet
from bnads.logs.counts import Counts, tally
from bnads.logs.layout import FeatureSpec, Layout
from bnads.logs.options import LogOptions, Sources
from bnads.logs.rows import Rows
from bnads.logs.summary import Summary
from bnads.logs.visitors import read_visitors

_ROLES = ("ad", "position", "ad_count", "impressions", "request", "user", "time", "propensity",
          "revenue", "click_id")  # fmt: skip


def count_log(sources: Sources, options: LogOptions, *, progress: Progress = quiet) -> Counts:
    """Check and count a log."""
    return read_rows(sources, options).count()


def update_counts(
    counts: Counts, sources: Sources, options: LogOptions, *, restate: bool = False,
    progress: Progress = quiet,
) -> Counts:  # fmt: skip
    """Add a log to counts."""
    new = read_rows(sources, options, layout=counts.layout).count()
    totals = {name: total + new.totals[name] for name, total in counts.totals.items()}
    cells = tally(pl.concat([counts.cells, new.cells]), counts.layout)
    return replace(counts, cells=cells, summary=Summary(totals=totals))


def read_rows(sources: Sources, options: LogOptions, *, layout: Layout | None = None) -> Rows:
    """Check a log and keep its rows."""
    parts = sources if isinstance(sources, list | tuple) else [sources]
    log = pl.concat([read_visitors(part) for part in parts], how="diagonal_relaxed")
    usual = {"item_id": "ad", "timestamp": "time", "propensity_score": "propensity"}
    log = log.rename(usual | {n: r for r, n in (options.columns or {}).items()}, strict=False)
    stages = tuple(options.stages or (s for s in ("click", "apply", "approve") if s in log))
    stages = layout.stages if layout else stages
    others = sorted(c for c in log.columns if c and c not in (*_ROLES, *stages))
    absent = {"position": 1, "impressions": 1, "revenue": 0.0, "request": None, "user": None,
              "time": None, "propensity": None}  # fmt: skip
    log = log.with_columns(pl.lit(v).alias(k) for k, v in absent.items() if k not in log)
    if "ad_count" not in log:
        log = log.with_columns(ad_count=pl.col("position").max().over("request"))
    if log["time"].dtype == pl.String:
        log = log.with_columns(pl.col("time").str.to_datetime(time_zone="UTC"))
    if layout is None:
        specs = []
        for name in sorted(options.features) if options.features is not None else others:
            values = log[name]
            if values.dtype.is_numeric() and values.n_unique() > 12:
                cuts = {float(f"{values.quantile(q / 5):.2g}") for q in range(1, 5)}
                specs.append(FeatureSpec(name, tuple(sorted(cuts))))
            elif values.n_unique() < 200 and name not in (options.ignore or ()):
                specs.append(FeatureSpec(name))
        layout = Layout(stages, tuple(specs))

    def labelled(spec: FeatureSpec) -> pl.Expr:
        value = pl.col(spec.name)
        if spec.edges:
            index = pl.sum_horizontal(value >= edge for edge in spec.edges)
            names = dict(enumerate(bin_labels(spec.edges)))
            value = pl.when(value.is_not_null()).then(index.replace_strict(names))
        return value.cast(pl.String).fill_null(BLANK).alias(f"x:{spec.name}")

    time = pl.col("time").cast(pl.Datetime("us", "UTC"))
    frame = log.select(
        time.dt.date().alias("day"),
        pl.col("ad", "request", "user").cast(pl.String),
        pl.col("ad_count", "position").cast(pl.Int16),
        *map(labelled, layout.features),
        *(pl.lit(False).alias(f"loose:{s}") for s in stages),
        pl.col("impressions", "propensity").cast(pl.Float64),
        *(pl.col(s).cast(pl.Float64).fill_null(0).alias(f"yes:{s}") for s in stages),
        *(pl.lit(0.0).alias(f"pending:{s}") for s in stages),
        pl.col("revenue").cast(pl.Float64).fill_null(0),
        time,
        *(pl.col(name).alias(f"raw:{name}") for name in others),
    )
    return Rows(layout, frame, Summary(rows=frame.height))
