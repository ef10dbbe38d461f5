"""The coefficients of any ad, logged or new: as fitted, and under draws from the posterior."""

from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints
from bnads.core.catalog import Ad
from bnads.core.labels import fold
from bnads.core.placements import Placement
from bnads.network.attributes import attribute_states
from bnads.network.columns import INTERCEPT, curve_basis
from bnads.network.parameters import GENERAL, Parameters


class Coefficients(NamedTuple):
    """Some networks side by side. An `ad` here is one ad, or one draw of an ad."""

    parameters: Parameters
    values: Floats  # [ad, stage, column]
    pairs: Ints  # [interaction, 4]: ad, stage, first feature, second feature
    tables: Floats  # [interaction, first's label, second's label]
    logged: Ints  # [ad]: 1 + its index among the logged ads; 0 if it is new

    def at(self, placements: Sequence[Placement]) -> Floats:
        """The first stage's log-odds of each placement, [placement, ad]."""
        columns, first = self.parameters.columns, self.values[:, 0]
        offsets = first[:, columns.offsets.start + self.parameters.placement.locate(placements)]
        return curve_basis(placements) @ first[:, columns.curve].T + offsets.T


class AdIndex:
    """Finds ads among a model's parameters. `None` stands for the general network."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._logged = {fold(name): index for index, name in enumerate(parameters.ads, start=1)}
        first = 1 + parameters.modelled
        self._groups = {group: row for row, group in enumerate(parameters.groups, first)}

    @property
    def draws(self) -> int:
        """How many different posterior draws there are."""
        return 2 * len(self._parameters.errors.shared)

    def logged(self, ad: Ad | None) -> int:
        """1 + the ad's index among the logged ads; 0 if it has none."""
        return 0 if ad is None else self._logged.get(fold(ad.name), 0)

    def row(self, ad: Ad | None) -> int:
        """The row that an ad starts from: its own, its nearest group's, or the general one."""
        if ad is None or (logged := self.logged(ad)) > self._parameters.modelled:
            return GENERAL
        advertiser, category = (name and fold(name) for name in (ad.advertiser, ad.category))
        nearest = (advertiser, category), (advertiser, None), (None, category)
        return logged or next((self._groups[g] for g in nearest if g in self._groups), GENERAL)

    def edges(self, ad: Ad | None) -> Bools:
        """An ad's edges, [stage, node]: its row's, and those by which its attributes act."""
        parameters = self._parameters
        moved = parameters.columns.by_node(np.abs(self.fitted([ad]).values[0])) > 0
        return parameters.edges.present[self.row(ad)] | moved

    def fitted(self, ads: Sequence[Ad | None]) -> Coefficients:
        """The ads' coefficients at the posterior's centre."""
        parameters, (rows, logged) = self._parameters, self._locate(ads)
        values, thin = parameters.coefficients[rows], logged - 1 - parameters.modelled
        values[thin >= 0, :, INTERCEPT] += parameters.thin.intercept[thin[thin >= 0]]
        new, states = self._new(ads, logged)
        effects = parameters.attributes.effects
        values[new, :, : effects.shape[2]] += np.tensordot(states, effects, 1)
        chosen, owner = parameters.interactions.of(rows)
        pairs = np.column_stack([owner, parameters.interactions.where[chosen, 1:]])
        tables = parameters.interactions.table[chosen]
        return Coefficients(parameters, values, pairs, tables, logged)

    def drawn(self, ads: Sequence[Ad | None], draws: Ints) -> Coefficients:
        """These draws of the ads' coefficients: draw by draw, and ad by ad within."""
        fitted, interactions = self.fitted(ads), self._parameters.interactions
        stored, sign = draws // 2, 1.0 - 2 * (draws % 2)[:, None, None, None]
        values = fitted.values + sign * self._errors(ads, stored)
        chosen, _ = interactions.of(self._locate(ads)[0])
        noise = interactions.errors[chosen][:, stored].T[:, :, None, None]
        tables = fitted.tables + sign * noise * interactions.shape[chosen]
        pairs = np.tile(fitted.pairs, (len(draws), 1))
        pairs[:, 0] += np.repeat(np.arange(len(draws)) * len(ads), len(fitted.pairs))
        return fitted._replace(
            values=values.reshape(-1, *values.shape[2:]),
            pairs=pairs,
            tables=tables.reshape(len(pairs), *tables.shape[2:]),
            logged=np.tile(fitted.logged, len(draws)),
        )

    def _errors(self, ads: Sequence[Ad | None], draws: Ints) -> Floats:
        """[draw, ad, stage, column]. A signal with no edge has no error, and so is not summed."""
        parameters, (rows, logged) = self._parameters, self._locate(ads)
        errors, thin = parameters.errors, logged - 1 - parameters.modelled
        # Ads that share a row must not share its own error, so each takes the draws in its turn.
        turns = [crc32(fold(ad.name).encode(errors="replace")) if ad else 0 for ad in ads]
        turn = np.array(turns, np.intp) * ((logged == 0) | (thin >= 0))
        own = errors.own[rows, (draws[:, None] + turn) % len(errors.shared)].astype(np.float64)
        own[..., INTERCEPT][:, thin >= 0] *= parameters.thin.spread[thin[thin >= 0]]
        new, states = self._new(ads, logged)
        inherited = np.tensordot(states, parameters.attributes.errors[:, draws], 1)
        own[..., INTERCEPT][:, new] += inherited.swapaxes(0, 1)
        total = np.repeat(errors.shared[draws, None].astype(np.float64), len(ads), axis=1)
        total[..., errors.columns] += own
        if parameters.signals:
            kept = parameters.edges.present[rows]
            kept[..., : len(parameters.features)] = True
            total *= parameters.columns.of_nodes(kept, rest=True)
        return total

    def _locate(self, ads: Sequence[Ad | None]) -> tuple[Ints, Ints]:
        rows = np.array([self.row(ad) for ad in ads], np.intp)
        return rows, np.array([self.logged(ad) for ad in ads], np.intp)

    def _new(self, ads: Sequence[Ad | None], logged: Ints) -> tuple[list[int], Floats]:
        """Which of the ads are new, and their attributes' states."""
        new = {index: ad for index, ad in enumerate(ads) if ad and not logged[index]}
        attributes = self._parameters.attributes
        if not new:
            return [], np.zeros((0, len(attributes.effects)))
        return list(new), attribute_states(attributes.features, list(new.values()))
