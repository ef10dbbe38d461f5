"""Replacing the files under a running service, and refusing to start."""

import socket

import pytest

import bnads
from bnads.service.serving import Watched
from bnads.service.settings import Settings
from bnads.simulation import cards


@pytest.fixture
def watched(site):
    site.policy.write_text('exclude = ["gold"]', encoding="utf-8")
    return Watched(
        Settings(model=str(site.model), logs="unused", policy=str(site.policy), max_ads=3)
    )


def settle(watched):
    """A change is loaded on the second look, when it has kept still."""
    assert [watched.refresh() for _ in range(3)] == [False, True, False]


def test_a_new_policy_keeps_the_sizes_of_the_command_line(site, watched):
    site.policy.write_text('exclude = ["travel"]', encoding="utf-8")
    settle(watched)
    assert (watched.current.policy, watched.stale) == (
        bnads.Policy(exclude=["travel"], max_ads=3),
        False,
    )


@pytest.mark.parametrize("text", ["max_ads = ", "", 'exclude = ["no such ad"]', None])
def test_a_bad_policy_is_refused_and_does_not_hold_back_a_new_model(site, watched, text):
    before = watched.current
    site.policy.unlink()
    if text is not None:
        site.policy.write_text(text, encoding="utf-8")
    settle(watched)
    assert (watched.current.versions, watched.stale) == (before.versions, True)
    newer = before.model.with_ads(cards().ads.with_columns(bid=1.0))
    newer.save(site.model)
    settle(watched)
    assert (watched.current.model.version, watched.current.policy) == (newer.version, before.policy)


def test_a_cut_off_model_is_refused_until_it_is_whole(site, watched):
    before, whole = watched.current.versions, site.model.read_bytes()
    site.model.write_bytes(whole[:-100])
    settle(watched)
    assert (watched.current.versions, watched.stale) == (before, True)
    site.model.write_bytes(whole)
    settle(watched)
    assert not watched.stale


def test_bad_settings_exit_2_before_the_port_opens(site, cli, monkeypatch):
    monkeypatch.delenv("BNADS_TOKEN", raising=False)
    monkeypatch.setattr("uvicorn.run", lambda *_, **__: pytest.fail("The server started."))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, cause in [
            (["--host", "0.0.0.0"], "needs a token"),
            (["--host", ""], "needs a token"),
            (["--optimizer", "best"], "Unknown optimizer"),
            (["--policy", site.policy], "Cannot read"),
            (["--logs", site.model], "Cannot log"),
            ([], "Cannot listen"),
        ]:
            ran = cli(
                "serve", site.model, "--logs", site.logs, "--port", taken.getsockname()[1], *options
            )
            assert (ran.code, cause in ran.err) == (2, True), ran.err
