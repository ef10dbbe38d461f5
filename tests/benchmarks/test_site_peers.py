"""The peers of the site and hotel benchmarks learn what is there, and nothing that leaks."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

pytest.importorskip("lightgbm")

import bnads
from benchmarks import expedia
from benchmarks.peers import hotels, site_funnel
from benchmarks.peers.site_rows import SiteRows, SiteTask
from bnads.simulation import site
from bnads.simulation.response import STAGES

SITE = site(ads=8, signals=True, pages=True, payouts=True, knowledge=0)
REQUESTS = SITE.requests(150)


@pytest.fixture(scope="module")
def task():
    return SiteTask(SITE.log(6000), SITE.ads, STAGES, SITE.sizes, *REQUESTS)


def test_peers_beat_the_catalogs_order_and_are_fitted_once(task, tmp_path, monkeypatch):
    slates = site_funnel.site_slates(task, tmp_path)
    for chosen in slates.values():
        unranked = np.sort(np.where(chosen < 0, 99, chosen))
        unranked[unranked == 99] = -1
        assert SITE.regret(REQUESTS, chosen) < 0.7 * SITE.regret(REQUESTS, unranked)

    monkeypatch.setattr(site_funnel, "SiteRows", Mock(side_effect=RuntimeError("refitted")))
    np.testing.assert_equal(site_funnel.site_slates(task, tmp_path), slates)
    with pytest.raises(RuntimeError, match="refitted"):
        site_funnel.site_slates(replace(task, log=task.log.head(-1)), tmp_path)


def test_the_payout_model_finds_a_share_of_the_balance(task):
    log = task.log.with_columns(revenue=pl.col("click") * pl.col("balance") * 0.02)
    rows = SiteRows(replace(task, log=log))
    expected = 0.02 * rows.candidates["balance"].to_numpy()
    assert site_funnel.payouts(rows) == pytest.approx(expected, rel=0.01)


def test_standing_is_against_the_others_on_the_slate(task):
    rows = SiteRows(task)
    offers = pl.DataFrame({"category": [0, 1, 0], "preapproved": 0, "apr": [10.0, 20.0, 36.0]})
    context = rows.context(offers, np.array([[0, 1, 2], [2, -1, -1]]))
    assert (context["apr_standing"] * task.log["apr"].std()).to_list() == pytest.approx(
        [-18, -3, 21, 0]
    )
    assert context["position", "ad_count", "alike_above"].rows() == [
        (1, 3, 0), (2, 3, 0), (3, 3, 1), (1, 1, 0)
    ]  # fmt: skip


@pytest.fixture(scope="module")
def searches():
    """Searches in Expedia's columns, in which the cheaper hotels are clicked."""
    rng, rows = np.random.default_rng(0), 1500
    names = (*hotels._IDS, *hotels._COMPARED[2:], "random_bool")
    price = rng.lognormal(4.5, 0.5, rows)
    click = rng.random(rows) < np.where(price < 70, 0.5, 0.03)
    return pl.DataFrame({name: rng.integers(1, 4, rows) for name in names}).with_columns(
        srch_id=np.arange(rows) // 10,
        position=np.arange(rows) % 10 + 1,
        date_time=pl.lit("2013-01-01"),
        price_usd=price,
        click_bool=click * 1.0,
        booking_bool=click * 1.0,
        gross_bookings_usd=click * price,
    )


def test_hotel_peers_learn_from_the_price(searches):
    table, yes = hotels.inputs(searches), searches["click_bool"].to_numpy()
    train = np.arange(len(yes)) < 1000
    base, *others = (
        expedia.summed_log_loss(peer(table, train, yes)[~train], 1, yes[~train])
        for peer in hotels.HOTEL_PEERS.values()
    )
    assert max(others) < 0.85 * base


def test_hotel_peers_see_no_outcome(searches):
    outcomes = pl.col(*hotels.STAGES, "gross_bookings_usd")
    assert hotels.inputs(searches).equals(hotels.inputs(searches.with_columns(outcomes * 0)))


def test_bnads_is_scored_as_evaluate_would_and_ranks_a_cheap_hotel_first(searches, tmp_path):
    kept = ("srch_id", "position", "random_bool", *expedia._RANKED_BY, "click_bool")
    text = searches.select(
        *kept,
        prop_id=pl.row_index() % 200,
        date_time=pl.date(2013, 1, 1 + pl.col("srch_id") // 7),
        booking_bool=pl.col("click_bool") * (pl.row_index() % 3 > 0),
    ).cast(pl.String)
    earlier, later = text.head(-30), tmp_path / "later.csv"
    text.tail(30).write_csv(later)
    model = bnads.fit(earlier, **expedia._READING)
    quick, full = expedia.held_out_fits(model, later), bnads.evaluate(model, later).stages
    assert [fit.log_loss for fit in quick] == pytest.approx([fit.log_loss for fit in full])

    first, *_, last = expedia.ranking(model, text.tail(10)).splitlines()[2:]
    assert float(first.split("|")[2]) < 70 < float(last.split("|")[2])


def test_a_search_stays_in_one_batch(searches):
    batch = expedia.batches(searches["srch_id"].to_numpy()).reshape(-1, 10)
    assert (batch == batch[:, :1]).all()
    assert len(np.unique(batch)) == expedia.BATCHES


def test_with_equal_batches_the_error_is_that_of_a_mean():
    means = np.array([1.0, 2.0, 4.0, 9.0])
    found = expedia.mean_and_error(10 * means, np.full(4, 10))
    assert found == pytest.approx((4, means.std(ddof=1) / 2))
