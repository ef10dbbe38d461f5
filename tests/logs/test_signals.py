"""Signals, pages and attributes: which columns become them, and what the history keeps."""

import numpy as np
import polars as pl
import pytest

from bnads.core.errors import InputError
from bnads.core.labels import BLANK
from bnads.logs import History, LogOptions, read_catalog, requests, update_history

ROW = pl.int_range(pl.len())
VISITOR = pl.col("request")
CLICKED = pl.col("click") == 1


def with_signals(log, seed=0):
    rng = np.random.default_rng(seed)
    return log.with_columns(
        apr=rng.normal(20, 4, log.height).round(1),
        preapproved=rng.integers(0, 2, log.height),
        badge=rng.choice(["new", "popular", "plain"], log.height),
    )


@pytest.fixture(scope="module")
def offered(log):
    return with_signals(log)


@pytest.fixture(scope="module")
def history(offered, count):
    return count(offered)


def names(specs):
    return [spec.name for spec in specs]


def slates(rows, *columns):
    """Each request's rows in order of position, whatever its number."""
    ordered = rows.sort("position").group_by("request").agg(pl.struct(columns))
    return sorted([tuple(row.values()) for row in slate] for slate in ordered[:, 1].to_list())


def test_a_label_or_a_number_that_varies_within_a_request_is_a_signal(history, clean):
    apr, badge, preapproved = history.layout.signals
    assert (apr.name, badge.name, preapproved.name) == ("apr", "badge", "preapproved")
    assert apr.knots[0] < 14 < 26 < apr.knots[-1]
    assert badge.knots == preapproved.knots == ()
    assert "signal: new, plain, popular" in str(history.summary)
    assert history.layout.features == clean.layout.features
    assert history.cells.equals(clean.cells)


def test_a_number_that_most_offers_lack_is_a_signal(log, count):
    history = count(log.with_columns(bonus=pl.when(ROW % 7 == 0).then(ROW % 50 * 10)))
    assert names(history.layout.signals) == ["bonus"]
    assert history.rows["s:bonus"].count() == 86


def test_a_word_among_a_signals_numbers_is_unknown_and_reported(offered, count):
    apr = pl.when(ROW == 4).then(pl.lit("#REF!")).otherwise("apr")
    history = count(offered.with_columns(apr=apr))
    assert history.rows["s:apr"].null_count() == 1
    assert "Rows where apr is no number, so unknown: 1." in history.summary.notes


NOISE = ROW.hash(1) % 100
NO_SIGNAL = {
    "is_top": (pl.col("position") == 1, "restates the position"),
    "zone": (pl.format("zone{}", pl.col("position") // 2), "restates the position"),
    "model_score": (1 - pl.col("position") / 4 + NOISE / 1000, "slates are sorted by it"),
    "dwell": (pl.when(CLICKED).then(NOISE + 1).otherwise(0), "leaks the outcome"),
    "landed": (pl.when(CLICKED | (ROW % 300 == 7)).then(pl.lit("y")), "leaks the outcome"),
    "seconds": (NOISE + 200 * pl.col("click"), "leaks the outcome"),
    "dwell_ms": (
        pl.when((CLICKED & (NOISE < 70)) | (NOISE > 97)).then(ROW % 50 + 1).otherwise(0),
        "measured after the ad is shown",
    ),
    "viewable": (CLICKED | (NOISE < 60), "measured after the ad is shown"),
    "session_clicks": (pl.col("click").sum().over("request"), "leaks the outcome"),
    "session_applied": (pl.col("apply").max().over("request"), "leaks the outcome"),
    "bid": (NOISE + 5, "a bid"),
    "tracking": (pl.format("t{}", ROW), "an id"),
}


@pytest.mark.parametrize("name", NO_SIGNAL)
def test_what_restates_the_position_or_follows_the_click_is_no_signal(name, log, count):
    column, why = NO_SIGNAL[name]
    history = count(log.with_columns(column.alias(name)))
    assert not history.layout.signals
    assert f"{name} " in str(history.summary)
    assert why in history.summary.left_out[name]


def test_a_signal_that_nearly_decides_the_click_is_kept_with_a_warning(log, count):
    history = count(log.with_columns(in_stock=CLICKED | (NOISE < 40), avg_dwell=NOISE))
    assert names(history.layout.signals) == ["avg_dwell", "in_stock"]
    (note,) = history.summary.notes
    assert note.startswith("in_stock nearly decides the first stage")


def test_without_requests_what_restates_the_position_is_still_no_feature(log, count):
    size = pl.when(pl.col("device") == "mobile").then(2).otherwise(3)
    rows = log.with_columns(ad_count=size, is_top=pl.col("position") == 1, phone=size == 2)
    layout = count(rows.filter(pl.col("position") <= size).drop("request")).layout
    assert layout.left_out == {"is_top": "it restates the position"}
    assert "phone" in names(layout.features)


def test_naming_the_features_says_what_else_is_lost(offered, count):
    paged = offered.rename({"device": "surface"})
    signals, page = count(paged, features=["income"]).summary.notes
    assert "name them with --signals" in signals
    assert "surface is not in --features, so there are no pages" in page
    kept = count(paged, features=["income", "surface"], signals=["apr"])
    assert (kept.layout.page, names(kept.layout.signals)) == ("surface", ["apr"])
    assert not kept.summary.notes


def test_an_update_in_another_unit_is_reported(history, make_log):
    later = with_signals(make_log(seed=1, first=500, start="2024-04-01"))
    assert not update_history(history, later, LogOptions()).summary.notes
    percents = later.with_columns(apr=pl.format("{}%", "apr"))
    (note,) = update_history(history, percents, LogOptions()).summary.notes
    assert note.startswith("Most of apr is far outside")


def test_a_price_that_slates_are_sorted_by_is_a_signal(log, count):
    price = pl.col("position") * 100 + NOISE
    assert names(count(log.with_columns(price=price)).layout.signals) == ["price"]


def test_signals_may_be_named(offered, count):
    ranked = offered.with_columns(model_score=NO_SIGNAL["model_score"][0])
    layout = count(ranked, signals=["model_score", "apr"]).layout
    assert names(layout.signals) == ["apr", "model_score"]
    assert "not in --signals" in layout.left_out["badge"]
    assert names(count(offered.drop("request"), signals="apr").layout.signals) == ["apr"]
    with pytest.raises(InputError, match="both a feature and a signal"):
        count(offered, signals=["apr"], features=["apr"])
    with pytest.raises(InputError, match="Did you mean 'apr'"):
        count(offered, signals=["aprr"])


def test_a_leak_that_is_named_as_a_signal_is_kept_with_a_warning(log, count):
    history = count(log.with_columns(dwell=NO_SIGNAL["dwell"][0]), signals=["dwell"])
    assert "dwell is a signal as asked, but it leaks" in str(history.summary)


def test_the_history_keeps_which_ads_stood_together_and_what_each_paid(offered, history):
    saved = History.from_members(history.to_members()).rows
    assert slates(saved, "ad", "s:apr", "s:badge", "yes:click", "revenue") == slates(
        offered, "ad", "apr", "badge", "click", "revenue"
    )


def test_the_order_of_rows_and_files_leaves_no_trace(offered, history, count):
    shuffled = offered.sample(fraction=1, shuffle=True, seed=0)
    assert count([shuffled[:250], shuffled[250:]]).rows.equals(history.rows)


def test_an_update_keeps_the_requests_and_signals_of_one_fit_on_both_logs(
    offered, history, make_log, count
):
    later = with_signals(make_log(100, seed=1, first=1000, start="2024-03-20"), seed=1)
    updated = update_history(History.from_members(history.to_members()), later, LogOptions())
    assert updated.rows.equals(count([offered, later], declared=history.layout.features).rows)
    assert update_history(updated, later, LogOptions()).rows.equals(updated.rows)


def test_an_update_that_lacks_a_signal_counts_it_as_blank_and_says_so(history, make_log):
    updated = update_history(history, make_log(10, first=1000, start="2024-03-20"), LogOptions())
    assert updated.rows["s:apr"].null_count() == (updated.rows["s:badge"] == BLANK).sum() == 30
    assert "no such column: apr, badge" in str(updated.summary)


def test_a_history_past_its_bound_adds_up_into_count_rows(offered, count, monkeypatch):
    log = offered.drop("time", "income", "apr", "badge")
    whole = count(log)
    monkeypatch.setattr(requests, "WHOLE_ROWS", 400)
    folded = count(log)
    assert folded.rows["request"].count() == 0
    assert folded.rows.height <= 5 * 3 * 3 * 2  # ads, positions, devices and flags
    assert folded.cells.equals(whole.cells)
    assert update_history(count(log[:300]), log[300:], LogOptions()).rows.equals(folded.rows)


PAGE = pl.lit(pl.Series(["home", "compare"])).gather(VISITOR % 2)


@pytest.mark.parametrize("name", ["page", "Page Type", "surface", "ad_unit"])
def test_the_page_is_found_by_its_name_and_stays_a_feature(name, log, count):
    layout = count(log.with_columns(PAGE.alias(name)), features=["device", name]).layout
    assert layout.page == layout.roles["page"] == name
    assert name in names(layout.features)


def test_the_page_may_be_named(log, count):
    layout = count(log.with_columns(template=PAGE), columns={"page": "template"}).layout
    assert layout.page == "template"


@pytest.mark.parametrize("page", [pl.format("https://a.example/{}", VISITOR % 4), VISITOR % 3 + 1])
def test_addresses_and_page_numbers_are_no_pages(page, log, count):
    assert count(log.with_columns(page=page)).layout.page is None
    assert count(log.with_columns(page=page, page_type=PAGE)).layout.page == "page_type"


def test_a_catalogs_other_columns_are_attributes(save):
    catalog = save(
        "ad,bid,pays_on,Annual fee,network,headline\n"
        'gold,9,click,"$1,200",visa,Go gold\nblue,5,click,0,VISA,Go blue\nred,5,click,,amex,Red\n'
    )
    assert {ad.name: dict(ad.attributes) for ad in read_catalog(catalog, ["click"])} == {
        "gold": {"Annual fee": 1200, "network": "visa"},
        "blue": {"Annual fee": 0, "network": "visa"},
        "red": {"network": "amex"},
    }


def test_what_is_fixed_by_the_ad_is_a_signal_where_ads_are_seen_once(log, count):
    stars = log.with_columns(ad=ROW, stars=ROW.hash(1) % 5 + 1)
    assert names(count(stars).layout.signals) == ["stars"]
