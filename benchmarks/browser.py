"""The Chromium on PATH, and a service on loopback, for pictures and tests of the pages."""

import shutil
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from playwright.sync_api import Browser, Page, sync_playwright

from bnads.service.app import create_app
from bnads.service.settings import Settings

_NAMES = "chromium", "chromium-browser", "google-chrome"
_OFFLINE = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip

CHROMIUM = next(filter(None, map(shutil.which, _NAMES)), None)
NO_CHROMIUM = f"This needs one of these browsers on PATH: {', '.join(_NAMES)}."


@contextmanager
def chromium() -> Iterator[Browser]:
    """A headless browser that makes no requests of its own."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)


@contextmanager
def serving(settings: Settings, token: str | None = None) -> Iterator[str]:
    """Run the service in a thread, and give its address."""
    server = uvicorn.Server(uvicorn.Config(create_app(settings, token), log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


def settle(page: Page) -> None:
    """Wait until the explorer has every answer that it asked for."""
    page.wait_for_selector("#total")
    page.wait_for_selector("[aria-busy=true]", state="detached")
