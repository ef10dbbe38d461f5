"""What a fit learns, as plain arrays. The axes are:

row     one set of coefficients: the general network's, each modelled ad's, each group's
stage   the funnel, in order
column  as in `Columns`
node    each feature, and then each signal
draw    a draw from the posterior
"""

from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.features import Feature
from bnads.core.placements import Placement
from bnads.network.audience import Audience
from bnads.network.columns import Columns

GENERAL = 0  # the general network's row

Group = tuple[str | None, str | None]  # advertiser and category, folded


class Errors(msgspec.Struct, frozen=True):
    """Draws of the coefficients' error. The posterior is symmetric, so each has both signs."""

    shared: np.ndarray  # [draw, stage, column]: that all rows make together
    own: np.ndarray  # [row, draw, stage, one of `columns`]: to add to that
    columns: np.ndarray  # the first is the intercept


class ThinAds(msgspec.Struct, frozen=True):
    """Ads with too few rows for coefficients of their own: the general network's, moved."""

    intercept: np.ndarray  # [ad, stage]: to add
    spread: np.ndarray  # [ad, stage]: the intercept's own error, as a share of a new ad's


class Attributes(msgspec.Struct, frozen=True):
    """What each state of each attribute adds to the general network, for an ad that is new."""

    features: tuple[Feature, ...]
    effects: np.ndarray  # [state, stage, the intercept and each label]
    errors: np.ndarray  # [state, draw, stage]: of the intercept


class Interactions(msgspec.Struct, frozen=True):
    """Joint effects of two features, beyond their own effects. The first axis lists them."""

    where: np.ndarray  # [.., 4]: row, stage, first feature, second feature; sorted by row
    table: np.ndarray  # [.., first's label, second's label], padded with zeros
    shape: np.ndarray  # like `table`: how it moves with a unit of error
    errors: np.ndarray  # [.., draw]
    inside: np.ndarray  # [.., 2, label]: the labels of the likeliest rule behind the table
    jump: np.ndarray  # that rule's jump in log-odds
    chance: np.ndarray  # the probability that there is a rule on these two features

    def of(self, rows: Ints) -> tuple[Ints, Ints]:
        """The interactions of these rows, and for each its index in `rows`."""
        first, last = (np.searchsorted(self.where[:, 0], rows, side) for side in ("left", "right"))
        owner = np.repeat(np.arange(len(rows)), last - first)
        return first[owner] + np.arange(len(owner)) - np.searchsorted(owner, owner), owner


class Placements(msgspec.Struct, frozen=True):
    """The placements that were logged, or stated by an expert."""

    known: tuple[Placement, ...]
    shares: np.ndarray  # [known]: of impressions
    pivot: float = 0.0  # the ln k at which a steeper curve meets the usual one

    def locate(self, placements: Sequence[Placement]) -> Ints:
        """Each placement's index in `known`, or else the index past its end."""
        index = {placement: i for i, placement in enumerate(self.known)}
        return np.array([index.get(placement, len(index)) for placement in placements], np.intp)


class SignalTables(msgspec.Struct, frozen=True):
    """P(signal | ad, up to two features), by which an unknown signal is summed over."""

    parents: tuple[tuple[int, ...], ...] = ()
    tables: tuple[np.ndarray, ...] = ()  # per signal: [a new ad and then each ad, *parents, state]

    def of(self, ads: Ints) -> list[Floats]:
        """The tables of these ads. They are stored rounded, so each is made to sum to 1."""
        tables = (table[ads].astype(np.float64) for table in self.tables)
        return [table / table.sum(axis=-1, keepdims=True) for table in tables]


class Edges(msgspec.Struct, frozen=True):
    """The edges from features and signals to stages, [row, stage, node]."""

    present: np.ndarray
    own: np.ndarray  # the row departs from the general network here
    strength: np.ndarray  # root mean square effect over the audience, in log-odds


class Parameters(msgspec.Struct, frozen=True, dict=True):
    """Every network of a model."""

    stages: tuple[str, ...]
    features: tuple[Feature, ...]
    signals: tuple[Feature, ...]
    page: str | None  # the feature that names the page
    ignored: tuple[str, ...]  # columns left out or barred: a query may give them, to no effect
    ads: tuple[str, ...]  # the logged ads: those with a row, in order, and then the thin ones
    groups: tuple[Group, ...]  # each has a row, which its new ads start from
    events: np.ndarray  # [ad, 1 + stage]: impressions, then each stage's yeses
    audience: Audience
    signal_tables: SignalTables
    shares: np.ndarray  # [column]: each state's share of the audience; 1 for the intercept
    placement: Placements
    coefficients: np.ndarray  # [row, stage, column]: zero where there is no edge
    errors: Errors
    thin: ThinAds
    attributes: Attributes
    interactions: Interactions
    edges: Edges

    @cached_property
    def columns(self) -> Columns:
        """The last axis of the coefficients."""
        return Columns(self.features, self.signals, len(self.placement.known))

    @property
    def modelled(self) -> int:
        """How many of `ads` have a row."""
        return len(self.ads) - len(self.thin.intercept)

    def __post_init__(self) -> None:
        # Compiled code does not check its indexes, so a file must not be able to mislead it.
        sizes = tuple(len(feature.labels) for feature in self.features)
        rows, stages = 1 + self.modelled + len(self.groups), len(self.stages)
        where, table, signals = self.interactions.where, self.interactions.table, self.signal_tables
        draws = len(self.errors.shared)
        fits = (
            self.audience.sizes == sizes
            and self.coefficients.shape == (rows, stages, self.columns.width)
            and self.errors.shared.shape == (draws, stages, self.columns.width)
            and self.errors.own.shape == (rows, draws, stages, len(self.errors.columns))
            and self.edges.present.shape == (rows, stages, len(sizes) + len(self.signals))
            and where.shape == (len(table), 4)
            and ((where >= 0) & (where < (rows, stages, len(sizes), len(sizes)))).all()
            and all(sizes[f] <= min(table.shape[1:]) for f in np.unique(where[:, 2:]))
            and all(len(of) <= 2 and set(of) <= set(range(len(sizes))) for of in signals.parents)
            and all(len(signal.knots) <= len(signal.labels) for signal in self.signals)
            and [table.shape for table in signals.tables]
            == [
                (1 + len(self.ads), *(sizes[f] for f in parents), len(signal.labels))
                for signal, parents in zip(self.signals, signals.parents, strict=True)
            ]
        )
        if not fits:
            raise ValueError("its arrays do not fit each other")
