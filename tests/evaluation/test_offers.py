"""`evaluate` with signals, against a forecaster that is the truth and can be worked by hand."""

from itertools import permutations
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import log_loss

import bnads
from bnads.core.catalog import Ad, Catalog
from bnads.slates import Planner
from bnads.slates.valuation import placed_chances
from tests.slates.markets import TIERS, Signalled

NAMES, SIZE, REQUESTS = np.array(["a", "b", "c", "d"]), 3, 12_000
CATALOG = Catalog(Ad(name, bid, "click") for bid, name in enumerate(NAMES.tolist(), 2))
FORECASTER = Signalled(CATALOG.names, 1)
SIGNALS = FORECASTER.signals.names
TRUTH = SimpleNamespace(
    forecaster=FORECASTER,
    catalog=CATALOG,
    planner=lambda policy: Planner(FORECASTER, CATALOG, policy, [SIZE]),
)


class World:
    """Every request offers every ad. The old ranker likes flags and low fees, and is noisy."""

    def __init__(self, count=REQUESTS):
        rng, shape = np.random.default_rng(0), (count, len(NAMES))
        self.visitors = pl.DataFrame({"request": range(count), "tier": rng.choice(TIERS, count)})
        flag, apr, fee = rng.integers(2, size=shape), *rng.uniform(10, 30, (2, *shape)).round(1)
        self.offers = pl.DataFrame(
            {"request": np.arange(count).repeat(len(NAMES)), "ad": np.tile(NAMES, count)}
        ).with_columns(flag=flag.ravel(), apr=apr.ravel(), fee=fee.ravel())
        self._codes = FORECASTER.signals.encode_table(self.offers)[0].reshape(*shape, -1)
        arms, rows = np.array([*permutations(range(len(NAMES)), SIZE)]), np.arange(count)[:, None]
        odds = np.exp((2 * flag - fee / 20)[:, arms] @ [1, 0.5, 0.2])
        shares = odds / odds.sum(axis=1, keepdims=True)
        self.slates = arms[(shares.cumsum(axis=1) < rng.random((count, 1))).sum(axis=1)]
        self.propensities = np.einsum("ra,rap->rp", shares, arms == self.slates[:, None])
        clicks = rng.random(self.slates.shape) < self.chances(self.slates)
        shown = self.offers[(rows * len(NAMES) + self.slates).ravel()]
        self.log = shown.join(self.visitors, "request", maintain_order="left").with_columns(
            position=np.tile(np.arange(1, SIZE + 1), count),
            propensity=self.propensities.ravel(),
            click=clicks.ravel().astype(int),
        )
        self.earned = clicks * CATALOG.bids[self.slates]

    def chances(self, slates):
        visitors = FORECASTER.vocabulary.encode_table(self.visitors)[0]
        codes = self._codes[np.arange(len(slates))[:, None], slates]
        return placed_chances(FORECASTER, CATALOG, visitors, slates, codes)

    def value(self, slates):
        return (self.chances(slates) * CATALOG.bids[slates]).sum(axis=1).mean()

    def chosen(self, offers, policy=None):
        return TRUTH.planner(policy).slates(self.visitors, candidates=offers, seed=1)


@pytest.fixture(scope="module")
def world():
    return World()


@pytest.fixture(scope="module")
def short(world):
    return world.log.filter(pl.col("request") < 600)


def values(result):
    return {row.estimator: row.value for row in result.estimates}


def test_accuracy_uses_the_logged_signals_and_their_standing(world, short):
    chances = [
        worth / CATALOG[ad].bid
        for rows in short.partition_by("request")
        for signals in [dict(zip(rows["ad"], rows.select(SIGNALS).to_dicts(), strict=True))]
        for ad, worth in zip(
            signals, FORECASTER.worth(CATALOG, rows["tier"][0], list(signals), signals), strict=True
        )
    ]
    for offers in (None, world.offers):
        (fit,) = bnads.evaluate(TRUTH, short, candidates=offers).stages
        assert fit.log_loss == approx(log_loss(short["click"], chances))


def test_with_offers_it_values_the_policys_own_slates(world):
    result = bnads.evaluate(TRUTH, world.log, candidates=world.offers)
    slates = world.chosen(world.offers).ads
    truth = world.value(slates)
    matched = world.earned / world.propensities * (slates == world.slates)
    assert values(result)["ips"] == approx(matched.sum() / REQUESTS)
    assert values(result)["direct"] == approx(truth)
    assert result.interval[0] < truth < result.interval[1] and result.lift_interval[0] > 0
    assert (result.reordering, result.refusal, result.notices) == (False, None, ())


def test_propensities_are_estimated_from_the_offers_signals(world):
    result = bnads.evaluate(TRUTH, world.log.drop("propensity"), candidates=world.offers)
    assert result.propensities == "estimated"
    assert values(result)["ips"] == approx(world.value(world.chosen(world.offers).ads), rel=0.05)


@pytest.mark.parametrize("dropped", [[], ["propensity"]])
def test_without_offers_it_values_reordering_and_says_so(world, dropped):
    result = bnads.evaluate(TRUTH, world.log.drop(dropped))
    truth = world.value(world.chosen(world.log.select(world.offers.columns)).ads)
    assert 1.1 * world.value(world.slates) < truth < 0.9 * world.chosen(world.offers).totals.mean()
    assert values(result)["direct"] == approx(truth)
    assert values(result)["ips"] == approx(truth, rel=0.05)
    assert result.interval[0] < truth < result.interval[1]
    assert result.reordering and "order of the logged ads" in result.headline
    assert "--offers" in result.headline


def test_a_slate_that_the_rules_forbid_keeps_its_order(world, short):
    result = bnads.evaluate(TRUTH, short, policy=bnads.Policy(exclude=["a"]))
    assert "cannot be reordered" in result.refusal and result.lift is None
    rule = bnads.Policy(eligible={"a": {"APR": {"max": 25}}})
    (notice,) = (n for n in bnads.evaluate(TRUTH, short, policy=rule).notices if "keep their" in n)
    share = short.filter(pl.col("apr") > 25, ad="a").height / 600
    assert float(notice.partition("%")[0]) == approx(100 * share, abs=0.1)


def test_rules_read_the_offers_signals_and_an_offers_bid_replaces_the_catalogs(world):
    policy = bnads.Policy(eligible={"*": {"flag": 1}})
    offers = world.offers.with_columns(bid=pl.when(ad="a").then(20.0))
    result = bnads.evaluate(TRUTH, world.log, candidates=offers, policy=policy)
    assert values(result)["direct"] == approx(world.chosen(offers, policy).totals.mean())
    earned = world.earned * np.where(world.slates == 0, 10, 1)
    assert result.logged == approx(earned.sum() / REQUESTS)


def test_exploring_uniform_and_fixed_policies_choose_among_the_offers(world):
    exploring = bnads.Policy(random_share=0.5)
    fixed = np.tile([2, 0, 1], (REQUESTS, 1))
    anyhow = np.random.default_rng(2).random((REQUESTS, len(NAMES))).argsort()[:, :SIZE]
    for asked, slates in [
        ({"policy": exploring}, world.chosen(world.offers, exploring).ads),
        ({"policy": "uniform"}, anyhow),
        ({"slate": ["c", "a", "b"]}, fixed),
    ]:
        for offers in (world.offers, None)[: 1 if exploring in asked.values() else 2]:
            result = bnads.evaluate(TRUTH, world.log, candidates=offers, **asked)
            assert values(result)["ips"] == approx(world.value(slates), rel=0.05)
            assert result.value == approx(world.value(slates), rel=0.05)


def test_a_ranker_that_went_by_signals_is_not_mistaken_for_a_random_one(world):
    result = bnads.evaluate(TRUTH, world.log.drop("propensity"), policy="uniform")
    assert "went by signals" in result.refusal


def test_neither_the_order_of_the_offers_nor_those_of_other_requests_matter(world, short):
    own = world.offers.filter(pl.col("request") < 600)
    shuffled = world.offers.sample(fraction=1, shuffle=True, seed=0)
    results = (bnads.evaluate(TRUTH, short, candidates=offers) for offers in (own, shuffled))
    assert values(next(results)) == approx(values(next(results)))


def test_offers_that_do_not_fit_the_log_are_named(world, short):
    def evaluate(offers, log=short):
        return bnads.evaluate(TRUTH, log, candidates=offers)

    with pytest.raises(bnads.InputError, match=r"1 of the log's 600 requests have no offers.*7"):
        evaluate(world.offers.filter(pl.col("request") != 7))
    with pytest.raises(bnads.InputError, match="--column request=NAME"):
        evaluate(world.offers, short.drop("request").with_columns(ad_count=SIZE))
    with pytest.raises(bnads.InputError, match="one table or file of offers"):
        evaluate(["a", "b"])
    renamed = world.offers.with_columns(pl.col("ad").replace("d", "stranger")).drop("fee")
    notices = " ".join(evaluate(renamed).notices)
    assert "left out: stranger" in notices and "no column for fee" in notices
    assert "not among their request's offers" in notices
