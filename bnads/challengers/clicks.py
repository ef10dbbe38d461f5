"""A click model as it is kept: how it codes impressions, and its weights. NumPy only."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from bnads.challengers.columns import Columns
from bnads.challengers.layers import Array, Inputs, Shape, causal_logit, ncf_logit
from bnads.challengers.linucb import LinUCB, Reward
from bnads.challengers.signals import SignalStates, with_dropout
from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import Ad
from bnads.core.features import UNKNOWN, Feature
from bnads.core.labels import fold
from bnads.core.placements import Placement
from bnads.core.signals import Signals

Kind = Literal["causal", "ncf"]
KINDS: tuple[Kind, ...] = ("causal", "ncf")

_CELLS = 2**14  # impressions scored at a time, so that the layers stay in the processor's cache
_REWARD_SCALE = 4.0  # brings rewards near the unit spread that embeddings expect


class Examples(NamedTuple):
    """A log's rows, coded. A count row has more than one impression."""

    states: Ints  # [row, column]: the visitor's, and then the offer's signals
    ad: Ints  # indexes Coding.ads
    position: Ints  # from 0
    size: Ints  # the slate's size, from 0
    shown: Floats
    clicks: Floats
    fold: Ints  # rows of one request share a fold
    chance_first: Floats  # the propensity π of being in first position

    def where(self, rows: Array) -> "Examples":
        """Some of the rows, by mask or by index."""
        columns: list[Array] = [column[rows] for column in self]
        return Examples(*columns)


class Coding(msgspec.Struct, frozen=True, dict=True):
    """Where visitors, ads and placements are in the embedding tables."""

    columns: Columns
    ads: tuple[str, ...]  # those in the log, folded
    tags: tuple[str, ...]  # what `tag_names` gave for them; embedding 0 is for any other
    ad_tags: np.ndarray  # [ad, tag]
    sizes: tuple[int, ...]  # the slate sizes in the log, ascending
    context: np.ndarray  # [embedding of a label]: its dimension in LinUCB's context, or -1
    signals: int = 0  # how many of the last columns are signals

    @property
    def visitor_features(self) -> tuple[Feature, ...]:
        """The columns that describe the visitor."""
        return self.columns.features[: len(self.columns.features) - self.signals]

    @property
    def signal_features(self) -> tuple[Feature, ...]:
        """The columns that describe the offer."""
        return self.columns.features[len(self.visitor_features) :]

    @property
    def shape(self) -> Shape:
        """The sizes of the tables."""
        columns = self.columns
        return Shape(columns.rows, len(columns.features), 1 + len(self.tags), self.sizes[-1])

    def locate(self, ad: Ad) -> tuple[int, list[int]]:
        """An ad's index and tags. A new ad is past the last, with the tags of its groups."""
        if (index := self._indexes.get(fold(ad.name))) is not None:
            return index, self.ad_tags[index].tolist()
        return len(self.ads), [self._tag_rows.get(tag, 0) for tag in tag_names(ad)]

    def inputs(self, examples: Examples, rewards: Array | None = None) -> Inputs:
        """What a model is given for these rows."""
        if rewards is None:
            rewards = np.zeros(len(examples.ad), np.float32)
        visitors = self.columns.embed(examples.states)
        return Inputs(
            *visitors, self.ad_tags[examples.ad], examples.position, examples.size, rewards
        )

    def training_inputs(
        self, examples: Examples, rng: np.random.Generator, rewards: Array | None = None
    ) -> Inputs:
        """`inputs`, with some signals hidden."""
        states = with_dropout(examples.states, self.signals, rng)
        return self.inputs(examples._replace(states=states), rewards)

    def context_of(self, states: Ints) -> Array:
        """LinUCB's context: a 1 for each common label that the visitor has, then a constant."""
        context = np.zeros((len(states), self.context.max(initial=-1) + 2), np.float32)
        np.put_along_axis(context, self.context[self.columns.embed(states)[0]], 1, axis=1)
        context[:, -1] = 1
        return context

    @cached_property
    def _indexes(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.ads)}

    @cached_property
    def _tag_rows(self) -> dict[str, int]:
        return {tag: row for row, tag in enumerate(self.tags, 1)}


class ClickModel(msgspec.Struct, frozen=True):
    """A trained challenger."""

    kind: Kind
    coding: Coding
    params: dict[str, np.ndarray]
    linucb: LinUCB | None = None  # Its last arm has no trials, and stands for any new ad.

    def chances(self, inputs: Inputs) -> Array:
        """The chance of a click on each impression."""
        logit = (causal_logit if self.kind == "causal" else ncf_logit)(self.params, inputs)
        return np.exp(-np.logaddexp(0, -logit))

    def row_chances(self, examples: Examples) -> Array:
        """The same for any number of logged rows."""
        starts = range(0, len(examples.ad), _CELLS)
        chunks = (examples.where(slice(start, start + _CELLS)) for start in starts)
        return np.concatenate([self.chances(self.inputs(chunk)) for chunk in chunks])

    def inputs(self, examples: Examples) -> Inputs:
        """The inputs of logged rows that the model was not trained on."""
        if self.linucb is None:
            return self.coding.inputs(examples)
        parts = self.linucb.rows(self.coding.context_of(examples.states), examples.ad)
        return self.coding.inputs(examples, reward_input(parts))


class ClickTable:
    """A click model prepared for some ads and placements."""

    def __init__(
        self,
        model: ClickModel,
        signals: Signals,
        ads: Sequence[Ad],
        placements: Sequence[Placement],
    ) -> None:
        self._model, coding = model, model.coding
        self._signal_states = SignalStates(signals, coding.signal_features)
        located = [coding.locate(ad) for ad in ads]
        self._arms = np.array([index for index, _ in located], np.intp)
        self._tags = np.array([tags for _, tags in located], np.intp)
        # A placement that was never logged takes the nearest that was.
        sizes = [min(coding.sizes, key=lambda size: abs(size - n)) for n, _ in placements]
        self._size = np.array(sizes, np.intp)[:, None] - 1
        self._position = np.minimum([[k - 1] for _, k in placements], self._size)

    def __call__(self, states: Ints, codes: Floats | None = None) -> Floats:
        """The chance of a click, [visitor, placement, ad]. `codes` is [visitor, ad, signal]."""
        chances = np.empty((len(states), len(self._size), len(self._arms)))
        if chances.size:
            step = max(_CELLS // chances[0].size, 1)
            for start in range(0, len(states), step):
                some = slice(start, start + step)
                chances[some] = self._chunk(states[some], None if codes is None else codes[some])
        return chances

    def _chunk(self, states: Ints, codes: Floats | None) -> Array:
        coding, linucb = self._model.coding, self._model.linucb
        signals: Ints = np.full((len(states), 1, coding.signals), UNKNOWN)
        if coding.signals and codes is not None:
            signals = self._signal_states(codes)
        both = np.concatenate([states[:, None].repeat(signals.shape[1], axis=1), signals], axis=2)
        labels, values = coding.columns.embed(both[:, None])
        rewards = np.zeros((1, 1, 1), np.float32)
        if linucb is not None:
            rewards = reward_input(linucb.table(coding.context_of(states), self._arms))[:, None]
        inputs = Inputs(labels, values, self._tags, self._position, self._size, rewards)
        return self._model.chances(inputs)


def tag_names(ad: Ad) -> tuple[str, ...]:
    """The names of an ad's three embeddings."""
    parts = {"ad": ad.name, "advertiser": ad.advertiser, "category": ad.category}
    return tuple(f"{part}:{fold(name or '')}" for part, name in parts.items())


def reward_input(reward: Reward) -> Array:
    """Estimate plus bonus (α = 1), as NCF is given it."""
    return _REWARD_SCALE * (reward.estimate + reward.bonus)
