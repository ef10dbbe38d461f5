"""One small fitted model, served in this process or by a real server."""

import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest
from starlette.testclient import TestClient

import bnads
from bnads.service.app import create_app
from bnads.service.settings import Settings
from bnads.simulation import cards


@pytest.fixture
def site(tmp_path, model_file):
    """A folder with a model to replace, and helpers to serve it and read its logs."""
    return Site(tmp_path, Path(shutil.copy(model_file, tmp_path / "model.bnads")))


class Site:
    def __init__(self, folder, model):
        self.folder, self.model, self.logs = folder, model, folder / "logs"
        self.policy = folder / "policy.toml"

    def client(self, policy="max_ads = 3", token=None, **options):
        self.policy.write_text(policy, encoding="utf-8")
        settings = Settings(
            model=str(self.model), logs=str(self.logs), policy=str(self.policy), **options
        )
        return TestClient(create_app(settings, token), base_url="http://127.0.0.1:8000")

    def lines(self, name):
        files = sorted(self.logs.glob(f"{name}-*.jsonl"))
        return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]

    @contextmanager
    def server(self, *options):
        """Run `bnads serve` on a free loopback port; yield its process and a client."""
        command = [sys.executable, "-m", "bnads", "serve", self.model, "--port", "0", *options]
        output = self.folder / "server.txt"
        with (
            output.open("w", encoding="utf-8") as errors,
            subprocess.Popen([*command, "--logs", self.logs], stderr=errors) as process,
        ):

            def said():
                assert process.poll() is None, output.read_text(encoding="utf-8")
                return re.search(r"Serving .* at (http://\S+),", output.read_text(encoding="utf-8"))

            try:
                with httpx2.Client(
                    base_url=self.until(said)[1], timeout=60, trust_env=False
                ) as client:
                    self.until(lambda: client.get("/health").is_success)
                    yield process, client
            finally:
                process.terminate()

    @staticmethod
    def until(happened, seconds=180):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with suppress(httpx2.ConnectError):
                if result := happened():
                    return result
            time.sleep(0.05)
        raise TimeoutError(happened)


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    """The card marketplace, learned from so little that there is much left to learn."""
    market, path = cards(), tmp_path_factory.mktemp("service") / "model.bnads"
    bnads.fit(market.log(300, knowledge=0), ads=market.ads).save(path)
    return path
