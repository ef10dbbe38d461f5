"""Time and peak memory of `bnads fit` on logs of 1 to 100 million rows."""

import argparse
import os
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import bnads
from benchmarks.publish import hardware, markdown_table, publish
from bnads.simulation import marketplace

PART_ROWS = 1_000_000
DAYS = 16
DRAWS = 7  # Simulating costs more than fitting, so each draw serves again on other days.


def write_parts(folder: Path, parts: int) -> None:
    """A CSV file for each million rows, and beside it the same outcomes as a file to join."""
    market = marketplace("sparse", features=4)
    draws = [
        market.log(PART_ROWS * 3 // 10, seed=seed, explore=1, days=1).head(PART_ROWS)
        for seed in range(min(parts, DRAWS))
    ]
    for part in range(parts):
        log = draws[part % DRAWS].with_columns(
            pl.col("propensity").round(5),
            pl.col("time") + timedelta(days=part % DAYS),
            request=pl.col("request").rle_id().cast(pl.Int64) + part * PART_ROWS,
        )
        log.write_csv(folder / f"log-{part:03}.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ")
        events = [
            log.filter(pl.col(stage) == 1).select(
                "request", "ad", "time", event=pl.lit(stage), payout=pl.col("revenue") * (i == 0)
            )
            for i, stage in enumerate(market.stages)
        ]
        pl.concat(events).write_csv(folder / f"outcomes-{part:03}.csv")


def measure(folder: Path, parts: int, *, joined: bool) -> list[str]:
    """Fit in a process of its own, so that its peak memory is the fit's."""
    model = folder / "model.bnads"
    command = [sys.executable, "-m", "bnads", "fit", "-o", str(model)]
    for part in range(parts):
        command.append(str(folder / f"log-{part:03}.csv"))
        command += ["--outcomes", str(folder / f"outcomes-{part:03}.csv")] if joined else []
    command += ["--ignore", "click,apply,approve,revenue"] if joined else []
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        raise SystemExit(f"The fit of {parts} million rows failed.")
    fitted = bnads.load(model)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return [
        "in files of their own" if joined else "in the log",
        f"{fitted.totals['impressions']:,}",
        f"{fitted.history.cells.height:,}",
        f"{seconds:,.0f} s",
        f"{usage.ru_utime + usage.ru_stime:,.0f} s",
        f"{peak / 1e9:.1f} GB",
    ]


def main(argv: list[str] | None = None) -> None:
    """Generate the logs in a scratch folder, fit each, and publish the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 10, 100])
    sizes = parser.parse_args(argv).millions
    rows = []
    with TemporaryDirectory(prefix="bnads-scale-") as scratch:
        write_parts(Path(scratch), max(sizes))
        for size, joined in (*((size, False) for size in sizes), (max(sizes), True)):
            rows.append(measure(Path(scratch), size, joined=joined))
            print(*rows[-1], sep="; ", flush=True)
    header = ["Outcomes", "Rows", "Cells", "Time", "CPU time", "Peak memory"]
    publish("docs/scale.md", "scale", f"{markdown_table(header, rows)}\n\n{hardware()}.")


if __name__ == "__main__":
    main()
