"""What a fit learns, as plain arrays.

A stage's log-odds are the sum of a level, an effect of each feature's label, any interactions, and
at the first stage a placement effect. The axes are:

    row     one network: the general one, then each logged ad's, then one for each kin group
    stage   the funnel, in order
    term    the level, then each feature's labels, feature by feature
"""

from collections.abc import Sequence
from itertools import accumulate

import msgspec
import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.features import Feature
from bnads.core.placements import Placement
from bnads.network.audience import Audience

GENERAL = 0  # the general network's row
LEVEL = 0  # the level's term
OFF_CURVE = 0.1  # how far, in log-odds, a placement is expected to lie from the curve

Kin = tuple[str | None, str | None]  # advertiser and category, folded


def term_starts(sizes: Sequence[int]) -> list[int]:
    """Each feature's first term, and last the number of terms."""
    return list(accumulate(sizes, initial=1))


def term_slices(sizes: Sequence[int]) -> list[slice]:
    """Each feature's terms."""
    return [slice(s, s + size) for s, size in zip(term_starts(sizes), sizes, strict=False)]


def curve_basis(placements: Sequence[Placement]) -> Floats:
    """The smooth curve's regressors, [placement, 4]: ln k, ln n, k - 1 and ln k · ln n."""
    n, k = np.array(placements, np.float64).reshape(-1, 2).T
    return np.column_stack([np.log(k), np.log(n), k - 1, np.log(k) * np.log(n)])


class Effects(msgspec.Struct, frozen=True):
    """Levels and feature effects, [row, stage, term], and how uncertain they are."""

    mean: np.ndarray  # effects average zero over the audience, and are zero where there is no edge
    own_sd: np.ndarray  # error that is the row's alone
    shared_sd: np.ndarray  # error that all rows make together
    pull: np.ndarray  # how far the level must fall if this term rises, for the row's data to fit


class Interactions(msgspec.Struct, frozen=True):
    """Joint effects of two features, beyond their own effects. The first axis lists them."""

    where: np.ndarray  # [.., 4]: row, stage, first feature, second feature; sorted by row
    table: np.ndarray  # [.., first's label, second's label], padded with zeros
    sd: np.ndarray  # like `table`: one standard error, which moves the whole table together
    inside: np.ndarray  # [.., 2, label]: the labels of the likeliest rule behind the table
    jump: np.ndarray  # that rule's jump in log-odds
    chance: np.ndarray  # the probability that there is a rule on these two features

    def of(self, rows: Ints) -> tuple[Ints, Ints]:
        """The interactions of these rows, and for each its index in `rows`."""
        first, last = (np.searchsorted(self.where[:, 0], rows, side) for side in ("left", "right"))
        owner = np.repeat(np.arange(len(rows)), last - first)
        return first[owner] + np.arange(len(owner)) - np.searchsorted(owner, owner), owner


class PlacementEffects(msgspec.Struct, frozen=True):
    """The first stage's effect of placement: a curve, a shared offset, and each row's own."""

    known: tuple[Placement, ...]  # logged, or stated by an expert
    shares: np.ndarray  # [known]: of impressions
    shared: np.ndarray  # [4 + known]: the curve's coefficients, then the offsets from it
    shared_root: np.ndarray  # root @ root.T is the covariance of `shared`
    own: np.ndarray  # [row, known]
    own_sd: np.ndarray  # [row, known]
    carry: np.ndarray  # [row, known]: the share of an error in `shared` that the row inherits
    pull: np.ndarray  # [row, known], as in Effects

    def locate(self, placements: Sequence[Placement]) -> Ints:
        """Each placement's index in `known`, or -1."""
        index = {placement: i for i, placement in enumerate(self.known)}
        return np.array([index.get(placement, -1) for placement in placements], np.intp)

    def at(self, rows: Ints, placements: Sequence[Placement]) -> Floats:
        """Log-odds, [placement, row]. A placement that is not known lies on the curve."""
        curve, offsets = np.split(self.shared, [4])
        index = self.locate(placements)
        beyond_curve = np.pad(offsets + self.own[rows], ((0, 0), (0, 1)))[:, index]
        return (curve_basis(placements) @ curve + beyond_curve).T


class Edges(msgspec.Struct, frozen=True):
    """The edges from features to stages, [row, stage, feature]."""

    present: np.ndarray
    own: np.ndarray  # the row departs from the general network here
    strength: np.ndarray  # root mean square effect over the audience, in log-odds


class Parameters(msgspec.Struct, frozen=True):
    """Every network of a model."""

    stages: tuple[str, ...]
    features: tuple[Feature, ...]
    ignored: tuple[str, ...]  # columns left out or barred: a query may give them, to no effect
    ads: tuple[str, ...]  # the logged ads
    kin: tuple[Kin, ...]
    audience: Audience
    label_shares: np.ndarray  # [term]: each label's share of the audience; 1 for the level
    events: np.ndarray  # [ad, 1 + stage]: impressions, then each stage's yeses
    effects: Effects
    interactions: Interactions
    placement: PlacementEffects
    edges: Edges

    def __post_init__(self) -> None:
        # Compiled code does not check its indexes, so a file must not be able to mislead it.
        sizes = tuple(len(feature.labels) for feature in self.features)
        rows, stages = 1 + len(self.ads) + len(self.kin), len(self.stages)
        where, table = self.interactions.where, self.interactions.table
        fits = (
            self.audience.sizes == sizes
            and self.effects.mean.shape == (rows, stages, 1 + sum(sizes))
            and self.edges.present.shape == (rows, stages, len(sizes))
            and self.placement.own.shape == (rows, len(self.placement.known))
            and where.shape == (len(table), 4)
            and ((where >= 0) & (where < (rows, stages, len(sizes), len(sizes)))).all()
            and all(sizes[f] <= min(table.shape[1:]) for f in np.unique(where[:, 2:]))
        )
        if not fits:
            raise ValueError("its arrays do not fit each other")
