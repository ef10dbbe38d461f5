"""Logging-policy covariates: guesses at the shape of each ad's effects.

A policy is partly right. What it believes of many ads alike, believes strongly, or believes as a
sharp rule tends to be truer than the rest, so each such part has a slope of its own. A slope needs
far fewer events than an effect for each label. A policy that knew nothing gets slopes of zero.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Floats
from bnads.learning.design import Space
from bnads.learning.logging_policy import Beliefs
from bnads.learning.terms.interactions import Layer

_AXES = 3  # patterns that many ads share
_STRONGEST = 2  # features of each ad that get a covariate each
_LEAST_POWER = 0.02**2  # below it, the policy showed ads to everyone alike


class Covariates(NamedTuple):
    """Ad a is expected to follow `patterns[a]`, each by its `scores[a]` times a slope."""

    favour: Floats  # [ad]
    patterns: Floats  # [modelled ad, the intercept and each label, covariate]
    scores: Floats  # [modelled ad, covariate]
    layers: list[Layer]  # each a further covariate


def covariates_of(beliefs: Beliefs, space: Space) -> Covariates:
    """Cut a policy's beliefs into covariates of like size."""
    shares, labels = space.shares[: space.columns.labels.stop], np.arange(space.columns.labels.stop)
    favour = _departures(beliefs.favour)
    favour = 0.7 * np.clip(favour / np.sqrt(favour @ favour / max(len(favour) - 1, 1) + 0.1), -2, 2)
    whole = beliefs.effects.copy()
    for found, size in (each for search in beliefs.interactions for each in search):
        whole[found.ad] += size * found.separate
    whole, plain = _departures(whole) * (labels > 0), _departures(beliefs.effects)
    power = (whole**2 @ shares).sum() / max(len(whole) - 1, 1)
    if power < _LEAST_POWER:
        return Covariates(favour, np.zeros((*whole.shape, 0)), np.zeros((len(whole), 0)), [])
    unit, each = 1 / np.sqrt(power + 0.01), np.ones(len(whole))
    parts = [(unit * whole, each), *_axes(unit * whole, shares)]
    parts += [(peak, each) for peak in _peaks(unit * plain, space)]
    layers = [
        Layer(space.columns.width + index, [found.times(unit * size) for found, size in search])
        for index, search in enumerate(filter(None, beliefs.interactions))
    ]
    patterns = np.stack([np.broadcast_to(pattern, whole.shape) for pattern, _ in parts], axis=2)
    return Covariates(favour, patterns, np.column_stack([score for _, score in parts]), layers)


def _departures(values: Floats) -> Floats:
    """How each ad differs from their average. The general network does not."""
    departures = values - values[1:].mean(axis=0) if len(values) > 1 else values.copy()
    departures[0] = 0
    return departures


def _axes(effects: Floats, shares: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The leading patterns across ads, and each ad's place on them."""
    places, sizes, _ = np.linalg.svd(effects * np.sqrt(shares), full_matrices=False)
    for place, size in zip(places.T[:_AXES], sizes, strict=False):
        if size > 1e-3 * np.sqrt(ads := len(effects) - 1):
            yield place @ effects / np.sqrt(ads), place * np.sqrt(ads)


def _peaks(effects: Floats, space: Space) -> Iterator[Floats]:
    """Each ad's strongest feature, its next, and the rest, as far as they stand out."""
    columns, count = space.columns, len(space.columns.features)
    wide = np.pad(effects, ((0, 0), (0, columns.width - effects.shape[1])))
    power, freedom = columns.by_node(wide**2 * space.shares), 1 - columns.by_node(space.shares**2)
    fitted = power[1:, :count].any(axis=0)
    usual = np.median((power[1:] / (freedom + 1e-9))[:, :count][:, fitted]) if fitted.any() else 0
    excess = np.maximum(power - usual * freedom, 0)
    rank = np.minimum(np.argsort(np.argsort(-excess, axis=1), axis=1), _STRONGEST)
    for place in range(min(count, _STRONGEST + 1)):
        standing_out = excess / (power + 1e-12) * (rank == place)
        yield (wide * columns.of_nodes(standing_out))[:, : effects.shape[1]]
