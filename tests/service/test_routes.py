"""The routes, called in this process."""

import asyncio
import threading

import httpx2
import pandas as pd
import pytest
from pytest import approx

import bnads
from bnads.service.decisions import Serving
from bnads.simulation import cards
from bnads.slates.optimizers import additive

VISITOR = cards().visitors(1).row(0, named=True)
CLICK = {"request": "r1", "ad": "gold", "event": "click"}


def test_a_slate_equals_the_librarys_and_is_logged_a_line_an_ad(site):
    model, policy = bnads.load(site.model), bnads.Policy(max_ads=3)
    expected = model.slate(VISITOR, policy=policy).to_dict(interval=False)
    client = site.client()
    first, again = (
        client.post("/v1/slate", json={"given": VISITOR, "user": 7}).json() for _ in "12"
    )
    assert {key: first[key] for key in expected} == expected
    assert again == first | {"request": again["request"]} != first
    lines = site.lines("decisions")
    assert len(lines) == 2 * len(first["ads"])
    assert lines[1] == VISITOR | {
        "request": first["request"],
        "time": lines[0]["time"],
        "user": "7",
        "ad": first["ads"][1],
        "position": 2,
        "ad_count": len(first["ads"]),
        "propensity": 1.0,
        "explored": False,
        "model_version": model.version,
        "policy_version": policy.version,
    }


def test_remembered_answers_never_cross_a_rule_a_bid_or_a_candidate(site):
    client = site.client("[pins]\nstudent = 1\n[eligible.student]\nage = { min = 21 }")

    def ask(age, **more):
        return client.post("/v1/slate", json={"given": VISITOR | {"age": age}, **more}).json()

    assert ["student" in ask(age)["ads"] for age in (21, 20, 21, None)] == [
        True,
        False,
        True,
        False,
    ]
    assert ask(21, bids={"hotel": 1e6})["ads"][1] == "hotel"
    assert ask(21, candidates=["dining"])["ads"] == ["dining"]
    assert ask(21)["interval"] is None
    low, high = ask(21, interval=True)["interval"]
    assert low < ask(21)["total"] < high


def test_an_exploring_service_logs_its_propensities(site):
    client = site.client("random_share = 0.5\nthompson_share = 0.2")
    answers = [client.post("/v1/slate", json={"given": VISITOR}).json() for _ in range(40)]
    logged = [(line["propensity"], line["explored"]) for line in site.lines("decisions")]
    assert logged == [(chance, a["explored"]) for a in answers for chance in a["propensities"]]
    assert {answer["explored"] for answer in answers} == {True, False}


def test_users_text_cannot_forge_a_line_or_a_column(site):
    forged = '"}\n{"ad":"x"\u2028'
    site.client().post("/v1/slate", json={"given": {" DEVICE": forged}, "user": forged})
    for line in site.lines("decisions"):
        assert (line["device"], line["user"], line["credit"]) == (forged, forged, None)


def test_revenue_and_empty_slates_are_not_logged(site):
    client, ads = site.client(), ["gold", "student", "travel", "hotel", "dining"]
    answer = client.post("/v1/revenue", json={"ads": ads, "given": {"credit": "good"}}).json()
    assert answer["total"] == approx(bnads.load(site.model).revenue(ads, {"credit": "good"}).total)
    assert client.post("/v1/slate", json={"candidates": []}).json()["ads"] == []
    assert site.lines("decisions") == []
    assert "bnads_empty_slates_total 1.0" in client.get("/metrics").text


def test_ad_ids_may_come_as_numbers(site):
    ads = pd.DataFrame({"ad": [7, 10, 33], "bid": [1, 3, 2], "pays_on": "click"})
    bnads.load(site.model).with_ads(ads).save(site.model)
    client = site.client("max_ads = 2")
    assert client.post("/v1/slate", json={"candidates": [7, 33]}).json()["ads"] == ["33", "7"]
    assert client.post("/v1/revenue", json={"ads": [7, 10]}).json()["ads"] == ["7", "10"]


def test_events_get_a_time_and_their_stages_name(site):
    paid = CLICK | {"event": "Approved", "status": "pending", "time": "2024-05-01T02:00:00+02:00"}
    events = [CLICK, paid, CLICK | {"event": "dwell", "value": 12.5}]
    client = site.client()
    assert client.post("/v1/events", json=events).json() == {"accepted": 3}
    lines = site.lines("events")
    assert [line["event"] for line in lines] == ["click", "approve", "dwell"]
    assert (lines[0]["time"][-1], lines[1]["time"]) == ("Z", "2024-05-01T00:00:00Z")
    assert 'bnads_events_total{event="other"} 1.0' in client.get("/metrics").text


def test_bad_requests_get_a_4xx_with_the_cause_and_log_nothing(site):
    client = site.client()
    kinds = [CLICK | {"event": f"kind {i}"} for i in range(200)]
    for path, body, status, cause in [
        ("slate", b"{", 400, "Bad body"),
        ("slate", b'{"given": {"credit": "\xff"}}', 400, "Bad body"),
        ("slate", b"[" * 100_000, 400, "Expected `object`"),
        ("slate", b" " * 2**21, 413, "past the limit"),
        ("slate", {"givn": {}}, 400, "unknown field `givn`"),
        ("slate", {"given": {"credt": "good"}}, 400, "Did you mean 'credit'"),
        ("slate", {"given": {"credit": ["good"]}}, 400, "got `array`"),
        ("slate", {"given": {"credit": "x" * 501}}, 400, "length <= 500"),
        ("slate", {"given": {"age": 10**30}}, 400, "given"),
        ("slate", {"bids": {"gold": -1}}, 400, ">= 0"),
        ("revenue", {"ads": ["gold", "gold"]}, 400, "twice"),
        ("revenue", {}, 400, "missing required field `ads`"),
        ("events", [CLICK, CLICK | {"event": "clik"}], 400, "Did you mean 'click'"),
        ("events", CLICK | {"event": "N/A."}, 400, "event"),
        ("events", CLICK | {"status": "paid?"}, 400, "status"),
        ("events", CLICK | {"time": "2024-05-01T02:00:00"}, 400, "timezone"),
        ("events", CLICK | {"time": "9999-01-01T00:00:00Z"}, 400, "in the future"),
        ("events", [CLICK] * 1001, 400, "length <= 1000"),
        ("events", kinds, 400, "kinds of event"),
        ("nothing", {}, 404, "Not Found"),
    ]:
        response = client.post(
            f"/v1/{path}", **{"content" if type(body) is bytes else "json": body}
        )
        assert (response.status_code, cause in response.json()["error"]) == (status, True), cause
    assert site.lines("decisions") == site.lines("events") == []


def test_nothing_is_acknowledged_that_cannot_be_logged(site):
    client = site.client()
    site.logs.rmdir()
    site.logs.touch()
    for path, body in (("/v1/slate", {}), ("/v1/events", CLICK)):
        response = client.post(path, json=body)
        assert (response.status_code, response.json()["error"][:10]) == (503, "Cannot log")
    site.logs.unlink()
    assert client.post("/v1/slate").status_code == 200


def test_a_line_that_was_cut_off_does_not_spoil_the_next(site):
    client = site.client()
    client.post("/v1/events", json=CLICK)
    (file,) = site.logs.iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:20])
    client.post("/v1/events", json=CLICK)
    assert [line[:30].strip() for line in file.read_bytes().splitlines()] == [
        whole[:20],
        whole[:30],
    ]


def test_a_request_with_little_evidence_does_not_stall_the_others(site, monkeypatch):
    app, released, decide = site.client().app, threading.Event(), Serving._decide

    def slow_if_vague(self, question, key):
        assert question.given or released.wait(30)
        return decide(self, question, key)

    monkeypatch.setattr(Serving, "_decide", slow_if_vague)

    async def race():
        transport = httpx2.ASGITransport(app)
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
            vague = asyncio.create_task(client.post("/v1/slate"))
            await asyncio.sleep(0.05)
            assert (await client.post("/v1/slate", json={"given": VISITOR})).is_success
            assert not vague.done()
            released.set()
            assert (await vague).is_success

    asyncio.run(race())


def test_the_code_for_dead_ends_is_compiled_before_any_request(site, monkeypatch):
    calls, real = [], additive.mask_impossible_sizes
    monkeypatch.setattr(additive, "mask_impossible_sizes", lambda *a: calls.append(real(*a)))
    site.client("min_ads = 3")
    assert calls


def test_the_openapi_document_describes_the_real_answer(site):
    client = site.client()
    document = client.get("/openapi.json").json()
    assert {"/v1/slate", "/v1/revenue", "/v1/events", "/health", "/metrics"} == set(
        document["paths"]
    )
    described = document["components"]["schemas"]["Answer"]["properties"]
    assert described.keys() == client.post("/v1/slate").json().keys()


@pytest.mark.parametrize(
    ("token", "headers", "status"),
    [
        (None, {"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        (None, {"Host": "[::1]:8000"}, 200),
        (None, {"Origin": "https://news.example"}, 403),
        (None, {"Origin": "http://127.0.0.1:3000"}, 403),
        (None, {"Origin": "null"}, 403),
        (None, {"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000"}, 403),
        ("secret", {}, 401),
        ("secret", {"Authorization": "Bearer secre"}, 401),
        ("secret", {"Authorization": "bearer secret", "Host": "ads.example"}, 200),
    ],
)
def test_who_may_call(site, token, headers, status):
    client = site.client(token=token)
    assert client.post("/v1/events", json=CLICK, headers=headers).status_code == status
    assert client.get("/metrics", headers=headers).status_code == status
    assert len(site.lines("events")) == (status == 200)
    assert client.get("/health").status_code == 200


def test_whatever_is_accepted_can_be_read_by_update(site):
    client, model = site.client(), bnads.load(site.model)
    bin_label = next(feature for feature in model.features if feature.name == "age").labels[1]
    odd = [30, 30.5, "31", "$1,200", "old", bin_label, "", "null", True, None, 1e300, "=1+1", "\0"]
    shown = 0
    for value in odd:
        body = {"given": {"age": value, "device": value}, "user": "n/a"}
        answer = client.post("/v1/slate", json=body).json()
        shown += len(answer["ads"])
        click = {"request": answer["request"], "ad": answer["ads"][0], "event": "click"}
        strays = [click | {"ad": "Total"}, click | {"request": "null", "ad": "--"}]
        client.post("/v1/events", json=[click, *strays]).raise_for_status()
    newer = model.update(site.logs / "decisions-*", outcomes=site.logs / "events-*")
    added = {name: newer.totals[name] - before for name, before in model.totals.items()}
    assert added == {"impressions": shown, "click": len(odd), "apply": 0, "approve": 0}
