"""Signals, attributes and pages: what is learned of them, against the rates that made the log."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination

import bnads


def slates(rng, requests, size, ads):
    """Random slates, a row an impression."""
    request = np.arange(requests).repeat(size)
    ad = rng.random((requests, ads)).argsort(axis=1)[:, :size].ravel()
    return pd.DataFrame(
        {"request": request, "ad": ad, "position": np.tile(np.arange(size) + 1, requests)}
    )


def click(model, ads, given=None, signals=None):
    return model.revenue(ads, given, signals=signals).table["click"].tolist()


@pytest.fixture(scope="module")
def offers():
    """Pre-approval follows credit, and doubles clicks on all ads but one. Cheaper offers draw."""
    rng = np.random.default_rng(0)
    log = slates(rng, 40_000, 2, 4)
    log["credit"] = rng.choice(["good", "poor"], 40_000)[log["request"]]
    log["preapproved"] = 1 * (rng.random(len(log)) < np.where(log["credit"] == "good", 0.6, 0.1))
    log["apr"] = rng.uniform(10, 30, len(log)).round(1)
    dearer = log["apr"] - log.groupby("request")["apr"].transform("mean")
    drawn = np.where(log["ad"] == 3, 1, 1 + log["preapproved"]) * np.exp(-0.06 * dearer)
    log["click"] = rng.random(len(log)) < 0.1 * drawn / log["position"]
    log["approve"] = log["click"] & (rng.random(len(log)) < 0.2 + 0.7 * log["preapproved"])
    return bnads.fit(log)


def test_a_flag_is_shared_by_the_ads_and_one_may_depart_from_it(offers):
    def gain(ad):
        plain, flagged = (
            click(offers, [ad, "0"], signals={ad: {"preapproved": flag}})[0] for flag in (0, 1)
        )
        return flagged / plain

    assert [gain(ad) for ad in "123"] == pytest.approx([2, 2, 1], rel=0.12)


def test_a_number_counts_by_its_standing_among_the_offers_shown(offers):
    def first(own, other):
        return click(offers, ["0", "1"], signals={"0": {"apr": own}, "1": {"apr": other}})[0]

    assert first(15, 25) / first(25, 15) == pytest.approx(np.exp(0.6), rel=0.1)
    assert first(15, 15) / first(25, 25) == pytest.approx(1, abs=0.1)


def test_a_signal_that_is_not_given_is_summed_over_as_the_visitor_makes_likely(offers):
    for credit, share in (("good", 0.6), ("poor", 0.1)):
        slate = offers.revenue(["0", "1"], {"credit": credit})
        truth = 0.1 * (share * 2 * 0.9 + (1 - share) * 0.2)
        assert slate.table["approve"][0] == pytest.approx(truth, rel=0.12)
        assert "preapproved" in " ".join(slate.notices)


@pytest.mark.parametrize("given", [{}, {"credit": "poor"}])
@pytest.mark.parametrize(
    "own", [{}, {"preapproved": 1}, {"apr": 17.3}, {"preapproved": 0, "apr": 9}]
)
def test_revenue_with_signals_equals_variable_elimination(offers, given, own):
    ads, signals = ["2", "3"], {"2": own, "3": {"apr": 22.5}}
    network = offers.network("2", signals=signals, slate=ads)
    engine = VariableElimination(network.do(["placement"]))
    found = engine.query(["approve"], given | {"placement": "2P1"}, show_progress=False)
    expected = offers.revenue(ads, given, signals=signals).table["approve"][0]
    assert found.get_value(approve="yes") == pytest.approx(expected, abs=1e-9)


def test_with_ads_seen_once_signals_carry_the_model_and_position_is_still_learned():
    rng = np.random.default_rng(0)
    log = slates(rng, 4000, 3, 3).assign(ad=rng.integers(40_000, size=12_000))
    log = log.assign(stars=rng.choice([2, 5], len(log))).drop_duplicates(["request", "ad"])
    truth = np.array([0.3, 0.1, 0.04])[log["position"] - 1] * np.where(log["stars"] == 5, 1, 0.5)
    model = bnads.fit(log.assign(click=rng.random(len(log)) < truth))
    ads = list(model.catalog.names[:3])
    for stars, share in ((5, 1), (2, 0.5)):
        found = click(model, ads, signals={ad: {"stars": stars} for ad in ads})
        assert found == pytest.approx([0.3 * share, 0.1 * share, 0.04 * share], rel=0.2)
    assert "measured across ads" in str(model)
    assert "fixed order" not in str(model)


def test_a_new_ad_starts_from_its_attributes():
    fees = np.arange(0, 400, 20)
    rates = 0.2 * np.exp(-fees / 200)
    log = pd.DataFrame({"ad": fees, "impressions": 20_000, "click": (20_000 * rates).round()})
    ads = pd.DataFrame({"ad": [*fees, "new"], "annual_fee": [*fees, 310]})
    slate = bnads.fit(log, ads=ads.assign(bid=1, pays_on="click")).revenue(["new"])
    assert slate.total == pytest.approx(0.2 * np.exp(-310 / 200), rel=0.1)


@pytest.mark.parametrize("column", ["page", "device"])
def test_the_position_curve_may_differ_by_page_and_by_any_feature(column):
    rng = np.random.default_rng(0)
    log = slates(rng, 20_000, 3, 5)
    log[column] = rng.choice(["steep", "flat"], 20_000)[log["request"]]
    truth = 0.2 / log["position"] ** np.where(log[column] == "steep", 1.2, 0.1)
    model = bnads.fit(log.assign(click=rng.random(len(log)) < truth))
    for label, power in (("steep", 1.2), ("flat", 0.1)):
        found = click(model, ["0", "1", "2"], {column: label})
        assert found == pytest.approx([0.2 / k**power for k in (1, 2, 3)], rel=0.1)
