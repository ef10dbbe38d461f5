"""The catalog, the table of visitors, and tables written out."""

import pandas as pd
import polars as pl
import pytest

from bnads.core.catalog import Ad
from bnads.core.errors import InputError, OutputError
from bnads.logs import FeatureSpec, default_catalog, read_catalog, read_visitors, write_table

STAGES = ("click", "apply", "approve")
ADS = (Ad("007", 0.5, "impression"), Ad("café", 1234.5, "approve", "Acme", "NA"))
FEATURES = [FeatureSpec("device"), FeatureSpec("income", (50_000,))]


@pytest.mark.parametrize(
    "content",
    [
        "ad,bid,pays_on,advertiser,category\ncafé,1234.5,approve,Acme,NA\n007,0.5,impression,,\n",
        "Our ads\n\nAd ID,Bid (USD),Pays On,Advertiser,Category\n\n"
        'café ,"$1,234.50",Approved,Acme,NA\n'
        "007,$.50,Impressions\nTotal,1235,,,\n",
        b"ad;bid;pays_on;advertiser;category\r\ncaf\xe9;1.234,50 \x80;approval;Acme;NA\r\n"
        b"007;0,5;impression; --;\r\n",
        pd.DataFrame(
            {
                "ad": ["café", "007"],
                "bid": [1234.5, 0.5],
                "pays_on": ["approve", "impression"],
                "advertiser": ["Acme", float("nan")],
                "category": ["NA", None],
            }
        ),
    ],
)
def test_a_catalog_is_read_however_it_was_saved(content, save):
    source = content if isinstance(content, pd.DataFrame) else save(content)
    assert read_catalog(source, STAGES).ads == ADS


def test_a_catalog_keeps_an_ad_called_total(save):
    ads = save("ad,bid,pays_on\na,2,click\nb,3,click\nTotal,5,click\n")
    assert read_catalog(ads, STAGES).names == ("a", "b", "Total")


def test_a_catalog_may_use_the_names_of_the_log():
    ads = pl.DataFrame({"banner": [7.0], "bid": 2, "pays_on": "Sales"})
    catalog = read_catalog(ads, STAGES, columns={"ad": "banner", "approve": "sales"})
    assert catalog.ads == (Ad("7", 2, "approve"),)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            "gold,1,click\nb,1,click\nGold,2,click\n",
            "row 4, column 'ad': 'Gold' is listed twice, also on row 2",
        ),
        ("gold,-1,click\n", "row 2, column 'bid': '-1'"),
        ("a,1,click\ngold,,\n", "row 3, column 'bid': a blank"),
        ("gold,1,sale\n", "row 2, column 'pays_on': 'sale'.*impression, click, apply, approve"),
        ("gold,1,200,click\n", "row 2: 4 cells"),
        ("", "no rows"),
    ],
)
def test_a_bad_catalog_is_an_error_that_says_where(rows, message, save):
    with pytest.raises(InputError, match=f"ads.csv.*{message}"):
        read_catalog(save("ad,bid,pays_on\n" + rows, "ads.csv"), STAGES)


def test_without_a_catalog_ads_pay_their_mean_revenue_or_one(count):
    log = pl.DataFrame({"ad": list("aabc"), "click": [1, 1, 1, 0], "revenue": [2, 4, 9, 0]})
    assert default_catalog(count(log)).bids.tolist() == [3, 9, 5]
    assert default_catalog(count(log.drop("revenue"))).ads[0] == Ad("a", 1, "click")


@pytest.mark.parametrize(
    "content",
    [
        "device,income,region\ntv,52000,NA\n,,\n01,,\n",
        'Visitors\n\n Device ,INCOME,region\n\ntv ,"$52,000",NA\n,,\n01,n/a,\n\n',
        "device;income;region\ntv;52.000,00;NA\n;;\n01; --;\n".encode("utf-16"),
        "device\tincome\tregion\ntv\t52\u00a0000\tNA\n\t\t\n01\t\t\n",
        '{"device": "tv", "income": 52000, "region": "NA"}\n{}\n{"device": "01"}\n',
    ],
)
def test_visitors_are_read_however_they_were_saved(content, save):
    assert read_visitors(save(content), FEATURES).to_dict(as_series=False) == {
        "device": ["tv", None, "01"],
        "income": ["52000", None, None],
        "region": ["NA", None, None],
    }


def test_rows_of_bare_separators_are_no_visitors_where_the_others_have_ids(save):
    visitors = read_visitors(save("id,device\n1,tv\n2,\n,\n,\n"), FEATURES)
    assert visitors.rows() == [("1", "tv"), ("2", None)]


def test_a_frame_of_visitors_keeps_every_row():
    visitors = pd.DataFrame({"device": ["tv", None, "Total"], "income": [1.5, None, None]})
    assert read_visitors(visitors, FEATURES).rows() == [("tv", 1.5), (None, None), ("Total", None)]
    assert read_visitors(pd.DataFrame(index=range(3)), FEATURES).height == 3
    assert read_visitors(visitors[:0], FEATURES).height == 0


def test_visitors_with_no_known_feature_or_with_lists_are_an_error(save):
    with pytest.raises(InputError, match="no column for any feature"):
        read_visitors(save("colour\nred\n"), FEATURES)
    with pytest.raises(InputError, match="one value a row"):
        read_visitors(pd.DataFrame({"device": [["tv"]]}), FEATURES)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".jsonl"])
def test_a_written_table_reads_back(suffix, tmp_path):
    names = ["=1+1", "<script>", 'a "b"', "@x", "-5"]
    write_table(
        pl.DataFrame({"ad": names, "bid": 1.5, "pays_on": "click"}), tmp_path / f"t{suffix}"
    )
    assert set(read_catalog(tmp_path / f"t{suffix}", STAGES).names) == set(names)


def test_a_spreadsheet_gets_no_formulas(tmp_path):
    write_table(pd.DataFrame({"=a": ["=1+1", "-5", None], "b": [-1, 0, 1]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text(encoding="utf-8") == "'=a,b\n'=1+1,-1\n-5,0\n,1\n"
    with pytest.raises(OutputError, match=r"\.csv"):
        write_table(pl.DataFrame(), tmp_path / "t.doc")


@pytest.mark.parametrize(("first", "visitors"), [(",USD", 1), ("-,($)", 1), (",unknown", 2)])
def test_a_row_of_units_is_no_visitor(save, clean, first, visitors):
    path = save(f"device,income\n{first}\nmobile,50000\n")
    assert read_visitors(path, clean.layout.features).height == visitors
