"""Append-only JSON Lines files, one a day, that several processes may share."""

import os
import time
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from bnads.core.errors import OutputError


class Journal:
    """Each `append` is one write to the end of `folder/name-YYYY-MM-DD.jsonl` (UTC).

    The kernel keeps such writes whole and apart, and keeps them if the process is killed.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._file: int | None = None
        self._second = 0

    def check(self) -> None:
        """Make the folder, or raise `OutputError` if nothing can be written in it."""
        try:
            self._make_folder()
            TemporaryFile(dir=self._folder).close()
        except OSError as error:
            raise self._failure(error) from error

    def append(self, lines: bytes) -> None:
        """Write whole lines, or raise `OutputError`."""
        try:
            # Opening anew each second follows a new day, and a file that was moved or deleted.
            if self._file is None or self._second != int(time.time()):
                self.close()
                self._file, self._second = self._open(), int(time.time())
            if os.write(self._file, lines) < len(lines):
                raise OSError("the disk is full")
        except OSError as error:
            self.close()
            raise self._failure(error) from error

    def append_durably(self, lines: bytes) -> None:
        """Write whole lines through to the disk. This blocks, and any thread may call it."""
        try:
            with os.fdopen(self._open(), "ab", buffering=0) as file:
                if file.write(lines) < len(lines):
                    raise OSError("the disk is full")
                os.fsync(file.fileno())
        except OSError as error:
            raise self._failure(error) from error

    def close(self) -> None:
        """Let go of the file. The next `append` opens it again."""
        if self._file is not None:
            file, self._file = self._file, None
            os.close(file)

    def _make_folder(self) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds visitors' features.

    def _open(self) -> int:
        self._make_folder()
        path = self._folder / f"{self._name}-{time.strftime('%Y-%m-%d', time.gmtime())}.jsonl"
        with path.open("a+b", buffering=0) as file:
            if _ends_mid_line(file, file.seek(0, os.SEEK_END)):
                # Another worker may be halfway through a write. A space, which JSON ignores,
                # queues behind that; a line that is still open then was cut off by a full disk.
                file.write(b" ")
                if _ends_mid_line(file, file.tell()):
                    file.write(b"\n")
            return os.dup(file.fileno())

    def _failure(self, error: OSError) -> OutputError:
        return OutputError(f"Cannot log {self._name} in {self._folder}: {error.strerror or error}.")


def _ends_mid_line(file: BinaryIO, end: int) -> bool:
    start = file.seek(max(end - 1024, 0))
    return file.read(end - start).rstrip(b" ")[-1:] not in (b"", b"\n")
