"""One ad's network with full tables. Only pgmpy and XMLBIF need them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.catalog import Ad
from bnads.core.errors import QueryError
from bnads.core.features import UNKNOWN, Given
from bnads.core.labels import as_text, fold
from bnads.core.limits import MAX_TABLE_CELLS, check_limit
from bnads.core.placements import Placement, placements_of
from bnads.core.signals import GivenSignals
from bnads.network.audience import Audience
from bnads.network.coefficients import Coefficients
from bnads.network.columns import INTERCEPT, curve_basis, state_weights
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
    """The features, the signals, `placement` and the stages of one network.

    A feature or signal that is given keeps that one state and loses its edges, and the other
    tables are conditioned on it. The ad stands among `slate`, or else alone.
    """
    parameters, fitted = networks.parameters, networks.index.fitted([ad])
    (visitor,), _ = networks.vocabulary.encode({} if given is None else given)
    own, standing = _own_signals(networks, ad, {} if signals is None else signals, slate)
    codes = np.concatenate([np.where(visitor == UNKNOWN, np.nan, visitor), own])
    known = parameters.placement.known
    placements = placements_of(sorted({placement.ad_count for placement in known}) or [1])
    shares = np.append(parameters.placement.shares, 0)[parameters.placement.locate(placements)]
    shares += 1e-9
    parents = [np.flatnonzero(edges & np.isnan(codes)) for edges in networks.index.edges(ad)]
    nodes = list(_cause_nodes(fitted, codes))
    cells = sum(
        2 * (2 if stage else len(placements)) * math.prod(len(nodes[n].states) for n in causes)
        for stage, causes in enumerate(parents)
    )
    remedy = "Fix some features first, with given= or --given."
    check_limit("cells in this network's full tables", cells, MAX_TABLE_CELLS, remedy)

    nodes.append(Node(PLACEMENT, tuple(map(str, placements)), (), shares / shares.sum()))
    for stage, causes in enumerate(parents):
        grid = _Grid(fitted, stage, causes, codes)
        log_odds = grid.log_odds()
        if stage == 0:
            log_odds = log_odds + grid.placed(placements) + networks.standing_slopes @ standing
        yes = 1 / (1 + np.exp(-log_odds))
        yes = np.stack([np.zeros_like(yes), yes]) if stage else yes
        names = (nodes[-1].name, *(nodes[cause].name for cause in causes))
        nodes.append(Node(parameters.stages[stage], _OUTCOMES, names, np.stack([1 - yes, yes], -1)))
    return nodes


def _own_signals(
    networks: Networks, ad: Ad | None, signals: GivenSignals, slate: Iterable[str] | None
) -> tuple[Floats, Floats]:
    """The codes of an ad's signals, and their standing in the slate."""
    if not hasattr(signals, "items") or not all(hasattr(of, "items") for of in signals.values()):
        raise QueryError("`signals` must map ads to signals, as in {'gold': {'apr': 19.9}}.")
    name = fold(ad.name) if ad else ""
    shown = [name] if slate is None else [fold(as_text(other)) for other in slate]
    if name not in shown or (signals and ad is None):
        raise QueryError("`signals` and `slate` are for one ad's network. Name an ad of the slate.")
    values = {fold(as_text(other)): of for other, of in signals.items()}
    codes = np.array([networks.signals.encode(values.get(other, {}))[0] for other in shown])
    standing = networks.signals.standing(codes[None], np.ones((1, len(shown)), bool))[0]
    return codes[shown.index(name)], standing[shown.index(name)]


def _cause_nodes(fitted: Coefficients, codes: Floats) -> Iterator[Node]:
    """The features and the signals. A given signal is a yes to whether it has that value."""
    parameters, count = fitted.parameters, len(fitted.parameters.features)
    causes, tables = (*parameters.features, *parameters.signals), [*parameters.audience.tables]
    for (table,), code in zip(
        parameters.signal_tables.of(fitted.logged), codes[count:], strict=True
    ):
        chance = table @ state_weights(np.array(code), table.shape[-1])
        tables.append(table if np.isnan(code) else np.stack([chance, 1 - chance], -1))
    parents = (*parameters.audience.parents, *parameters.signal_tables.parents)
    states = np.where(np.isnan(codes), UNKNOWN, codes * (np.arange(len(codes)) < count))
    families = Audience(parents, tuple(tables)).conditioned(states.astype(np.int16)[None])
    for index, (cause, code) in enumerate(zip(causes, codes.tolist(), strict=True)):
        if index in families:
            names = tuple(causes[parent].name for parent in families[index][0])
            yield Node(cause.name, cause.labels, names, families[index][1])
        elif code.is_integer():
            yield Node(cause.name, (cause.labels[int(code)],), (), np.ones(1))
        else:
            number = np.interp(code, range(len(cause.knots)), cause.knots)
            yield Node(cause.name, (f"{number:.12g}",), (), np.ones(1))


class _Grid:
    """A stage for each combination of its `parents`. The other causes are at their codes."""

    def __init__(self, fitted: Coefficients, stage: int, parents: Ints, codes: Floats) -> None:
        self._fitted, self._stage, self._columns = fitted, stage, fitted.parameters.columns
        self._shape = [len(fitted.values[0, 0, self._columns.states[p]]) for p in parents]
        # Where there is no edge there is no effect, so any state serves for an unknown one.
        self._codes: list[np.ndarray] = list(np.nan_to_num(codes))
        for parent, states in zip(parents, np.indices(self._shape, sparse=True), strict=True):
            self._codes[parent] = states

    def log_odds(self) -> Floats:
        fitted = self._fitted
        log_odds = self._sum(self._columns.states) + fitted.values[0, self._stage, INTERCEPT]
        for (_, stage, *pair), table in zip(fitted.pairs, fitted.tables, strict=True):
            if stage == self._stage:
                log_odds = log_odds + table[tuple(self._codes[f].astype(int) for f in pair)]
        return log_odds

    def placed(self, placements: tuple[Placement, ...]) -> Floats:
        depth = curve_basis(placements)[:, 0] - self._fitted.parameters.placement.pivot
        usual = self._fitted.at(placements).reshape(-1, *[1] * len(self._shape))
        return usual + np.multiply.outer(depth, self._sum(self._columns.slopes))

    def _sum(self, parts: list[slice]) -> Floats:
        total = np.zeros(self._shape)
        for part, code in zip(parts, self._codes, strict=False):
            effects = self._fitted.values[0, self._stage, part]
            total = total + state_weights(np.asarray(code), len(effects)) @ effects
        return total
