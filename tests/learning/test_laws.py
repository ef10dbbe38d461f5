"""What must hold of any fit, whatever its columns and ads are called."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bnads
from bnads.simulation import marketplace, site


def counts(rows, columns):
    return pd.DataFrame(rows, columns=columns.split())


def reversed_names(names):
    """New names that sort the other way round."""
    return {name: f"n{len(names) - rank:02}" for rank, name in enumerate(sorted(names))}


@pytest.mark.parametrize("kind", ["dense", "cliffs"])
def test_renaming_ads_and_columns_moves_no_total(kind):
    market = marketplace(kind, ads=12, features=5, seed=3)
    log, visitors = market.log(6000), market.visitors(200)
    visitors = pl.concat([visitors, visitors.head(20).select("credit")], how="diagonal")
    columns, ads = reversed_names(visitors.columns), reversed_names(market.catalog.names)
    renamed = pl.col("ad").cast(pl.String).replace_strict(ads)
    before = bnads.fit(log, ads=market.ads).slates(visitors)
    after = bnads.fit(
        log.rename(columns).with_columns(renamed), ads=market.ads.with_columns(renamed)
    ).slates(visitors.rename(columns))
    np.testing.assert_allclose(after["total"], before["total"], rtol=1e-4)
    assert after["ad_1"].tolist() == before["ad_1"].map(ads).tolist()


def test_renaming_signals_and_attributes_moves_no_total():
    made = site(1, ads=10, signals=True, pages=True)
    log, (visitors, offers) = made.log(5000), made.requests(100)
    names = {"preapproved": "a_flag", "apr": "z_rate", "credit": "tier", "bonus": "a_gift"}
    tables = [table.rename(names, strict=False) for table in (log, made.ads, visitors, offers)]
    before = bnads.fit(log, ads=made.ads).slates(visitors, candidates=offers)
    after = bnads.fit(tables[0], ads=tables[1]).slates(tables[2], candidates=tables[3])
    np.testing.assert_allclose(after["total"], before["total"], rtol=1e-4)


@pytest.mark.parametrize("credit", ["credit", "z_credit"])
@pytest.mark.parametrize("ads", ["a", "abcd"])
def test_features_that_always_come_together_leave_the_other_visitors_in_doubt(credit, ads):
    seen = ("good", "high", 100_000, 20_000), ("poor", "low", 100_000, 5000)
    log = counts(
        [(ad, *row) for ad in ads for row in seen], f"ad {credit} income impressions click"
    )
    model = bnads.fit(log)
    logged = model.revenue(["a"], {credit: "good", "income": "high"})
    assert logged.interval == pytest.approx((0.198, 0.202), abs=0.002)
    unseen = model.revenue(["a"], {credit: "good", "income": "low"})
    assert unseen.total == pytest.approx(0.103, abs=0.003)  # halfway, in log-odds
    assert unseen.interval[0] < 0.07 < 0.15 < unseen.interval[1]


@pytest.mark.parametrize("ads", ["a", "abcde"])
def test_a_small_segment_with_many_clicks_gets_its_own_rate(ads):
    rows = [(ad, f"s{i}", 25_000_000, 500_000) for ad in ads for i in range(4)]
    rows += [(ad, "rare", 100_000, 6000 if ad == "a" else 2000) for ad in ads]
    model = bnads.fit(counts(rows, "ad segment impressions click"))
    assert model.revenue(["a"], {"segment": "rare"}).total == pytest.approx(0.06, rel=0.01)
    assert model.revenue(["a"], {"segment": "s1"}).total == pytest.approx(0.02, rel=0.01)


def test_a_few_requests_with_stray_values_change_nothing(tmp_path):
    market = marketplace("cliffs", ads=10, features=4, seed=0)
    log, visitors = market.log(5000), market.visitors(100)
    stray = market.log(12, seed=1).with_columns(
        credit=pl.format("someone{}@example.com", pl.col("request").rle_id()),
        time=log["time"].max(),
    )
    whole = pl.concat([log, stray], how="vertical_relaxed")
    clean, model = (bnads.fit(rows, ads=market.ads) for rows in (log, whole))
    assert model.features[1].labels == clean.features[1].labels
    totals = [each.slates(visitors)["total"] for each in (model, clean)]
    np.testing.assert_allclose(*totals, rtol=2e-3)
    model.save(tmp_path / "m.bnads")
    assert b"example.com" not in (tmp_path / "m.bnads").read_bytes()
    assert "example.com" not in f"{model} {model.slate({'credit': 'typo'}).notices}"
    assert "stray values of credit" in str(model)


def test_a_new_bid_moves_no_rate():
    made = site(0, ads=10)
    log, dearer = made.log(8000), made.ads.with_columns(pl.col("bid") * pl.row_index().add(1))
    assert (log.group_by("ad").agg(pl.sum("revenue"))["revenue"] > 0).all()
    models = bnads.fit(log, ads=made.ads).with_ads(dearer), bnads.fit(log, ads=dearer)
    given = made.requests(1).visitors.drop("request").row(0, named=True)
    assert models[0].slate(given).total == pytest.approx(models[1].slate(given).total, rel=1e-9)
