"""Every way of writing a time gives the same instant."""

from datetime import UTC, datetime

import polars as pl
import pytest

from bnads.core.errors import InputError
from bnads.logs import LogOptions, read_rows

INSTANT = datetime(2024, 3, 14, 23, 30, tzinfo=UTC)


def times(values, **options):
    log = pl.DataFrame({"ad": "a", "click": 0, "time": values})
    return read_rows(log, LogOptions(**options)).frame["time"].to_list()


@pytest.mark.parametrize(
    "value",
    [
        "2024-03-14T23:30:00Z", "2024-03-14 23:30:00.000", "2024-03-14 23:30",
        "2024/03/14 23:30:00", "15.03.2024, 00:30 CET",
        "2024-03-15T01:30:00+02:00", "2024-03-14 18:30:00 -0500", "2024-03-15 05:00:00+05:30",
        "2024-03-14 23:30:00 UTC", "2024-03-14 23:30:00+00", "3/14/2024 11:30 PM", "03/14/24 23:30",
        "3/14/2024 7:30:00 pm EDT", "14/03/2024 23:30", "14.03.2024 23:30:00",
        "3/15/2024 12:30 AM +01:00", "14 Mar 2024 23:30", "March 14, 2024 11:30 PM",
        "Thu, 14 Mar 2024 23:30:00 GMT", "Thu Mar 14 23:30:00 2024", "20240314233000",
        "1710459000", "1.710459e9", 1710459000, 1710459000000, 1710459000000000, 1710459000 * 10**9,
        "20240314T183000-0500", "20240314T183000-05:00", "20240314T233000Z", "20240314 233000",
        "202403142330", "2024-03-14 18:30:00 EST-0500", "2024-03-15 5am +05:30", "2024-03-14 23h30",
        "Fri Mar 15 2024 00:30:00 GMT+0100 (Central European Standard Time)",
        "15/03/2024 5 AM GMT+0530", "2024-03-14 18:30:00 -0500 EST", "2024-03-15 01:30 UTC+2",
        45365.979166667, "45365,979166667", datetime(2024, 3, 14, 23, 30),
    ],
)  # fmt: skip
def test_a_time_is_read_as_its_instant(value):
    assert times([value]) == [INSTANT]


@pytest.mark.parametrize(
    "value",
    [
        "2024-03-14 2pm",
        "3/14/2024 2 PM",
        "2024031414",
        2024031414,
        "2024-03-14 9am EST",
        "2024-03-14 14",
        "2024-03-14T14",
    ],
)
def test_an_hour_is_read_with_no_minutes(value):
    assert times([value]) == [INSTANT.replace(hour=14, minute=0)]


@pytest.mark.parametrize(
    "value",
    [
        "2024-03-14 2pm XYZ",
        "2024-03-14 2pm 10:00",
        "2024031425",
        "2024-03-14 14:30 AM",
        "2024-03-14-0500",
        "20240314.1430",
        "2024-03-14 14.30",
    ],
)
def test_a_time_is_read_whole_or_refused(value):
    with pytest.raises(InputError, match="is not a date or time"):
        times([value])


def test_forms_may_be_mixed_and_times_blank():
    found = times(["2024-03-14 23:30:00", "2024-03-15T00:30:00+01:00", "1710459000", None, "n/a"])
    assert found == [INSTANT] * 3 + [None] * 2


def test_a_date_and_a_time_of_day_in_two_columns_are_one_time():
    log = pl.DataFrame({"ad": "a", "click": 0, "Date": ["14/03/2024"], "Time": ["23:30:00"]})
    assert read_rows(log, LogOptions()).frame["time"].to_list() == [INSTANT]


def test_an_ambiguous_day_and_month_is_an_error_until_something_settles_it():
    with pytest.raises(InputError, match=r"'01/02/2024' is ambiguous.*--dates"):
        times(["01/02/2024", "03/02/2024"])
    assert times(["01/02/2024"], dates="mdy")[0].month == 1
    assert times(["01/02/2024"], dates="dmy")[0].month == 2
    assert times(["01/02/2024", "13/02/2024"])[0].month == 2
    assert times(["01/02/2024", "01/13/2024"])[0].month == 1


@pytest.mark.parametrize(
    "value", ["01/13/2024", "2024-02-30", "2024-03-14 25:61", "Monday", "7", "2024-03-14 10:00 XYZ"]
)
def test_what_is_no_time_is_an_error(value):
    with pytest.raises(InputError, match="row 2, column 'time'"):
        times(["13/01/2024", value])


def test_a_day_of_the_week_is_a_feature(count):
    counts = count(pl.DataFrame({"ad": "a", "click": 0, "day": ["Mon", "Tue"]}))
    assert counts.cells["x:day"].to_list() == ["Mon", "Tue"]
