"""Times in ISO, US, European, spreadsheet or epoch form, as instants. No zone means UTC."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime

import polars as pl
from dateutil import parser

from bnads.logs.tables.labels import by_value

INSTANT = pl.Datetime("us", "UTC")
DAY = 86_400_000_000  # microseconds
_DAY_AND_MONTH = r"^[\s\"]*(?:[A-Za-z]+,? )?(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d\d)(?:\D|$)"
_ZONE = r"Z|UTC|GMT|[ECMP][SD]T|[CE]ES?T|BST|JST"
_CLOCK = (
    r"(?i)(?:^|T|\s)(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?"
    rf"\s*(?<half>[ap]\.?m\.?)?\s*(?<zone>{_ZONE})?"
    r"\s*(?:(?<sign>[+-])(?<hours>\d{1,2}):?(?<minutes>\d\d)?)?(?:\s|$)"
)
# Beside an offset, a zone's name only repeats it: EST-0500, and +0100 (Central European Time).
_NAME_BEFORE = rf"(?i)(?:{_ZONE})\s*([+-]\d{{1,2}}):?(\d\d)?\b"
_NAME_AFTER = rf"([+-]\d\d:?\d\d) (?:\([A-Za-z ]+\)|{_ZONE})$"
_ZONES = {
    "Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7,
    "MDT": -6, "PST": -8, "PDT": -7, "BST": 1, "CET": 1, "CEST": 2, "EET": 2,
    "EEST": 3, "JST": 9,
}  # fmt: skip
_PLAUSIBLE = (datetime(1970, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC))
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?)?")
_SPREADSHEET_EPOCH = 25_569  # the serial number of 1970-01-01


def to_times(cells: pl.Series, day_first: Callable[[], bool]) -> pl.Series:
    """The instant that each cell states; null where it states none.

    `day_first` is asked only if some date starts with a day and a month.
    """
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        return cells.dt.convert_time_zone("UTC").dt.cast_time_unit("us")
    if cells.dtype in (pl.Datetime, pl.Date):
        return cells.cast(pl.Datetime("us")).dt.replace_time_zone("UTC")
    if cells.dtype.is_numeric():
        return _plausible(_from_numbers(cells.cast(pl.Float64)))
    texts = cells.cast(pl.String)
    times = _plausible(_from_iso(texts))
    rest = (times.is_null() & (texts != "")).arg_true()
    if len(rest):
        times = times.scatter(rest, by_value(texts[rest], lambda t: _from_any(t, day_first)))
    return times


def _plausible(times: pl.Series) -> pl.Series:
    return (
        times.to_frame()
        .select(pl.when(pl.first().is_between(*_PLAUSIBLE)).then(pl.first()))
        .to_series()
    )


def _from_iso(texts: pl.Series) -> pl.Series:
    """The quick way, for texts in the same ISO form as the first."""
    form = _ISO.fullmatch(texts.first(ignore_nulls=True) or "")  # type: ignore[arg-type]
    if form is None:
        return pl.repeat(None, len(texts), dtype=INSTANT, eager=True)
    zone = {None: "", "Z": "Z"}.get(form[3], "%z")
    clock = f"{form[1]}%H:%M:%S{'%.f' if form[2] else ''}{zone}" if form[1] else ""
    return texts.str.to_datetime(f"%Y-%m-%d{clock}", time_unit="us", time_zone="UTC", strict=False)


def _from_numbers(numbers: pl.Series) -> pl.Series:
    """Serial days, 20240301 with any of HHMMSS, or seconds to nanoseconds since 1970."""
    number = pl.first()
    digits = number.cast(pl.Int64, strict=False).cast(pl.String)
    compact = digits.str.pad_end(14, "0").str.to_datetime(
        "%Y%m%d%H%M%S", time_unit="us", strict=False
    )
    micros = (
        pl.when(number.is_between(2e4, 1e5))
        .then(((number - _SPREADSHEET_EPOCH) * 86_400).round() * 1e6)
        .when(digits.str.contains(r"^(199|20\d)\d{5}(\d\d){0,3}$"), number == number.floor())
        .then(compact.cast(pl.Int64))
        .when(number >= 1e8)
        .then(number * 1e6 / 1000.0 ** ((number.log10() - 8) // 3))
    )
    return (
        numbers.to_frame()
        .select(micros.round().cast(pl.Int64, strict=False).cast(INSTANT))
        .to_series()
    )


def _from_any(texts: pl.Series, day_first: Callable[[], bool]) -> pl.Series:
    texts = texts.str.normalize("NFKC").str.strip_chars(' \t"')
    numbers = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if not numbers.has_nulls():
        return _plausible(_from_numbers(numbers))
    texts = texts.str.replace(_NAME_BEFORE, " ${1}${2}").str.replace(_NAME_AFTER, "${1}")
    # Clocks are split off, so that the slow parser sees each day once rather than each second.
    rest = by_value(
        texts.str.replace(_CLOCK, " ").str.strip_chars(" ,").set(numbers.is_not_null(), ""),
        lambda days: pl.Series([_parsed(text, day_first) for text in days], dtype=INSTANT),
    ).cast(pl.Int64)
    rest = rest.set((texts.str.contains(_CLOCK) & (rest % DAY != 0)).fill_null(False), None)
    times = (rest + _since_midnight(texts)).cast(INSTANT)
    return _plausible(times.fill_null(_from_numbers(numbers)))


def _parsed(text: str, day_first: Callable[[], bool]) -> datetime | None:
    """A date, with any clock that has no colon, such as `2pm` or `T233000`."""
    text = re.sub(r"(?i)((?:T\d+|[ap]m)\s*[+-]\d\d):", r"\1", text)
    if ":" in text or len(text) > 40:
        return None  # A clock that was not understood must not be dropped in silence.
    try:
        if parts := re.match(_DAY_AND_MONTH, text):
            first, second, year = map(int, parts.groups())
            day, month = (first, second) if day_first() else (second, first)
            text = f"{date(year + 2000 * (year < 100), month, day)}{text[parts.end(3) :]}"
        if re.search(r"\d{4}-\d\d-\d\d\s*[+-]|\s\d\d?[.,]\d\d(\s|$)", text):
            return None  # The parser would take an offset for the clock, and 14.30 for 14:00.
        return parser.parse(text, default=datetime.min, tzinfos=_offset).astimezone(UTC)
    except (ValueError, OverflowError, KeyError):
        return None


def _offset(zone: str | None, seconds: int | None) -> int:
    return seconds if seconds is not None else 3600 * _ZONES[zone or "UTC"]


def _since_midnight(texts: pl.Series) -> pl.Series:
    """Microseconds from midnight UTC to each text's clock; null for one such as 25:61."""
    hour, minute, second, hours, minutes = (
        pl.col(part).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
        for part in ("hour", "minute", "second", "hours", "minutes")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * half.str.starts_with("p"))
    named = pl.col("zone").str.to_uppercase().replace_strict(_ZONES, default=0)
    offset = pl.when(pl.col("sign") == "-").then(-1).otherwise(1) * (hours * 60 + minutes)
    seconds = ((hour - named) * 60 + minute - offset) * 60 + second
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    valid &= ~(half.str.starts_with("a") & (pl.col("hour").cast(pl.Int8) > 12)).fill_null(False)
    parts = texts.str.extract_groups(_CLOCK).struct.unnest()
    return parts.select(pl.when(valid).then((seconds * 1e6).round().cast(pl.Int64))).to_series()


def orders_shown(texts: pl.Series) -> tuple[set[str], str | None]:
    """The orders of day and month that some date proves, and a date that needs one."""
    parts = texts.str.extract_groups(_DAY_AND_MONTH).struct.unnest()
    first, second = (parts.to_series(i).cast(pl.Int8, strict=False) for i in (0, 1))
    proofs = {"dmy": (first > 12) & (second <= 12), "mdy": (second > 12) & (first <= 12)}
    unsure = texts.filter((first != second) & (first <= 12) & (second <= 12))
    return {order for order, proof in proofs.items() if proof.any()}, next(
        iter(unsure.sort()), None
    )
