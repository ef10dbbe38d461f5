"""`bnads challenge`, and a challenger in the place of the click table."""

import pickle
import subprocess
import sys
import zipfile
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import log_loss, roc_auc_score

import bnads
from bnads.challengers.clicks import KINDS
from bnads.challengers.holdout import hold_out
from bnads.challengers.holdout_scorer import HoldoutScorer
from bnads.core.catalog import Ad, Catalog
from bnads.core.placements import placements_of
from bnads.logs import LogOptions, read_rows
from bnads.simulation import cards

MODELS = ["base-rate", "popularity", "network", "causal", "ncf"]
VISITOR = {"age": 21, "income": 18_000, "credit": "fair", "device": "mobile"}


@pytest.fixture(scope="module")
def market():
    return cards()


@pytest.fixture(scope="module")
def log(market):
    return market.log(5000, users=800)


@pytest.fixture(scope="module")
def later(log):
    return log["request"] > 4000


@pytest.fixture(scope="module")
def result(market, log):
    return bnads.challenge(log, ads=market.ads, top=3)


@pytest.fixture(scope="module")
def visitor(log):
    """Someone of whom everything is known."""
    names = ("user", "age", "income", "credit", "device", "channel", "region")
    return log.select(names).row(0, named=True)


@pytest.fixture(params=KINDS)
def challenger(request, result):
    return result.models[request.param]


def test_every_model_beats_the_base_rate_and_is_calibrated(result):
    assert [score.model for score in result] == MODELS
    base = result["base-rate"]
    assert base.auc == 0.5 and base.hit_rate == approx(3 / 12, abs=0.1)
    for model in ("network", *KINDS):
        assert result[model].log_loss < result["popularity"].log_loss < base.log_loss
        assert result[model].predicted == approx(base.predicted, rel=0.1)
        assert result[model].ndcg > base.ndcg
    low, high = base.gap_interval
    assert 0 < low < base.log_loss - result["network"].log_loss < high


def test_scores_are_those_of_the_saved_models_on_the_later_requests(result, challenger, log, later):
    rows, chances = log.filter(later), []
    for request in rows.partition_by("request"):
        given = request.select(challenger.forecaster.vocabulary.names).row(0, named=True)
        chances += [row["click"] for row in challenger.revenue(request["ad"].to_list(), given).rows]
    score = result[challenger.clicks.kind]
    assert score.log_loss == approx(log_loss(rows["click"], chances), rel=1e-5)
    assert score.auc == approx(roc_auc_score(rows["click"], chances), abs=1e-4)


def test_training_sees_neither_later_outcomes_nor_the_order_of_rows(market, log, later, result):
    lost = (pl.when(later).then(0).otherwise(name).alias(name) for name in ("apply", "approve"))
    flipped = pl.when(later).then(1 - pl.col("click")).otherwise("click").alias("click")
    other = bnads.challenge(log.with_columns(flipped, *lost).reverse(), ads=market.ads)
    assert [m.version for m in other.models.values()] == [m.version for m in result.models.values()]
    assert other["ncf"].log_loss > 1


def test_the_result_explains_itself(result):
    assert list(result.table["model"]) == MODELS
    assert result.to_dict()["split"] == "time"
    assert result.headline in str(result) and "<table>" in result._repr_html_()
    with pytest.raises(bnads.QueryError, match="Did you mean 'causal'"):
        result["casual"]


def test_later_stages_are_the_networks(result, challenger):
    visitor = VISITOR | {"channel": "search", "region": "east"}
    own, network = (
        model.revenue(["gold", "travel"], visitor).table
        for model in (challenger, result.models["network"])
    )
    assert list(own["click"]) != approx(list(network["click"]), rel=1e-3)
    assert list(own["approve"] / own["click"]) == approx(
        list(network["approve"] / network["click"])
    )


def test_the_optimizers_find_a_challengers_best_slate(challenger, visitor):
    policy = bnads.Policy(min_ads=2, max_ads=2)
    pairs = permutations(challenger.catalog.names, 2)
    best = max(challenger.revenue(pair, visitor).total for pair in pairs)
    assert challenger.slate(visitor, policy=policy, optimizer="exact").total == approx(best)
    assert challenger.slate(visitor, policy=policy).total >= 0.99 * best


def test_an_unknown_feature_is_summed_over_outside_the_product(challenger, visitor):
    networks, partial = challenger.networks, visitor | {"credit": None}
    credit = networks.vocabulary.column("credit")
    states = networks.vocabulary.encode({k: v for k, v in partial.items() if k != "user"})[0]
    shares = networks.parameters.audience.joint(states, [credit])[0]
    totals = [
        challenger.revenue(["gold", "secured"], visitor | {"credit": label}).total
        for label in challenger.features[credit].labels
    ]
    assert challenger.revenue(["gold", "secured"], partial).total == approx(shares @ totals)
    unseen = challenger.revenue(["gold", "secured"], visitor | {"credit": "stellar"})
    assert unseen.total == approx(shares @ totals) and "never seen" in unseen.notices[0]


def test_with_nothing_given_the_answer_is_the_audiences_mean(challenger, market):
    forecaster = challenger.forecaster
    forecast = forecaster.forecast(challenger.catalog.ads, placements_of([2]))
    nobody = forecaster.vocabulary.encode({})[0]
    mean = forecast(forecaster.vocabulary.encode_table(market.visitors(4000))[0]).mean(0)
    assert (
        abs(forecast(nobody)[0] - mean) < 4 * forecast.sampling_error(nobody) + 0.05 * mean
    ).all()


def test_a_table_of_visitors_gets_the_same_slates_as_each_alone(challenger, market):
    visitors = market.visitors(6).with_columns(
        credit=pl.when(pl.int_range(6) % 2 == 0).then("credit")
    )
    alone = [challenger.slate(given).total for given in visitors.iter_rows(named=True)]
    assert list(challenger.slates(visitors)["total"]) == approx(alone, rel=1e-5)


def test_new_users_ads_and_placements_get_sensible_answers(challenger, visitor):
    ads = [*challenger.catalog, Ad("fresh", 1, "click"), Ad("banner", 0.01, "impression")]
    wider = challenger.with_ads(Catalog(ads))
    slate = wider.revenue(["fresh", "banner", "gold", "hotel", "travel"], visitor | {"user": "new"})
    assert 0.03 < slate.rows[0]["click"] < 0.4 and slate.rows[1]["revenue"] == 0.01
    assert "fresh" in slate.notices[0] and "5P5" in slate.notices[1] and len(slate.notices) == 2
    with pytest.raises(bnads.QueryError, match="Did you mean 'credit'"):
        challenger.slate({"credt": "good"})


def test_a_saved_challenger_answers_alike_and_holds_no_pickle(challenger, tmp_path):
    challenger.save(path := tmp_path / "saved.bnads")
    for copy in (bnads.load(path), pickle.loads(pickle.dumps(challenger))):
        assert copy.version == challenger.version
        assert copy.slate(VISITOR).total == challenger.slate(VISITOR).total
    suffixes = {name.rpartition(".")[2] for name in zipfile.ZipFile(path).namelist()}
    assert suffixes <= {"json", "npy", "parquet"}
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(bnads.ModelFileError, match="damaged"):
        bnads.load(path)


def test_a_saved_challenger_is_served_without_jax(result, tmp_path):
    result.models["ncf"].save(path := tmp_path / "ncf.bnads")
    script = "import sys, bnads; print(bnads.load(sys.argv[1]).slate().ads, 'jax' in sys.modules)"
    ran = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert ran.stdout.strip() == f"{result.models['ncf'].slate().ads} False", ran.stderr


def test_evaluate_values_a_challengers_own_slates(result, market):
    challenger, visitors = result.models["ncf"], market.visitors(3000)
    true = market.value(visitors, challenger.planner().slates(visitors).ads).mean()
    low, high = bnads.evaluate(challenger, market.log(20_000, seed=1, explore=1)).interval
    assert low < true < high


def test_a_challenger_is_not_scored_on_its_own_rows(challenger, log):
    with pytest.raises(bnads.InputError, match="later log"):
        bnads.evaluate(challenger, log)


def test_an_update_refits_the_later_stages_and_says_that_clicks_stay(result, market, visitor):
    newer = market.log(1000, seed=1, users=800)
    network, challenger = (result.models[name].update(newer) for name in ("network", "ncf"))
    old, new = (m.revenue(["gold"], visitor).rows[0] for m in (result.models["ncf"], challenger))
    plain = network.revenue(["gold"], {k: v for k, v in visitor.items() if k != "user"}).rows[0]
    assert new["click"] == approx(old["click"])
    assert new["approve"] / new["click"] == approx(plain["approve"] / plain["click"])
    assert "an update does not retrain it" in str(challenger)


def test_the_command_line_scores_saves_and_serves(cli, market, log, result, tmp_path):
    log.write_csv(tmp_path / "log.csv")
    market.ads.write_csv(tmp_path / "ads.csv")
    market.log(500, seed=1).write_csv(tmp_path / "later.csv")
    options = "--ads", tmp_path / "ads.csv", "--save", tmp_path / "out", "--json"
    rows = cli("challenge", tmp_path / "log.csv", *options).json
    assert [row["model"] for row in rows] == MODELS
    assert [row["log_loss"] for row in rows] == approx([score.log_loss for score in result])
    for kind in KINDS:
        saved, model = tmp_path / "out" / f"{kind}.bnads", result.models[kind]
        slate = cli("slate", saved, "--given", "credit=good", "--json").json
        assert slate["total"] == approx(model.slate({"credit": "good"}).total)
        assert cli("evaluate", saved, tmp_path / "later.csv", "--json").json["value"] > 0


def test_count_rows_with_nothing_but_ads_are_enough():
    rng = np.random.default_rng(0)
    ad = np.arange(200) % 4
    log = pl.DataFrame({"ad": ad, "impressions": 500, "click": rng.binomial(500, 0.01 * (1 + ad))})
    result = bnads.challenge(log)
    assert result.split == "random" and result.earlier + result.later == 100_000
    for kind in KINDS:
        gain = result["base-rate"].log_loss - result[kind].log_loss
        assert gain > 0.9 * (result["base-rate"].log_loss - result["popularity"].log_loss)
        assert result[kind].ndcg == approx(result["network"].ndcg)


def test_lists_are_not_rewarded_for_agreeing_with_the_old_ranker():
    """The favourite is shown nine times as often, and clicked half as often when it is."""
    log = pl.DataFrame(
        {
            "ad": ["favourite", "better"] * 10,
            "impressions": [9000, 1000] * 10,
            "click": [90, 20] * 10,
        }
    ).with_columns(time=(pl.int_range(20) // 2).cast(pl.Date))
    scorer = HoldoutScorer(
        hold_out(read_rows(log, LogOptions()), seed=0), Catalog([]), top=1, seed=0
    )
    assert scorer.ads.names == ("better", "favourite")
    assert scorer.rate_lists(np.array([1.0, 0.0])).accuracy.hit_rate == approx(2 / 3)
    assert scorer.rate_lists(scorer.past_clicks).accuracy.hit_rate == approx(1 / 3)


@pytest.mark.parametrize("clicks", [0, 1])
def test_with_next_to_no_clicks_the_challengers_keep_to_the_base_rate(clicks):
    log = pl.DataFrame({"ad": np.arange(300) % 3, "click": 1 * (np.arange(300) < clicks)})
    result = bnads.challenge(log.with_columns(time=pl.int_range(300).cast(pl.Date)))
    for kind in KINDS:
        assert result[kind].log_loss == approx(result["base-rate"].log_loss, rel=0.01)
    assert result["ncf"].auc is None and result["ncf"].ndcg is None and "noisy" in result.notices[0]


def test_without_the_extra_the_command_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    ran = cli("challenge", "never-read.csv")
    assert ran.code == 2 and 'pip install ".[neural]"' in ran.err and "reading" not in ran.err
    with pytest.raises(bnads.MissingExtraError):
        bnads.challenge("never-read.csv")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "at least two requests"),
        (("--negatives", 0), "negatives must be"),
        (("--save", __file__), "takes a folder"),
        (("--format", "criteo"), "not in Criteo's format"),
        (("--format", "movielens"), "unzipped folder"),
    ],
)
def test_bad_input_exits_2_with_its_cause(cli, tmp_path, options, cause):
    (tmp_path / "log.csv").write_text("request,ad,click\n1,a,1\n1,b,0\n", encoding="utf-8")
    ran = cli("challenge", tmp_path / "log.csv", *options)
    assert ran.code == 2 and cause in ran.err
