"""Throughput and latency of `bnads serve` under wrk, beside an empty endpoint on the same stack."""

import json
import re
import socket
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from benchmarks.clock import duration
from benchmarks.publish import hardware, markdown_table, publish
from bnads.service.server import UVICORN

HOST = "127.0.0.1"
CONNECTIONS = 16
_VISITORS = 200_000
_SCRIPT = """
local bodies, next = {}, 0
function init(args)
  for line in io.lines(args[1]) do
    bodies[#bodies + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, line)
  end
end
function request()
  next = next % #bodies + 1
  return bodies[next]
end
function done(summary, latency)
  local e = summary.errors
  print(string.format("result %f %d %d %d", summary.requests / summary.duration * 1e6,
    latency:percentile(50), latency:percentile(99), e.status + e.read + e.write + e.timeout))
end
"""


class Load(NamedTuple):
    """What one run of wrk found."""

    per_second: float
    p50: float
    p99: float


def serve_nothing(port: int) -> None:
    """The peer: an endpoint that answers `{}`, with the service's own server settings."""

    async def empty(_request: Request) -> JSONResponse:
        return JSONResponse({})

    app = Starlette(routes=[Route("/v1/slate", empty, methods=["POST"])])
    uvicorn.run(app, host=HOST, port=port, **UVICORN)


@contextmanager
def running(*arguments: object) -> Iterator[int]:
    """Run `python -m ARGUMENTS PORT` on a free port, and yield the port once it is open."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *map(str, arguments), str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            while not _is_open(port):
                if server.poll() is not None:
                    raise RuntimeError(f"This did not start: {' '.join(command)}")
                time.sleep(0.2)
            yield port
        finally:
            server.terminate()


def _is_open(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port)):
        return True
    return False


def load(port: int, bodies: Path, seconds: int) -> Load:
    """Post each line of `bodies` in turn, over and over."""
    script = bodies.with_suffix(".lua")
    script.write_text(_SCRIPT, encoding="utf-8")
    url = f"http://{HOST}:{port}/v1/slate"
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", script, url, "--", bodies]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rate, p50, p99, failures = map(float, re.search(r"result (.*)", output)[1].split())
    if failures:
        raise RuntimeError(f"Some requests failed:\n{output}")
    return Load(rate, p50 / 1e6, p99 / 1e6)


def measure(folder: Path, seconds: int, laps: int) -> dict[str, Load]:
    """Each case's best lap. The cases take turns, so that a busy spell slows all alike."""
    from benchmarks.trials import FIRST_PUBLISHED_SEED, Trial

    trial, model, policy = Trial(20_000, seed=FIRST_PUBLISHED_SEED), folder / "m", folder / "p.toml"
    trial.model().save(model)
    policy.write_text("thompson_share = 0.5\nrandom_share = 0.05\n", encoding="utf-8")

    def bodies(name: str, seed: int, **extra: object) -> Path:
        visitors = trial.market.visitors(_VISITORS, seed).iter_rows(named=True)
        lines = "\n".join(json.dumps({"given": visitor, **extra}) for visitor in visitors)
        (folder / name).write_text(lines, encoding="utf-8")
        return folder / name

    serve = "bnads", "serve", model, "--logs", folder / "logs"
    bidding = bodies("bidding", 0, bids={trial.market.catalog.names[0]: 50})
    best: dict[str, Load] = {}
    with (
        running("benchmarks.service", "--empty-port") as empty,
        running(*serve, "--port") as plain,
        running(*serve, "--policy", policy, "--port") as exploring,
    ):
        for lap in range(laps):
            fresh = bodies("plain", lap)
            for name, port, sent in (
                ("Empty endpoint", empty, fresh),
                ("bnads, a stream of visitors", plain, fresh),
                ("bnads, a bid in each request, so nothing is remembered", plain, bidding),
                ("bnads, exploring", exploring, fresh),
            ):
                found = load(port, sent, seconds)
                best[name] = max(best.get(name, found), found)
    return best


def main(argv: Sequence[str] | None = None) -> None:
    """Publish the table."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=4, help="of each lap")
    parser.add_argument("--laps", type=int, default=3)
    parser.add_argument("--empty-port", type=int, help="only serve the empty endpoint here")
    options = parser.parse_args(argv)
    if options.empty_port:
        serve_nothing(options.empty_port)
        return
    with TemporaryDirectory() as folder:
        loads = measure(Path(folder), options.seconds, options.laps)
    peer = loads["Empty endpoint"].per_second
    rows = [
        [name, f"{rate:,.0f}", f"{rate / peer:.0%}", duration(p50), duration(p99)]
        for name, (rate, p50, p99) in loads.items()
    ]
    table = markdown_table(["Server", "Requests a second", "Of empty", "p50", "p99"], rows)
    method = f"Best of {options.laps} laps of {options.seconds} s, on {hardware()}."
    publish("docs/service.md", "service-throughput", f"{table}\n\n{method}")


if __name__ == "__main__":
    main()
