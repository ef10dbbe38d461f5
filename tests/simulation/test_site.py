"""The site's stated truth against what its visitors do, and its oracle against brute force."""

from datetime import date
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from bnads.core.errors import InputError
from bnads.simulation import site
from bnads.simulation.sites.lenders import Lenders
from bnads.simulation.sites.people import People
from bnads.simulation.sites.products import Products
from bnads.simulation.sites.requests import Requests
from bnads.simulation.sites.world import Traits

ALL = dict.fromkeys(("signals", "pages", "reading_down", "payouts", "drift"), True)
SITES = {"plain": {}, **{name: {name: True} for name in Traits._fields}, "all": ALL}


def repeated(requests, times):
    """Each request, so many times over, under new ids."""
    copies = pl.DataFrame({"copy": range(times)})
    renamed = pl.col("request") * times + pl.col("copy")
    tables = (table.join(copies, how="cross", maintain_order="left_right") for table in requests)
    return Requests(*(table.with_columns(renamed).drop("copy") for table in tables))


@pytest.mark.parametrize("traits", SITES.values(), ids=SITES)
def test_value_is_the_mean_of_what_visitors_pay(traits):
    made = site(1, ads=10, **traits)
    few, times = made.requests(4), 30_000
    slates = made.best(few)
    shown = made.show(repeated(few, times), slates.repeat(times, axis=0))
    paid = shown.group_by("request", maintain_order=True).agg(pl.sum("revenue"))["revenue"]
    paid = paid.to_numpy().reshape(4, times)
    errors = (paid.mean(1) - made.value(few, slates)) / (paid.std(1) / np.sqrt(times))
    assert np.abs(errors).max() < 3.5
    assert abs(errors.mean()) < 1.6


def test_approval_chances_match_the_lenders_decisions():
    rng = np.random.default_rng(0)
    lenders, people = Lenders(Products(15, rng), rng), People.sample(20_000, rng)
    headroom = lenders.headroom(people)
    flags, approved = lenders.decide(people, headroom, rng)
    alone = lenders.approval(people, headroom, flags.astype(float))
    together = lenders.approval_given_all(people, headroom, flags.astype(float))
    unflagged = lenders.approval(people, headroom, np.full(flags.shape, np.nan))
    for chances in (alone, together, unflagged):
        for group in (chances < 0.2, (chances >= 0.2) & (chances < 0.6), chances >= 0.6):
            assert approved[group].mean() == pytest.approx(chances[group].mean(), abs=0.01)
    hinted = together > alone + 0.03
    assert approved[hinted].mean() == pytest.approx(together[hinted].mean(), abs=0.01)


@pytest.mark.parametrize("traits", SITES.values(), ids=SITES)
def test_best_is_all_but_brute_force(traits):
    made = site(2, ads=6, **traits)
    visitors, offers = made.requests(12)
    found, most = made.value((visitors, offers), made.best((visitors, offers))), []
    for visitor in visitors.iter_slices(1):
        own = offers.filter(pl.col("request") == visitor["request"][0])
        ads = [made.catalog.index(name) for name in own["ad"]]
        sizes = made.sizes[visitor["page"][0] if "page" in visitor else "home"]
        every = [[*s, *[-1] * (6 - size)] for size in sizes for s in permutations(ads, size)]
        most.append(made.value(repeated((visitor, own), len(every)), np.array(every)).max())
    assert (found <= np.array(most) * (1 + 1e-9)).all()
    assert found.sum() > 0.999 * sum(most)


def test_rates_are_those_of_a_comparison_site():
    clicks, applications, approvals = site().log(20_000)["click", "apply", "approve"].sum().row(0)
    assert 0.2 < clicks / 20_000 < 0.3
    assert 0.2 < applications / clicks < 0.3
    assert 0.33 < approvals / applications < 0.5


def test_a_seed_repeats_and_another_differs():
    assert_frame_equal(site(3, **ALL).log(200), site(3, **ALL).log(200))
    assert not site(3).log(200).drop("request").equals(site(3).log(200, seed=1).drop("request"))
    assert not site(3).ads.equals(site(4).ads)


def test_inverse_propensities_count_each_choice_once_a_request():
    log = site(ads=5, signals=True).log(30_000, explore=0.3)
    counts = log.group_by("ad", "ad_count", "position").agg(n=(1 / pl.col("propensity")).sum())
    assert counts.height == 5 * (3 + 4 + 5)
    assert counts["n"].to_numpy() == pytest.approx(30_000, rel=0.15)


def test_a_ranker_that_knows_more_earns_more():
    earned = [site(knowledge=k).log(10_000)["revenue"].sum() for k in (0, 1)]
    assert earned[1] > 1.3 * earned[0]


def test_a_preapproval_draws_clicks_and_foretells_approval():
    log = site(signals=True, knowledge=0).log(30_000)
    without, flagged = (log.filter(preapproved=flag) for flag in (0, 1))
    assert flagged["click"].mean() > 1.3 * without["click"].mean()
    approved = [rows.filter(apply=1)["approve"].mean() for rows in (without, flagged)]
    assert approved[0] < 0.35 < 0.75 < approved[1]


def test_a_dearer_neighbour_helps_an_offer():
    made = site(signals=True)
    visitors, offers = made.requests(1)
    offers = offers.with_columns(apr=20.0)
    first, second = offers["ad"][:2]

    def earned(rates):
        priced = offers.with_columns(apr=pl.col("ad").replace_strict(rates, default=20.0))
        return made.value((visitors, priced), np.array([[0, 1]]))[0]

    # With a rate so high that nobody takes it, a neighbour earns nothing itself.
    assert earned({second: 150.0}) > earned({second: 100.0}) > 0
    assert earned({first: 30.0, second: 30.0}) < earned({})


def test_each_page_keeps_to_its_ads_and_sizes():
    made = site(pages=True)
    log = made.log(4000).join(made.ads, on="ad")
    for (page,), rows in log.group_by("page"):
        assert tuple(rows["ad_count"].unique().sort()) == made.sizes[page]
    assert set(log.filter(page="balance-transfer")["category"]) == {"low rate", "cash back"}


def test_competition_cuts_second_clicks():
    def twice(**traits):
        clicks = site(**traits).log(10_000).group_by("request").agg(pl.sum("click"))["click"]
        return (clicks > 1).sum()

    assert twice(one_pick=True) == 0 < twice(reading_down=True) < twice() / 2


def test_payouts_vary_only_when_asked():
    def amounts(made):
        paid = made.log(10_000).filter(pl.col("revenue") > 0).join(made.ads, on="ad")
        return (paid["revenue"] / paid["bid"]).to_numpy()

    assert amounts(site()) == pytest.approx(1)
    varying = amounts(site(payouts=True))
    assert varying.std() > 0.3
    assert varying.mean() == pytest.approx(1, abs=0.15)


def test_only_drift_makes_the_day_matter():
    for drift in (False, True):
        made = site(drift=drift)
        requests = made.requests(50)
        assert (made.regret(requests, made.best(requests, day=0)) > 0.02) == drift


def test_slates_may_be_a_table_of_names():
    made = site()
    requests = made.requests(2)
    names = pl.DataFrame({"ad_1": ["gold", "hotel"], "ad_2": ["student", None]})
    index = made.catalog.index
    indexes = np.array([[index("gold"), index("student")], [index("hotel"), -1]])
    assert made.value(requests, names) == pytest.approx(made.value(requests, indexes))


def test_bad_input_is_explained():
    made = site(pages=True, signals=True)
    visitors, offers = made.requests(1)
    slate = made.best((visitors, offers))
    elsewhere = visitors.with_columns(page=pl.lit("balance-transfer"))
    with pytest.raises(InputError, match="holds gold, which its request does not offer"):
        made.value((elsewhere, offers), pl.DataFrame({"ad_1": ["gold"]}))
    with pytest.raises(InputError, match="too long"):
        made.value((visitors, offers), np.array([[*map(made.catalog.index, offers["ad"][:7])]]))
    with pytest.raises(InputError, match="needs the column apr"):
        made.value((visitors, offers.drop("apr")), slate)
    with pytest.raises(InputError, match="no credit 'superb'"):
        made.value((visitors.with_columns(credit=pl.lit("superb")), offers), slate)
    with pytest.raises(InputError, match="pair of visitors and offers"):
        made.best(visitors)
    with pytest.raises(InputError, match="to start must be from 0"):
        made.log(10, start=date(2020, 1, 1))
    with pytest.raises(InputError, match="ads must be from 5"):
        site(ads=2)
