"""The time of every command, library call and endpoint, on a small input and a large one."""

import json
import os
import shlex
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from functools import partial
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd

import bnads
from benchmarks.clock import duration, seconds
from benchmarks.publish import ROOT, hardware, markdown_table, publish
from benchmarks.regret import PAGE
from benchmarks.service import HOST, running

Timed = Iterator[tuple[str, float]]


class Size(NamedTuple):
    """An input, as options of `bnads simulate`, and what else grows with it."""

    marketplace: str
    visitors: int
    rounds: int


SIZES = {
    "Small": Size("--requests 5000 --later 2000", 1_000, 10),
    "Large": Size(
        "--kind dense --catalog-size 300 --requests 200000 --later 80000 --seed 200", 1_000_000, 400
    ),
}
COMMANDS = {
    "fit": "log.csv --ads ads.csv -o model.bnads",
    "update": "model.bnads later.csv -o newer.bnads",
    "show": "model.bnads",
    "slate": "model.bnads {given}",
    "slate --explain": "model.bnads {given}",
    "slate --visitors": "many.csv model.bnads -o slates.csv",
    "revenue": "model.bnads {ad} {given}",
    "graph": "model.bnads --ad {ad} -o ad.png",
    "graph --entropy": "model.bnads -o entropy.png",
    "export": "model.bnads --ad {ad} -o ad.bifxml",
    "scores": "model.bnads --by credit,income -o scores.csv",
    "evaluate": "model.bnads later.csv",
    "effect": "model.bnads {ad}",
    "exposure": "later.csv --ads ads.csv",
    "report": "model.bnads --log later.csv -o report.html",
    "challenge": "later.csv --ads ads.csv",
    "feedback": "--policies causal-audit,bnads --rounds {rounds}",
}


def run(command: str, **environment: str) -> float:
    """Seconds that a `bnads` command takes as a process of its own."""
    arguments = [sys.executable, "-m", "bnads", *shlex.split(command)]
    start = time.perf_counter()
    ran = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | environment)
    if ran.returncode:
        raise RuntimeError(f"bnads {command} failed:\n{ran.stderr}")
    return time.perf_counter() - start


def typical(work: Callable[[], object]) -> float:
    """The median of up to 200 calls, or of as many as fit in half a second."""
    taken = [seconds(work)]
    while len(taken) < 200 and sum(taken) < 0.5:
        taken.append(seconds(work))
    return median(taken)


def commands(size: Size) -> Timed:
    """Each command in turn. The first two leave the files that the rest use."""
    yield "`bnads simulate`", run(f"simulate {size.marketplace} -o .")
    visitors = pd.read_csv("visitors.csv")
    users = pd.read_csv("log.csv", usecols=visitors.columns)
    users.sample(size.visitors, replace=True, random_state=0).to_csv("many.csv", index=False)
    words = {
        "given": " ".join(f"--given {name}={value}" for name, value in visitors.iloc[0].items()),
        "ad": pd.read_csv("ads.csv")["ad"][0],
        "rounds": size.rounds,
    }
    for name, arguments in COMMANDS.items():
        yield f"`bnads {name}`", run(f"{name} {arguments.format(**words)}")


def calls() -> Timed:
    """Each library call, with imports warm. Visitors differ from call to call."""
    model, many = bnads.load("model.bnads"), pd.read_csv("many.csv")
    visitor = partial(next, cycle(many.head(1000).to_dict("records")))
    ads = model.catalog.names[:3]
    ruled = bnads.Policy(max_per_advertiser=1, max_per_category=2, pins={ads[0]: 1})
    exploring = bnads.Policy(thompson_share=0.5, random_share=0.05)
    bnads.fit(ROOT / "data" / "log.csv")
    work: dict[str, Callable[[], object]] = {
        "`bnads.fit`": lambda: bnads.fit("log.csv", ads="ads.csv"),
        "`model.update`": lambda: model.update("later.csv"),
        "`model.save`": lambda: model.save("copy.bnads"),
        "`bnads.load`": lambda: bnads.load("model.bnads"),
        "`model.with_ads`": lambda: model.with_ads("ads.csv"),
        "`model.slate`": lambda: model.slate(visitor()),
        "`model.slate`, exact": lambda: model.slate(visitor(), optimizer="exact"),
        "`model.slate`, with rules": lambda: model.slate(visitor(), policy=ruled),
        "`model.slate`, exact with rules": lambda: model.slate(
            visitor(), policy=ruled, optimizer="exact"
        ),
        "`model.slate`, exploring": lambda: model.slate(visitor(), policy=exploring),
        "`model.slate`, one feature unknown": lambda: model.slate(visitor() | {"credit": None}),
        "`slate.interval`": lambda: model.slate(visitor()).interval,
        "`slate.table`": lambda: model.slate(visitor()).table,
        "`model.revenue`": lambda: model.revenue(ads, visitor()),
        "`model.slates`": lambda: model.slates(many),
        "`model.network`": lambda: model.network(ads[0]),
        "`bnads.evaluate`": lambda: bnads.evaluate(model, "later.csv"),
        "`bnads.effect`": lambda: bnads.effect(model, ads[0]),
        "`bnads.exposure`": lambda: bnads.exposure("later.csv", ads="ads.csv"),
        "`bnads.report`": lambda: bnads.report(model).save("report.html"),
    }
    return ((name, typical(call)) for name, call in work.items())


def endpoints(port: int) -> Timed:
    """Each route of a running server, over one kept-alive connection."""
    visitor = partial(next, cycle(pd.read_csv("many.csv", nrows=1000).to_dict("records")))
    connection = HTTPConnection(HOST, port)

    def ask(route: str, body: Callable[[], object] | None = None) -> bytes:
        connection.request(*route.split(), body and json.dumps(body()))
        response = connection.getresponse()
        if response.status >= 400:
            raise RuntimeError(f"{route} failed: {response.read().decode()}")
        return response.read()

    shown = json.loads(ask("POST /v1/slate", lambda: {"given": visitor()}))
    click = {"request": shown["request"], "ad": shown["ads"][0], "event": "click"}
    parts = "controls", "slate", "entropy", "left_out", "network"
    routes = {
        "POST /v1/slate": lambda: {"given": visitor()},
        "POST /v1/revenue": lambda: {"given": visitor(), "ads": shown["ads"]},
        "POST /v1/events": lambda: click,
        **dict.fromkeys(["GET /health", "GET /metrics", "GET /openapi.json", "GET /"]),
        **{f"POST /explorer/api/{part}": lambda: {"given": visitor()} for part in parts},
    }
    for route, body in routes.items():
        ask(route, body)
        yield f"`{route}`", typical(partial(ask, route, body))


def measure(size: Size) -> dict[str, float]:
    """Every timing for one size of input."""
    with TemporaryDirectory() as folder, chdir(folder):
        taken = dict(commands(size)) | dict(calls())
        with running("bnads", "serve", "model.bnads", "--port") as port:
            return taken | dict(endpoints(port))


def cold_start() -> str:
    """The table of first and second runs, each command with no compiled code to start from."""
    data = shlex.quote(str(ROOT / "data"))
    rows = []
    with TemporaryDirectory() as folder, chdir(folder):
        for name, arguments in {
            "fit": f"{data}/log.csv --ads {data}/ads.csv -o model.bnads",
            "slate": "model.bnads --given credit=good",
            "demo": "",
        }.items():
            kernels = str(Path(folder, f"{name}-kernels"))
            taken = [run(f"{name} {arguments}", NUMBA_CACHE_DIR=kernels) for _ in range(2)]
            rows.append([f"`bnads {name}`", *map(duration, taken)])
    return markdown_table(["Command", "First run", "Later runs"], rows)


def main(argv: Sequence[str] | None = None) -> None:
    """Publish the two tables."""
    ArgumentParser(description=__doc__).parse_args(argv)
    small, large = map(measure, SIZES.values())
    rows = [[name, duration(small[name]), duration(large[name])] for name in small]
    table = markdown_table(["What", *SIZES], rows)
    publish(PAGE, "timings", f"{table}\n\nMeasured on {hardware()}.")
    publish(PAGE, "cold-start", cold_start())


if __name__ == "__main__":
    main()
