"""Columns of numbers. Polars reads the plain ones, and `core.values` all the others."""

import math

import polars as pl

from bnads.core.values import CURRENCY, MISSING, SHAPES, bare_number, parse_number

AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # a thousand times larger under one decimal mark
ROUNDED_ID = r"^\d([.,]\d+[eE]\+?|[eE]\+)[1-9]\d$"  # such as 1.20211E+17


def bare(texts: pl.Series) -> pl.Series:
    """`bare_number` of each text that may be a number."""
    at = (texts.str.contains(r"[^\d.,]") & ~_wordy(texts)).arg_true()
    return texts.clone().scatter(at, list(map(bare_number, texts[at]))) if len(at) else texts


def marks_shown(texts: pl.Series) -> set[str]:
    """The decimal marks proved by some bare number, as `12,5` proves a comma."""
    point, comma = (texts.str.contains(shape) for shape in SHAPES.values())
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def to_numbers(texts: pl.Series, decimal: str = ".") -> pl.Series:
    """`parse_number` of each text: null for a blank, and NaN for anything else but a number."""
    numbers = texts.cast(pl.Float64, strict=False)
    unsure = ~numbers.is_finite().fill_null(False) & texts.is_not_null()
    if decimal == ",":
        unsure |= texts.str.contains(".", literal=True)
    if not len(at := unsure.arg_true()):
        return numbers
    rest = texts[at]
    worded = _wordy(rest) & ~rest.str.strip_chars().str.to_lowercase().is_in(MISSING)
    parsed = [parse_number(text, decimal) for text in rest.filter(~worded).to_list()]
    numbers = numbers.scatter(at.filter(worded), float("nan"))
    return numbers.scatter(at.filter(~worded), pl.Series(parsed, dtype=pl.Float64))


def were_floats(digits: pl.Series) -> bool:
    """Whether long whole numbers all fit a float exactly, beyond what chance explains."""

    def odds(number: int) -> float:
        if float(f"{number:.15g}") == number:  # all that a spreadsheet keeps
            return 10.0 ** (len(str(number)) - 15)
        return math.ulp(number) if float(number) == number else 0.0

    return math.prod(odds(int(text)) for text in digits.sort().head(10)) >= 200


def _wordy(texts: pl.Series) -> pl.Series:
    """Texts with letters that no number has. A column of ids is not worth parsing one by one."""
    return texts.str.replace(CURRENCY, "").str.contains("[a-df-zA-DF-Z]")
