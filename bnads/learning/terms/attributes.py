"""What like ads share: effects of their advertiser, their category and other attributes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import Ad
from bnads.core.features import Feature
from bnads.core.labels import OTHER, as_text, fold
from bnads.learning import priors
from bnads.learning.design import Effect, Space, Term, contrasts
from bnads.learning.priors import StagePrior
from bnads.learning.scales import Fixed, HeavyTailed, Learned, log_bayes_factor
from bnads.learning.solver import Fit
from bnads.learning.terms import intercepts
from bnads.network.attributes import GROUPS, attribute_states, attributes_of

_MOST_LABELS, _MOST_STATES = 200, 600  # of one attribute, and of all
_MOST_BY_LABEL = 200  # parameters for what attributes do by label
_KNOTS = (0.0, 0.25, 0.5, 0.75, 1.0)  # quantiles


@dataclass(frozen=True)
class Described:
    """The ads by their attributes. The general network, and an ad of no catalog, has none."""

    attributes: tuple[Feature, ...]
    states: Floats  # [ad, state]
    basis: Floats  # [state, parameter]
    owner: Ints  # [parameter]: its attribute
    trend: Ints  # [parameter]: 1 for a number's trend

    @classmethod
    def of(cls, ads: Sequence[Ad | None]) -> "Described":
        """Choose the attributes that tell these ads apart."""
        listed = [index for index, ad in enumerate(ads) if ad]
        known = [ad for ad in ads if ad]
        found = sorted(_attributes(known), key=lambda attribute: len(attribute.labels))
        room = np.cumsum([len(attribute.labels) for attribute in found]) <= _MOST_STATES
        attributes = tuple(found[: room.sum()])
        states = np.zeros((len(ads), sum(len(attribute.labels) for attribute in attributes)))
        states[listed] = attribute_states(attributes, known)
        parts, start = [], 0
        for attribute in attributes:
            size = len(attribute.labels)
            counts, start = states[:, start : start + size].sum(axis=0), start + size
            parts.append(contrasts(attribute, counts / counts.sum()))
        owner = np.repeat(np.arange(len(parts)), [len(trend) for _, trend in parts])
        trend = np.concatenate([np.zeros(0, np.intp), *(trend for _, trend in parts)])
        basis = block_diag(np.zeros((0, 0)), *(loadings for loadings, _ in parts))
        return cls(attributes, states, basis, owner, trend)


@dataclass(frozen=True, eq=False, kw_only=True)
class AttributeEffect(Effect):
    """An effect that a new ad has too."""

    by_state: Floats  # [state, column, parameter]


def _effect(
    ads: Floats, columns: Ints, by_state: np.ndarray, scale: Learned | HeavyTailed | Fixed
) -> AttributeEffect:
    return AttributeEffect(columns, np.tensordot(ads, by_state, 1), scale, by_state=by_state)


def attribute_intercepts(described: Described, prior: StagePrior) -> Term:
    """Each attribute's effect on the intercept."""
    grouped = np.array([a.name in GROUPS for a in described.attributes], bool)[described.owner]
    blocks = 2 * described.owner + described.trend
    scales = (
        (grouped, Learned(prior.ad_sd / 2, prior.ad_sd_worth, blocks[grouped])),
        (~grouped, HeavyTailed(priors.SHARED_SCALES, blocks[~grouped])),
    )
    states, basis = described.states, described.basis[:, None]
    return Term([], [_effect(states, intercepts.COLUMN, basis[..., k], s) for k, s in scales])


def attributes_by_label(space: Space, described: Described, fit: Fit, own: Effect) -> Term:
    """What attributes do for some visitors, where the ads' `own` effects show that they do."""
    if own not in fit.evidence or not isinstance(own.scale, HeavyTailed):
        return Term([], [])
    ads, nodes = described.states[: space.modelled], own.scale.blocks // 2
    score, information = fit.evidence[own]
    shrunk = 1 / (1 + information * fit.hierarchy.of(own, fit.prior_variances))
    values = ads @ described.basis
    evidence = log_bayes_factor(
        values.T @ (score * shrunk),
        values.T**2 @ (information * shrunk),
        priors.ATTRIBUTE_BY_LABEL_SD**2,
    )
    blocks = 2 * described.owner + described.trend
    candidates = [
        (evidence[np.ix_(blocks == block, nodes == node)], blocks == block, nodes == node)
        for block in np.unique(blocks)
        for node in np.unique(nodes[nodes < len(space.columns.features)])
    ]
    effects, room = [], _MOST_BY_LABEL
    for found, theirs, its in sorted(candidates, key=lambda each: -each[0].sum()):
        if found.sum() > priors.LEAST_EVIDENCE and found.size <= room:
            used, room = own.loadings[:, its].any(axis=1), room - found.size
            by_state = np.kron(described.basis[:, None, theirs], own.loadings[None, used][..., its])
            scale = Fixed(priors.ATTRIBUTE_BY_LABEL_SD)
            effects.append(_effect(ads, own.columns[used], by_state, scale))
    return Term([], effects)


def _attributes(ads: Sequence[Ad]) -> Iterator[Feature]:
    values: dict[str, list[float | str]] = {}
    for ad in ads:
        for name, value in attributes_of(ad).items():
            values.setdefault(name, []).append(value)
    for name, cells in sorted(values.items()):
        numbers = [cell for cell in cells if not isinstance(cell, str)]
        if len(set(numbers)) > 2 and len(numbers) > len(cells) / 2:
            knots = np.unique(np.quantile(numbers, _KNOTS)).tolist()
            yield Feature(name, tuple(map(repr, knots)), knots=tuple(knots))
            continue
        counts = Counter(fold(as_text(cell)) for cell in cells)
        # A lone ad speaks for its advertiser or category. Any other label of its own is a name.
        beyond = sorted(counts.values(), reverse=True)[_MOST_LABELS:]
        fewest = max([int(name not in GROUPS), *beyond])
        labels = sorted(x for x, count in counts.items() if count > fewest and x != OTHER)
        if labels and max(counts.values()) < len(ads):
            yield Feature(name, (*labels, OTHER))
