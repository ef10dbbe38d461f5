"""When two pieces of text name the same thing, and how numbers become labels."""

import math
import re
import unicodedata
from collections.abc import Sequence
from hashlib import blake2b
from itertools import pairwise
from typing import Any

from bnads.core.values import BLANK as BLANK
from bnads.core.values import parse_number, tidy_text

OTHER = "(other)"  # rare labels, pooled
RARE_REQUESTS = 20
_TOKEN = re.compile(r"\(rare [0-9a-f]{12}\)")


def fold(text: str) -> str:
    """The key under which `Mobile`, `mobile ` and `MOBILE` are one label, ad or feature."""
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


def is_rare(requests: Any, total: float) -> Any:
    """Whether a label seen in so many `requests`, a number or an array, may be a stray value."""
    return requests < min(RARE_REQUESTS, 0.01 * total) - 1e-6  # Sums of shares are not exact.


def masked(label: str) -> str:
    """The one-way token under which a model keeps a rare label. A token is its own."""
    if is_masked(label):
        return label
    key = fold(label).encode(errors="replace")
    return f"(rare {blake2b(key, digest_size=6).hexdigest()})"


def is_masked(label: str) -> bool:
    """Whether a label is a token from `masked`."""
    return _TOKEN.fullmatch(label) is not None


def as_text(value: object) -> str:
    """A cell as a label: 3, 3.0 and "3" read alike, as they would in a saved file."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def as_number(value: object) -> float | None:
    """The finite number that a value states, or None."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def typed_number(text: str) -> float | None:
    """The number that a log would read in this text, such as $52,000 or 80%; or None."""
    return as_number(parse_number(tidy_text(text)))


def bin_labels(edges: Sequence[float]) -> tuple[str, ...]:
    """Names of the bins that `edges` cut: bin i holds edges[i-1] <= number < edges[i]."""
    cuts = [f"{edge:.12g}" for edge in edges]
    return (f"<{cuts[0]}", *(f"{low} to <{high}" for low, high in pairwise(cuts)), f"≥{cuts[-1]}")
