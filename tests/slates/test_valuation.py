"""The value of given slates."""

import numpy as np
import pytest
from pytest import approx

from bnads.core.catalog import Catalog
from bnads.slates import valuation
from bnads.slates.valuation import placed_chances, slate_totals
from tests.slates.markets import TIERS, Signalled, some_ads, some_signals


@pytest.mark.parametrize(("ads", "block"), [(6, 2**17), (6, 1), (400, 2**12)])
def test_slates_are_valued_as_by_hand_however_the_work_is_cut(ads, block, monkeypatch):
    monkeypatch.setattr(valuation, "_BLOCK_CELLS", block)
    monkeypatch.setattr(valuation, "_STANDING_CELLS", 500)
    catalog, rng = Catalog(some_ads(ads, 0)), np.random.default_rng(0)
    market = Signalled(catalog.names, 0)
    visitors = rng.integers(-1, 3, (60, 1))
    slates, codes, expected = np.full((60, 5), -1), np.full((60, 5, 3), np.nan), np.zeros((60, 5))
    for request, (state,) in enumerate(visitors):
        n = request % 6
        slates[request, :n] = rng.choice(ads, n, replace=False)
        names = [catalog.names[ad] for ad in slates[request, :n]]
        said = some_signals(names, request)
        for k, name in enumerate(names):
            codes[request, k] = market.signals.encode(said[name])[0]
        expected[request, :n] = market.worth(catalog, [*TIERS, None][state], names, said)
    chances = placed_chances(market, catalog, visitors, slates, codes)
    assert chances * catalog.bids[slates] == approx(expected)
    assert slate_totals(chances, catalog.bids[slates]) == approx(expected.sum(axis=1))
    assert max(market.widths) < 30


def test_a_stage_can_be_read_in_a_slate_that_is_known_in_part():
    catalog = Catalog(some_ads(4, 0))
    market, visitors = Signalled(catalog.names, 0), np.array([[1]])
    whole = placed_chances(market, catalog, visitors, np.array([[0, 2, 1]]), stage="apply")
    part = placed_chances(
        market, catalog, visitors, np.array([[-1, 2]]), None, "apply", ad_counts=[3]
    )
    assert part.tolist() == [[0, whole[0, 1]]]
