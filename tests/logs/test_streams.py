"""Streams of events give the history of the log with a row an impression."""

import json

import polars as pl
import pytest

from bnads.core.errors import InputError


@pytest.fixture(scope="module")
def flat(log):
    price = pl.int_range(pl.len()).hash(1) % 90 + 10
    return log.drop("income", "apply", "approve", "revenue").with_columns(price=price)


def slates(log):
    for rows in log.partition_by("request"):
        first = rows.row(0, named=True)
        yield first, rows["time"].dt.epoch("ms")[0], rows.to_dicts()


def metarank(log):
    yield {"event": "item", "id": "m", "item": "gold", "fields": [{"name": "fee", "value": 9}]}
    for first, time, rows in slates(log):
        ranking = f"r{first['request']}"
        items = [{"id": r["ad"], "fields": [{"name": "price", "value": r["price"]}]} for r in rows]
        yield {
            "event": "ranking", "id": ranking, "timestamp": str(time), "user": "u", "session": "s",
            "fields": [{"name": "device", "value": first["device"]}], "items": items,
        }  # fmt: skip
        for row in (row for row in rows if row["click"]):
            click = {"event": "interaction", "id": "i", "type": "click", "timestamp": str(time + 9)}
            yield click | {"ranking": ranking, "item": row["ad"]}


def ga4(log):
    def event(name, time, first, rows):
        items = [
            {
                "item_id": r["ad"],
                "item_list_index": str(r["position"] - 1),
                "price": r["price"],
                "item_list_name": "home",
                "item_brand": "(not set)",
            }
            for r in reversed(rows)
        ]
        device = {"key": "device", "value": {"int_value": None, "string_value": first["device"]}}
        return {
            "event_name": name, "event_timestamp": time * 1000, "event_date": "20240301",
            "user_pseudo_id": f"u{first['request'] % 9}", "event_params": [device], "items": items,
        }  # fmt: skip

    for first, time, rows in slates(log):
        yield event("page_view", time, first, [])
        yield event("view_item_list", time, first, rows)
        yield from (event("select_item", time + 9, first, [r]) for r in rows if r["click"])


def lines(events):
    return "".join(json.dumps(event) + "\n" for event in events)


@pytest.mark.parametrize("stream", [metarank, ga4])
def test_a_stream_equals_its_flat_log_in_any_order_of_files(stream, flat, save, count):
    events, expected = list(stream(flat)), count(flat).rows
    assert count(save(lines(events))).rows.equals(expected)
    parts = [save(lines(events[:201:-1]), "a.jsonl"), save(json.dumps(events[:202]), "b.json")]
    assert count(parts).rows.equals(expected)


def test_a_warehouse_may_export_a_stream_as_parquet(flat, tmp_path, count):
    pl.DataFrame(list(ga4(flat))).write_parquet(tmp_path / "events.parquet")
    assert count(tmp_path / "events.parquet").rows.equals(count(flat).rows)


def test_clicks_may_be_in_a_file_of_their_own(flat, save, count):
    rankings, clicks = (
        save(lines(event for event in metarank(flat) if event["event"] == kind), kind)
        for kind in ("ranking", "interaction")
    )
    for history in (count([clicks, rankings]), count(rankings, outcomes=clicks)):
        assert history.rows.equals(count(flat).rows)
    with pytest.raises(InputError, match="holds no ranking"):
        count(clicks)


def test_items_may_be_bare_names_and_later_events_stages(save, count):
    events = [
        {"request_id": "r1", "items": ["a", "b"]},
        {"request_id": "r2", "items": ["b", "a"]},
        {"request_id": "r2", "event": "click", "item": "a"},
        {"request_id": "r2", "event": "purchase", "item": "a", "revenue": 7},
        {"request_id": "r9", "event": "click", "item": "a"},
    ]
    history = count(save(lines(events)), stages=["click", "purchase"])
    bought = history.cells.filter(pl.col("yes:purchase") > 0)
    assert bought.select("ad", "position", "revenue").rows() == [("a", 2, 7)]
    assert history.summary.outcomes["orphan"].rows == 1
