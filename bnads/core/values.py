"""What a value says, as people and exports write it. Logs and queries are both read by this."""

import math
import re
import unicodedata

BLANK = "(blank)"  # a feature that the log left empty
DASHES = ("-", "--", "---", "–", "—")
# What stands for nothing among numbers, times and outcomes. Among labels, `NA` is a region.
MISSING = ("", *DASHES, "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n", BLANK)
FLAGS = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"))  # folded ways to say no and yes
TRUTH = {word: bool(truth) for pair in FLAGS for truth, word in enumerate(pair)}

_CODES = "USD|EUR|GBP|CAD|AUD|NZD|CHF|JPY|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK"
CURRENCY = rf"(?i)(?:US|CA|AU|NZ|[ACR])?\$|[€£¥₹₩₽]|\b(?:{_CODES})\b"
SHAPES = {  # of a bare number, by its decimal mark
    ".": r"^[+-]?(?:(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d+)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?$",
    ",": r"^[+-]?(?:(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)?|,\d+)(?:[eE][+-]?\d+)?$",
}
_SHAPES = {mark: re.compile(shape, re.ASCII) for mark, shape in SHAPES.items()}
_CURRENCY = re.compile(CURRENCY)
_QUOTED = re.compile(r'^ +"(.*)"\s*$')
_GROUPED = re.compile(r"(?<=\d)[ '’](?=\d\d)")
_NEGATIVE = re.compile(r"\(\s*(.*?)\s*\)$|[−–-]\s*(\d.*)|([\d.,]+)\s*[−-]$")
_WHOLE = re.compile(r"(-?\d+)\.0+")
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))


def tidy_text(text: str) -> str:
    """Text less what saving adds: padding, quotes after a space, and the `.0` of `3.0`."""
    text = _unquoted(unicodedata.normalize("NFC", text).translate(_INVISIBLE)).strip()
    if text.startswith(("'=", "'+", "'@", "'-")):  # how a cell is kept from being a formula
        text = text[1:]
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    return "" if text in ("--", BLANK) else text


def _unquoted(text: str) -> str:
    return _QUOTED.sub(r"\1", text) if '"' in text else text


def bare_number(text: str) -> str:
    """Text less currency, percent signs and spaces between thousands; `(3)` and `3-` are -3."""
    text = _CURRENCY.sub("", _unquoted(unicodedata.normalize("NFKC", text)), count=1)
    text = _GROUPED.sub("", text.strip(" \t\r\n\0%"))
    negative = _NEGATIVE.match(text)
    return f"-{negative[1] or negative[2] or negative[3] or ''}" if negative else text


def parse_number(text: str, decimal: str = ".") -> float | None:
    """The number in `1,234`, `1.234,5`, `$12.50`, `12%` or `(3.00)`; None for a blank, else NaN.

    `decimal` decides only those that both marks could read.
    """
    digits = bare_number(text)
    for mark in (decimal, "," if decimal == "." else "."):
        if _SHAPES[mark].match(digits):
            plain = digits.replace("," if mark == "." else ".", "").replace(",", ".")
            number = float(plain)
            if "%" in text:  # Moving the point makes 19.9% exactly 0.199, which dividing does not.
                number = number / 100 if "e" in plain.lower() else float(f"{plain}e-2")
            return number if math.isfinite(number) else math.nan
    return None if digits == "-" or text.strip().lower() in MISSING else math.nan
