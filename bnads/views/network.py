"""An ad's network as a graph, and its layout: causes on the left, the funnel along the foot."""

import dataclasses
from collections.abc import Iterator
from itertools import pairwise

import networkx as nx
import numpy as np
from msgspec.structs import replace

from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import IMPRESSION, Ad
from bnads.core.errors import QueryError, listed
from bnads.core.features import Given
from bnads.core.forecast import interval
from bnads.core.labels import as_text, fold
from bnads.core.signals import GivenSignals, Offers
from bnads.core.text import money, percent
from bnads.model import Model
from bnads.network.description import Estimate, NetworkView
from bnads.views.diagram import (
    Box,
    Diagram,
    Label,
    Line,
    Point,
    Shape,
    caption,
    fitted,
    footnotes,
    legend,
    stacked,
    text_width,
)

PLACEMENT = "placement"
GENERAL_AD = Ad("", 0.0, IMPRESSION)  # No log has it, so the general network answers for it.
_PILL, _STAGE, _GAP = 24, 68, 30  # the heights of a feature and a stage, and the shortest arrow
_SLIDE = 1.9  # the width, in heights, to which a network that stands alone is spread
_MOST_IDLE = (
    12  # with more features and signals than this, those that have no edge to a stage are not drawn
)
_NO_EFFECTS = "No feature was found to matter."
_CURVED = 0.1  # the least gap between two labels' slopes, in log-odds per unit of ln k
_BRIEF = 8  # features and signals in a brief diagram


def network_graph(model: Model, ad: str | None = None) -> nx.DiGraph:
    """One ad's network, or the general one, with no tables.

    A node's `kind` is feature, signal, placement or stage. An edge's is own or shared (with its
    `strength` in log-odds), funnel, or audience.
    """
    return _graph(model, model.describe(ad))


def network_diagram(
    model: Model,
    ad: str | None = None,
    given: Given | None = None,
    signals: GivenSignals | None = None,
) -> Diagram:
    """The network with a title and a legend. `given` and the ad's `signals` set its rates."""
    view = model.describe(ad)
    graph = _graph(model, view)
    visitor, _ = model.networks.vocabulary.encode({} if given is None else given)
    codes, _ = model.networks.signals.encode(_own_signals(ad, signals))
    known, offer = model.networks.vocabulary.decode(visitor[0]), _signal_labels(model, codes)
    if known or offer:
        view = _for_request(model, view, visitor, codes)
        nx.set_node_attributes(graph, known | offer, "label")
    whose = " and ".join(["visitor"] * bool(known) + ["offer"] * bool(offer))
    features = _ranked(graph)
    idle = [name for name in features if not _effects(graph, name)]
    hidden = idle if len(features) > _MOST_IDLE else []
    graph.remove_nodes_from(hidden)
    body = _Layout(graph, view, _SLIDE).diagram()
    width = max(body.width, 520)
    title = "The general network" if view.ad is None else f"The network of {view.ad.name}"
    notes = [f"{stage.stage}: {rule}" for stage in view.stages for rule in stage.rules]
    notes += first_stage_notes(view)
    notes += [f"No direct effect: {listed(hidden, 6)}"] * bool(hidden)
    parts = [
        caption([(title, "title"), (_subtitle(view, whose), "faint")], width),
        body,
        stacked([_legend(graph, width), footnotes(notes, width)], 0),
    ]
    return stacked(parts, 14)


def brief_diagram(model: Model, view: NetworkView) -> Diagram:
    """The funnel and its strongest parents alone, for a page that says the rest in words."""
    graph = _graph(model, view)
    parents = [name for name in _ranked(graph) if _effects(graph, name)]
    graph.remove_nodes_from(set(_ranked(graph)) - set(parents[:_BRIEF]))
    graph.remove_edges_from(_edges(graph, "audience"))
    body = _Layout(graph, view).diagram()
    if len(parents) <= _BRIEF:
        return body
    causes = "features" + " and signals" * bool(len(model.networks.signals))
    note = f"The {_BRIEF} strongest of {len(parents)} {causes} are drawn."
    return stacked([body, footnotes([note], body.width)], 6)


def first_stage_notes(view: NetworkView) -> list[str]:
    """What edges cannot show: a signal's standing in its slate, and position curves that differ."""
    first, notes = view.stages[0], []
    if ranked := [driver.feature for driver in first.drivers if driver.standing]:
        notes.append(
            f"{first.stage} also depends on how the offer compares with the others in its slate "
            f"on {listed(ranked, 6)}."
        )
    if curved := curve_features(view):
        notes.append(f"The position curve differs by {listed(curved, 6)}.")
    return notes


def curve_features(view: NetworkView) -> list[str]:
    """The features by which the position curve differs enough to see, the most telling first."""
    drivers = view.stages[0].drivers
    spread = {one.feature: np.ptp([*one.slopes.values()]) for one in drivers if one.slopes}
    return sorted((name for name in spread if spread[name] >= _CURVED), key=lambda n: -spread[n])


def _own_signals(ad: str | None, signals: GivenSignals | None) -> Given:
    if not signals:
        return {}
    if ad is None or not hasattr(signals, "items"):
        raise QueryError(
            "Signals belong to one ad's network. Name the ad, as in --ad gold --signal "
            "gold:apr=19.9, or ad='gold', signals={'gold': {'apr': 19.9}}."
        )
    if others := [name for name in signals if fold(as_text(name)) != fold(as_text(ad))]:
        raise QueryError(f"The network of {ad} has no signals of {listed(others)}. Leave them out.")
    return next(iter(signals.values()))


def _signal_labels(model: Model, codes: Floats) -> dict[str, str]:
    """The known signals as text. A number past the outer knots counts as the nearest."""
    return {
        signal.name: f"{np.interp(code, range(len(signal.knots)), signal.knots):.6g}"
        if code <= len(signal.knots) - 1
        else signal.labels[int(code)]
        for signal, code in zip(model.networks.signals.features, codes, strict=True)
        if not np.isnan(code)
    }


def _legend(graph: nx.DiGraph, width: float) -> Diagram:
    kinds = {kind for *_, kind in graph.edges(data="kind")}
    nodes = {kind for _, kind in graph.nodes(data="kind")}
    signalled = "signal" in nodes
    ends = (-9.0, 0.0), (9.0, 0.0)
    entries = [
        (Line(ends, "own", 3), "this ad's own effect"),
        (Line(ends, "shared", 3), "shared by all ads"),
        (
            Line(ends, "audience", 1.5),
            "one tells of the other" if signalled else "features that go together",
        ),
    ]
    shown: list[tuple[Box | Line, str]] = [entry for entry in entries if entry[0].paint in kinds]
    if signalled:
        marks = {"feature": "of the visitor", "signal": "of the offer"}
        shown += [
            (Box(-9, -6, 18, 12, kind, 3), f"{kind} {of}")
            for kind, of in marks.items()
            if kind in nodes
        ]
    edges = "A wider edge is a stronger effect." if kinds & {"own", "shared"} else _NO_EFFECTS
    words = f"{edges} Rates are given the stage before, with 90% intervals."
    return stacked([legend(shown, width), footnotes([words], width)], 0)


def _subtitle(view: NetworkView, given: str) -> str:
    whose = f"the given {given}" if given else "a typical visitor"
    if view.new:
        return f"Borrowed rates for {whose}: this ad has no rows in the log"
    impressions = view.events["impressions"]
    return f"Rates for {whose}" + f", from {impressions:,.0f} impressions" * bool(impressions)


def _for_request(model: Model, view: NetworkView, visitor: Ints, codes: Floats) -> NetworkView:
    """The view with one request's rates. Draws are seeded alike, so stages can be divided."""
    ad, where = view.ad or GENERAL_AD, [view.placement]
    offers = Offers(codes[None, None], np.ones((1, 1), bool), np.zeros((1, 1, len(codes))))
    stages, before = [], np.ones(1)
    for stage in view.stages:
        reach = model.networks.draws(visitor, [ad], where, offers, stage.stage)[:, 0]
        low, high = interval(reach / before).tolist()
        stages.append(replace(stage, rate=Estimate(reach.mean() / before.mean(), low, high)))
        before = reach
    return dataclasses.replace(view, stages=tuple(stages))


def _graph(model: Model, view: NetworkView) -> nx.DiGraph:
    graph = nx.DiGraph()
    names = [feature.name for feature in model.features]
    graph.add_nodes_from(names, kind="feature")
    graph.add_nodes_from(signals := model.networks.signals.names, kind="signal")
    graph.add_node(PLACEMENT, kind="placement")
    graph.add_nodes_from(model.stages, kind="stage")
    graph.add_edges_from(pairwise((PLACEMENT, *model.stages)), kind="funnel")
    parameters = model.content.parameters
    families = (*parameters.audience.parents, *parameters.signal_tables.parents)
    for name, parents in zip((*names, *signals), families, strict=True):
        graph.add_edges_from(((names[parent], name) for parent in parents), kind="audience")
    for stage in view.stages:
        for driver in stage.drivers:
            kind = "own" if driver.own and view.ad else "shared"
            graph.add_edge(driver.feature, stage.stage, kind=kind, strength=driver.strength)
    return graph


def _edges(graph: nx.DiGraph, *kinds: str) -> list[tuple[str, str]]:
    return [(start, end) for start, end, kind in graph.edges(data="kind") if kind in kinds]


def _effects(graph: nx.DiGraph, feature: str) -> dict[str, float]:
    """The strength of a feature's edge to each stage that it has one to."""
    return {end: edge["strength"] for end, edge in graph[feature].items() if "strength" in edge}


def _ranked(graph: nx.DiGraph) -> list[str]:
    """The features and signals, strongest first."""
    features = [name for name, kind in graph.nodes(data="kind") if kind in ("feature", "signal")]
    return sorted(features, key=lambda name: (-sum(_effects(graph, name).values()), name))


class _Layout:
    """Edges leave a feature to the right and fall into a stage, nested so that few cross."""

    def __init__(self, graph: nx.DiGraph, view: NetworkView, aspect: float = 0) -> None:
        self.graph, self.view = graph, view
        self.stages = [stage.stage for stage in view.stages]
        self.features = sorted(_ranked(graph), key=self._depth, reverse=True)
        pitch = _PILL + (10 if len(self.features) <= _MOST_IDLE else 4)
        self.rows = {name: pitch * row + _PILL / 2 for row, name in enumerate(self.features)}
        self.left = max((self._bow(*edge) for edge in _edges(graph, "audience")), default=0) * 0.78
        self.column = min(max(map(text_width, [PLACEMENT, *map(self._name, self.rows)])), 220) + 24
        self.top = pitch * len(self.features) + 16 * bool(self.features)
        x, widths = self.left + self.column, [*map(self._stage_width, self.stages)]
        spare = aspect * (self.top + 2 * _STAGE) - x - sum(widths)
        gap = min(max(_GAP, spare / len(widths)), _GAP + self.top / 2)
        self.boxes: dict[str, Box] = {}
        for stage, width in zip(self.stages, widths, strict=True):
            self.boxes[stage] = Box(x + gap, self.top, width, _STAGE, "stage", 8)
            x += gap + width
        self.width = x

    def diagram(self) -> Diagram:
        shapes = (*self._audience(), *self._effects(), *self._features(), *self._funnel())
        words = [
            f"{stage} depends on {listed(self.graph.predecessors(stage))}." for stage in self.stages
        ]
        height = self.top + _STAGE + 42 * bool(self.view.ad)
        return Diagram(self.width, height, shapes, " ".join(words))

    def _name(self, feature: str) -> str:
        label = self.graph.nodes[feature].get("label")
        return feature if label is None else f"{feature} is {label}"

    def _depth(self, feature: str) -> float:
        """How far down the funnel a feature acts. One that does not act is put on top."""
        depths = [self.stages.index(stage) for stage in _effects(self.graph, feature)]
        return sum(depths) / len(depths) if depths else len(self.stages)

    def _parents(self, stage: str) -> list[str]:
        """A stage's features, lowest row first."""
        return [name for name in reversed(self.features) if self.graph.has_edge(name, stage)]

    def _stage_width(self, stage: str) -> float:
        ports = sum(self._port(feature, stage) for feature in self._parents(stage))
        return max(min(text_width(stage, "name"), 220), ports, 90) + 16

    def _thickness(self, feature: str, stage: str) -> float:
        return 0.7 + 5 * min(self.graph[feature][stage]["strength"], 1.4)

    def _port(self, feature: str, stage: str) -> float:
        """The room that an edge's arrowhead takes."""
        return 7 + 1.3 * self._thickness(feature, stage)

    def _bow(self, start: str, end: str) -> float:
        return 16 + 2.4 * abs(self.rows[start] - self.rows[end]) ** 0.5

    def _audience(self) -> Iterator[Shape]:
        for start, end in _edges(self.graph, "audience"):
            turn = 4 if self.rows[end] > self.rows[start] else -4
            leaves, lands = self.rows[start] + turn, self.rows[end] - turn
            out = self.left - self._bow(start, end)
            points = (self.left, leaves), (out, leaves), (out, lands), (self.left, lands)
            yield Line(points, "audience", 1.2, arrow=True)

    def _effects(self) -> list[Shape]:
        lines = []
        for stage, box in self.boxes.items():
            ports = {feature: self._port(feature, stage) for feature in self._parents(stage)}
            slack = min((box.width - 16 - sum(ports.values())) / max(len(ports), 1), 8)
            x = box.x + (box.width - sum(ports.values()) - slack * len(ports)) / 2
            for feature, room in ports.items():
                start, end = self._outlet(feature, stage), (x + (room + slack) / 2, box.y - 1)
                reach, fall = end[0] - start[0], end[1] - start[1]
                bends = (start[0] + 0.8 * reach, start[1]), (end[0], end[1] - 0.9 * fall)
                edge, width = self.graph[feature][stage], self._thickness(feature, stage)
                opacity = min(0.35 + 2.5 * edge["strength"], 1)
                lines.append(Line((start, *bends, end), edge["kind"], width, True, opacity))
                x += room + slack
        return [*sorted(lines, key=lambda line: line.width)]

    def _outlet(self, feature: str, stage: str) -> Point:
        """Where an edge leaves its feature: the further it goes, the higher."""
        stages = [name for name in self.stages if self.graph.has_edge(feature, name)]
        step = min(7, 16 / len(stages))
        rise = step * (stages.index(stage) - (len(stages) - 1) / 2)
        return self.left + self.column - 4, self.rows[feature] - rise

    def _features(self) -> Iterator[Shape]:
        for name, y in self.rows.items():
            kind = self.graph.nodes[name]["kind"]
            paint, type_ = (kind, "label") if _effects(self.graph, name) else ("idle", "faint")
            centre = self.left + self.column / 2, y
            yield from self._pill(self._name(name), centre, self.column, paint, type_)

    def _funnel(self) -> Iterator[Shape]:
        middle, x = self.top + _STAGE / 2, self.left + self.column
        centre = x - self.column / 2
        yield Box(self.left, middle - 21, self.column, 42, "solid", 8)
        yield Label(centre, middle - 8, PLACEMENT, "reverse", "middle")
        yield Label(centre, middle + 8, f"set to {self.view.placement}", "reverse", "middle")
        yield from self._payment(IMPRESSION, (centre, middle + 21), self.column)
        for stage, box in zip(self.view.stages, self.boxes.values(), strict=True):
            rate, centre = stage.rate, box.x + box.width / 2
            yield Line(((x, middle), (box.x - 1, middle)), "funnel", 2, arrow=True)
            yield box
            yield fitted(Label(centre, box.y + 15, stage.stage, "name", "middle"), box.width - 16)
            yield Label(centre, box.y + 36, percent(rate.value), "figure", "middle")
            span = f"{percent(rate.low)[:-1]}–{percent(rate.high)}"
            yield Label(centre, box.y + 55, span, "note", "middle")
            yield from self._payment(stage.stage, (centre, box.y + _STAGE), box.width)
            x = box.x + box.width

    def _payment(self, stage: str, foot: Point, width: float) -> Iterator[Shape]:
        """The ad's bid, hung below the stage that it is paid on."""
        if (ad := self.view.ad) is not None and ad.pays_on == stage:
            centre = foot[0], self.top + _STAGE + 30
            yield Line((foot, (foot[0], centre[1] - _PILL / 2 - 1)), "funnel", 2, arrow=True)
            yield from self._pill(f"pays {money(ad.bid)}", centre, width, "solid", "reverse")

    @staticmethod
    def _pill(text: str, centre: Point, width: float, paint: str, type_: str) -> Iterator[Shape]:
        yield Box(centre[0] - width / 2, centre[1] - _PILL / 2, width, _PILL, paint)
        yield fitted(Label(*centre, text, type_, "middle"), width - 8)
