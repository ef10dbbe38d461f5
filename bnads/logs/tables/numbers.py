"""Numbers as exports write them: `1,234`, `1.234,5`, `$12.50`, `12%`, `(3.00)`, ` --`."""

import polars as pl

from bnads.logs.tables.labels import MISSING

_CODES = "USD|EUR|GBP|CAD|AUD|NZD|CHF|JPY|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK"
CURRENCY = rf"(?i)(?:US|CA|AU|NZ|[ACR])?\$|[€£¥₹₩₽]|\b(?:{_CODES})\b"
AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # a thousand times larger under one decimal mark
_SHAPES = {
    ".": r"^[+-]?(([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?$",
    ",": r"^[+-]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?|,\d+)([eE][+-]?\d+)?$",
}


def bare(texts: pl.Series) -> pl.Series:
    """Texts less currency, percent signs and spaces between thousands."""
    text = (
        pl.first()
        .str.normalize("NFKC")
        .str.replace(r'^ +"(.*)"\s*$', "$1")
        .str.replace(CURRENCY, "")
        .str.strip_chars(" \t\r\n\0%")
        .str.replace_all(r"(\d)[ '’](\d\d)", "$1$2")
        .str.replace(r"^\(\s*(.*?)\s*\)$|^[−-]\s*(\d.*)", "-$1$2")
    )
    return texts.to_frame().select(text).to_series()


def marks_shown(texts: pl.Series) -> set[str]:
    """The decimal marks proved by some bare number, as `12,5` proves a comma."""
    point, comma = (texts.str.contains(shape) for shape in _SHAPES.values())
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def to_numbers(texts: pl.Series, decimal: str = ".") -> pl.Series:
    """The number that each text states: null for a blank, and NaN for anything else.

    `decimal` settles only those that both marks could read.
    """
    plain = texts.cast(pl.Float64, strict=False)
    unsure = (plain.is_null() | ~plain.is_finite()) if decimal == "." else texts.is_not_null()
    rest = unsure.arg_true()
    return plain.scatter(rest, _formatted(texts[rest], decimal)) if len(rest) else plain


def _formatted(texts: pl.Series, decimal: str) -> pl.Series:
    digits, text = pl.col("digits"), pl.col("text")
    readings = {
        ".": digits.str.replace_all(",", "", literal=True),
        ",": digits.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True),
    }
    marks = sorted(readings, key=lambda mark: mark != decimal)
    number = pl.coalesce(pl.when(digits.str.contains(_SHAPES[m])).then(readings[m]) for m in marks)
    value = number.cast(pl.Float64, strict=False)
    value = pl.when(text.str.contains("%", literal=True)).then(value / 100).otherwise(value)
    blank = text.str.strip_chars().str.to_lowercase().is_in(MISSING) | digits.is_in(["-"])
    finite = pl.when(value.is_finite()).then(value).otherwise(float("nan"))
    frame = pl.DataFrame({"text": texts, "digits": bare(texts)})
    return frame.select(pl.when(~blank).then(finite)).to_series()
