"""Format 1 kept a standard deviation for each effect, where a model now keeps posterior draws.

Its classes are named here as its files name their fields. Every fitted value carries over exactly.
"""

import msgspec
import numpy as np

from bnads.core.catalog import Ad
from bnads.core.features import Feature
from bnads.core.placements import Placement
from bnads.logs import Summary
from bnads.model.content import Content, Settings
from bnads.network import parameters as current
from bnads.network.archive import Archive
from bnads.network.audience import Audience
from bnads.network.columns import INTERCEPT, Columns, curve_basis, indexes
from bnads.network.diagnosis import PositionDiagnosis

_OFF_CURVE_SD = 0.1  # of a placement that was never logged
_DRAWN = 8_000_000  # errors to draw, in from 64 to 500 draws


class _Effects(msgspec.Struct):
    """[row, stage, the intercept and each label]."""

    mean: np.ndarray
    own_sd: np.ndarray
    shared_sd: np.ndarray
    pull: np.ndarray  # how far the intercept falls if this effect rises


class _Interactions(msgspec.Struct):
    where: np.ndarray
    table: np.ndarray
    sd: np.ndarray
    inside: np.ndarray
    jump: np.ndarray
    chance: np.ndarray


class _Placement(msgspec.Struct):
    known: tuple[Placement, ...]
    shares: np.ndarray
    shared: np.ndarray  # the curve's coefficients, and then each known placement's offset
    shared_root: np.ndarray  # of their covariance
    own: np.ndarray  # [row, known], as are the rest
    own_sd: np.ndarray
    carry: np.ndarray  # the share of an error in `shared` that the row inherits
    pull: np.ndarray


class _Parameters(msgspec.Struct):
    stages: tuple[str, ...]
    features: tuple[Feature, ...]
    ignored: tuple[str, ...]
    ads: tuple[str, ...]
    kin: tuple[current.Group, ...]
    audience: Audience
    label_shares: np.ndarray
    events: np.ndarray
    effects: _Effects
    interactions: _Interactions
    placement: _Placement
    edges: current.Edges


class _Content(msgspec.Struct):
    parameters: _Parameters
    ads: tuple[Ad, ...]
    settings: Settings
    summary: Summary
    positions: PositionDiagnosis


def content_of_format_1(archive: Archive) -> Content:
    """The content of a format-1 file."""
    old = archive.content(_Content)
    with archive.reading():
        parameters = _parameters(old.parameters)
    return Content(parameters, old.ads, old.settings, old.summary, old.positions)


def _parameters(old: _Parameters) -> current.Parameters:
    place, pairs, rng = old.placement, old.interactions, np.random.default_rng(0)
    columns = Columns(old.features, (), len(place.known))
    rows, stages, effects = old.effects.mean.shape
    coefficients = np.zeros((rows, stages, columns.width))
    coefficients[..., : columns.labels.stop] = old.effects.mean
    coefficients[:, 0, columns.curve.start : columns.offsets.stop - 1] = place.shared
    coefficients[:, 0, columns.offsets][:, :-1] += place.own
    draws = int(np.clip(_DRAWN // (rows * stages * (effects + len(place.known))), 64, 500))
    return current.Parameters(
        stages=old.stages,
        features=old.features,
        signals=(),
        page=None,
        ignored=old.ignored,
        ads=old.ads,
        groups=old.kin,
        events=old.events,
        audience=old.audience,
        signal_tables=current.SignalTables(),
        shares=np.pad(old.label_shares, (0, columns.width - effects)),
        placement=current.Placements(place.known, place.shares),
        coefficients=coefficients,
        errors=_errors(old, columns, draws, rng),
        thin=current.ThinAds(np.zeros((0, stages)), np.zeros((0, stages))),
        attributes=current.Attributes(
            (), np.zeros((0, stages, effects)), np.zeros((0, draws, stages))
        ),
        interactions=current.Interactions(
            pairs.where, pairs.table, pairs.sd, rng.standard_normal((len(pairs.table), draws)),
            pairs.inside, pairs.jump, pairs.chance,
        ),
        edges=old.edges,
    )  # fmt: skip


def _errors(
    old: _Parameters, columns: Columns, draws: int, rng: np.random.Generator
) -> current.Errors:
    effects, place = old.effects, old.placement
    rows, stages, width = effects.mean.shape
    kept = indexes(slice(0, width), columns.offsets)[:-1]
    shared = np.zeros((draws, stages, columns.width), np.float32)
    own = np.zeros((rows, draws, stages, len(kept)), np.float16)
    for draw in range(draws):
        errors = effects.own_sd * rng.standard_normal(effects.mean.shape)
        errors += effects.shared_sd * rng.standard_normal((stages, width))
        errors[..., INTERCEPT] -= (errors * effects.pull).sum(axis=2)
        curve, offsets = np.split(place.shared_root @ rng.standard_normal(len(place.shared)), [4])
        on_curve = curve_basis(place.known) @ curve
        placed = place.carry * (on_curve + offsets)
        placed = placed + place.own_sd * rng.standard_normal(place.own.shape)
        errors[:, 0, INTERCEPT] -= (placed * place.pull).sum(axis=1)
        own[:, draw, :, :width], own[:, draw, 0, width:] = errors, placed - on_curve
        shared[draw, 0, columns.curve] = curve
        shared[draw, 0, columns.offsets.stop - 1] = _OFF_CURVE_SD * rng.standard_normal()
    return current.Errors(shared, own, kept)
