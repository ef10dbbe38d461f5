"""From paths, globs and folders to files."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bnads.core.errors import InputError
from bnads.logs.tables.sources import Source, Sources

_HIDDEN = (".", "_", "~$")  # markers, checksums, work in progress and a spreadsheet's locks
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Listed:
    """A file, and the `root` folder that was given, or in which a glob starts."""

    path: Path
    root: Path

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def hidden(self) -> bool:
        return any(part.startswith(_HIDDEN) for part in self.path.relative_to(self.root).parts)

    @property
    def partitions(self) -> dict[str, str]:
        """The columns that folders below the root state, as `day=2024-03-01` does."""
        folders = (part.partition("=") for part in self.path.relative_to(self.root).parts[:-1])
        return {unquote(k): unquote(v).replace(_NO_VALUE, "") for k, mark, v in folders if mark}


def list_sources(sources: Sources | None) -> list[Source]:
    """Each file and frame once, with globs and folders expanded."""
    given: Any = () if sources is None else sources
    given = given if isinstance(given, list | tuple | Iterator) else [given]
    found: dict[object, Source] = {}
    for index, source in enumerate(given):
        if isinstance(source, str | os.PathLike):
            for file in _files(os.fspath(source)):
                found.setdefault(file.path.resolve(), file)
        else:
            found[index] = source
    return list(found.values())


def one_source(source: Source, what: str) -> Source:
    """The one file or frame that a catalog or a table of visitors must be."""
    found = list_sources(source)
    if len(found) != 1:
        raise InputError(f"{what} must be one file or DataFrame, not {len(found)}.")
    return found[0]


def _files(pattern: str) -> list[Listed]:
    path = Path(os.path.expanduser(pattern))  # noqa: PTH111 (Path raises on an unknown user)
    if os.path.exists(path):  # noqa: PTH110 (Path raises on a name too long)
        root, matches = path if path.is_dir() else path.parent, [path]
    else:
        root = Path(*takewhile(lambda part: glob.escape(part) == part, path.parts))
        matches = [Path(match) for match in sorted(glob.glob(str(path), recursive=True))]  # noqa: PTH207
    files = [Listed(file, root) for match in matches if pattern for file in _within(match)]
    if not files:
        raise InputError(f"There is no file at {pattern!r}. Check the path.")
    return [file for file in files if not file.hidden] or files


def _within(path: Path) -> list[Path]:
    return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
