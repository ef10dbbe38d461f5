"""Running the service on uvicorn."""

import os
import socket
import sys
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import uvicorn
from starlette.applications import Starlette

from bnads.core.errors import InputError
from bnads.service.app import create_app
from bnads.service.guard import is_loopback
from bnads.service.metrics import SHARED_FOLDER_VARIABLE
from bnads.service.settings import TOKEN_VARIABLE, Settings

_SETTINGS_VARIABLE = "BNADS_SERVICE"  # how workers, which are new processes, get their settings
UVICORN: dict[str, Any] = {
    "access_log": False,
    "proxy_headers": False,
    "server_header": False,
    "ws": "none",
}


def run(settings: Settings, *, host: str, port: int, workers: int) -> None:
    """Serve until interrupted. Bad settings are refused before the port opens."""
    token = _token()
    if not token and not is_loopback(host):
        raise InputError(
            f"Serving on {host or 'every address'} needs a token. Set {TOKEN_VARIABLE} to a long "
            "random secret, and have callers send `Authorization: Bearer TOKEN`."
        )
    app = create_app(settings, token)
    port = _free_port(host, port)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    print(f"Serving {settings.model} at {url}, logging in {settings.logs}", file=sys.stderr)
    if workers == 1:
        uvicorn.run(app, host=host, port=port, workers=1, **UVICORN)
        return
    with TemporaryDirectory(prefix="bnads-metrics-") as folder:
        os.environ[_SETTINGS_VARIABLE] = msgspec.json.encode(settings).decode()
        os.environ[SHARED_FOLDER_VARIABLE] = folder
        name = f"{__name__}:worker"
        uvicorn.run(name, factory=True, host=host, port=port, workers=workers, **UVICORN)


def worker() -> Starlette:
    """The application of one worker of several."""
    return create_app(msgspec.json.decode(os.environ[_SETTINGS_VARIABLE], type=Settings), _token())


def _token() -> str | None:
    return os.environ.get(TOKEN_VARIABLE, "").strip() or None


def _free_port(host: str, port: int) -> int:
    """`port`, or any free one for 0; an error that names the cause if it cannot be had."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port or --host."
        ) from error
