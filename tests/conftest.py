"""Fixtures that every area shares."""

import json
from typing import NamedTuple

import pytest
from hypothesis import settings

import bnads
from bnads.cli.app import main
from bnads.simulation import site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: `cli("slate", path, "--json").json`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Ran(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def root(request):
    """The checkout."""
    return request.config.rootpath


@pytest.fixture(scope="session")
def sample_model(root):
    """The model of data/log.csv and data/ads.csv."""
    return bnads.fit(root / "data/log.csv", ads=root / "data/ads.csv")


@pytest.fixture(scope="session")
def sample_model_file(sample_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "model.bnads"
    sample_model.save(path)
    return path


@pytest.fixture(scope="session")
def paged_site():
    """A small simulated site with signals and pages."""
    return site(ads=12, signals=True, pages=True)


@pytest.fixture(scope="session")
def paged_model_file(paged_site, tmp_path_factory):
    path = tmp_path_factory.mktemp("paged") / "model.bnads"
    bnads.fit(paged_site.log(3000), ads=paged_site.ads).save(path)
    return path
