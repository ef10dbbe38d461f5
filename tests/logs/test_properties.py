"""A good file is read right, and any other gives a sound result or a BnadsError."""

import csv
import io
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

from bnads import BnadsError
from bnads.learning.delays import trials
from bnads.logs import (
    FeatureSpec,
    LogOptions,
    count_log,
    default_catalog,
    read_catalog,
    read_offers,
    read_visitors,
    update_history,
)

ODD = st.sampled_from(
    [
        "",
        " ",
        "--",
        "NA",
        "nan",
        "inf",
        "-1",
        "1e400",
        "1e30",
        "0.5",
        "1,234",
        "1.234,5",
        "$",
        "yes",
        "pending",
        "Total",
        "3P1",
        "01/02/2024",
        "2024-13-45",
        "9999-12-31",
        '"',
        "\n",
        "\0",
        "東京",
        "^a$",
    ]
) | st.text(max_size=4)
USUAL = {
    "ad": ["a", "B", "b"],
    "click": ["0", "1", "1"],
    "apply": ["0", "0", "1", ""],
    "position": "123",
    "ad_count": "34",
    "impressions": ["1", "1", "20"],
    "request": "12",
    "click_id": "123456",
    "time": ["2024-03-01", "2024-03-20 10:00"],
    "revenue": ["0", "2.5"],
    "device": "xy",
    "income": ["10", "20"],
    "^x.*$": "xy",
    "bid": "12",
    "pays_on": ["click"],
    "event": ["click", "apply", "hide"],
    "status": ["approved", "pending", "reversed"],
}
LOG = [name for name in USUAL if name not in ("bid", "pays_on", "event", "status")]
quick = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])


@st.composite
def tables(draw, needed, optional):
    """A table that is mostly right, so that odd cells reach the later passes."""
    header = draw(st.permutations(sorted({*needed, *draw(st.lists(st.sampled_from(optional)))})))
    rows = draw(
        st.lists(
            st.tuples(*(st.sampled_from(USUAL[name]) for name in header)), min_size=1, max_size=6
        )
    )
    grid = [list(row) for row in (header, *rows)]
    for row, column, cell in draw(
        st.lists(st.tuples(st.integers(0, 6), st.integers(0, 20), ODD), max_size=2)
    ):
        grid[-1 - row % len(grid)][column % len(header)] = cell
    return draw(saved(grid))


@st.composite
def saved(draw, grid):
    text = io.StringIO()
    csv.writer(text, delimiter=draw(st.sampled_from(",;\t"))).writerows(grid)
    return text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-16"])))


NAMES = st.sampled_from(["gold", "café", "007", "7", "NA", 'a "b", c', "東京", "x;y", "€5 off"])
CENTS = st.integers(0, 10**7)


@st.composite
def good(draw, rows):
    """Rows as people save them: columns in any order and case, amounts as money, under a title."""
    header = draw(st.permutations(list(rows[0])))
    case = draw(st.sampled_from([str.lower, str.upper, str.title]))
    money = draw(st.sampled_from(["{:.2f}", "${:,.2f}", "{:,.2f} USD"])).format
    cells = [[money(r[n]) if type(r[n]) is float else r[n] for n in header] for r in rows]
    title = draw(st.sampled_from([[], [["March report"], []]]))
    return draw(saved([*title, list(map(case, header)), *cells]))


def rows_of(**columns):
    return st.lists(st.fixed_dictionaries(columns), min_size=1, max_size=6)


@quick
@given(
    rows=rows_of(
        ad=NAMES,
        position=st.integers(1, 3),
        click=st.integers(0, 1),
        revenue=CENTS.map(lambda c: c / 100),
    ),
    data=st.data(),
)
def test_a_good_log_is_counted(rows, data, save):
    cells = count_log(save(data.draw(good(rows))), LogOptions()).cells
    assert cells["impressions"].sum() == len(rows)
    for ad in {row["ad"] for row in rows}:
        own = [sum(row[name] for row in rows if row["ad"] == ad) for name in ("click", "revenue")]
        assert cells.filter(ad=ad).select("yes:click", "revenue").sum().row(0) == approx(own)


@quick
@given(
    rows=rows_of(
        state=st.sampled_from(["approved", "LOCKED", "reversed"]),
        payout=CENTS.map(lambda c: c / 100),
    ),
    data=st.data(),
)
def test_good_outcomes_are_joined(rows, data, save):
    log = save("click_id,ad,click\n" + "".join(f"k{i},a,1\n" for i in range(9)))
    report = save(data.draw(good([r | {"sub": f"k{i}"} for i, r in enumerate(rows)])), "report.csv")
    cells = count_log(log, LogOptions(outcomes=report)).cells
    paid = [row["payout"] for row in rows if row["state"] != "reversed"]
    assert cells.select("yes:approve", "revenue").row(0) == approx((len(paid), sum(paid)))


@quick
@given(cents=st.dictionaries(NAMES, CENTS, min_size=1), data=st.data())
def test_a_good_catalog_and_good_offers_and_visitors_are_read(cents, data, save):
    bids = {ad: amount / 100 for ad, amount in cents.items()}
    rows = [{"ad": ad, "bid": bid, "pays_on": "click", "request": "r"} for ad, bid in bids.items()]
    path = save(data.draw(good(rows)))
    assert {ad.name: ad.bid for ad in read_catalog(path, ["click"])} == bids
    assert dict(read_offers(path).select("ad", "bid").rows()) == bids
    visitors = read_visitors(path, [FeatureSpec("ad"), FeatureSpec("bid", (15,))])
    assert {ad: float(bid) for ad, bid in visitors.select("ad", "bid").rows()} == bids


def assert_sound(counts):
    cells = counts.cells
    reached = cells["impressions"]
    decided = trials(counts, default_catalog(counts))
    for index, stage in enumerate(counts.layout.stages):
        yes = cells[f"yes:{stage}"]
        assert (yes + cells[f"pending:{stage}"] <= reached + 1e-6).all()
        assert (yes.to_numpy() - 1e-6 <= decided[:, index]).all()
        assert (decided[:, index] <= reached.to_numpy() + 1e-6).all()
        reached = yes
    assert cells["position"].is_between(1, cells["ad_count"]).all()
    assert cells.drop("day").null_count().sum_horizontal().item() == 0


@quick
@given(log=tables(["ad", "click"], LOG))
def test_any_log_is_counted_once_or_refused(log, save):
    try:
        counts = count_log(save(log), LogOptions())
    except BnadsError:
        return
    assert_sound(counts)
    assert update_history(counts, save(log), LogOptions()).cells.equals(counts.cells)


@quick
@given(
    log=tables(["ad", "click", "request", "click_id"], ["time", "position", "revenue"]),
    outcomes=tables(["event", "ad"], ["request", "click_id", "status", "time", "revenue"]),
)
def test_any_outcomes_are_joined_or_refused(log, outcomes, save):
    with suppress(BnadsError):
        assert_sound(count_log(save(log), LogOptions(outcomes=save(outcomes, "outcomes.csv"))))


@quick
@given(content=tables(["ad", "bid", "pays_on"], ["device", "income"]))
def test_any_catalog_or_visitors_are_read_or_refused(content, save):
    with suppress(BnadsError):
        assert all(ad.name and ad.bid >= 0 for ad in read_catalog(save(content), ["click"]))
    with suppress(BnadsError):
        assert read_visitors(
            save(content), [FeatureSpec("device"), FeatureSpec("income", (15,))]
        ).height


@quick
@given(
    start=st.sampled_from(
        [b"", b"ad,click\na,1\n", b'{"ad":"a","click":1}\n', b"\x1f\x8b", b"\xff\xfe"]
    ),
    rest=st.binary(),
)
def test_any_bytes_are_counted_or_refused(start, rest, save):
    with suppress(BnadsError):
        assert_sound(count_log(save(start + rest), LogOptions()))
