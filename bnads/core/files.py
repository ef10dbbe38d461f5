"""Writing a file so that a failure leaves the old one whole, and reading a TOML file."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from bnads.core.errors import BnadsError, OutputError

PathLike = str | os.PathLike[str]
Config = TypeVar("Config")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffix; it replaces `path` if the block succeeds."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OutputError(f"Cannot write {path}: it is not a regular file. Give a file's name.")
    scratch = target.with_name(f".bnads-{uuid.uuid4().hex}{Path(path).suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch.touch()
        try:
            if target.exists():
                shutil.copymode(target, scratch)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def read_toml(path: PathLike, kind: type[Config], error: type[BnadsError]) -> Config:
    """Parse a TOML file into the msgspec type `kind`, raising `error` with the cause."""
    try:
        return msgspec.toml.decode(Path(path).read_text(encoding="utf-8-sig"), type=kind)
    except OSError as cause:
        raise error(f"Cannot read {path}: {cause.strerror}.") from cause
    except UnicodeDecodeError as cause:
        raise error(f"{path} is not UTF-8 text. Save it as UTF-8.") from cause
    except msgspec.MsgspecError as cause:
        raise error(f"{path}: {cause}") from cause
