"""An update equals one count of both logs, and adds no row twice."""

from datetime import date

import polars as pl
import pytest

import bnads
from bnads.core.errors import InputError
from bnads.logs import FeatureSpec, History, LogOptions, read_rows, update_history

DAY = pl.col("time").dt.date()


def update(counts, sources, restate=False, **options):
    saved = History.from_members(counts.to_members())
    return update_history(saved, sources, LogOptions(**options), restate=restate)


@pytest.fixture(scope="module")
def later(make_log):
    """A log that lacks a label and an ad, and brings new ones."""
    log = make_log(100, seed=1, first=1000, start="2024-03-20")
    return log.with_columns(
        pl.col("device").replace("tablet", "TV"), pl.col("ad").replace("gold", "new")
    )


@pytest.fixture(scope="module")
def both(log, later, clean, count):
    return count([log, later], declared=clean.layout.features)


def test_an_update_equals_one_count_of_both_logs(clean, later, both, same):
    same(update(clean, later), both)
    assert clean.totals["impressions"] == 600


def test_an_update_keeps_the_roles_and_positions_of_the_first_fit(log, later, both, count, same):
    def odd(frame):
        return frame.rename({"ad": "banner"}).with_columns(pl.col("position") - 1)

    first = count(odd(log), columns={"ad": "banner"})
    same(update(first, odd(later)), both)
    assert set(update(first, odd(later).filter(position=2)).cells["position"]) == {1, 2, 3}


def test_a_longer_slate_resizes_a_log_that_states_no_sizes(count, same):
    first, second = (pl.DataFrame({"ad": "a", "position": [1, top], "click": 0}) for top in (2, 3))
    same(update(count(first), second), count([first, second]))


def test_a_log_with_no_blanks_is_not_asked_about_an_earlier_ones(count):
    first, second = (pl.DataFrame({"ad": "a", "click": rows}) for rows in ([1, None, None], [0, 1]))
    assert update(count(first), second).totals == {"impressions": 5, "click": 2}


def test_blanks_are_judged_on_all_the_logs(count, same):
    first, second = (pl.DataFrame({"ad": "a", "click": rows}) for rows in ([0, 0, 1], [1, None]))
    same(update(count(first), second), count([first, second]))


@pytest.mark.parametrize("dropped", [(), ("time",), ("time", "request")])
def test_an_ingested_file_adds_nothing_and_a_grown_one_its_tail(dropped, log, save, count, same):
    log = log.drop(dropped)
    first = count(save(log[:301]))
    again = update(first, log[:301].reverse().to_pandas())
    same(again, first)
    assert "already holds 301 rows of the DataFrame, so nothing was added" in str(again.summary)
    grown = update(again, save(log[:450]))
    assert "only its 149 new rows were added" in str(grown.summary)
    found = update(grown, save(log))
    assert found.totals == count(log).totals
    assert found.cells["impressions"].sum() == 600


def test_files_ingested_apart_are_known_when_joined(log, count):
    log = log.drop("time")
    counts = update(count(log[:150]), log[150:300])
    assert update(counts, log).totals == count(log).totals


def test_a_sliding_export_adds_only_its_new_days(log, count, same):
    first = count(log.filter(date(2024, 3, 16) > DAY))
    same(
        update(first, log.filter(date(2024, 3, 12) < DAY)),
        count(log, declared=first.layout.features),
    )


def test_a_log_laid_out_alike_is_new_unless_its_ids_say_otherwise(log, count):
    with pytest.raises(InputError, match="other outcomes"):
        update(count(log.drop("time")), log.drop("time").with_columns(approve=0))
    log = log.drop("time", "request")
    first = count(log)
    assert update(first, log.with_columns(approve=0)).totals["impressions"] == 1200
    assert update(first, log.with_columns(device=pl.lit("tv"))).totals["impressions"] == 1200


def test_a_report_whose_last_day_has_been_revised_says_to_restate(count):
    report = pl.DataFrame({"day": ["2024-03-01", "2024-03-02"], "ad": "a", "click": 1})
    report = report.join(pl.DataFrame({"impressions": range(1, 41)}), how="cross")
    revised = report.with_columns(pl.col("impressions") + (pl.col("day") == "2024-03-02"))
    with pytest.raises(InputError, match=r"rows of 2024-03-02 have changed.*--restate"):
        update(count(report), revised)
    assert update(count(report), revised, restate=True).totals == count(revised).totals


def test_a_copy_among_the_files_of_one_fit_history_once(log, save, count, clean, same):
    counts = count([save(log), save(log, "log (1).csv")])
    same(counts, clean)
    assert "log (1).csv, so nothing was added" in str(counts.summary)


def test_restating_replaces_those_days(log, clean, count, same):
    recent = date(2024, 3, 17) <= DAY
    early = count(
        log.with_columns(
            pl.when(recent).then(0).otherwise(pl.col("approve", "revenue")).name.keep()
        )
    )
    with pytest.raises(InputError, match=r"other outcomes\. Pass --restate"):
        update(early, log.filter(recent))
    restated = update(early, log.filter(recent), restate=True)
    same(restated, clean)
    assert "Days restated: 3" in str(restated.summary)
    same(update(restated, log), clean)


def test_restating_needs_whole_days(log, clean, count):
    with pytest.raises(InputError, match="whole days"):
        update(clean, log.filter(date(2024, 3, 12) == DAY).head(9), restate=True)
    with pytest.raises(InputError, match="needs a time"):
        update(count(log.drop("time")), log, restate=True)


@pytest.mark.parametrize("keys", [{"request": [1], "ad": "gold"}, {"click_id": ["a"]}])
def test_an_outcome_file_alone_says_to_restate(keys, clean):
    outcomes = pl.DataFrame({**keys, "event": "approve"})
    for sources, options in [(outcomes, {}), ([], {"outcomes": outcomes})]:
        with pytest.raises(InputError, match="--restate"):
            update(clean, sources, **options)


def test_an_update_that_lacks_a_column_is_an_error(clean, later):
    for column in ("device", "approve", "position"):
        with pytest.raises(InputError, match=f"no column for .*{column}"):
            update(clean, later.drop(column))
    assert "(blank)" in update(clean, later.drop("device"), ignore=["device"]).cells["x:device"]


def test_empty_counts_take_their_first_log(log, count, same):
    features = [FeatureSpec("credit"), FeatureSpec("income", (50_000,))]
    found = update(History.empty(["click", "apply", "approve"], features), log)
    same(found, count(log, declared=features, ignore=["device"]))


@pytest.mark.parametrize("dropped", [(), ("time", "request")])
def test_counts_know_whether_they_hold_rows(dropped, log, make_log, count):
    counts = count(log.drop(dropped))

    def holds(frame):
        return counts.holds(read_rows(frame.drop(dropped), LogOptions(), layout=counts.layout))

    assert holds(log.reverse())
    assert holds(log[200:400])
    assert holds(pl.concat([log, make_log(seed=2, first=500)]))
    assert not holds(make_log(seed=2, first=500))


def test_counts_know_rows_that_lost_their_times_or_overlap_in_part(log, count):
    def holds(fitted, frame):
        counts = count(fitted, features=["device"])
        return counts.holds(read_rows(frame, LogOptions(), layout=counts.layout))

    assert holds(log, log.drop("time"))
    shuffled = log.drop("time").sample(fraction=1, shuffle=True, seed=0).with_columns(ad_count=3)
    assert holds(shuffled[:420], shuffled[300:])
    assert not holds(shuffled[:300], shuffled[300:])


@pytest.mark.parametrize("dropped", [("time", "income"), ("time", "income", "request")])
def test_a_small_undated_log_is_not_taken_for_part_of_a_large_one(dropped, make_log, count):
    large, small = make_log(2000).drop(dropped), make_log(20, seed=2, first=5000).drop(dropped)
    for fitted, other in ((large, small), (small, large)):
        history = count(fitted)
        assert not history.holds(read_rows(other, LogOptions(), layout=history.layout))
    history = count(large)
    one_ad = large.filter(ad="gold").with_columns(ad_count=3)
    assert history.holds(read_rows(one_ad, LogOptions(), layout=history.layout))


def test_a_format_1_history_knows_its_log_and_takes_another(root, count, same):
    history = bnads.load(root / "tests/model/format-1.bnads").history
    log, later = root / "data/log.csv", root / "data/later.csv"
    assert history.holds(read_rows(log, LogOptions(), layout=history.layout))
    assert not history.holds(read_rows(later, LogOptions(), layout=history.layout))
    same(update(history, log), history)
    both = count([log, later], declared=history.layout.features, features=[])
    same(update(history, later), both)
