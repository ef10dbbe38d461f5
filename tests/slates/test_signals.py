"""Signals on offers, and the standing that makes a slate more than the sum of its ads."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from bnads import Policy, QueryError
from bnads.slates import OPTIMIZERS, Planner, exact_standing, matrix
from bnads.slates.tables import chunks
from tests.slates.markets import (
    TIERS,
    Signalled,
    legal_slates,
    planner_of,
    planners,
    some_signals,
)

every_optimizer = pytest.mark.parametrize("optimizer", OPTIMIZERS)
tiers = st.sampled_from([*TIERS, None])
SUMMED = "Signals not given for a shown ad are summed over"


@st.composite
def signalled(draw):
    """A market with signals under any rules but the floors, and signals for some of its ads."""
    plain, standing = draw(planners()), draw(st.sampled_from([True, True, False]))
    names, seed = plain.catalog.names, plain.forecaster.seed
    policy = plain.policy.replace(min_revenue=0, min_approval=0)
    planner = Planner(Signalled(names, seed, standing=standing), plain.catalog, policy, plain.sizes)
    return planner, some_signals(names, seed, draw(st.sampled_from([1, 0.7])))


def earned(planner, tier, ads, signals):
    return sum(planner.forecaster.worth(planner.catalog, tier, ads, signals))


def offers_of(requests):
    """A table of offers from each request's signals by ad."""
    rows = [
        {"request": request, "ad": ad, **values}
        for request, signals in enumerate(requests)
        for ad, values in signals.items()
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


@every_optimizer
@settings(max_examples=60)
@given(signalled(), tiers)
def test_the_slate_is_legal_and_every_route_gives_its_total(optimizer, market, tier):
    (planner, signals), visitor = market, {"tier": tier}
    slate = planner.slate(visitor, optimizer=optimizer, signals=signals)
    assert slate.ads in legal_slates(planner, tier)
    assert slate.total == approx(earned(planner, tier, slate.ads, signals))
    assert sum(row["revenue"] for row in slate.rows) == approx(slate.total)
    assert slate.interval == approx((0.55 * slate.total, 1.45 * slate.total))
    assert planner.revenue(slate.ads, visitor, signals=signals).total == approx(slate.total)
    explanation = planner.explain(visitor, optimizer=optimizer, signals=signals)
    assert explanation.slate == slate
    if slate.ads:
        assert explanation.decisions[-1].after.revenue == approx(slate.total)


@settings(max_examples=60)
@given(signalled(), tiers)
def test_exact_equals_brute_force(market, tier):
    planner, signals = market
    best = max(earned(planner, tier, ads, signals) for ads in legal_slates(planner, tier))
    assert planner.slate({"tier": tier}, optimizer="exact", signals=signals).total == approx(best)


def test_exchanges_recover_nearly_all_that_the_additive_slate_misses():
    totals = []
    for seed in range(40):
        planner = planner_of(ads=12, seed=seed, sizes=(3, 4), kind=Signalled)
        additive = planner_of(ads=12, seed=seed, sizes=(3, 4), kind=Signalled, standing=False)
        asked = {"given": {"tier": "mid"}, "signals": some_signals(planner.catalog.names, seed, 1)}
        start = planner.revenue(additive.slate(**asked).ads, **asked)
        entropic, exact = (planner.slate(**asked, optimizer=o) for o in ("entropic", "exact"))
        assert start.total <= entropic.total + 1e-9 <= exact.total + 2e-9
        totals.append([start.total, entropic.total, exact.total])
    start, entropic, exact = np.mean(totals, axis=0)
    assert start < 0.95 * exact < 0.99 * exact < entropic


def test_a_search_that_is_cut_short_says_so_with_a_true_bound(monkeypatch):
    monkeypatch.setattr(exact_standing, "_SEARCH_CELLS", 0)
    planner = planner_of(ads=7, sizes=[3], kind=Signalled)
    signals = some_signals(planner.catalog.names, 0, 1)
    asked = {"given": {"tier": "low"}, "optimizer": "exact", "signals": signals}
    (notice,) = planner.slate(**asked).notices
    best = max(earned(planner, "low", ads, signals) for ads in permutations(signals, 3))
    assert "not proven best" in notice
    assert float(notice.rpartition("$")[2].rstrip(".")) >= best - 0.005
    assert not planner.explain(**asked).proven
    visitors = pl.DataFrame({"request": [0], "tier": ["low"]})
    slates = planner.slates(visitors, optimizer="exact", candidates=offers_of([signals]))
    assert "not proven best" in slates.notices[0]


@every_optimizer
@pytest.mark.parametrize("ads", [8, 300])
@pytest.mark.parametrize("cells", [1, chunks.CHUNK_CELLS])
def test_a_table_of_offers_gets_the_slates_that_its_requests_get_alone(
    optimizer, ads, cells, monkeypatch
):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", cells)
    policy = Policy(max_per_advertiser=2, eligible={"*": {"fee": {"max": 80}}})
    planner, rng = planner_of(policy, ads=ads, kind=Signalled), np.random.default_rng(0)
    column = [*TIERS, None] * 2
    requests = [
        some_signals(rng.choice(planner.catalog.names, count, replace=False).tolist(), count)
        for count in range(len(column))
    ]
    offers = offers_of(requests).with_columns(bid=pl.when(pl.col("flag") == 1).then(7.5))
    visitors = pl.DataFrame({"request": range(len(column)), "tier": column})
    shuffled = offers.sample(fraction=1, shuffle=True, seed=0)
    slates = planner.slates(visitors, optimizer=optimizer, candidates=shuffled)
    for tier, signals, (*shown, total) in zip(
        column, requests, slates.to_frame().iter_rows(), strict=True
    ):
        bids = {ad: 7.5 for ad, values in signals.items() if values.get("flag")}
        alone = planner.slate(
            {"tier": tier}, optimizer=optimizer, candidates=signals, bids=bids, signals=signals
        )
        assert (tuple(filter(None, shown)), total) == (alone.ads, approx(alone.total))
    assert "1 of 8 visitors have no offers, so their slates are empty." in slates.notices


def test_the_work_follows_the_candidates_and_not_the_catalog():
    planner = planner_of(ads=3000, kind=Signalled)
    signals = some_signals(planner.catalog.names[::300], 0)
    asked = {"candidates": signals, "signals": signals}
    slate = planner.slate(**asked)
    assert planner.explain(**asked).to_dict()["table"] == slate.to_dict()["table"]
    assert planner.revenue(slate.ads, signals=signals).total == approx(slate.total)
    table = planner.slates(pl.DataFrame({"request": [0]}), candidates=offers_of([signals]))
    assert table.totals == approx([slate.total])
    assert max(planner.forecaster.widths) == 10
    assert {out.ad for out in planner.explain(**asked).left_out} == signals.keys() - set(slate.ads)


def test_a_page_of_many_sizes_values_its_slate_in_that_size_alone(monkeypatch):
    def answer():
        planner = planner_of(ads=300, sizes=range(1, 13), kind=Signalled)
        signals = some_signals(planner.catalog.names[:7], 0)
        return planner.slate(candidates=signals, signals=signals).to_dict()

    whole = answer()
    monkeypatch.setattr(matrix, "_FEW_PLACEMENTS", 0)
    assert answer() == whole


def test_an_explored_slate_is_valued_among_its_own_neighbours():
    planner = planner_of(Policy(random_share=0.5, thompson_share=0.4), kind=Signalled)
    signals = some_signals(planner.catalog.names, 0)
    slates = [planner.slate({"tier": "low"}, signals=signals, seed=seed) for seed in range(12)]
    assert len(set(slates)) > 5
    for slate in slates:
        assert slate.total == approx(earned(planner, "low", slate.ads, signals))


def test_the_answer_names_the_signals_that_were_summed_over():
    planner, whole = planner_of(kind=Signalled), {"flag": 1, "apr": 12, "fee": 0}

    def notices(**signals):
        return planner.revenue(["ad0", "ad1"], signals=signals).notices

    assert planner.slate().notices == (f"{SUMMED}: flag, apr, fee.",)
    assert notices(ad0=whole, ad1=whole) == ()
    assert notices(ad0=whole, ad1=whole | {"apr": None}) == (f"{SUMMED}: apr.",)
    assert "is not a number" in notices(ad0=whole, ad1=whole | {"apr": "low"})[0]
    assert notices(ad0=whole, ad1=whole | {"note": "x"}) == (
        "note is not a signal of this model and has no effect.",
    )
    assert f"{SUMMED}: flag, apr, fee." in planner.slates(pl.DataFrame({"tier": TIERS})).notices


def test_a_signal_means_the_same_however_it_is_spelt():
    planner = planner_of(kind=Signalled)
    plain = planner.revenue(["ad1"], signals={"ad1": {"flag": 1, "fee": 25}})
    assert plain == planner.revenue(["ad1"], signals={" AD1": {"Flag": True, "FEE": "$25.00"}})
    assert plain != planner.revenue(["ad1"])


def test_rules_read_each_offers_own_signals():
    rules = {"*": {"apr": {"max": 20}}, "ad0": {"stock": {"min": 1}}}
    planner = planner_of(Policy(eligible=rules), ads=4, sizes=[4], kind=Signalled)
    signals = {"ad0": {"apr": 11, "stock": 0}, "ad1": {"apr": 20}, "ad2": {"apr": 20.01}}
    explanation = planner.explain({"stock": 5}, signals=signals)
    assert explanation.slate.ads == ("ad1",)
    assert {out.ad: out.reason for out in explanation.left_out} == {
        "ad0": "needs stock at least 1",
        "ad2": "needs apr at most 20",
        "ad3": "needs apr at most 20, which is not known",
    }
    assert planner.slate({"stock": 5}, signals={"ad0": {"apr": 11}}).ads == ("ad0",)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"signals": {"ad0": {"aprr": 1}}}, "Did you mean 'apr'"),
        ({"signals": {"add0": {"apr": 1}}}, "Did you mean 'ad0'"),
        ({"signals": {"apr": 1}}, "must map ads to their signals"),
        ({"signals": {"ad0": {"tier": "low"}}}, "Put it in `given`"),
        ({"signals": {"ad0": {"apr": [1, 2]}}}, "must be one value"),
        ({"signals": {"ad0": {"apr": 1, "APR": 2}}}, "given twice"),
        ({"signals": {"ad0": {}, "AD0": {}}}, "the ad 'ad0' twice"),
        ({"given": {"apr": 12}}, "--signal AD:apr=VALUE"),
    ],
)
def test_bad_signals_are_refused_with_the_cause(asked, cause):
    with pytest.raises(QueryError, match=cause):
        planner_of(kind=Signalled).slate(**asked)


@pytest.mark.parametrize(
    ("visitors", "offers", "cause"),
    [
        ({"tier": ["low"]}, {}, "visitors have no column 'request'"),
        ({"request": [1, 1]}, {}, "the request '1' twice"),
        ({"request": [2]}, {}, "requests that the visitors lack: 1"),
        ({"request": [1]}, {"ad": ["ad0", "AD0"]}, "twice for the request"),
        ({"request": [1]}, {"ad": ["ad0", "add1"]}, "Did you mean 'ad1'"),
        ({"request": [1]}, {"bid": [1, -1]}, "bid in row 2"),
        ({"request": [1]}, {"flags": [1, 0]}, "not a signal. Did you mean 'flag'"),
    ],
)
def test_bad_offers_are_refused_with_the_cause(visitors, offers, cause):
    table = pl.DataFrame({"request": [1, 1], "ad": ["ad0", "ad1"]} | offers)
    with pytest.raises(QueryError, match=cause):
        planner_of(kind=Signalled).slates(pl.DataFrame(visitors), candidates=table)
