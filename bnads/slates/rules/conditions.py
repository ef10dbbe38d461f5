"""One condition on one feature, tested on the value as the caller gave it."""

from __future__ import annotations

import math
import re
from typing import Any

import msgspec

from bnads.core.errors import PolicyError, unknown_name
from bnads.core.labels import BLANK, OTHER, as_number, as_text, fold, typed_number
from bnads.core.values import TRUTH

_KEYS = ("min", "max", "in", "not")
_NULLS = ("none", "nan", "<na>", "nat")  # how Python, NumPy and pandas print a missing value
_BIN = re.compile(r"(?:≥(?P<from>\S+)|(?:(?P<low>\S+) to )?<(?P<high>\S+))")


class Condition(msgspec.Struct, frozen=True):
    """A value must be one of `labels`, none of `barred`, and from `low` to `high` inclusive."""

    labels: tuple[str, ...] | None = None
    barred: tuple[str, ...] = ()
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def parse(cls, where: str, written: Any) -> Condition:
        """Read a label, a list of labels, or a table of min, max, in and not."""
        if isinstance(written, Condition):
            return written
        parts = written if isinstance(written, dict) else {"in": written}
        for key in parts.keys() - set(_KEYS):
            raise PolicyError(f"{where}: {unknown_name('test', key, _KEYS)}")
        condition = cls(
            _labels(where, parts["in"]) if "in" in parts else None,
            _labels(where, parts.get("not", [])),
            _bound(where, parts["min"]) if "min" in parts else -math.inf,
            _bound(where, parts["max"]) if "max" in parts else math.inf,
        )
        if condition == cls():
            raise PolicyError(f"{where} tests nothing. Give labels, or min, max or not.")
        if not condition.overlaps(condition):
            raise PolicyError(f"{where} can never be met. To stop an ad, put it in exclude.")
        return condition

    def overlaps(self, other: Condition) -> bool:
        """Whether some value could meet both conditions."""
        if max(self.low, other.low) > min(self.high, other.high):
            return False
        labels = other.labels if self.labels is None else self.labels
        return labels is None or any(
            self.test(x, flag=flag) and other.test(x, flag=flag)
            for x in labels
            for flag in (False, True)
        )

    def test(self, value: object, *, flag: bool = False) -> bool | None:
        """Whether `value` passes; None if it is missing or too vague to tell.

        Of a `flag`, all ways to say yes are one value, and so are all ways to say no.
        """
        text = fold(as_text(value)) or BLANK
        if not isinstance(value, str) and text in _NULLS:
            return None
        if text in (BLANK, OTHER) and text not in (*(self.labels or ()), *self.barred):
            return None
        if flag and text in TRUTH:
            alike = (x for x in (*self.barred, *(self.labels or ())) if TRUTH.get(x) is TRUTH[text])
            text = next(alike, str(int(TRUTH[text])))
        span = _span(text)
        if self.labels is not None and not _among(text, span, self.labels):
            return False
        if _among(text, span, self.barred):
            return False
        if span and any(_meet(span, _span(label)) for label in self.barred):
            return None
        if self.low == -math.inf and self.high == math.inf:
            return True
        if span is None:
            return None
        if self.low <= span[0] and span[1] <= self.high:
            return True
        return None if _meet(span, (self.low, self.high)) else False

    def __str__(self) -> str:
        parts = [" or ".join(self.labels)] if self.labels else []
        parts += [f"not {' or '.join(self.barred)}"] if self.barred else []
        parts += [f"at least {as_text(self.low)}"] if self.low > -math.inf else []
        parts += [f"at most {as_text(self.high)}"] if self.high < math.inf else []
        return " and ".join(parts)


Span = tuple[float, float]


def _span(text: str) -> Span | None:
    """The least and the greatest number that a number, or a bin's label, may stand for."""
    if re.match(r"0\d", text):  # a code, such as a postcode
        return None
    if (number := typed_number(text)) is not None:
        return number, number
    if not (match := _BIN.fullmatch(text)):
        return None
    low, high = as_number(match["from"] or match["low"]), as_number(match["high"])
    if low is None and high is None:
        return None
    return (
        -math.inf if low is None else low,
        math.inf if high is None else math.nextafter(high, -math.inf),
    )


def _among(text: str, span: Span | None, labels: tuple[str, ...]) -> bool:
    if text in labels or span is None:
        return text in labels
    return any(wide and wide[0] <= span[0] and span[1] <= wide[1] for wide in map(_span, labels))


def _meet(one: Span, other: Span | None) -> bool:
    return other is not None and one[0] <= other[1] and other[0] <= one[1]


def _labels(where: str, written: Any) -> tuple[str, ...]:
    labels = written if isinstance(written, list) else [written]
    if not all(isinstance(label, str | int | float) for label in labels):
        raise PolicyError(f"{where} takes labels, not {written!r}.")
    return tuple(sorted({fold(as_text(label)) or BLANK for label in labels}))


def _bound(where: str, written: Any) -> float:
    number = typed_number(written) if isinstance(written, str) else as_number(written)
    if number is None:
        raise PolicyError(f"{where}: min and max take a number, not {written!r}.")
    return number
