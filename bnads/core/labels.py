"""When two pieces of text name the same thing, and how numbers become labels."""

import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

BLANK = "(blank)"  # a feature that the log left empty
OTHER = "(other)"  # rare labels, pooled


def fold(text: str) -> str:
    """The key under which `Mobile`, `mobile ` and `MOBILE` are one label, ad or feature."""
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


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
    """The number in text as a person types it, such as $52,000; or None."""
    return as_number(re.sub(r"^\s*[$€£]|,(?=\d{3}(?!\d))", "", text))


def bin_labels(edges: Sequence[float]) -> tuple[str, ...]:
    """Names of the bins that `edges` cut: bin i holds edges[i-1] <= number < edges[i]."""
    cuts = [f"{edge:.12g}" for edge in edges]
    return (f"<{cuts[0]}", *(f"{low} to <{high}" for low, high in pairwise(cuts)), f"≥{cuts[-1]}")
