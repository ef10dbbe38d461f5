import numpy as np
import polars as pl
import pytest

import bnads

BID = 2.0
CLICKS = {"keen": 0.3, "idle": 0.05}  # in first position; the second gets half


@pytest.fixture(scope="module")
def log():
    """The ranker puts gold on top for the keen visitors, who click anyway."""
    rng = np.random.default_rng(0)
    keen = rng.random(30_000) < 0.5
    gold_first = rng.random(30_000) < np.where(keen, 0.9, 0.1)
    parts = []
    for position in (1, 2):
        chance = np.where(keen, CLICKS["keen"], CLICKS["idle"]) / position
        columns = {
            "ad": np.where(gold_first == (position == 1), "gold", "plain"),
            "mood": np.where(keen, "keen", "idle"),
            "click": rng.random(30_000) < chance,
        }
        parts.append(pl.DataFrame(columns).with_columns(position=position))
    return pl.concat(parts)


@pytest.fixture(scope="module")
def model(log):
    ads = pl.DataFrame({"ad": ["gold", "plain"], "bid": [BID, 1.0], "pays_on": "click"})
    return bnads.fit(log, ads=ads)


def test_moving_an_ad_has_its_true_effect_where_the_naive_difference_does_not(model, log):
    result = bnads.effect(model, "gold", moved_from="2P2")
    overall, true = result.overall, np.mean(list(CLICKS.values())) / 2
    assert overall.clicks == pytest.approx(true, rel=0.1)
    assert overall.clicks_interval[0] < overall.clicks < overall.clicks_interval[1]
    assert overall.revenue == pytest.approx(BID * overall.clicks)
    first, second = (log.filter(ad="gold", position=k)["click"].mean() for k in (1, 2))
    assert overall.naive_clicks == pytest.approx(first - second)
    assert overall.naive_clicks > 2 * true


def test_segments_have_their_own_effects_which_average_to_the_whole(model):
    result = bnads.effect(model, "gold", at="2P1", moved_from="2p2")
    assert result.by == "mood"
    seen = [row for row in result.segments if row.share]
    true = {mood: rate / 2 for mood, rate in CLICKS.items()}
    assert {row.segment: row.clicks for row in seen} == pytest.approx(true, rel=0.2)
    mean = sum(row.share * row.clicks for row in seen)
    assert mean == pytest.approx(result.overall.clicks, rel=0.01)


def test_showing_an_ad_adds_its_revenue_less_that_of_the_ad_it_displaces(model):
    keen = {"mood": "keen"}
    gold, plain = (
        model.revenue(ads, keen).rows[0] for ads in (["gold", "plain"], ["plain", "gold"])
    )
    assert bnads.effect(model, "gold", given=keen).overall.revenue == pytest.approx(gold["revenue"])
    swapped = bnads.effect(model, "gold", instead_of="plain", given=keen)
    assert swapped.overall.revenue == pytest.approx(gold["revenue"] - plain["revenue"])


def test_a_placement_never_logged_has_no_naive_figure_and_a_notice(model):
    result = bnads.effect(model, "gold", at="4P4")
    assert result.overall.naive_revenue is None
    assert "extrapolated" in result.notices[0]


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"at": "2P3"}, "not a placement"),
        ({"moved_from": "2P1"}, "with itself"),
        ({"by": "mod"}, "Did you mean 'mood'"),
        ({"by": "mood", "given": {"mood": "keen"}}, "already given"),
        ({"instead_of": "plan"}, "Did you mean 'plain'"),
    ],
)
def test_a_bad_question_names_its_cause(model, question, message):
    with pytest.raises(bnads.BnadsError, match=message):
        bnads.effect(model, "gold", **question)


def test_the_command_prints_the_librarys_answer(cli, model, tmp_path):
    model.save(path := tmp_path / "model.bnads")
    table = bnads.effect(model, "gold", moved_from="2P2").table
    printed = cli("effect", path, "gold", "--from", "2P2", "--json").json
    assert printed["overall"]["revenue_interval"] == [table.revenue_low[0], table.revenue_high[0]]
    assert cli("effect", path, "gold").out.startswith("Showing gold at 2P1")
