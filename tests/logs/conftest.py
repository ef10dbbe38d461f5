"""A small clean log, and ways to save and count it."""

import numpy as np
import polars as pl
import pytest

from bnads.logs import LogOptions, count_log


@pytest.fixture(scope="session")
def make_log():
    """A log of `requests` slates of three, over ten days from 10 March."""

    def make(requests=200, seed=0, first=0, start="2024-03-10", days=10):
        rng = np.random.default_rng(seed)
        visitor = np.repeat(np.arange(requests), 3)
        ads = np.array(["gold", "café", "travel", "student", "cashback"])
        click = rng.random(3 * requests) < 0.4
        apply = click & (rng.random(3 * requests) < 0.6)
        approve = apply & (rng.random(3 * requests) < 0.5)
        seconds = np.sort(rng.integers(0, days * 86_400, requests))
        return pl.DataFrame(
            {
                "request": visitor + first,
                "time": (np.datetime64(start, "us") + seconds * 1_000_000)[visitor],
                "ad": ads[rng.random((requests, 5)).argsort()[:, :3].ravel()],
                "position": np.tile([1, 2, 3], requests),
                "device": rng.choice(["mobile", "desktop", "tablet"], requests)[visitor],
                "income": rng.lognormal(11, 0.5, requests).round(-2).astype(int)[visitor],
                "click": click.astype(int),
                "apply": apply.astype(int),
                "approve": approve.astype(int),
                "revenue": approve * 1234.5,
            }
        )

    return make


@pytest.fixture(scope="session")
def log(make_log):
    return make_log()


@pytest.fixture(scope="session")
def count():
    return lambda sources, **options: count_log(sources, LogOptions(**options))


@pytest.fixture(scope="session")
def clean(log, count):
    return count(log)


@pytest.fixture
def save(tmp_path):
    """Write text, bytes or a frame (as CSV) to a file, and give its path."""

    def write(content, name="log.csv"):
        if isinstance(content, pl.DataFrame):
            content = content.write_csv(datetime_format="%Y-%m-%d %H:%M:%S")
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def same():
    """Assert that two counts are equal in all that a model learns from."""

    def check(found, expected):
        assert found.layout.stages == expected.layout.stages
        assert found.layout.features == expected.layout.features
        assert found.totals == expected.totals
        assert found.cells.schema == expected.cells.schema
        assert found.cells.rows() == expected.cells.rows()

    return check
