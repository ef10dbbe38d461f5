"""The Slate object, revenue of a slate of one's own, and bad requests."""

import json
import pickle

import polars as pl
import pytest
from pytest import approx

from bnads import LimitError, Policy, PolicyError, QueryError
from bnads.core.catalog import Ad
from bnads.slates.tables import chunks
from tests.slates.markets import STAGES, TIERS, Tables, planner_of, worth


@pytest.mark.parametrize("ads", [6, 150])
def test_the_table_holds_each_stage_and_the_revenue_whatever_the_policys_sizes(ads):
    planner, names = planner_of(ads=ads), ["ad4", "ad0", "ad5", "ad2", "ad1"]
    slate = planner.revenue([name.upper() for name in names], {"tier": "mid"}, bids={"ad0": 0})
    table, revenues = slate.table, worth(planner, "mid", names)
    revenues[1] = 0
    assert list(table.columns) == ["ad", "placement", *STAGES, "revenue"]
    assert table["ad"].tolist() == names
    assert table["placement"].tolist() == ["5P1", "5P2", "5P3", "5P4", "5P5"]
    assert table["revenue"].tolist() == approx(revenues)
    assert slate.total == approx(sum(revenues))
    for stage in STAGES:
        chance = planner.forecaster.chance("mid", planner.catalog["ad5"], 5, 3, stage)
        assert table[stage][2] == chance


def test_the_interval_is_the_middle_90_percent_of_the_draws():
    slate = planner_of().slate({"tier": "low"}, bids={"ad3": 100})
    assert slate.interval == approx((0.55 * slate.total, 1.45 * slate.total))
    assert planner_of(kind=Tables).slate().interval is None


def test_a_sampled_answer_says_so_with_its_error():
    planner = planner_of()
    planner.forecaster.error = 0.01
    slate = planner.slate()
    assert slate.sampling_error == approx(slate.total / 100)
    assert "sampled, with a standard error of $0.0" in slate.notices[0]
    assert "sampled" in planner.slates(pl.DataFrame({"tier": [None]})).notices[0]
    assert planner_of().slate().sampling_error is None


def test_an_unseen_label_is_unknown_with_a_notice():
    planner = planner_of()
    assert planner.slate({"tier": "tv"}) == planner.slate({"tier": None}) == planner.slate()
    assert "tier=tv was never seen" in planner.slate({"tier": "tv"}).notices[0]


def test_a_slate_is_frozen_and_keeps_what_it_was_given():
    given = {"tier": "low"}
    slate = planner_of().slate(given)
    given["tier"] = "high"
    assert str(slate).endswith("given tier=low")
    with pytest.raises(AttributeError):
        slate.total = 0


def test_a_slate_can_be_sent_to_another_process():
    slate = planner_of(Policy(exclude=["ad1"], eligible={"ad0": {"tier": "low"}})).slate()
    assert pickle.loads(pickle.dumps(slate)).to_dict() == slate.to_dict()


def test_names_stay_text_in_every_form():
    slate = planner_of(ads=[Ad("<script>", 1, "click"), Ad("東京", 2, "click")]).slate()
    assert "<script>" not in slate._repr_html_()
    assert set(json.loads(json.dumps(slate.to_dict()))["ads"]) == {"<script>", "東京"}


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"given": {"teir": "low"}}, "Did you mean 'tier'"),
        ({"given": {"tier": ["low"]}}, "one value"),
        ({"given": ["low"]}, "must map features"),
        ({"optimizer": "exactt"}, "Did you mean 'exact'"),
        ({"optimizer": ["exact"]}, "Unknown optimizer"),
        ({"candidates": ["ad11"]}, "Did you mean 'ad1'"),
        ({"candidates": "ad1"}, "must be a list"),
        ({"candidates": ["ad1", "AD1"]}, "'ad1' twice"),
        ({"bids": {"gold": 1}}, "Unknown ad 'gold'"),
        ({"bids": {"ad1": -1}}, "from 0 up"),
        ({"bids": {"ad1": float("nan")}}, "from 0 up"),
        ({"bids": [1, 2]}, "must map ads"),
    ],
)
def test_a_bad_request_names_its_fault(request_, message):
    with pytest.raises(QueryError, match=message):
        planner_of().slate(**request_)


def test_a_bad_slate_of_ones_own_names_its_fault():
    planner = planner_of()
    with pytest.raises(QueryError, match="'ad1' twice"):
        planner.revenue(["ad1", "ad1"])
    with pytest.raises(LimitError, match="limit of 100"):
        planner.revenue(["ad1"] * 101)
    with pytest.raises(PolicyError, match=r"Policy\.load"):
        planner_of("policy.toml")


def test_a_misspelt_column_is_an_error_and_any_other_is_ignored():
    planner = planner_of()
    with pytest.raises(QueryError, match="Did you mean 'tier'"):
        planner.slates(pl.DataFrame({"tiers": ["low"]}))
    assert len(planner.slates(pl.DataFrame({"tier": ["low"], "tiers": [3], "id": [1]}))) == 1


def test_bids_hold_for_one_request_only():
    planner = planner_of()
    before = planner.slate()
    out = next(name for name in planner.catalog.names if name not in before.ads)
    assert out in planner.slate(bids={out: 1e6}).ads
    assert planner.slate() == before


@pytest.mark.parametrize("policy", [Policy(), Policy(random_share=0.5, exclude=["ad2"])])
def test_chunks_and_threads_do_not_change_a_table(monkeypatch, policy):
    planner, table = planner_of(policy), pl.DataFrame({"tier": [*TIERS, None] * 5, "id": range(20)})
    whole = planner.slates(table, seed=1).to_frame()
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 1)
    assert planner.slates(table, seed=1).to_frame().equals(whole)
    assert planner.slates(table.clear()).to_frame().schema == whole.schema


def test_a_decision_too_large_to_hold_is_refused_at_once():
    ads = [Ad(f"ad{i}", 1, "click") for i in range(1000)]
    with pytest.raises(LimitError, match="fewer slate sizes"):
        planner_of(Policy(min_ads=1, max_ads=100, random_share=0.1), ads=ads, twins=True)
