"""Revenue against pgmpy's variable elimination, and the sampled route against the exact one."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pgmpy.inference import VariableElimination

import bnads
from bnads.core.placements import placements_of
from bnads.network import inference
from bnads.simulation import KINDS, marketplace


@cache
def fitted(kind):
    market = marketplace(kind, ads=8, features=6, max_ads=3, seed=0)
    return bnads.fit(market.log(30_000, knowledge=0.7), ads=market.ads)


def by_pgmpy(network, stage, evidence):
    engine = VariableElimination(network.do(["placement"]))
    return engine.query([stage], evidence, show_progress=False).get_value(**{stage: "yes"})


@st.composite
def questions(draw):
    model = fitted(draw(st.sampled_from(KINDS)))
    ads = draw(st.lists(st.sampled_from(model.catalog.names), min_size=2, max_size=3, unique=True))
    labels = {feature.name: st.sampled_from(feature.labels) for feature in model.features}
    return model, ads, draw(st.fixed_dictionaries({}, optional=labels))


@settings(max_examples=30)
@given(questions())
def test_revenue_equals_variable_elimination(question):
    model, ads, known = question
    slate, total = model.revenue(ads, known), 0.0
    for row in slate.table.to_dict("records"):
        ad, network = model.catalog[row["ad"]], model.network(row["ad"])
        evidence = known | {"placement": row["placement"]}
        reach = {stage: by_pgmpy(network, stage, evidence) for stage in model.stages}
        assert {stage: row[stage] for stage in model.stages} == pytest.approx(reach, abs=1e-12)
        total += ad.bid * reach.get(ad.pays_on, 1.0)
    assert slate.total == pytest.approx(total, abs=1e-9)


def test_those_models_have_joint_effects_and_a_linked_audience():
    parameters = fitted("cliffs").content.parameters
    assert len(parameters.interactions.table) > 3
    assert max(map(len, parameters.audience.parents)) >= 2


@settings(max_examples=10)
@given(questions())
def test_a_network_with_features_fixed_gives_the_same_answer(question):
    model, ads, known = question
    row = model.revenue(ads, known).table.iloc[0]
    network = model.network(ads[0], given=known)
    assert network.check_model()
    evidence = {"placement": row["placement"]}
    assert by_pgmpy(network, "approve", evidence) == pytest.approx(row["approve"], abs=1e-12)


def test_the_graph_is_the_model_and_the_funnel_keeps_its_zeros():
    model = fitted("sparse")
    for name in model.catalog.names:
        network = model.network(name)
        for stage in model.describe(name).stages:
            drawn = set(network.get_parents(stage.stage)) - {"placement", *model.stages}
            assert drawn == {driver.feature for driver in stage.drivers}
        apply = network.get_cpds("apply").to_factor()
        apply.reduce([("click", "no"), ("apply", "yes")])
        assert not apply.values.any()


def test_a_table_of_partly_known_visitors_equals_asking_one_by_one():
    model, rng = fitted("cliffs"), np.random.default_rng(0)
    visitors = pd.DataFrame({f.name: rng.choice([*f.labels, None], 60) for f in model.features})
    totals = [model.slate(row).total for row in visitors.to_dict("records")]
    assert model.slates(visitors)["total"].tolist() == pytest.approx(totals, abs=1e-12)


def unknown_visitor(model):
    forecast = model.forecaster.forecast(model.catalog.ads, placements_of([3]))
    visitor = model.forecaster.vocabulary.encode({"income": "b"})[0]
    return forecast(visitor)[0], forecast.sampling_error(visitor)


def test_summing_each_ad_over_its_own_parents_changes_nothing(monkeypatch):
    together, _ = unknown_visitor(fitted("sparse"))
    monkeypatch.setattr(inference, "_ONE_SUM", 1)
    apart, error = unknown_visitor(fitted("sparse"))
    assert error is None
    np.testing.assert_allclose(apart, together, rtol=1e-12)


def test_past_the_work_limit_the_answer_is_sampled_and_says_so(monkeypatch):
    model = fitted("dense")
    exact, _ = unknown_visitor(model)
    monkeypatch.setattr(inference, "MAX_EXACT_WORK", 20)
    sampled, error = unknown_visitor(model)
    assert error.max() > 0
    assert (np.abs(sampled - exact) <= 4 * error + 1e-9).all()
    np.testing.assert_array_equal(unknown_visitor(model)[0], sampled)
    assert "sampled" in " ".join(model.with_ads(model.catalog).slate().notices).lower()


def test_full_tables_past_the_limit_are_refused_with_the_way_out(monkeypatch):
    monkeypatch.setattr("bnads.network.tables.MAX_TABLE_CELLS", 20)
    model = fitted("dense")
    with pytest.raises(bnads.LimitError, match="given="):
        model.network("ad1")
    assert model.network("ad1", {f.name: f.labels[0] for f in model.features}).check_model()


def test_posterior_samples_scatter_around_the_answer_as_the_interval_says():
    model = fitted("sparse")
    known = {feature.name: feature.labels[0] for feature in model.features}
    slate = model.slate(known)
    ads, visitor = (
        [model.catalog[name] for name in slate.ads],
        model.forecaster.vocabulary.encode(known)[0],
    )
    bids = np.array([ad.bid for ad in ads])
    totals = [
        model.networks.sample(seed).forecast(ads, placements_of([len(ads)]))(visitor)[0].diagonal()
        @ bids
        for seed in range(300)
    ]
    assert np.mean(totals) == pytest.approx(slate.total, rel=0.03)
    assert tuple(np.quantile(totals, [0.05, 0.95])) == pytest.approx(slate.interval, rel=0.06)
