"""From a value, however it is spelt, to the state that the same value has in a log."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np

from bnads.core.errors import QueryError, listed
from bnads.core.labels import BLANK, OTHER, as_text, fold, is_masked, masked, typed_number
from bnads.core.values import MISSING, TRUTH, parse_number, tidy_text

if TYPE_CHECKING:
    import polars as pl

    from bnads.core.arrays import Floats

UNKNOWN = -1  # the state of a feature that is summed over
_OFF_SCALE = 10  # times the farthest knot, or a tenth of the least


class States(dict[object, float]):
    """The states of one feature or signal. Indexing takes a label as spelt, a number, or None.

    A number falls in the bin that `edges` give it, or at a fractional place among `knots`.
    """

    def __init__(
        self,
        labels: tuple[str, ...],
        pooled: tuple[str, ...],
        edges: tuple[float, ...],
        knots: tuple[float, ...],
    ) -> None:
        self._edges, self._knots, self._is_number = edges, knots, bool(edges or knots)
        spelt = {label: state for state, label in enumerate(labels) if state >= len(knots)}
        flag = is_flag(spelt)
        spelt |= dict.fromkeys(pooled, spelt.get(OTHER, UNKNOWN))
        super().__init__([*spelt.items(), (None, UNKNOWN)])
        self._folded = {fold(label): state for state, label in enumerate(labels)}
        self._folded |= {fold(label): state for label, state in spelt.items()}
        self.blank = spelt.get(BLANK, UNKNOWN)
        self._numeric: dict[float, int] = {}
        if self._is_number:
            return
        for label, state in spelt.items():
            if (number := typed_number(label)) is not None:
                # "1" and "01" are distinct, so the number 1.0 is neither.
                same = self._numeric.get(number, state) == state
                self._numeric[number] = state if same else UNKNOWN
        if flag:
            states = {TRUTH[word]: self._folded[word] for word in sorted(_words(labels))}
            flags = {word: states[truth] for word, truth in TRUTH.items() if truth in states}
            self._folded = flags | self._folded
        # Plain numbers and flags stay on the hot path. As keys, True and 1 are one.
        for number in {*self._numeric, 0, 1}:
            found = {self.find(number), self.find(bool(number) if number in (0, 1) else number)}
            if len(found) == 1 and UNKNOWN not in found:
                self[number] = found.pop()

    def __missing__(self, value: Any) -> float:
        if self._is_number and (type(value) is int or (type(value) is float and isfinite(value))):
            knots = self._knots
            if not knots:
                return bisect_right(self._edges, value)
            above = bisect_right(knots, value)
            if 0 < above < len(knots):
                low = knots[above - 1]
                return above - 1 + (value - low) / (knots[above] - low)
            if not is_off_scale(value, knots):  # That needs a notice, and so the slow path.
                return above and above - 1
        raise KeyError(value)

    def find(self, value: object) -> float:
        """The state of any value but a null; UNKNOWN if there is none."""
        text = tidy_text(as_text(value))
        key, number = fold(text), parse_number(text)
        if not key or (self._is_number and number is None):
            return self.blank
        stated = number if number is not None and isfinite(number) else None
        if self._is_number and stated is not None:
            return self._place(np.array(stated)).item()
        for label in (key, masked(key)):
            if label in self._folded:
                return self._folded[label]
        if isinstance(value, bool | np.bool_):
            stated = float(value)
        if stated is None or re.match(r"0\d", text):
            return UNKNOWN
        plain = as_text(stated)
        return self._numeric.get(stated, self._folded.get(masked(plain), UNKNOWN))

    def find_all(self, cells: pl.Series, null: float) -> tuple[Floats, list[str]]:
        """The state of each cell, or `null`; and notices."""
        import polars as pl

        if cells.dtype.is_nested() or cells.dtype == pl.Object:
            raise QueryError(f"The column {cells.name!r} must hold one value a row.")
        if cells.dtype.is_float():
            cells = cells.fill_nan(None)
        if not (cells.dtype.is_integer() or cells.dtype in (pl.Float64, pl.Boolean)):
            cells = cells.cast(pl.String)  # A file would hold the 0.7 that a Float32 prints as.
        states, rest = np.full(len(cells), float(null)), cells.is_not_null().to_numpy()
        numbers = np.full(len(cells) * self._is_number, np.nan)
        if self._is_number and cells.dtype != pl.Boolean:
            numbers = cells.cast(pl.Float64, strict=False).to_numpy()
            plain = np.isfinite(numbers)
            states[plain], rest = self._place(numbers[plain]), rest & ~plain
        cells = cells if rest.all() else cells.filter(rest)
        values = cells.unique().sort()
        found = [float(self.find(value)) for value in values]
        if found:
            states[rest] = cells.replace_strict(values, found).to_numpy()
        notices = off_scale_notices(cells.name, numbers, self._knots) if self._knots else []
        pairs = zip(values, found, strict=True)
        if unseen := [as_text(v) for v, state in pairs if state == UNKNOWN and v != ""]:
            notices.append(f"{cells.name}: never seen, so unknown: {listed(unseen)}.")
        return states, notices

    def _place(self, numbers: Floats) -> np.ndarray:
        if self._knots:
            return np.interp(numbers, self._knots, range(len(self._knots)))
        return np.searchsorted(self._edges, numbers, side="right")


def is_flag(labels: Iterable[str]) -> bool:
    """Whether these labels are all noes and yeses, blanks and strays aside."""
    return _words(labels) <= TRUTH.keys()


def _words(labels: Iterable[str]) -> set[str]:
    return {fold(label) for label in labels if not is_masked(label)} - {OTHER, *MISSING}


def is_off_scale(numbers: Any, knots: Sequence[float]) -> Any:
    """Whether a number, or each of an array, seems to be in another unit, as 19.9 is for 19.9%."""
    too_small = (numbers > 0) & (numbers < knots[0] / _OFF_SCALE)
    return too_small | (abs(numbers) > _OFF_SCALE * max(-knots[0], knots[-1]))


def off_scale_notice(subject: str, knots: Sequence[float]) -> str:
    """What to say of numbers that are off the scale."""
    return (
        f"{subject} is far outside the log's usual {knots[0]:.12g} to {knots[-1]:.12g}, and counts "
        "as the nearer end. Check its unit: 20% is 0.2."
    )


def off_scale_notices(name: str, numbers: Floats, knots: Sequence[float]) -> list[str]:
    """A notice if most of a column is off the scale. A few such numbers are only its tail."""
    stated = np.count_nonzero(np.isfinite(numbers) & (numbers != 0))
    most = np.count_nonzero(is_off_scale(numbers, knots)) > stated / 2
    return [off_scale_notice(f"Most of {name}", knots)] if most else []


def is_null(name: object, value: object) -> bool:
    """Whether a value stands for no value. One that is a collection is an error."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise QueryError(f"{name} must be one value, not a {type(value).__name__}.")
    # NaN and NaT differ from themselves; pandas' NA answers with itself.
    return value is None or ((value != value) is not False and (value != value) is not np.False_)
