"""A network in words and numbers: its funnel, its edges and what drives each stage."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import compress
from textwrap import indent
from typing import Any

import msgspec
import numpy as np

from bnads.core.arrays import Floats
from bnads.core.catalog import Ad
from bnads.core.features import Feature
from bnads.core.forecast import interval
from bnads.core.labels import bin_labels
from bnads.core.placements import Placement
from bnads.core.text import html_table, money, percent, text_table
from bnads.network.networks import Networks
from bnads.network.parameters import Parameters

_DRAWS = 400
_SURE, _LARGE = 0.7, 1.5  # the probability and odds ratio from which a rule is put into words


class Estimate(msgspec.Struct, frozen=True):
    """A rate and its 90% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{percent(self.value)} ({percent(self.low)} to {percent(self.high)})"


class Driver(msgspec.Struct, frozen=True):
    """An edge from a feature or a signal to a stage. Rates are an otherwise typical visitor's.

    The labels of a signal that is a number are its knots, and its effect is linear between them.
    """

    feature: str
    own: bool  # the ad departs from the general network here
    strength: float  # root mean square effect over the audience, in log-odds
    effects: dict[str, float]  # by label, in log-odds
    rates: dict[str, Estimate]  # by label
    signal: bool = False
    standing: float = 0.0  # log-odds for each knot by which a number is above its slate's mean
    slopes: dict[str, float] = {}  # by label: log-odds for each unit of ln k past the pivot

    def __str__(self) -> str:
        ranked = sorted(self.rates, key=lambda label: self.rates[label].value)
        high, low = (f"{percent(self.rates[x].value)} for {x}" for x in (ranked[-1], ranked[0]))
        return f"{self.feature}: from {low} to {high}"


class Interaction(msgspec.Struct, frozen=True):
    """Two features that act together, and the likeliest rule behind that."""

    inside: dict[str, tuple[str, ...]]  # feature -> the labels inside the rule
    wording: dict[str, str]  # the same in words, with runs of bins merged
    odds_ratio: float
    chance: float  # that there is a rule on these two features
    effects: dict[str, dict[str, float]]  # log-odds added, by the first's label and the second's

    def __str__(self) -> str:
        who = " and ".join(f"{name} is {labels}" for name, labels in self.wording.items())
        return (
            f"{self.odds_ratio:.2g} times the odds when {who} ({min(self.chance, 0.99):.0%} sure)"
        )

    @property
    def telling(self) -> bool:
        """Whether the rule is likely and large enough to put into words."""
        return self.chance >= _SURE and max(self.odds_ratio, 1 / self.odds_ratio) >= _LARGE


class StageView(msgspec.Struct, frozen=True):
    """One stage's table. Its log-odds are `level` plus the effects that apply."""

    stage: str
    level: float  # the intercept
    rate: Estimate  # given the stage before, for a typical visitor in the usual placement
    drivers: tuple[Driver, ...]  # strongest first
    joints: tuple[Interaction, ...]

    @property
    def rules(self) -> tuple[Interaction, ...]:
        """The joint effects that read as a rule."""
        return tuple(joint for joint in self.joints if joint.telling)


@dataclass(frozen=True)
class NetworkView:
    """One ad's network, or the general one. A typical visitor is one whose effects are all zero."""

    ad: Ad | None
    new: bool
    events: dict[str, float]  # logged impressions and stages
    placement: Placement  # the usual one
    placement_effects: dict[str, float]  # on the first stage, in log-odds
    placement_rates: dict[str, Estimate]
    stages: tuple[StageView, ...]
    pivot: float = 0.0  # the ln k at which the labels' own position curves meet

    @property
    def title(self) -> str:
        """What this is the network of."""
        if self.ad is None:
            return "The general network"
        pays = f"{self.ad.name} pays {money(self.ad.bid)} on {self.ad.pays_on}"
        return pays + (" (new: no rows in the log)" if self.new else "")

    def to_dict(self) -> dict[str, Any]:
        """The network as plain data."""
        return msgspec.to_builtins(self) | {"placement": str(self.placement)}

    def __str__(self) -> str:
        parts = [self.title + "\n" + self._preface()]
        for words, rows in self._sections():
            parts.append("\n".join([*words, text_table(_HEADER, rows, left=2) if rows else ""]))
        return "\n\n".join(part.rstrip() for part in parts)

    def _repr_html_(self) -> str:
        tables = (
            html_table(_HEADER, rows, left=2, caption=" ".join(w)) for w, rows in self._sections()
        )
        return html_table([self.title], [[self._preface()]]) + "".join(tables)

    def _preface(self) -> str:
        logged = ", ".join(f"{count:,.0f} {stage}" for stage, count in self.events.items())
        return (
            f"Logged: {logged}.\nRates are for a typical visitor at {self.placement}, with 90% "
            "intervals. A stage's log-odds are its level plus each effect that applies."
        )

    def _sections(self) -> list[tuple[list[str], list[list[str]]]]:
        sections = []
        for index, stage in enumerate(self.stages):
            words = [f"{stage.stage}: {stage.rate}, level {stage.level:+.3f}"]
            words += [f"  {rule}" for rule in stage.rules]
            rows = [] if index else _rows("placement", self.placement_effects, self.placement_rates)
            for driver in stage.drivers:
                parent = driver.feature + " (signal)" * driver.signal + " (own)" * driver.own
                rows += _rows(parent, driver.effects, driver.rates)
                if driver.standing:
                    words.append(
                        f"  {driver.feature} adds {driver.standing:+.3f} for each step between its "
                        "listed values by which it is above the mean of its slate."
                    )
                if driver.slopes:
                    slopes = ", ".join(f"{x} {slope:+.3f}" for x, slope in driver.slopes.items())
                    words.append(
                        f"  At position k, {driver.feature} adds (ln k - {self.pivot:.3f}) times: "
                        f"{slopes}."
                    )
            for joint in stage.joints:
                words.append(f"  {' and '.join(joint.inside)} act jointly, and add:")
                words.append(indent(_grid(joint.effects), "    "))
            sections.append((words, rows))
        return sections


_HEADER = ("parent", "label", "effect", "rate", "low", "high")


def _rows(parent: str, effects: dict[str, float], rates: dict[str, Estimate]) -> list[list[str]]:
    return [
        [
            parent * (i == 0),
            label,
            f"{effects[label]:+.3f}",
            *map(percent, (r.value, r.low, r.high)),
        ]
        for i, (label, r) in enumerate(rates.items())
    ]


def _grid(effects: dict[str, dict[str, float]]) -> str:
    rows = [[label, *(f"{x:+.3f}" for x in row.values())] for label, row in effects.items()]
    return text_table(["", *next(iter(effects.values()))], rows)


def describe(networks: Networks, ad: Ad | None) -> NetworkView:
    """The network of `ad`, or the general one."""
    parameters, index = networks.parameters, networks.index
    known = parameters.placement.known or (Placement(1, 1),)
    usual = known[int(parameters.placement.shares.argmax())] if len(known) > 1 else known[0]
    fitted, drawn = index.fitted([ad]), index.drawn([ad], np.arange(min(index.draws, _DRAWS)))
    # Draws are [draw, ...] and lead with the fitted value, so that one sum serves both.
    values = np.concatenate([fitted.values, drawn.values])
    placed = np.hstack([fitted.at(known), drawn.at(known)]).T
    typical = values @ parameters.shares
    placement_rates = _estimates(typical[:, :1] + placed)
    typical[:, 0] += placed[:, known.index(usual)]

    stages = []
    for stage, (name, edges) in enumerate(zip(parameters.stages, index.edges(ad), strict=True)):
        where, rate = (index.row(ad), stage), typical[:, stage, None]
        drivers = [
            _driver(parameters, (*where, node), values[:, stage], rate)
            for node in np.flatnonzero(edges).tolist()
        ]
        drivers.sort(key=lambda driver: -driver.strength)
        intercept, joints = float(values[0, stage] @ parameters.shares), _joints(parameters, *where)
        stages.append(StageView(name, intercept, _estimates(rate)[0], tuple(drivers), joints))
    return NetworkView(
        ad,
        ad is not None and networks.is_new(ad),
        dict(zip(("impressions", *parameters.stages), networks.events(ad).tolist(), strict=True)),
        usual,
        dict(zip(map(str, known), placed[0].tolist(), strict=True)),
        dict(zip(map(str, known), placement_rates, strict=True)),
        tuple(stages),
        parameters.placement.pivot,
    )


def _driver(
    parameters: Parameters, edge: tuple[int, int, int], values: Floats, typical: Floats
) -> Driver:
    """The edge (row, stage, node), from the stage's `values`, [fitted then draws, column]."""
    columns, node, edges = parameters.columns, edge[2], parameters.edges
    cause, signal = (*parameters.features, *parameters.signals)[node], node - len(columns.features)
    effects, shares = values[:, columns.states[node]], parameters.shares[columns.states[node]]
    effects = effects - (effects @ shares)[:, None]
    slopes = values[0, columns.slopes[node]] if signal < 0 else np.zeros(0)
    return Driver(
        cause.name,
        bool(edges.own[edge] or not edges.present[edge]),
        float(edges.strength[edge] or np.sqrt(effects[0] ** 2 @ shares)),
        dict(zip(cause.labels, effects[0].tolist(), strict=True)),
        dict(zip(cause.labels, _estimates(typical + effects), strict=True)),
        signal >= 0,
        float(values[0, columns.standing][signal]) if signal >= 0 else 0.0,
        dict(zip(cause.labels, slopes.tolist(), strict=True)) if slopes.any() else {},
    )


def _estimates(log_odds: Floats) -> list[Estimate]:
    """From [fitted value then draws, item]."""
    rates = 1 / (1 + np.exp(-np.vstack([log_odds[0], interval(log_odds[1:])])))
    return [Estimate(*column) for column in rates.T.tolist()]


def _joints(parameters: Parameters, row: int, stage: int) -> tuple[Interaction, ...]:
    """One for each pair of features: the sum of its tables, worded by the one that counts most."""
    stored, by_pair = parameters.interactions, defaultdict(list)
    for index in stored.of(np.array([row]))[0]:
        if stored.where[index, 1] == stage:
            by_pair[tuple(stored.where[index, 2:])].append(index)
    joints = []
    for pair, found in by_pair.items():
        lead = found[int(np.abs(stored.jump[found] * stored.chance[found]).argmax())]
        alike = [i for i in found if i != lead and (stored.inside[i] == stored.inside[lead]).all()]
        jump = stored.jump[lead] + stored.jump[alike] @ stored.chance[alike]
        first, second = (parameters.features[feature] for feature in pair)
        inside = {
            feature.name: tuple(compress(feature.labels, mask))
            for feature, mask in zip((first, second), stored.inside[lead], strict=True)
        }
        effects = {
            label: dict(zip(second.labels, cells, strict=False))
            for label, cells in zip(first.labels, stored.table[found].sum(0).tolist(), strict=False)
        }
        wording = {f.name: _either(f, inside[f.name]) for f in (first, second)}
        chance = float(stored.chance[lead])
        joints.append(Interaction(inside, wording, float(np.exp(jump)), chance, effects))
    return tuple(joints)


def _either(feature: Feature, labels: tuple[str, ...]) -> str:
    """Labels joined by "or", with each run of neighbouring bins as one range."""
    bins = len(feature.edges) + 1 if feature.edges else 0
    chosen = [label in labels for label in feature.labels[:bins]]
    cuts = [i for i in range(1, bins) if chosen[i] != chosen[i - 1]]
    ranges = bin_labels([feature.edges[i - 1] for i in cuts]) if cuts else ("any number",)
    runs = list(ranges[not chosen[0] :: 2]) if bins else []
    return " or ".join(runs + [label for label in labels if label not in feature.labels[:bins]])
