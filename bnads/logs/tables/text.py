"""Bytes into text."""

import io
from pathlib import Path

import charset_normalizer
import pyarrow as pa

from bnads.core.errors import InputError

GZIP = b"\x1f\x8b"
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_BLOCK = 2**18
_SEARCHED = 2**28  # bytes searched for the first character that is not ASCII


def open_bytes(path: Path) -> pa.NativeFile:
    """A file's bytes, decompressed."""
    with path.open("rb") as file:
        zipped = file.read(2) == GZIP
    named = "detect" if path.suffix != ".gz" else None  # Browsers unzip and keep the name.
    return pa.input_stream(path, compression="gzip" if zipped else named)


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    """A file's text, with line ends as they are. Bytes that do not decode become surrogates."""
    codec = "utf-8-sig" if encoding == "utf_8" else encoding
    return io.TextIOWrapper(open_bytes(path), encoding=codec, errors="surrogateescape", newline="")


def encoding_of(path: Path, name: str) -> str:
    """The encoding of a file, judged where it first differs from ASCII."""
    with open_bytes(path) as stream:
        first = block = stream.read(_BLOCK)
        for _ in range(_SEARCHED // _BLOCK):
            if not block or not block.isascii() or b"\0" in block:
                break
            block = stream.read(_BLOCK)
    sample = block or first[: _BLOCK >> 6]
    end = len(sample)
    while len(sample) == _BLOCK and end > 4 and sample[end - 1] > 127:
        end -= 4  # A block may stop in the middle of a character.
    matches = charset_normalizer.from_bytes(
        sample[:end], cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False
    )
    # Bytes are seldom valid UTF-8 by chance, however odd the text that they spell.
    best = min(matches, key=lambda m: m.chaos - 2 * (m.encoding == "utf_8"), default=None)
    if best is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return best.encoding
