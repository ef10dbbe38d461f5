"""One ad's network with full tables, for pgmpy and for XMLBIF. Nothing else builds them."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.files import PathLike, replacing
from bnads.core.limits import MAX_TABLE_CELLS, check_limit
from bnads.core.placements import placements_of
from bnads.network.parameters import LEVEL, Parameters, term_slices

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

    from bnads.core.catalog import Ad
    from bnads.core.features import Given
    from bnads.core.signals import GivenSignals
    from bnads.network.networks import Networks

PLACEMENT = "placement"
_OUTCOMES = ("no", "yes")


@dataclass(frozen=True)
class Node:
    """A variable and its table, [*parents, state]."""

    name: str
    states: tuple[str, ...]
    parents: tuple[str, ...]
    table: Floats


def network_nodes(
    networks: Networks,
    ad: Ad | None,
    given: Given | None,
    signals: GivenSignals | None,
    slate: Iterable[str] | None,
) -> list[Node]:
    """One network, with what is given fixed."""
    visitor, _ = networks.vocabulary.encode({} if given is None else given)
    return full_tables(networks.parameters, networks.row(ad), visitor)


def full_tables(parameters: Parameters, row: int, visitor: Ints) -> list[Node]:
    """The features, `placement` and the stages of one network.

    A feature that `visitor`, [1, feature], gives keeps that one state and loses its edges to the
    stages, and the audience's tables are conditioned on it.
    """
    known = parameters.placement.known
    placements = placements_of(sorted({placement.ad_count for placement in known}) or [1])
    shares = np.append(parameters.placement.shares, 0)[parameters.placement.locate(placements)]
    shares += 1e-9
    parents = [np.flatnonzero(edges & (visitor[0] < 0)) for edges in parameters.edges.present[row]]
    sizes = parameters.audience.sizes
    cells = sum(
        2 * (2 if stage else len(placements)) * math.prod(sizes[f] for f in features)
        for stage, features in enumerate(parents)
    )
    remedy = "Fix some features first, with given= or --given."
    check_limit("cells in this network's full tables", cells, MAX_TABLE_CELLS, remedy)

    nodes = _feature_nodes(parameters, visitor)
    nodes.append(Node(PLACEMENT, tuple(map(str, placements)), (), shares / shares.sum()))
    for stage, features in enumerate(parents):
        log_odds = _log_odds(parameters, row, stage, features.tolist(), visitor[0])
        if stage == 0:
            by_placement = parameters.placement.at(np.array([row]), placements)[:, 0]
            yes = 1 / (1 + np.exp(-np.add.outer(by_placement, log_odds)))
        else:
            yes = np.stack([np.zeros_like(log_odds), 1 / (1 + np.exp(-log_odds))])
        names = (nodes[-1].name, *(parameters.features[f].name for f in features))
        nodes.append(Node(parameters.stages[stage], _OUTCOMES, names, np.stack([1 - yes, yes], -1)))
    return nodes


def _feature_nodes(parameters: Parameters, visitor: Ints) -> list[Node]:
    features, nodes = parameters.features, []
    tables = parameters.audience.conditioned(visitor)
    for index, (feature, state) in enumerate(zip(features, visitor[0], strict=True)):
        if state >= 0:
            nodes.append(Node(feature.name, (feature.labels[state],), (), np.ones(1)))
        else:
            parents, table = tables[index]
            names = tuple(features[parent].name for parent in parents)
            nodes.append(Node(feature.name, feature.labels, names, table))
    return nodes


def _log_odds(
    parameters: Parameters, row: int, stage: int, features: list[int], states: Ints
) -> Floats:
    """A stage's log-odds for each combination of `features`; the others are at `states`."""
    sizes, effects = parameters.audience.sizes, parameters.effects.mean[row, stage]
    shape = [sizes[feature] for feature in features]
    grid = dict(enumerate(states)) | dict(
        zip(features, np.indices(shape, sparse=True), strict=True)
    )
    log_odds = np.full(shape, effects[LEVEL])
    for feature, block in enumerate(term_slices(sizes)):
        log_odds += effects[block][grid[feature]]  # zero wherever there is no edge
    interactions = parameters.interactions
    for index in interactions.of(np.array([row]))[0]:
        _, at, first, second = interactions.where[index]
        if at == stage:
            log_odds += interactions.table[index][grid[first], grid[second]]
    return log_odds


def to_pgmpy(nodes: Sequence[Node]) -> DiscreteBayesianNetwork:
    """The network under the user's own names and labels."""
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    states = {node.name: list(node.states) for node in nodes}
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(states)
    network.add_edges_from([(parent, node.name) for node in nodes for parent in node.parents])
    for node in nodes:
        network.add_cpds(
            TabularCPD(
                node.name,
                len(node.states),
                node.table.reshape(-1, len(node.states)).T,
                evidence=list(node.parents) or None,
                evidence_card=list(node.table.shape[:-1]) or None,
                state_names={name: states[name] for name in (node.name, *node.parents)},
            )
        )
    return network


def write_xmlbif(nodes: Sequence[Node], title: str, path: PathLike) -> None:
    """XMLBIF 0.3. Names are made safe; each variable's `labels` property maps them back."""
    root = ElementTree.Element("BIF", VERSION="0.3")
    network = ElementTree.SubElement(root, "NETWORK")

    def add(parent: ElementTree.Element, tag: str, *texts: str) -> None:
        for text in texts:
            ElementTree.SubElement(parent, tag).text = text

    add(network, "NAME", *_safe_names([title]).values())
    names = _safe_names(node.name for node in nodes)
    for node in nodes:
        states = _safe_names(node.states)
        original = {"name": node.name, "states": {safe: label for label, safe in states.items()}}
        variable = ElementTree.SubElement(network, "VARIABLE", TYPE="nature")
        add(variable, "NAME", names[node.name])
        add(variable, "OUTCOME", *states.values())
        add(variable, "PROPERTY", "labels = " + json.dumps(original).replace("=", "\\u003d"))
    for node in nodes:
        definition = ElementTree.SubElement(network, "DEFINITION")
        add(definition, "FOR", names[node.name])
        add(definition, "GIVEN", *(names[parent] for parent in node.parents))
        add(definition, "TABLE", " ".join(map(repr, node.table.ravel().tolist())))
    ElementTree.indent(root)
    with replacing(path) as scratch:
        ElementTree.ElementTree(root).write(scratch, encoding="utf-8", xml_declaration=True)


def _safe_names(names: Iterable[str]) -> dict[str, str]:
    """Distinct names of ASCII letters, digits and underscores. Those that are safe stay as is."""
    signs = str.maketrans({"<": "lt_", ">": "gt_", "≥": "ge_", "≤": "le_", "+": "_plus"})
    safe = {name: re.sub(r"\W+", "_", name.translate(signs), flags=re.ASCII) for name in names}
    taken = {name for name in safe if safe[name] == name}
    for index, (name, plain) in enumerate(safe.items(), start=1):
        if plain != name:
            candidate = plain.strip("_") or f"label_{index}"
            while candidate in taken:
                candidate += f"_{index}"
            safe[name] = candidate
            taken.add(candidate)
    return safe
