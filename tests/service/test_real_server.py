"""`bnads serve` as a process of its own."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import polars as pl

import bnads
from bnads.simulation import cards

MARKET = cards()
STAGES = ("click", "apply", "approve")


def visit(client, visitors):
    """Ask for each visitor's slate. Returns the answers, and the slates as catalog indexes."""
    answers = [
        client.post("/v1/slate", json={"given": given}).json() for given in visitors.to_dicts()
    ]
    rows = [[*answer["ads"], None, None][:4] for answer in answers]
    return answers, pl.DataFrame(rows, {f"ad_{k}": pl.String for k in range(1, 5)}, orient="row")


def test_the_loop_closes_and_earns_more(site, cli):
    site.policy.write_text("random_share = 0.3\nthompson_share = 0.3", encoding="utf-8")
    visitors, judged = MARKET.visitors(3000, seed=1), MARKET.visitors(200, seed=2)
    old = bnads.load(site.model)
    logs = [site.logs / "decisions-*.jsonl", "--outcomes", site.logs / "events-*.jsonl"]
    with site.server("--policy", site.policy, "--seed", "0") as (process, client):
        answers, slates = visit(client, visitors)
        shown = MARKET.show(visitors, slates).with_columns(pl.col("request").rank("dense") - 1)
        events = [
            {"request": answers[row["request"]]["request"], "ad": row["ad"], "event": stage}
            for row in shown.to_dicts()
            for stage in STAGES
            if row[stage]
        ]
        for _twice in range(2):
            for start in range(0, len(events), 1000):
                assert client.post("/v1/events", json=events[start : start + 1000]).is_success

        served = {"impressions": shown.height} | {stage: shown[stage].sum() for stage in STAGES}
        fresh = bnads.fit(logs[0], outcomes=logs[2])
        assert fresh.totals == served
        assert {feature.name for feature in fresh.features} == set(visitors.columns)
        assert cli("evaluate", site.model, *logs, "--json").json["value"] > 0
        assert cli("update", site.model, *logs, "--restate", "-o", site.model).code == 0
        new = bnads.load(site.model)
        assert Counter(new.totals) == Counter(old.totals) + Counter(served)

        site.policy.write_text("# no more exploring", encoding="utf-8")
        wanted = (new.version, bnads.Policy().version)

        def versions():
            answer = client.post("/v1/slate").raise_for_status().json()
            return answer["model_version"], answer["policy_version"]

        site.until(lambda: versions() == wanted)
        after = MARKET.value(judged, visit(client, judged)[1]).mean()
        assert after > MARKET.value(judged, old.slates(judged)).mean()

        last = {"request": "last", "ad": "gold", "event": "hide"}
        assert client.post("/v1/events", json=last).is_success
        process.kill()
    assert site.lines("events")[-1]["request"] == "last"


def test_several_workers_never_tear_a_line(site):
    visitor = MARKET.visitors(1).row(0, named=True)
    with site.server("--workers", "2") as (_, client), ThreadPoolExecutor(8) as pool:

        def ask(_number):
            body, headers = {"given": visitor, "user": "u" * 500}, {"Connection": "close"}
            answer = client.post("/v1/slate", json=body, headers=headers).json()
            events = [{"request": answer["request"], "ad": "gold", "event": "hide"}] * 100
            assert client.post("/v1/events", json=events, headers=headers).is_success
            return answer

        answers = list(pool.map(ask, range(150)))
        assert "bnads_decision_seconds_count 150.0" in client.get("/metrics").text
    logged = Counter(line["request"] for line in site.lines("decisions"))
    assert logged == {answer["request"]: len(answer["ads"]) for answer in answers}
    assert Counter(line["request"] for line in site.lines("events")) == dict.fromkeys(logged, 100)
