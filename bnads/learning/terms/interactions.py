"""Interactions: a jump for visitors inside some labels of one feature and some of another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.learning.design import Effect, Entry, Rows, Space, Term
from bnads.learning.scales import Fixed


@dataclass(frozen=True)
class Interaction:
    """One ad's average over all rules on one pair of features, by their posterior chances."""

    ad: int
    pair: tuple[int, int]
    separate: Floats  # [the intercept and each label]: what each feature does on average
    joint: Floats  # [first's label, second's label]: what they add to that
    inside: tuple[Floats, Floats]  # the labels of the likeliest rule
    jump: float  # that rule's, in log-odds
    chance: float  # that there is a rule on this pair
    sd: float  # the prior of its coefficient, under which the data give it its present size

    def times(self, factor: float) -> "Interaction":
        """The same, larger or smaller."""
        separate, joint = factor * self.separate, factor * self.joint
        return replace(self, separate=separate, joint=joint, jump=factor * self.jump)


@dataclass(frozen=True)
class Layer:
    """Interactions whose joint parts share a column, so that each ad scales its own together."""

    column: int
    members: Sequence[Interaction]

    def within(self, space: Space, labels: Ints) -> "Layer":
        """The members whose features are both among these columns."""
        allowed = np.isin([part.start for part in space.columns.features], labels)
        return Layer(self.column, [m for m in self.members if allowed[list(m.pair)].all()])

    def entry(self, rows: Rows) -> Entry:
        """Each row's sum of its ad's joint parts."""
        value = np.zeros(len(rows.ad))
        for member in self.members:
            mine = slice(*np.searchsorted(rows.ad, [member.ad, member.ad + 1]))
            value[mine] += member.joint[tuple(rows.states[mine, f] for f in member.pair)]
        return Entry(self.column, value * rows.attributed)

    def loadings(self, space: Space, labels: Ints) -> Floats:
        """What a coefficient of 1 adds, [ad, each of `labels` and then the layer's column]."""
        loadings = np.zeros((space.modelled, len(labels) + 1))
        for member in self.members:
            loadings[member.ad, :-1] += member.separate[labels]
            loadings[member.ad, -1] = 1
        return loadings


def layered(found: Sequence[Interaction], column: int) -> list[Layer]:
    """Layers from `column` on, in which no ad has two interactions."""
    layers: list[dict[int, Interaction]] = []
    for interaction in found:
        depth = sum(interaction.ad in layer for layer in layers)
        if depth == len(layers):
            layers.append({})
        layers[depth][interaction.ad] = interaction
    return [Layer(column + depth, list(layer.values())) for depth, layer in enumerate(layers)]


def own_interactions(space: Space, rows: Rows, layer: Layer, labels: Ints) -> Term:
    """A coefficient of each ad's own for its interaction in a layer."""
    sd = np.zeros(space.modelled)
    sd[[member.ad for member in layer.members]] = [member.sd for member in layer.members]
    loadings = (layer.loadings(space, labels) * sd[:, None])[:, :, None]
    effect = Effect(np.append(labels, layer.column), loadings, Fixed(1.0), own=True)
    return Term([layer.entry(rows)], [effect])
