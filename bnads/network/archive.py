"""The container of a model file: a ZIP of a JSON header, NumPy arrays and opaque members.

Nothing in it is pickled. docs/model-file.md describes the format.
"""

import hashlib
import io
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from bnads.core.errors import ModelFileError
from bnads.core.files import PathLike, replacing
from bnads.core.limits import MAX_MODEL_BYTES, check_limit

Content = TypeVar("Content")
_HEADER, _CONTENT = "header.json", "content.json"
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, msgspec.MsgspecError, KeyError, ValueError, EOFError,
    OSError, RuntimeError, OverflowError, IndexError,
)  # fmt: skip


class Format(msgspec.Struct, frozen=True):
    """The header: what kind of file this is, and which version of its format."""

    format: str
    version: int


def pack(content: object) -> dict[str, bytes]:
    """The members that hold `content`, a tree of msgspec Structs with arrays among its leaves."""
    members: dict[str, bytes] = {}

    def store(array: np.ndarray) -> str:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"A {type(array).__name__} would not load again.")
        name = f"arrays/{len(members)}.npy"
        np.save(buffer := io.BytesIO(), np.ascontiguousarray(array), allow_pickle=False)
        members[name] = buffer.getvalue()
        return name

    members[_CONTENT] = msgspec.json.encode(content, enc_hook=store)
    return members


def fingerprint(content: object) -> str:
    """A short hash that changes whenever `content` does."""
    return hashlib.sha256(b"".join(pack(content).values())).hexdigest()[:12]


def write_archive(
    path: PathLike, header: Format, content: object, extras: Mapping[str, bytes] | None = None
) -> None:
    """Write `content` and `extras` atomically. Equal input gives equal bytes."""
    members = {_HEADER: msgspec.json.encode(header), **pack(content), **(extras or {})}
    _check_size(sum(map(len, members.values())))
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)


class Archive:
    """An open model file. It keeps reading the file that it opened, even once that is replaced."""

    def __init__(self, path: PathLike, expected: Format) -> None:
        self._path = path
        try:
            stream = Path(path).open("rb")  # noqa: SIM115  The finalizer closes it.
        except OSError as error:
            raise ModelFileError(f"Cannot read the model {path}: {error.strerror}.") from error
        weakref.finalize(self, stream.close)
        if stream.read(2) != b"PK":
            raise ModelFileError(f"{path} is not a bnads model file. Make one with `bnads fit`.")
        with self.reading():
            self._zip = zipfile.ZipFile(stream)
            _check_size(sum(member.file_size for member in self._zip.infolist()))
            header = msgspec.json.decode(self._zip.read(_HEADER), type=Format)
        if header.format != expected.format:
            raise ModelFileError(f"{path} holds a {header.format}, not a {expected.format}.")
        if header.version > expected.version:
            raise ModelFileError(
                f"{path} has the newer format version {header.version}, and this release reads "
                f"up to {expected.version}. Upgrade bnads."
            )
        self.version = header.version

    def content(self, kind: type[Content], folder: str = "") -> Content:
        """What `write_archive` was given as `content`, or what was `pack`ed into `folder`."""

        def load(_kind: Any, name: str) -> np.ndarray:
            return np.load(io.BytesIO(self._zip.read(folder + name)), allow_pickle=False)

        with self.reading():
            return msgspec.json.decode(self._zip.read(folder + _CONTENT), type=kind, dec_hook=load)

    def extras(self, folder: str) -> dict[str, bytes]:
        """The members whose names start with `folder`, named without it."""
        with self.reading():
            names = [name for name in self._zip.namelist() if name.startswith(folder)]
            return {name.removeprefix(folder): self._zip.read(name) for name in names}

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Whatever goes wrong inside means that the file is damaged."""
        try:
            yield
        except _DAMAGE as error:
            raise ModelFileError(
                f"The model file {self._path} is damaged or cut off ({error}). "
                "Restore it, or fit again."
            ) from error


def _check_size(size: int) -> None:
    remedy = "Fit with fewer features (--features) or on fewer days."
    check_limit("bytes in a model file", size, MAX_MODEL_BYTES, remedy)
