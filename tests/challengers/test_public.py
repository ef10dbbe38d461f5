"""Criteo's and MovieLens's formats, on generated files, and NCF as a recommender."""

import numpy as np
import pytest
from msgspec.structs import replace

import bnads
from bnads.challengers.factors import pair_rewards
from bnads.challengers.ratings import SETTINGS, compare_ablations, split_ratings
from bnads.evaluation.ranking import auc
from bnads.logs import LogOptions, read_rows
from bnads.logs.public import read_criteo, read_movielens

USERS, FILMS = 150, 160


def write(path, lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="latin-1")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """The same ratings in both layouts. Users fall into four camps, each with its own films."""
    root, rng = tmp_path_factory.mktemp("movielens"), np.random.default_rng(0)
    liking = np.where(np.arange(USERS)[:, None] % 4 == np.arange(FILMS) % 4, 0.5, 0.01)
    pairs = np.argwhere(rng.random(liking.shape) < liking * np.linspace(1.6, 0.2, FILMS)) + 1
    ratings = [(u, i, 1 + (u + i) % 5, 880_000_000 + rng.integers(10**6)) for u, i in pairs]
    users, films = range(1, USERS + 1), range(1, FILMS + 1)
    write(root / "100k/u.data", ("\t".join(map(str, rating)) for rating in ratings))
    write(
        root / "100k/u.user", (f"{u}|{18 + u % 41}|{'MF'[u % 3 % 2]}|{u % 7}|T8H1N" for u in users)
    )
    flags = "|0|1|0|0|0|1" + "|0" * 13
    write(
        root / "100k/u.item", (f'{i}|"Misérables, Les (1995)|01-Jan-1995||{flags}' for i in films)
    )
    write(root / "1m/ratings.dat", ("::".join(map(str, rating)) for rating in ratings))
    write(
        root / "1m/users.dat", (f"{u}::{'MF'[u % 3 % 2]}::{18 + u % 41}::{u % 7}::1" for u in users)
    )
    write(root / "1m/movies.dat", (f"{i}::Léon: II (1994)::Action|Comedy" for i in films))
    return root


@pytest.fixture(scope="module")
def data(folders):
    return read_movielens(folders / "100k")


def test_both_movielens_layouts_read_alike(folders, data):
    other = read_movielens(folders / "1m")
    for table in ("ratings", "users", "items"):
        assert getattr(data, table).equals(getattr(other, table))
    assert data.items["genres"][0].to_list() == ["Action", "Comedy"]
    assert data.as_log()["click"].sum() == (data.ratings["rating"] >= 4).sum()


def test_ratings_read_as_an_ad_log(data):
    rows = read_rows(data.as_log(), LogOptions())
    assert [feature.name for feature in rows.layout.features] == ["age", "gender", "occupation"]
    assert rows.frame["user"].n_unique() == USERS and rows.frame["time"].dt.year().max() == 1997


@pytest.mark.parametrize(
    ("ratings", "users", "cause"),
    [
        ("1::1::five::9", "1::M::18::0::1", "not in MovieLens 1M's format"),
        ("2::1::5::9", "1::M::18::0::1", "rates user 2 but does not describe it"),
        ("1::1::5::9", "1::M::18::0::1\n1::F::18::0::1", "describes user 1 twice"),
        ("1::1::5::9\n1::::5::9", "1::M::18::0::1", "row 2: item is blank"),
        ("1::1::5::9", None, "Cannot read"),
        (None, None, "neither u.data nor ratings.dat"),
    ],
)
def test_a_bad_movielens_folder_names_its_fault(tmp_path, ratings, users, cause):
    for name, text in {"ratings": ratings, "users": users, "movies": "1::A::War"}.items():
        if text:
            write(tmp_path / f"{name}.dat", [text])
    with pytest.raises(bnads.InputError, match=cause):
        read_movielens(tmp_path)


def test_splits_hold_out_what_they_say(data):
    shares = split_ratings(data, "60/20/20", np.random.default_rng(0))
    parts = np.array([shares.train, shares.validation, shares.test])
    assert parts.sum(0).max() == 1
    assert parts.sum((1, 2)) / data.ratings.height == pytest.approx([0.6, 0.2, 0.2], abs=0.001)
    latest = data.ratings.sort("time").group_by("user").last().sort("user")
    held_out = split_ratings(data, "leave-one-out", np.random.default_rng(0)).test
    assert (np.argwhere(held_out) + 1).tolist() == latest.select("user", "item").to_numpy().tolist()


def test_a_ratings_reward_does_not_give_it_away():
    rng = np.random.default_rng(0)
    noise = rng.random((200, 100)) < 0.15
    assert auc(noise.ravel(), pair_rewards(noise, 4, rng).estimate.ravel()) == pytest.approx(
        0.5, abs=0.03
    )


def test_the_full_model_and_its_ablations_learn_tastes(data):
    settings = replace(SETTINGS, width=16, max_epochs=15)
    found = compare_ablations(data, "leave-one-out", settings)
    for model in (found.linucb, found.plain, found.full[1]):
        assert model.accuracy.hit_rate > found.popularity.accuracy.hit_rate + 0.2
    assert found.full[5].spread.exposure > found.full[1].spread.exposure
    alpha, floor = found.boldest_alpha("ndcg"), found.plain.validation.ndcg
    assert alpha == 1 or found.full[alpha].validation.ndcg >= floor
    assert all(outcome.validation.ndcg < floor for a, outcome in found.full.items() if a > alpha)


def criteo_lines(rows):
    """Clicks follow the number I1 and the 400-label column C1; most other cells are blank."""
    rng = np.random.default_rng(0)
    number, label = rng.integers(1000, size=rows), rng.integers(400, size=rows)
    click = rng.random(rows) < 0.05 + 0.3 * number / 1000 + 0.4 * (label % 2)
    return [
        "\t".join([f"{c:d}", str(n), *[""] * 12, f"{label:08x}", *[""] * 25])
        for c, n, label in zip(click.tolist(), number, label, strict=True)
    ]


def test_challengers_use_criteos_numbers_and_many_labels(tmp_path, cli):
    write(tmp_path / "day.txt", criteo_lines(12_000))
    rows = cli("challenge", tmp_path / "day.txt", "--format", "criteo", "--json").json
    aucs = {row["model"]: row["auc"] for row in rows}
    # The number alone gives 0.60, the labels alone 0.71, and the truth 0.76.
    assert aucs["causal"] > 0.72 and aucs["ncf"] > 0.72


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["ad,click", "gold,1"], "not in Criteo's format"),
        (["1\t2\t3"], "not in Criteo's format"),
        (["7" + "\t" * 39], "row 1: the first column must be 0 or 1"),
        ([], "Criteo's format|no rows"),
    ],
)
def test_a_bad_criteo_file_names_its_fault(tmp_path, lines, cause):
    write(tmp_path / "day.txt", lines)
    with pytest.raises(bnads.InputError, match=cause):
        read_criteo(tmp_path / "day.txt")
