"""A whole model on one screen: what it read, what it learned and what it could not tell."""

from dataclasses import dataclass
from html import escape
from typing import Any, Protocol

import msgspec
import numpy as np

from bnads.core.catalog import Catalog
from bnads.core.errors import listed
from bnads.core.labels import OTHER
from bnads.core.text import html_table, money, text_table
from bnads.network.diagnosis import PositionDiagnosis
from bnads.network.networks import Networks
from bnads.network.parameters import GENERAL

_MOST_ADS = 40  # in the text and notebook forms; JSON lists all


class _Reading(Protocol):
    """What reading the log found."""

    def to_dict(self) -> dict[str, Any]: ...

    def _repr_html_(self) -> str: ...


@dataclass(frozen=True)
class Overview:
    """Text, JSON and notebook forms of a model."""

    networks: Networks
    catalog: Catalog
    reading: _Reading
    positions: PositionDiagnosis
    version: str
    settings: list[str]  # in words

    @property
    def new_ads(self) -> list[str]:
        """Catalog ads with no rows in the log."""
        return [ad.name for ad in self.catalog if self.networks.is_new(ad)]

    @property
    def unserved_ads(self) -> list[str]:
        """Logged ads that are not in the catalog."""
        return [name for name in self.networks.parameters.ads if name not in self.catalog]

    @property
    def notes(self) -> list[str]:
        """What the fit pooled, lacked or could not tell."""
        parameters = self.networks.parameters
        nodes = (*parameters.features, *parameters.signals)
        notes = [
            f"{len(node.pooled):,} rare labels of {node.name} are pooled."
            if OTHER in node.labels
            else f"The few rows with stray values of {node.name} are not learned from."
            for node in nodes
            if node.pooled
        ]
        if attributes := parameters.attributes.features:
            notes.append(f"Ads share effects by: {listed([each.name for each in attributes])}.")
        if thin := len(parameters.thin.intercept):
            notes.append(
                f"{thin:,} ads have too few rows for effects of their own, and differ only in "
                "their overall rates."
            )
        if new := self.new_ads:
            notes.append(
                f"{len(new):,} new in the catalog, with no rows in the log: {listed(new)}."
            )
        if unserved := self.unserved_ads:
            notes.append(
                f"{len(unserved):,} logged but not in the catalog, so learned from and never "
                f"served: {listed(unserved)}."
            )
        matters = parameters.edges.present.sum(axis=(0, 1))
        if idle := [node.name for node, used in zip(nodes, matters, strict=True) if not used]:
            notes.append(f"No effect was found of: {listed(idle)}.")
        return [*self.settings, *notes, str(self.positions)]

    def to_dict(self) -> dict[str, Any]:
        """The reading's summary, and then the rest, as plain data."""
        reading = self.reading.to_dict()
        return reading | {
            "notes": [*reading["notes"], *self.notes],
            "version": self.version,
            "stages": self.networks.stages,
            "labels": {f.name: f.labels for f in self.networks.parameters.features},
            "positions": msgspec.to_builtins(self.positions),
            "general": self._parents(GENERAL),
            "catalog": [
                msgspec.to_builtins(ad)
                | {"new": self.networks.is_new(ad), "parents": self._parents(self.networks.row(ad))}
                for ad in self.catalog
            ],
        }

    def __str__(self) -> str:
        header, rows, caption = self._table()
        table = f"{text_table(header, rows, left=len(header))}\n{caption}"
        return "\n\n".join([str(self.reading), table, "\n".join(self.notes)])

    def _repr_html_(self) -> str:
        header, rows, caption = self._table()
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        table = html_table(header, rows, left=len(header), caption=caption)
        return f"{self.reading._repr_html_()}{table}<ul>{notes}</ul>"

    def _parents(self, row: int) -> dict[str, list[str]]:
        """Each stage's parents among the features and signals, strongest first."""
        edges = self.networks.parameters.edges
        names = (*self.networks.vocabulary.names, *self.networks.signals.names)
        return {
            stage: [names[f] for f in np.argsort(-strength, kind="stable") if present[f]]
            for stage, present, strength in zip(
                self.networks.stages, edges.present[row], edges.strength[row], strict=True
            )
        }

    def _table(self) -> tuple[list[str], list[list[str]], str]:
        def parents(row: int) -> list[str]:
            return [
                ", ".join(names[:2]) + f" +{len(names) - 2}" * (len(names) > 2) or "-"
                for names in self._parents(row).values()
            ]

        rows = [["(general)", "", *parents(GENERAL)]] + [
            [ad.name, f"{money(ad.bid)}/{ad.pays_on}", *parents(self.networks.row(ad))]
            for ad in self.catalog.ads[:_MOST_ADS]
        ]
        caption = "Under each stage is what it depends on, strongest first."
        if len(self.catalog) > _MOST_ADS:
            caption += f" {len(self.catalog) - _MOST_ADS:,} more ads are not listed."
        return ["ad", "pays", *self.networks.stages], rows, caption
