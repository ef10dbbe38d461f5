"""The table of offers: each request's candidates, with their signals and bids."""

import pandas as pd
import pytest

from bnads.core.errors import InputError
from bnads.logs import FeatureSpec, read_offers

SIGNALS = [FeatureSpec("apr", knots=(10, 30)), FeatureSpec("badge")]
OFFERS = {
    "request": ["007", "007", "8"],
    "ad": ["gold", "café", "gold"],
    "bid": [1200.5, None, 3],
    "apr": ["19.9", None, "1500"],
    "badge": ["new", "NA", None],
}


@pytest.mark.parametrize(
    "content",
    [
        "request,ad,bid,apr,badge\n007,gold,1200.5,19.9,new\n007,café,,,NA\n8,gold,3,1500,\n",
        'Offers\n\nRequest ID,Ad ID,Payout,APR,Badge\n007,gold ,"$1,200.50",19.90,new\n'
        '007,café, --,n/a,NA\n\n8,gold,$3,"1,500",\n',
        "request;ad;bid;apr;badge\n007;gold;1.200,5;19,9;new\n007;café;;;NA\n8;gold;3;1.500;\n",
        pd.DataFrame(OFFERS),
    ],
)
def test_offers_are_read_however_they_were_saved(content, save):
    source = content if isinstance(content, pd.DataFrame) else save(content)
    assert read_offers(source, SIGNALS).to_dict(as_series=False) == OFFERS


def test_offers_may_use_the_names_of_the_log(save):
    columns = {"request": "search", "ad": "hotel"}
    assert read_offers(save("search,hotel\n1,77\n"), columns=columns).to_dicts() == [
        {"request": "1", "ad": "77"}
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ad,apr\ngold,3\n", "no column for request"),
        ("request,ad\n1,gold\n2,gold\n1,Gold\n", "row 4.*offered twice.*also on row 2"),
        ("request,ad\n1,gold\n,blue\n", "row 3, column 'request': a blank"),
        ("request,ad,bid\n1,gold,-2\n", "row 2, column 'bid': '-2' is not a bid"),
    ],
)
def test_bad_offers_are_an_error_that_says_where(content, message, save):
    with pytest.raises(InputError, match=f"offers.csv.*{message}"):
        read_offers(save(content, "offers.csv"), SIGNALS)


def test_offers_may_come_in_a_file_a_day(save):
    first = save('{"request": "a", "ad": "gold", "apr": 19.9, "bid": null}\n', "offers-1.jsonl")
    save('{"request": "b", "ad": "gold", "apr": "20%", "badge": "new"}\n', "offers-2.jsonl")
    days = first.parent / "offers-*.jsonl"
    offers = read_offers(days, SIGNALS).select("request", "apr", "badge")
    assert offers.rows() == [("a", "19.9", None), ("b", "0.2", "new")]
    save('{"request": "a", "ad": "blue"}\n', "offers-3.jsonl")
    with pytest.raises(InputError, match="Two files hold offers of the request 'a'"):
        read_offers(days, SIGNALS)
