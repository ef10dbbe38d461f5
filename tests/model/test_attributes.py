"""A new ad starts from its attributes, in whatever catalog it comes."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import bnads

NEW = {"ad": "new", "bid": 1, "pays_on": "click"}
OWN = {"annual_fee": "$0", "network": "Visa", "metal": "yes"}


@pytest.fixture(scope="module")
def catalog():
    ad = np.arange(24)
    attributes = {
        "annual_fee": [f"${fee}" for fee in ad // 4 * 100],
        "network": np.where(ad % 2, "Visa", "Amex"),
        "metal": np.where(ad // 2 % 2, "yes", "no"),
    }
    return pl.DataFrame({**NEW, "ad": [f"card{i}" for i in ad], **attributes})


@pytest.fixture(scope="module")
def model(catalog):
    ad = np.arange(24)
    rate = 1 / (1 + np.exp(2 + ad // 4 / 3 - 0.7 * (ad % 2) - 0.7 * (ad // 2 % 2)))
    log = catalog.select("ad", impressions=1000, click=pl.Series((1000 * rate).round()))
    return bnads.fit(log, catalog)


@pytest.mark.parametrize(
    "said",
    [
        OWN,
        {"annual_fee": 0, "network": "visa ", "metal": True},
        {"Annual Fee": "0.00", "Network": "VISA", "METAL": "Y"},
    ],
)
def test_a_new_ad_keeps_its_attributes_alone_and_in_any_spelling(model, catalog, said):
    among_all = model.with_ads(pl.concat([catalog, pl.DataFrame([NEW | OWN]).cast(catalog.schema)]))
    total = model.with_ads(pl.DataFrame([NEW | said])).revenue(["new"]).total
    assert total == among_all.revenue(["new"]).total == approx(1 / (1 + np.exp(0.6)), rel=0.1)


def test_the_fitted_catalog_read_again_changes_nothing(model, catalog):
    assert model.with_ads(catalog).version == model.version
