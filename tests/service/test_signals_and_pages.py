"""One service for all pages, with signals on each offer."""

import pytest
from pytest import approx

import bnads
from bnads import logs
from tests.slates.markets import one_by_one


@pytest.fixture
def model_file(paged_model_file):
    return paged_model_file


def test_each_page_gets_its_own_slate_and_settings(site, paged_site):
    model, client = bnads.load(site.model), site.client("[pages.travel]\nmax_ads = 1")
    policy, (visitor, _) = bnads.Policy.load(site.policy), *one_by_one(*paged_site.requests(1))
    for page in [*(page.name for page in model.pages.pages), "blog"] * 2:
        given = visitor | {"page": page}
        answer = client.post("/v1/slate", json={"given": given}).json()
        expected = model.slate(given, policy=policy).to_dict(interval=False)
        assert {key: answer[key] for key in expected} == expected
        assert (len(answer["ads"]) == 1) == (page == "travel")
        assert site.lines("decisions")[-1]["page"] == page


def test_signals_are_answered_as_by_the_library_and_never_remembered(site, paged_site):
    model, client = bnads.load(site.model), site.client("")
    given, signals = next(one_by_one(*paged_site.requests(1)))
    for said in (None, signals, {ad: {"preapproved": True} for ad in signals}, None):
        body = {"given": given, "signals": said}
        answer, expected = client.post("/v1/slate", json=body).json(), model.slate(**body)
        assert (answer["ads"], answer["total"]) == (list(expected.ads), expected.total)
        priced = client.post("/v1/revenue", json=body | {"ads": answer["ads"]}).json()
        assert priced["total"] == approx(expected.total)
    refused = client.post("/v1/slate", json={"signals": {next(iter(signals)): {"aprr": 1}}})
    assert (refused.status_code, "Did you mean 'apr'" in refused.text) == (400, True)
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert "signals" in schemas["SlateQuestion"]["properties"]


def test_the_logs_read_back_with_their_signals_pages_and_offers(site, paged_site):
    model, client = bnads.load(site.model), site.client("", log_offers=True)
    shown, totals, events = [], [], []
    for given, signals in one_by_one(*paged_site.requests(60)):
        said = {
            ad.upper(): {"APR": s["apr"], "preapproved": s["preapproved"]}
            for ad, s in signals.items()
        }
        body = {"given": given, "signals": said, "bids": dict.fromkeys(list(said)[:1], 50)}
        answer = client.post("/v1/slate", json=body).json()
        shown += [(signals[ad]["apr"], str(signals[ad]["preapproved"])) for ad in answer["ads"]]
        totals.append(answer["total"])
        events.append({"request": answer["request"], "ad": answer["ads"][0], "event": "click"})
    client.post("/v1/events", json=events[::3])
    decisions, outcomes, offers = (
        site.logs / f"{n}-*.jsonl" for n in ("decisions", "events", "offers")
    )
    options = logs.LogOptions.of({"outcomes": outcomes})
    layout = logs.count_log(decisions, options).layout
    assert (layout.page, [s.name for s in layout.signals]) == ("page", ["apr", "preapproved"])
    rows = logs.update_history(model.history, decisions, options).rows
    newest = rows.filter(rows["day"] > model.history.rows["day"].max())
    assert sorted(newest.select("s:apr", "s:preapproved").rows()) == sorted(shown)
    visitors = logs.read_visitors(decisions).filter(position="1").drop("ad")
    assert model.slates(visitors, candidates=offers)["total"].tolist() == approx(totals)


def test_an_offers_own_value_of_a_ruled_name_is_the_one_logged(site, paged_site):
    one, other = bnads.load(site.model).catalog.names[:2]
    client = site.client('[eligible."*"]\nstock = { min = 1 }')
    given = next(one_by_one(*paged_site.requests(1)))[0] | {"page": None, "stock": 5}
    body = {"given": given, "candidates": [one, other], "signals": {one: {"stock": 2}}}
    client.post("/v1/slate", json=body)
    logged = {line["ad"]: (line["stock"], line["apr"]) for line in site.lines("decisions")}
    assert logged == {one: (2, None), other: (5, None)}
    assert site.lines("offers") == []
