"""Files as people save them give the counts of the clean file, or an error that says where."""

import gzip
import json

import openpyxl
import pandas as pd
import polars as pl
import pytest

from bnads import BnadsError
from bnads.core.errors import InputError, LimitError

STAMP = "%Y-%m-%d %H:%M:%S"
COUNTS = "ad,impressions,click\ngold,1200,30\ntravel,800,10\n"
DATED = "day,ad,impressions,click\n2024-03-01,gold,1200,30\n2024-03-01,travel,800,10\n"


def csv(log, **options):
    return log.write_csv(**{"datetime_format": STAMP, **options})


def european(log):
    money = pl.col("revenue").replace_strict({0.0: "0,00 €", 1234.5: "1.234,50 €"})
    income = pl.col("income").map_elements(lambda n: f"{n:,}".replace(",", "."), pl.String)
    return csv(log.with_columns(money, income), separator=";", datetime_format="%d.%m.%Y %H:%M:%S")


def american(log):
    money = pl.col("revenue").replace_strict({0.0: " --", 1234.5: "$1,234.50"})
    income = pl.col("income").map_elements(lambda n: f"${n:,}", pl.String)
    return csv(log.with_columns(money, income), datetime_format="%-m/%-d/%Y %-I:%M:%S %p")


def in_words(log, yes, no):
    return csv(
        log.with_columns(pl.col("click", "apply", "approve").replace_strict({1: yes, 0: no}))
    )


def between_rows(log, filler):
    lines = csv(log).splitlines(keepends=True)
    return "".join([*lines[:5], filler, *lines[5:], filler])


def shouting(log):
    odd = pl.int_range(pl.len()) % 7
    spelt = pl.col("device", "ad")
    changed = pl.when(odd == 0).then(spelt.str.to_uppercase()).when(odd == 1).then(spelt + " ")
    return csv(log.with_columns(changed.otherwise(spelt.str.normalize("NFD"))))


SAVED = {
    "semicolons": lambda log: csv(log, separator=";"),
    "tabs": lambda log: csv(log, separator="\t"),
    "pipes": lambda log: csv(log, separator="|"),
    "crlf": lambda log: csv(log, line_terminator="\r\n"),
    "cr": lambda log: csv(log, line_terminator="\r"),
    "bom": lambda log: csv(log).encode("utf-8-sig"),
    "utf-16": lambda log: csv(log, separator="\t").encode("utf-16"),
    "utf-16 with no bom": lambda log: csv(log).encode("utf-16-le"),
    "windows-1252": lambda log: csv(log).encode("cp1252"),
    "gzip": lambda log: gzip.compress(csv(log).encode()),
    "all quoted": lambda log: csv(log, quote_style="always"),
    "quoted after spaces": lambda log: csv(log, quote_style="always").replace('","', '", "'),
    "spaces after commas": lambda log: csv(log).replace(",", ", "),
    "quoted newlines": lambda log: csv(log.with_columns(note=pl.lit('one, "two"\nthree'))),
    "stray quotes": lambda log: csv(log.with_columns(note=pl.lit("5x"))).replace("5x", '5" x'),
    "empty lines": lambda log: between_rows(log, "\n"),
    "lines of spaces": lambda log: between_rows(log, "   \n"),
    "lines of commas": lambda log: between_rows(log, ",,,,,,,,,\n"),
    "header again": lambda log: between_rows(log, csv(log.clear())),
    "comma after each row": lambda log: csv(log).replace("\n", ",\n"),
    "comma after each row but the header": lambda log: (
        csv(log).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "titles": lambda log: (
        '\ufeffAd report; all ads\n"March 10, 2024"\nDate,2024-04-01\n\n' + csv(log)
    ),
    "sep line": lambda log: "sep=;\n" + csv(log, separator=";"),
    "footer": lambda log: csv(log) + "\nReport generated on 1 April by Ads Manager\n",
    "index column": lambda log: log.to_pandas().to_csv(),
    "repeated unused name": lambda log: csv(log.with_columns(a=pl.col("device"), b=1)).replace(
        ",a,b", ",x,x"
    ),
    "header spellings": lambda log: csv(
        log.rename(
            {
                "ad": "Ad ID",
                "click": " Clicks ",
                "apply": "applied",
                "approve": "Approved",
                "position": "POSITION",
                "time": "Timestamp",
                "request": "requestId",
                "revenue": "Revenue (USD)",
            }
        )
    ),
    "european": european,
    "american": american,
    "whole numbers with a point": lambda log: csv(log.cast({pl.Int64: pl.Float64})),
    "yes and no": lambda log: in_words(log, "yes", "No"),
    "true and false": lambda log: in_words(log, "TRUE", "false"),
    "approved and declined": lambda log: in_words(log, "Approved", "declined "),
    "yes and blank": lambda log: in_words(log, "1", None),
    "label spellings": shouting,
    "positions from 0": lambda log: csv(log.with_columns(pl.col("position") - 1)),
    "placements": lambda log: csv(
        log.with_columns(placement="3P" + pl.col("position").cast(pl.String)).drop("position")
    ),
    "json lines": lambda log: log.write_ndjson(),
    "json lines with NaN": lambda log: log.write_ndjson().replace(":0.0}", ": NaN}\r"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_saved_file_counts_as_the_clean_frame(way, log, save, count, clean, same):
    same(count(save(SAVED[way](log))), clean)


def test_the_clean_log_has_the_right_counts(log, clean):
    assert clean.totals == {
        "impressions": 600,
        **log.select("click", "apply", "approve").sum().row(0, named=True),
    }
    gold = clean.cells.filter(ad="gold", position=2, **{"x:device": "mobile"})
    rows = log.filter(ad="gold", position=2, device="mobile")
    assert gold.select("impressions", "yes:apply", "revenue").sum().row(0) == (
        rows.height,
        rows["apply"].sum(),
        rows["revenue"].sum(),
    )


FRAMES = {
    "pandas": lambda log: log.to_pandas(),
    "pandas objects": lambda log: log.to_pandas().astype(object),
    "pandas categories": lambda log: log.to_pandas().astype("category"),
    "pandas index": lambda log: log.to_pandas().set_index(["request", "ad"]),
    "pandas nullable": lambda log: log.to_pandas().convert_dtypes(),
    "pandas booleans": lambda log: log.to_pandas().astype({"click": bool}),
    "pandas zones": lambda log: log.with_columns(
        pl.col("time").dt.convert_time_zone("Asia/Tokyo")
    ).to_pandas(),
    "lazy": lambda log: log.lazy(),
    "polars categories": lambda log: log.cast({pl.String: pl.Categorical}),
    "shuffled": lambda log: log.sample(fraction=1, shuffle=True, seed=1),
    "split within a request": lambda log: [log[301:], log[:301].to_pandas()],
    "empty rows": lambda log: pl.concat([log[:9], log.clear(2), log[9:]]),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_any_frame_counts_alike(kind, log, count, clean, same):
    same(count(FRAMES[kind](log)), clean)


def test_a_workbook_is_read_from_the_sheet_with_the_log(log, tmp_path, count, clean, same):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in [["March"], [], log.columns, *log.rows()]:
        sheet.append(row)
    book.save(tmp_path / "log.xlsx")
    counts = count(tmp_path / "log.xlsx")
    same(counts, clean)
    assert "only the sheet 'Data'" in str(counts.summary)


def test_globs_and_folders_read_each_file_once(log, tmp_path, count, clean, same):
    log.write_parquet(tmp_path / "log [1]", partition_by="device")
    (tmp_path / "log [1]" / "_SUCCESS").touch()
    same(count(tmp_path / "log [1]"), clean)
    log[:100].write_csv(tmp_path / "a.csv")
    log[100:].select(reversed(log.columns)).write_parquet(tmp_path / "a.parquet")
    same(count([str(tmp_path / "a.*"), tmp_path / "a.csv"]), clean)


def test_an_accent_late_in_a_windows_file_is_read(save, count):
    text = "ad,click\n" + "gold,0\n" * 50_000 + "café,1\n"
    assert set(count(save(text.encode("cp1252"))).cells["ad"]) == {"gold", "café"}


def test_json_lines_may_differ_in_keys_and_be_torn(save, count):
    rows = [
        {"ad": "a", "click": True, "given": {}, "explored": False, "model_version": "x"},
        {"ad": "a", "click": 0, "given": {"device": "tv"}, "explored": True},
        {"ad": 7, "click": "yes", "given": {"device": "tv"}},
        {"ad": 7, "click": 0, "given": {"device": None}},
    ]
    lines = [json.dumps(row) for row in rows]
    counts = count(
        save("\n".join([*lines[:2], lines[1][:30], *lines[2:], '{"ad": "caf']), "log.jsonl")
    )
    assert counts.cells.select("ad", "x:device", "yes:click").rows() == [
        ("7", "(blank)", 0),
        ("7", "tv", 1),
        ("a", "(blank)", 1),
        ("a", "tv", 0),
    ]
    assert "cut short, and left out: 2" in str(counts.summary)
    assert counts.layout.left_out["explored"] == "written by the service"


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (COUNTS + 'Total: Account,"2,000",40\nTotal: Search,1500,30\n', 2),
        (COUNTS + "Total,2000,40\n", 1),
        (COUNTS + "\nGrand Total,2000,40\n", 1),
        (COUNTS + ",2000,40\n", 1),
        (COUNTS + "Total ads,2000,40\n", 1),
        (COUNTS.replace("click\n", "click\nTotal: Account,2000,40\nTotal,2000,40\n"), 2),
        (COUNTS.replace("travel", "Total: Cards,1200,30\ntravel"), 1),
        (DATED + "Total,2 ads,2000,40\n", 1),
        (COUNTS.replace("click\n", "click\n,2000,40\n"), 1),
        (DATED + "Total: All, --,2000,40\n", 1),
        (DATED.replace("click\n", "click\n2024-03-01,,2000,40\n"), 1),
    ],
)
@pytest.mark.parametrize("as_frame", [False, True])
def test_totals_rows_are_left_out_and_reported(text, rows, as_frame, save, count):
    counts = count(pd.read_csv(save(text)) if as_frame else save(text))
    assert counts.totals == {"impressions": 2000, "click": 40}
    assert set(counts.cells["ad"]) == {"gold", "travel"}
    assert f"Left out as totals rows: {rows}." in counts.summary.notes


def test_ads_named_like_totals_are_ads(save, count):
    counts = count(save(COUNTS + "Total Rewards,700,40\nTotal,300,4\n"))
    assert counts.totals == {"impressions": 3000, "click": 84}
    counts = count(save("ad,click\nTotal: Wine,0\na,1\nTotal: Wine,1\na,1\nTotal,1\n"))
    assert counts.totals == {"impressions": 5, "click": 4}


def test_totals_below_impressions_are_left_out(log, save, count, clean, same):
    same(count(save(csv(log) + f"Total: 600 rows,,,,,,{log['click'].sum()},,,\n")), clean)


@pytest.mark.parametrize(
    ("text", "impressions", "clicks"),
    [
        ('Ad,Impr.,Clicks\ngold,"1,234", --\ntravel,"12,000",2.5\n', 13234, 2.5),
        ("Ad\tImpr.\tClicks\ngold\t1,234\t\ntravel\t12,000\t1,001\n", 13234, 1001),
        ("Ad;Impr.;Clicks\ngold;1.234;0\ntravel;12.000;1.234,5\n", 13234, 1234.5),
        ("Ad;Impr.;Clicks\ngold;1.234;0\ntravel;12.000;1.001\n", 13234, 1001),
        ("Ad;Impr.;Clicks\ngold;1,234;0\ntravel;12,000;1,001\n", 13234, 1001),
        ("Ad;Impr.;Clicks\ngold;1\u00a0234;0\ntravel;1,2E+04;2,5\n", 13234, 2.5),
    ],
)
def test_formatted_numbers_are_read(text, impressions, clicks, save, count):
    assert count(save(text)).totals == {"impressions": impressions, "click": clicks}


def test_a_number_that_could_be_either_asks_for_the_decimal_mark(save, count):
    path = save("ad;click;revenue\ngold;1;1.234\n")
    with pytest.raises(InputError, match=r"row 2, column 'revenue': '1.234' is ambiguous"):
        count(path)
    assert count(path, decimal=",").cells["revenue"].sum() == 1234
    assert count(path, decimal=".").cells["revenue"].sum() == 1.234


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("request,ad,position,click\n1,a,1,0\n1,b,2,0\n1,c,4,0\n2,d,1,0\n", [4, 4, 4, 1]),
        ("ad,position,click\na,1,0\nb,2,0\nc,4,0\n", [4, 4, 4]),
        ("request,ad,click\n1,a,0\n1,b,0\n", [1, 1]),
        ("ad,position,ad_count,click\na,0,2,0\nb,2,3,0\n", [2, 3]),
        (
            "day,request,ad,position,click\n"
            "2024-03-01,1,a,1,0\n2024-03-01,1,b,2,0\n2024-03-02,1,c,1,0\n",
            [2, 2, 1],
        ),
    ],
)
def test_a_slate_is_as_long_as_its_largest_position(text, sizes, save, count):
    assert count(save(text)).cells["ad_count"].to_list() == sizes


def test_positions_from_zero_are_reported_and_judged_by_file(log, count, clean, same):
    counts = count([log[:300].with_columns(pl.col("position") - 1), log[300:]])
    same(counts, clean)
    assert "Rows whose positions count from 0, read as from 1: 300." in counts.summary.notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "Title\n\nad,position,ad_count,click\na,1,3,0\n\nb,4,3,0\n",
            "row 6, column 'position': '4' is past ad_count 3",
        ),
        ("ad,placement,click\na,3P1,0\nb,3P4,0\n", "row 3, column 'placement': '3P4'"),
        (
            "ad,position,ad_count,click\na,2,2,0\nb,0,2,0\n",
            "row 3, column 'position': '0' is not a position",
        ),
        ("ad,position,click\na,1.5,0\n", "row 2, column 'position': '1.5'"),
        ("ad,position,click\na,1,0\nb,,0\n", "row 3, column 'position': a blank"),
        ("ad,impressions,click\na,-5,0\n", "row 2, column 'impressions': '-5' is negative"),
        ("ad,impressions,click\na,5,-1\n", "row 2, column 'click': '-1' is negative"),
        ("ad,impressions,click\na,about 5,1\n", "'about 5' is not a number"),
        ("ad,click,propensity\na,0,0.5\na,0,0\n", "row 3, column 'propensity': '0'"),
        ("ad,click,propensity\na,0,1.2\n", "row 2, column 'propensity': '1.2'"),
        ("ad,click,revenue\na,1,inf\n", "'inf' is not a number"),
        ("ad,click,revenue\na,1,$5\na,1,€5\n", "mixes currencies"),
        (
            'ad,click\n"a\nb",1\nc,maybe\n',
            "log.csv, row 3, column 'click': 'maybe' is not an outcome",
        ),
        ("ad,click\na,3\n", "--column impressions=NAME"),
        ("ad,click,device\na,1,tv\n,0,tv\nb,0,tv\n", "row 3, column 'ad': a blank"),
        ("ad,click,Clicks\na,1,1\n", "'click', 'Clicks' could each be click"),
        ("ad,ad,click\na,b,1\n", "'ad', 'ad' could each be ad"),
        ("banner,click\na,1\n", "no column for ad. Its columns are 'banner', 'click'"),
        ("ad,device\na,tv\n", "no column for click"),
        ("ad,click,device\na,1,tv\nb,0", "row 3: 2 cells under a header of 3"),
        ("ad,click,city\na,1,Rome\nb,0,Paris, TX\n", "row 3: 4 cells under a header of 3"),
        ('ad,click,city\na,1,"Rome\nb,0,Paris\n', "row 2: a quote"),
        ("", "log.csv is empty"),
        ("\n \n", "log.csv is empty"),
        ("ad,click\n", "header but no rows"),
        ("ad,click\n\n,\n", "header but no rows"),
        ('{"ad": "a", "click": 1}\n[1]\n', "row 2"),
        (b"PAR1 and then nothing", "Cannot read"),
        (b"PK\x03\x04 and then nothing", "Cannot read"),
        (
            gzip.compress(("ad,click\n" + "".join(f"a{i},0\n" for i in range(999))).encode())[:-99],
            "cut off",
        ),
    ],
)
def test_a_bad_file_is_an_error_that_says_where(text, message, save, count):
    with pytest.raises(InputError) as caught:
        count(save(text))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"add": "ad"}}, "Did you mean 'ad'"),
        ({"columns": {"ad": "devise"}}, "Did you mean 'device'"),
        ({"columns": {"ad": "device", "user": "device"}}, "two roles"),
        ({"features": ["incom"]}, "Did you mean 'income'"),
        ({"ignore": ["nothing"]}, "Unknown column 'nothing'"),
        ({"stages": ["click", "buy"]}, "no column for buy"),
        ({"stages": ["click", "click"]}, "listed twice"),
        ({"blank": "yes"}, "'no' or 'pending'"),
        ({"as_of": "soon"}, "Cannot read --as-of"),
        ({"as_of": "2020-01-01"}, "no rows as of"),
    ],
)
def test_a_bad_option_is_an_error(options, message, log, count):
    with pytest.raises(InputError, match=message):
        count(log, **options)


@pytest.mark.parametrize("source", ["missing.csv", "", [], 7, {"ad": ["a"]}, pd.DataFrame()])
def test_what_is_no_log_is_an_error(source, count):
    with pytest.raises(BnadsError):
        count(source)


def test_limits_are_refused(count):
    with pytest.raises(LimitError, match="100 ads a slate"):
        count(pl.DataFrame({"ad": "a", "position": [101], "click": 0}))
    with pytest.raises(LimitError, match="ads is past the limit"):
        count(pl.DataFrame({"ad": range(50_001), "click": 0}))
    wide = pl.DataFrame({"ad": "a", "click": 0, **{f"f{i}": ["x", "y"] for i in range(101)}})
    with pytest.raises(LimitError, match="101 features"):
        count(wide)


def test_windows_1252_is_read_and_reported(save, count):
    names = {"Conceição", "Pää", "“Été” – 5%", "¿Qué?", "€€€€", "Gold®Card", "Œuvre", "£5"}
    text = "ad,click\n" + "".join(f"{name},1\n" for name in sorted(names))
    counts = count(save(text.encode("cp1252")))
    assert set(counts.cells["ad"]) == names
    assert "read as Windows-1252" in str(counts.summary)


@pytest.mark.parametrize(
    "rows",
    [
        "a,m,10,1\na,d,15,1\na Total,,25,2\nb,m,30,2\nb Total,,30,2\nGrand Total,,55,4\n",
        "a,Total,25,2\na,m,10,1\na,d,15,1\nb,Total,30,2\nb,m,30,2\n",
        "a,m,10,1\na,d,15,1\na Total,m,30,2\n",  # an ad of that name, as it sums nothing
    ],
)
def test_a_pivot_tables_subtotals_are_left_out(save, count, rows):
    counts = count(save("ad,device,impressions,clicks\n" + rows))
    assert counts.totals == {"impressions": 55, "click": 4}


def test_a_sparse_pandas_column_is_read(log, count, clean, same):
    same(count(log.to_pandas().astype({"click": "Sparse[int]"})), clean)
