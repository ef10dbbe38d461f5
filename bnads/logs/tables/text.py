"""Bytes into text."""

import io
from pathlib import Path

import charset_normalizer
import pyarrow as pa

from bnads.core.errors import InputError

GZIP = b"\x1f\x8b"
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_SAMPLE = 2**22
_NOT_ASCII = bytes(range(128, 256))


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
    """The encoding of a file's first bytes."""
    with open_bytes(path) as stream:
        sample = stream.read(_SAMPLE)
    if len(sample) == _SAMPLE:
        sample = sample.rstrip(_NOT_ASCII)  # It may stop in the middle of a character.
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=3)
    best = min(matches, key=lambda match: match.encoding != "utf_8", default=None)  # UTF-8 first
    if best is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return best.encoding
