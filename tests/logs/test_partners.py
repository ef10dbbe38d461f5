"""Partners' reports, in the shapes of the affiliate networks. Every value is made up."""

import json
from datetime import UTC, datetime

import polars as pl
import pytest

import bnads
from bnads.core.errors import InputError
from bnads.logs import LogOptions, update_history
from bnads.logs.summary import JoinCount

SHOWN = pl.DataFrame(
    {"click_id": [f"k{i}" for i in range(8)], "ad": ["gold", "blue"] * 4, "click": 1}
).with_columns(time=pl.lit("2025-03-01 10:00"))
# Click id, order, commission, and which of a network's words it has: paid, pending or undone.
SALES = [("k0", "A1", 80, 0), ("k1", "A2", 55.5, 0), ("k2", "A3", 80, 1), ("k3", "A4", 60, 2)]
AT = datetime(2025, 3, 4, 10, tzinfo=UTC)
LATER, CLICKED = "2025-04-27T00:00:00", "2025-03-01T10:00:00"


def impact(click, order, pay, state):
    return {
        "Id": f"7.{order}", "CampaignName": "Bank", "AdId": "501", "ActionTrackerName": "Funded",
        "State": ("APPROVED", "PENDING", "REVERSED")[state], "Payout": pay, "DeltaPayout": 0,
        "IntendedPayout": 99, "Amount": 900, "Currency": "USD", "ReferringDate": CLICKED,
        "EventDate": "2025-03-04T02:00:00-08:00", "CreationDate": LATER, "LockingDate": LATER,
        "Oid": order, "CustomerStatus": "NEW_CUSTOMER", "SubId1": click, "SubId2": "home",
    }  # fmt: skip


def awin(click, order, pay, state):
    return {
        "id": 900 + int(order[1]), "commissionStatus": ("approved", "pending", "deleted")[state],
        "commissionAmount": {"amount": pay, "currency": "USD"}, "oldCommissionAmount": None,
        "saleAmount": {"amount": 900, "currency": "EUR"}, "clickRefs": {"clickRef": click},
        "clickDate": CLICKED, "transactionDate": AT, "validationDate": LATER, "orderRef": None,
        "type": "Commission group transaction", "customerAcquisition": "new",
        "transactionParts": [{"amount": 900, "commissionAmount": pay}],
    }  # fmt: skip


def cj(click, order, pay, state):
    return {
        "commissionId": f"3{order}", "actionStatus": ("closed", "extended", "locked")[state],
        "actionType": ("sim_sale", "item_sale")[state % 2], "shopperId": click, "orderId": order,
        "pubCommissionAmountUsd": pay, "pubCommissionAmountPubCurrency": pay, "saleAmountUsd": 900,
        "eventDate": AT, "postingDate": LATER, "clickDate": CLICKED, "lockingDate": LATER,
    }  # fmt: skip


def partnerize(click, order, pay, state):
    value = {"conversion_status": ("approved", "pending", "rejected")[state], "value": 900}
    return {
        "conversion_data": {
            "conversion_id": f"c{order}", "conversion_time": "2025-03-04 10:00:00",
            "last_modified": LATER, "publisher_reference": click, "clickref": f"x{order}",
            "conversion_type": 1, "currency": "USD", "click": {"set_time": CLICKED},
            "conversion_value": value | {"commission": 1, "publisher_commission": pay},
        }
    }  # fmt: skip


def everflow(click, order, pay, state):
    return {
        "conversion_id": f"c{order}", "transaction_id": f"t{order}", "order_id": "", "event": "",
        "conversion_unix_timestamp": int(AT.timestamp()), "click_unix_timestamp": 1740823200,
        "status": ("approved", "pending", "invalid")[state], "revenue": pay, "revenue_type": "CPA",
        "sale_amount": 900, "sub1": "home", "sub2": click, "currency_id": "USD",
    }  # fmt: skip


def tune(click, order, pay, state):
    return {
        "Offer": {"name": "Bank", "id": 3},
        "Stat": {
            "id": order, "ad_id": f"102{order}", "offer_id": 3, "datetime": "2025-03-04 10:00:00",
            "conversion_status": ("approved", "pending", "rejected")[state], "sale_amount": 900,
            "approved_payout": pay, "affiliate_info1": click, "session_datetime": CLICKED,
        },
    }  # fmt: skip


def rows(layout):
    return [layout(*sale) for sale in SALES]


DOCUMENTS = {
    "impact": {"@page": "1", "Actions": rows(impact)},
    "awin": rows(awin),
    "cj": {
        "data": {
            "publisherCommissions": {
                "count": 5,
                "records": [*rows(cj), cj("k3", "A4", -60, 0) | {"commissionId": "4"}],
            }
        }
    },
    "partnerize": {"count": 4, "conversions": rows(partnerize)},
    "everflow": {"conversions": rows(everflow), "paging": {"page": 1}},
    "tune": {"response": {"status": 1, "data": {"count": 4, "data": rows(tune)}, "errors": []}},
}


def result(history):
    return history.cells.select("yes:approve", "pending:approve", "revenue").sum().row(0)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("network", DOCUMENTS)
def test_a_networks_json_is_read_with_no_options(network, indent, save, count):
    text = json.dumps(DOCUMENTS[network], indent=indent, default=datetime.isoformat)
    history = count(SHOWN, outcomes=save(text, "report.json"))
    assert result(history) == (2, 1, 135.5)
    assert history.summary.delays["approve"].median == 3


@pytest.mark.parametrize("layout", [impact, awin, everflow])
def test_a_frame_of_the_same_records_is_read_alike(layout, count):
    assert result(count(SHOWN, outcomes=pl.DataFrame(rows(layout)))) == (2, 1, 135.5)


RAKUTEN = """Member ID (U1),Order ID,Transaction Date,Transaction Time,SKU,Sales,# of Items,\
Gross Commissions,Total Commission,Process Date,Process Time
k0,A1,3/14/25,10:00:00,shoe,100,1,9,8,3/20/25,01:00:00
k0,A1,3/14/25,10:00:00,sock,100,1,9,8,3/20/25,01:00:00
k1,A2,3/14/25,10:00:00,shoe,100,1,9,8,3/20/25,01:00:00
k1,A2,3/14/25,10:00:00,shoe,(100),-1,(9),(8.00),3/25/25,01:00:00
"""


def test_the_summary_says_which_column_played_which_role(save, count):
    summary = count(SHOWN, outcomes=(path := save(RAKUTEN, "orders.csv"))).summary
    uses = summary.outcome_columns[str(path)]
    assert {use: name for name, use in uses.items() if use != "ignored"} == {
        "click_id": "Member ID (U1)",
        "transaction": "Order ID",
        "time": "Transaction Date",
        "clock": "Transaction Time",
        "item": "SKU",
        "revenue": "Total Commission",
    }
    assert uses["Sales"] == "ignored"
    assert (summary.outcomes["used"].revenue, summary.totals["approve"]) == (16, 1)
    assert summary.delays["approve"].median == 13
    assert all(text in str(summary) for text in ("Member ID (U1)", "ignored", "delay in days"))


def test_the_join_column_is_the_one_with_the_logs_ids(save, count):
    report = save("click_id,request_id,aff_sub,payout\nz1,5,k0,8\nz2,6,k1,6\n")
    assert result(count(SHOWN, outcomes=report)) == (2, 0, 14)


def test_ids_that_count_up_are_not_matched_by_chance(save, count):
    shown = SHOWN.with_columns(click_id=pl.int_range(1, 9))
    history = count(shown, outcomes=save("Id,advertiserId,SubId1,payout\n1,3,2,8\n2,5,4,6\n"))
    assert history.cells.filter(pl.col("yes:approve") > 0).select("ad", "yes:approve").rows() == [
        ("blue", 2)
    ]


def test_a_request_and_an_ad_are_found_by_their_values(log, count, clean, same):
    log = log.with_columns(request=pl.format("r{}", "request"))
    sales = log.filter(approve=1).select(sid="request", card="ad", AdId=7, commission="revenue")
    same(count(log.drop("approve", "revenue"), outcomes=sales), clean)


@pytest.mark.parametrize(
    ("report", "tie", "columns"),
    [
        (
            "Sub1,Sub2,payout\nk0,k0,8\n",
            "'Sub1', 'Sub2' could each be click_id",
            {"click_id": "Sub2"},
        ),
        (
            "sub,State,Review,payout\nk0,locked,pending,8\n",
            "'State', 'Review' could each be status",
            {"status": "State"},
        ),
        (
            "sub,payout,revenue\nk0,8,90\n",
            "'payout', 'revenue' could each be revenue",
            {"revenue": "payout"},
        ),
    ],
)
def test_a_tie_is_an_error_that_names_both(report, tie, columns, save, count):
    with pytest.raises(InputError, match=f"{tie}.*--column"):
        count(SHOWN, outcomes=save(report))
    assert result(count(SHOWN, outcomes=save(report), columns=columns)) == (1, 0, 8)


def test_the_status_column_is_the_one_with_statuses(save, count):
    report = "sub,Status,Customer,Verdict\nk0,Active,new,Approved\nk1,Active,new,Reversed\n"
    assert result(count(SHOWN, outcomes=save(report))) == (1, 0, 0)


def test_statuses_that_are_mostly_unknown_are_refused_and_not_paid(save, count):
    report = save("sub,Verdict\nk0,Gebucht\nk1,Gebucht\nk2,Reversed\n")
    with pytest.raises(InputError, match="row 2, column 'Verdict': 'Gebucht' is not a status"):
        count(SHOWN, outcomes=report)


def test_a_feature_named_state_hides_no_status_from_an_update(save, count):
    shown = SHOWN.with_columns(state=pl.Series(["TX", "TX", "NY", "NY"] * 2))
    first = count(shown[4:], outcomes=save("sub,State\nk4,approved\n"))
    options = LogOptions(outcomes=save("sub,State\nk0,approved\nk1,reversed\n"))
    assert update_history(first, shown[:4], options).totals["approve"] == 2


def test_a_row_with_no_event_is_the_stage_that_its_ad_pays_on(save):
    ads = pl.DataFrame({"ad": ["gold", "blue"], "bid": 9, "pays_on": ["approve", "apply"]})
    model = bnads.fit(SHOWN[:4], ads, outcomes=save("sub,payout\nk0,80\nk1,5\nk3,5\n"))
    assert model.totals == {"impressions": 4, "click": 4, "apply": 3, "approve": 1}
    model = model.update(SHOWN[4:], outcomes=save("sub,payout\nk5,5\n"))
    assert (model.totals["apply"], model.totals["approve"]) == (4, 1)


def test_a_trackers_names_are_mapped_to_stages(save, cli, tmp_path):
    report = (
        "sub,Action Tracker,payout\nk0,Lead,5\nk1,Loan Funded,80\nk2,Bonus,9\nk3,Newsletter,0\n"
    )
    fit = ("fit", save(SHOWN), "--outcomes", save(report, "o.csv"), "-o", tmp_path / "m.bnads")
    assert "'Bonus' pays, but is no stage. Give its stage with --map-event" in cli(*fit).err
    assert "Did you mean 'apply'" in cli(*fit, "--map-event", "Lead=aply").err
    names = ("Lead=apply", "loan funded=approve", "Bonus=none")
    assert cli(*fit, *(word for name in names for word in ("--map-event", name))).code == 0
    model = bnads.load(tmp_path / "m.bnads")
    assert (model.totals["apply"], model.totals["approve"]) == (2, 1)
    later = SHOWN.with_columns(time=pl.lit("2025-03-02"))
    assert model.update(later, outcomes=save(report, "o.csv")).totals["approve"] == 2


def test_a_name_that_ends_in_a_stage_is_that_stage(save, count):
    names = ["Card Application", "Card Approval", "Pre Approval", "Pending Approval"]
    history = count(
        SHOWN, outcomes=pl.DataFrame({"sub": SHOWN["click_id"][:4], "Event Type": names})
    )
    assert (history.totals["apply"], history.totals["approve"]) == (2, 1)
    assert "The event 'Card Approval' is read as approve." in history.summary.notes


SOLD = """click_id,event,order_id,status,date,quantity,commission
k0,approve,A1,approved,2025-03-04,1,80
"""


@pytest.mark.parametrize("order", ["A1", "R9", ""])
@pytest.mark.parametrize(
    "refund",
    [
        "approve,{},approved,2025-03-09,1,-{}",
        "approve,{},approved,2025-03-04,1,(${}.00)",
        "approve,{},,2025-03-09,1,{}-",
        "approve,{},reversed,2025-03-09,1,−{}",
        "approve,{},approved,2025-03-09,-1,{}",
        "Refund,{},approved,2025-03-09,1,{}",
        "chargeback,{},approved,2025-03-09,0,-${}",
    ],
)
def test_a_refund_nets_against_its_sale(refund, order, save, count):
    def netted(amount):
        line = f"k0,{refund.format(order, amount)}\n"
        return result(count(SHOWN, outcomes=save(SOLD + line + line)))

    assert netted(80) == (0, 0, 0)
    assert netted(20) == (1, 0, 60)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("k0,approve,A1,,2025-03-08,1,-20\nk0,approve,A1,,2025-03-09,1,-20\n", (1, 0, 40)),
        ("k0,approve,A2,,2025-03-05,1,30\nk0,approve,A1,,2025-03-09,1,-80\n", (1, 0, 30)),
        ("k1,approve,A2,new,2025-03-05,1,30\nk1,approve,A2,,2025-03-09,1,-10\n", (1, 1, 80)),
        ("k1,approve,A2,,2025-03-09,1,-30\n", (1, 0, 80)),
        ("k0,refund,A1,,2025-03-09,1,\n", (0, 0, 0)),
        ("k0,approve,A1,approved,2025-03-04,2,15\n", (1, 0, 95)),
        ("k0,approve,A1,approved,2025-03-06,1,70\n", (1, 0, 70)),
        (
            "k0,approve,A1,approved,2025-03-04,2,15\nk0,approve,A1,locked,2025-03-09,1,\n",
            (1, 0, 95),
        ),
        ("k0,approve,A1,approved,2025-03-04,2,15\nk0,approve,A1,void,2025-03-09,1,\n", (0, 0, 0)),
    ],
)
def test_items_add_up_and_revisions_replace(more, expected, save, count):
    history = count(SHOWN, outcomes=save(SOLD + more))
    assert result(history) == expected
    assert history.summary.outcomes.get("used", JoinCount(0, 0)).revenue == expected[2]


def test_each_item_has_its_own_status(save, count):
    report = (
        "sub,order,sku,status,commission\nk0,A,a,approved,8\nk0,A,b,approved,8\nk0,A,c,declined,8\n"
    )
    assert result(count(SHOWN, outcomes=save(report))) == (1, 0, 16)


def test_money_that_is_only_in_a_list_of_items_adds_up(save, count):
    orders = [{"u1": "k0", "order_id": "A", "items": [{"commission": 8}, {"commission": 8}]}]
    assert result(count(SHOWN, outcomes=save(json.dumps(orders)))) == (1, 0, 16)


def test_a_refund_by_ad_alone_takes_a_sale_away(save, count):
    report = save("ad,commission\ngold,80\ngold,80\ngold,-80\n")
    assert result(count(SHOWN, outcomes=report)) == (1, 0, 80)


@pytest.mark.parametrize("name", ["Decision Date", "approved_at", "Date Processed", "Datum"])
def test_the_date_of_an_outcome_is_found(name, save, count):
    report = save(
        f"sub,Click Date,{name},Payment Date\nk0,2025-03-01,2025-03-22 10:00,2025-05-01\n"
    )
    assert count(SHOWN, outcomes=report).delays["hours"].to_list() == [21 * 24]


def test_the_decision_is_later_than_the_application(save, count):
    report = save("sub,Application Date,Decision Date\nk0,2025-03-01,2025-03-22 10:00\n")
    assert count(SHOWN, outcomes=report).summary.delays["approve"].slowest_median == 21
    dated = SHOWN.with_columns(pl.lit("2025-03-03 10:00").alias("Decision Date"), approve=1)
    assert count(dated).summary.delays["approve"].median == 2


def test_a_report_with_no_date_says_what_is_lost(save, count):
    assert "has no date" in str(count(SHOWN, outcomes=save("sub,payout\nk0,8\n")).summary)


def test_amounts_keep_their_currency_and_two_are_refused(save, count):
    pounds = save("sub,commission,currency\nk0,8,GBP\n", "a.csv")
    assert "£8.00" in str(count(SHOWN, outcomes=pounds).summary)
    with pytest.raises(InputError, match=r"mix currencies: £ in .*a.csv, € in .*b.csv"):
        count(SHOWN, outcomes=[pounds, save("sub,Commission (EUR)\nk1,8\n", "b.csv")])


def test_a_file_that_joins_nothing_saves_nothing(save, cli, tmp_path):
    good, bad = save("click_id,payout\nk0,8\n", "a.csv"), save("click_id,payout\nzz,8\n", "b.csv")
    ran = cli("fit", save(SHOWN), "--outcomes", good, "--outcomes", bad, "-o", tmp_path / "m.bnads")
    assert (ran.code, (tmp_path / "m.bnads").exists()) == (2, False)
    assert "b.csv names an impression of the log, by 'click_id'" in ran.err
