"""NCF with fused rewards as a recommender, beside its ablations, on MovieLens's ratings.

Every rating is a positive, and items that the user did not rate are the negatives.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from bnads.challengers.columns import learn_columns
from bnads.challengers.factors import pair_rewards
from bnads.challengers.layers import Array, Inputs, Params, Shape, ncf_logit, ncf_start
from bnads.challengers.settings import Settings
from bnads.challengers.training import Lesson, cross_entropy, named, tune
from bnads.core.arrays import Bools, Floats, Ints
from bnads.core.errors import InputError
from bnads.core.features import Vocabulary
from bnads.core.progress import Progress, quiet
from bnads.evaluation.ranking import Accuracy, Spread, accuracy, ranked, spread
from bnads.logs.public import Ratings

Protocol = Literal["60/20/20", "leave-one-out"]

SETTINGS = Settings(width=128, learning_rate=0.005, penalties=(10.0,))
_TOP = 10
_RIVALS = 99  # unrated items among which a held-out one is ranked
_AGES = (18, 25, 35, 45, 50, 56)  # MovieLens 1M's groups
_ALPHAS = (1, 1.5, 2, 2.5, 3, 3.5, 3.75, 4, 4.25, 4.5, 4.75, 5, 5.25, 5.5)
_VALIDATION_PAIRS = 2_000  # validation ratings that early stopping looks at
_USERS_AT_ONCE = 16


class Outcome(NamedTuple):
    """One model's lists, scored on the test ratings."""

    accuracy: Accuracy
    spread: Spread
    validation: Accuracy  # on the validation ratings, which are the ones to choose by


class Ablations(NamedTuple):
    """The full model and what is left of it without one half or the other."""

    popularity: Outcome
    linucb: Outcome
    plain: Outcome
    full: dict[float, Outcome]  # trained with α = 1, and ranking with each α

    def boldest_alpha(self, *measures: str) -> float:
        """The largest α that does as well as plain NCF in these measures on validation, or 1."""

        def holds(outcome: Outcome) -> bool:
            own, plain = outcome.validation, self.plain.validation
            return all(getattr(own, name) >= getattr(plain, name) for name in measures)

        return max((alpha for alpha, outcome in self.full.items() if holds(outcome)), default=1)


@dataclass(frozen=True)
class Split:
    """Which ratings, [user, item], each part holds."""

    train: Bools
    validation: Bools
    test: Bools


@dataclass(frozen=True)
class _Holdout:
    """Held-out ratings, the items that each user's list is made from, and past exposure."""

    relevant: Bools
    candidates: Bools
    past: Floats

    @classmethod
    def of(
        cls,
        held_out: Bools,
        train: Bools,
        known: Bools,
        protocol: Protocol,
        rng: np.random.Generator,
    ) -> "_Holdout":
        candidates = ~known
        if protocol == "leave-one-out":
            lots = rng.random(held_out.shape) + (known | held_out)
            candidates &= held_out | (lots.argsort(1).argsort(1) < _RIVALS)
        return cls(held_out, candidates, train.sum(0, dtype=np.float64))

    def rate_lists(self, scores: Floats) -> tuple[Accuracy, Spread]:
        ranking = ranked(np.where(self.candidates, scores, -np.inf), np.random.default_rng(0))
        found = accuracy(ranking, self.relevant, _TOP)
        if found is None:
            raise InputError("There are too few ratings to hold any out.")
        return found, spread(ranking, self.past, _TOP)


def compare_ablations(
    data: Ratings, protocol: Protocol, settings: Settings = SETTINGS, progress: Progress = quiet
) -> Ablations:
    """The full model, each half of it alone, and popularity, under one protocol and seed."""
    rng = np.random.default_rng(settings.seed)
    split = split_ratings(data, protocol, rng)
    validation = _Holdout.of(split.validation, split.train, split.train, protocol, rng)
    test = _Holdout.of(split.test, split.train, split.train | split.validation, protocol, rng)
    estimate, bonus = pair_rewards(split.train, settings.negatives, rng)
    ncf, nothing = Recommender(data, split, settings), np.zeros_like(bonus)

    def outcome(scores: Floats) -> Outcome:
        return Outcome(*test.rate_lists(scores), validation=validation.rate_lists(scores)[0])

    plain = ncf.fit("plain NCF", nothing, progress)
    fused = ncf.fit("NCF with rewards", estimate + bonus, progress)
    return Ablations(
        popularity=outcome(np.broadcast_to(test.past, bonus.shape)),
        linucb=outcome(estimate + bonus),
        plain=outcome(ncf.scores(plain, nothing)),
        full={alpha: outcome(ncf.scores(fused, estimate + alpha * bonus)) for alpha in _ALPHAS},
    )


def split_ratings(data: Ratings, protocol: Protocol, rng: np.random.Generator) -> Split:
    """At random in shares, or each user's latest rating for the test and the next to validate."""
    ratings = data.ratings.unique(["user", "item"], maintain_order=True)
    user, item = (
        ratings[key].replace_strict(table[key], range(table.height)).to_numpy()
        for key, table in (("user", data.users), ("item", data.items))
    )
    shuffled = rng.permutation(ratings.height)
    if protocol == "60/20/20":
        part = np.digitize(shuffled / ratings.height, [0.2, 0.4])
    else:
        recency = pl.struct("time", "lot").rank("ordinal", descending=True).over("user")
        drawn = ratings.with_columns(lot=shuffled)  # Ratings of one second fall at random.
        part = drawn.select(recency.clip(1, 3) - 1).to_series().to_numpy()
    held_out = np.zeros((3, data.users.height, data.items.height), bool)
    held_out[part, user, item] = True
    return Split(train=held_out[2], validation=held_out[1], test=held_out[0])


class Recommender:
    """NCF over the users and items of one split. `rewards` are [user, item]."""

    def __init__(self, data: Ratings, split: Split, settings: Settings) -> None:
        self.split, self.settings = split, settings
        self.rng = np.random.default_rng(settings.seed)
        by_rating = data.users[np.nonzero(split.train)[0]]
        columns = learn_columns(by_rating, {"age": _AGES})
        self.labels, self.values = columns.embed(
            Vocabulary(columns.features).encode_table(data.users)[0]
        )
        self.tags = _tags(data.items["genres"].to_list())
        self.shape = Shape(columns.rows, data.users.width, int(self.tags.max()) + 1, 1)
        self.users, self.items = np.nonzero(split.train)

    def inputs(self, users: Ints, items: Ints, rewards: Array) -> Inputs:
        """Each user with a row of items."""
        users = users[:, None]
        top = np.zeros(users.shape, np.int32)
        visitors = self.labels[users], self.values[users]
        return Inputs(*visitors, self.tags[items], top, top, rewards[users, items])

    def scores(self, params: Params, rewards: Array) -> Floats:
        """NCF's score of every pair."""
        items = np.arange(rewards.shape[1])[None]
        inputs = (self.inputs(users, items, rewards) for users in _chunks(len(rewards)))
        return np.vstack([ncf_logit(params, some) for some in inputs])

    def fit(self, name: str, rewards: Array, progress: Progress) -> Params:
        """Train NCF until held-out items stop rising among their rivals."""
        held_out = self.rng.permutation(np.argwhere(self.split.validation))[:_VALIDATION_PAIRS].T
        lists = _with_unrated(
            held_out[0], held_out[1], self.split.train | self.split.validation, _RIVALS, self.rng
        )
        validation = [self.inputs(held_out[0, c], lists[c], rewards) for c in _chunks(len(lists))]

        def draw(rng: np.random.Generator, count: int) -> Inputs:
            chosen = np.resize(rng.permutation(len(self.users)), count)
            users, items = self.users[chosen], self.items[chosen]
            lists = _with_unrated(users, items, self.split.train, self.settings.negatives, rng)
            return self.inputs(users, lists, rewards)

        def validation_loss(params: Params) -> float:
            logits = np.vstack([ncf_logit(params, inputs) for inputs in validation])
            return -float(np.mean(1 / np.log2(1 + (logits >= logits[:, :1]).sum(1))))

        bias = -np.log(self.settings.negatives)
        start = ncf_start(self.shape, self.settings.width, bias, self.settings.seed)
        lesson = Lesson(start, _loss, draw, len(self.users), len(self.users))
        return tune(lesson, validation_loss, self.settings, named(name, progress)).params


def _chunks(count: int) -> list[Ints]:
    return np.split(np.arange(count), range(_USERS_AT_ONCE, count, _USERS_AT_ONCE))


def _loss(params: Params, inputs: Inputs) -> Array:
    logits = ncf_logit(params, inputs)
    return cross_entropy(logits, np.arange(logits.shape[1]) == 0).sum(1)


def _tags(genres: list[list[str]]) -> Ints:
    """[item, tag]: the item's own row of the embeddings, then its genres' rows, padded with 0."""
    rows = {genre: row for row, genre in enumerate(sorted(set().union(*genres)), 1)}
    tags = np.zeros((len(genres), 1 + max(map(len, genres))), np.int32)
    for item, own in enumerate(genres):
        tags[item, : 1 + len(own)] = [len(rows) + 1 + item, *(rows[genre] for genre in own)]
    return tags


def _with_unrated(
    users: Ints, items: Ints, rated: Bools, count: int, rng: np.random.Generator
) -> Ints:
    """[pair, 1 + count]: each pair's item, then items that its user has not rated."""
    unrated = np.nonzero(~rated)[1]
    sizes = (~rated).sum(1)
    offsets = rng.integers(0, sizes[users, None], (len(users), count))
    return np.c_[items, unrated[(sizes.cumsum() - sizes)[users, None] + offsets]]
