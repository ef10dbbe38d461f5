"""Workbooks, Parquet files and folders give the counts of the clean log."""

from datetime import timedelta, timezone

import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from bnads.core.errors import InputError
from bnads.logs import read_catalog


@pytest.fixture
def workbook(tmp_path):
    """Save rows as a workbook, after an `edit` of its sheet."""

    def write(rows, edit=lambda sheet: None):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        edit(book.active)
        book.save(tmp_path / "log.xlsx")
        return tmp_path / "log.xlsx"

    return write


@pytest.mark.parametrize("margin", [0, 2])
def test_a_merged_cell_holds_for_its_range(margin, log, workbook, count, clean, same):
    def merge(sheet):
        sheet.merge_cells(None, 2, margin + 1, 2, margin + log.width)
        sheet.merge_cells(None, 604, margin + 1, 604, margin + log.width)
        for name in ("request", "device"):
            column = margin + log.columns.index(name) + 1
            for row in range(4, 604, 3):
                sheet.merge_cells(None, row, column, row + 2, column)

    rows = [[], ["March"], log.columns, *log.rows(), ["Report generated on 1 April"]]
    same(count(workbook(([*[None] * margin, *row] for row in rows), merge)), clean)


@pytest.mark.parametrize("error", ["#REF!", "#DIV/0!", "#VALUE!"])
def test_an_error_cell_is_refused_as_in_a_csv_file(error, workbook, count):
    rows = [[], [None, "ad", "click", "revenue"], [None, "a", 1, 5], [None, "b", 1, error]]
    with pytest.raises(InputError, match=f"row 4, column 'revenue': '{error}' is not a number"):
        count(workbook(rows))


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_passed_over(state, log, workbook, count, clean, same):
    def add_draft(sheet):
        draft = sheet.parent.create_sheet("Draft")
        draft.sheet_state = state
        draft.append([*log.columns, "user"])
        draft.append([*log.row(0), "u1"])

    same(count(workbook([log.columns, *log.rows()], add_draft)), clean)


def test_a_workbook_may_keep_the_time_of_day_apart(log, workbook, count, clean):
    apart = log.with_columns(date=pl.col("time").dt.date(), time=pl.col("time").dt.time())
    assert count(workbook([apart.columns, *apart.rows()])).manifest.equals(clean.manifest)


@pytest.mark.parametrize("role", ["ad", "request", "click_id"])
def test_rounded_ids_are_refused(role, save, workbook, count):
    names = ["ad", "request", "click_id", "click"]
    ids = [120211458977230417, 120211458977231417]

    def rows(values):
        return [names, *([v if n == role else i for n in names] for i, v in enumerate(values))]

    assert count(workbook(rows(map(str, ids)))).totals["impressions"] == 2
    sources = (
        workbook(rows(float(f"{number:.15g}") for number in ids)),
        save("\n".join(";".join(map(str, row)) for row in rows(["1,20211E+17", "1E+17"]))),
        pl.DataFrame(rows(map(float, ids))[1:], names, orient="row"),
    )
    for source in sources:
        with pytest.raises(InputError, match=f"column '{role}'.*rounded"):
            count(source)


def test_rounded_ids_are_no_feature_and_no_catalog(log, save, count):
    campaign = pl.format("1.2021{}E+17", pl.col("request") % 3)
    assert "rounded" in count(log.with_columns(campaign_id=campaign)).layout.left_out["campaign_id"]
    with pytest.raises(InputError, match="rounded"):
        read_catalog(save("ad,bid,pays_on\n1.20211E+17,1,click\n"), ["click"])


def test_parquet_text_may_be_binary(log, tmp_path, count, clean, same):
    log.cast({pl.String: pl.Binary}).write_parquet(tmp_path / "log.parquet")
    same(count(tmp_path / "log.parquet"), clean)


def test_a_zone_may_be_an_offset_of_half_an_hour(log, tmp_path, count, clean, same):
    table = log.to_arrow()
    times = table["time"].cast(pa.timestamp("us", "+05:30"))
    pyarrow.parquet.write_table(table.set_column(1, "time", times), tmp_path / "log.parquet")
    same(count(tmp_path / "log.parquet"), clean)
    frame = log.to_pandas()
    frame["time"] = (
        frame["time"].dt.tz_localize("UTC").dt.tz_convert(timezone(timedelta(hours=5.5)))
    )
    same(count(frame), clean)


@pytest.mark.parametrize("form", ["csv", "parquet", "ndjson"])
@pytest.mark.parametrize("below", ["", "/*/*/part*", "/**/part*"])
def test_folders_below_the_one_given_are_partitions(form, below, log, tmp_path, count, same):
    log = log.with_columns(pl.col("ad").replace({"gold": "007", "travel": "7"}))
    root = tmp_path / "income=1" / "region=all" / "export"
    for (ad, device), part in log.group_by("ad", "device"):
        for name in (ad.replace("é", "%C3%A9"), "x/_temporary", "x/.staging"):
            (folder := root / f"ad={name}" / f"device={device}").mkdir(parents=True, exist_ok=True)
            getattr(part.drop("ad", "device"), f"write_{form}")(folder / "part-0")
    same(count(f"{root}{below}"), count(log))


def test_a_files_own_column_stands_against_its_folder(log, tmp_path, count, clean, same):
    (tmp_path / "device=all").mkdir()
    log.write_csv(tmp_path / "device=all" / "log.csv")
    same(count(tmp_path), clean)


@pytest.mark.parametrize("column", [0, 1, 2])
def test_stray_quotes_that_swallow_rows_are_refused(column, save, count):
    rows = [["gold", "1", "tv"] for _ in range(9)]
    rows[2][column], rows[6][column] = '"best', '15" tv'
    with pytest.raises(InputError, match="row 4: a quote"):
        count(save("ad\tclick\tquery\n" + "".join("\t".join(row) + "\n" for row in rows)))
