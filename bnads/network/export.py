"""A network with full tables, handed to pgmpy or written as XMLBIF."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from bnads.core.files import PathLike, replacing
from bnads.network.tables import Node

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork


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
