"""The chance that each ad passes some stages, for visitors whose features are known.

Log-odds add, so odds multiply: a visitor costs a few vector products and no exponential.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints
from bnads.core.limits import MAX_EXACT_WORK
from bnads.core.signals import Offers
from bnads.network import kernel
from bnads.network.coefficients import Coefficients
from bnads.network.columns import INTERCEPT, state_weights

_CERTAIN = 1e150  # odds whose probability is exactly 1: the stages after the last one asked for
_EXACTLY = np.zeros((0, 0))  # in place of random numbers


class Odds:
    """`Coefficients` laid out for the kernel. An ad must pass `depths[ad]` stages.

    `placement` holds the log-odds of each placement, and `depth` its ln k, both [placement, ad].
    """

    def __init__(self, of: Coefficients, placement: Floats, depth: Floats, depths: Ints) -> None:
        parameters, columns = of.parameters, of.parameters.columns
        ads, stages, _ = of.values.shape
        counted, count = np.arange(stages) < depths[:, None], len(parameters.features)
        effects = of.values[:, :, : columns.standing.start] * counted[:, :, None]
        live = counted[of.pairs[:, 0], of.pairs[:, 1]]
        pairs, starts = of.pairs[live], np.array([part.start for part in columns.features], int)
        slopes = of.values[:, 0, columns.offsets.stop :]
        sloped = np.flatnonzero([of.values[:, 0, part].any() for part in columns.slopes])

        moves = columns.by_node(np.abs(effects).sum(axis=1)) > 0
        self.depends: Bools = moves[:, :count].copy()  # [ad, feature]
        self.depends[pairs[:, :1], pairs[:, 2:]] = self.depends[:, sloped] = True
        self.shape, used = placement.shape, np.flatnonzero(self.depends.any(axis=0))

        factors = np.exp(effects[:, :, : columns.labels.stop])
        factors[~counted, INTERCEPT] = _CERTAIN
        by_features = (
            np.ascontiguousarray(factors.transpose(2, 1, 0)).reshape(-1, stages * ads),
            np.column_stack([used, starts[used]]),
            np.column_stack([pairs[:, 1] * ads + pairs[:, 0], pairs[:, 2:]]).astype(
                np.uint32, order="C"
            ),
            np.exp(of.tables[live], order="C"),
            np.exp(placement, order="C"),
        )
        self._fill: Callable[..., int] = partial(kernel.by_features, *by_features)
        self.signals = len(parameters.signals)
        self._plain = not (parameters.signals or len(sloped))
        self._parents = parameters.signal_tables.parents
        self._tables = parameters.signal_tables.of(of.logged)
        self._relevant = np.ascontiguousarray(moves[:, count:])  # [ad, signal]
        self._sizes = np.array([len(signal.labels) for signal in parameters.signals], np.float64)
        if self._plain:
            return
        self.depends[:, [parent for parents in self._parents for parent in parents]] = True
        unknown = np.full((1, *self._relevant.shape), np.nan)
        self._unknown = Offers(unknown, np.ones((1, ads), np.bool_), np.zeros(unknown.shape))
        self._fill = partial(
            kernel.by_offers,
            *by_features,
            np.column_stack([sloped, starts[sloped] - 1]),
            np.ascontiguousarray(slopes.T if len(sloped) else slopes.T[:0]),
            np.ascontiguousarray(np.broadcast_to(depth - parameters.placement.pivot, self.shape)),
            np.ascontiguousarray(effects[:, :, columns.labels.stop :].swapaxes(1, 2)),
            np.ascontiguousarray(of.values[:, 0, columns.standing]),
            self._relevant,
            self._axes(),
            np.hstack([np.zeros((ads, 0)), *(_flat(table) for table in self._tables)]),
        )

    def chances(
        self, visitors: Ints, offers: Offers | None = None, luck: Floats | None = None
    ) -> tuple[Floats, int]:
        """Chances, [visitor, placement, ad], and the number of visitors left without them.

        Those lack a feature that matters, or too many signals, and their chances are NaN. Each
        request of `offers` serves an equal run of the visitors. With `luck`, [visitor, signal] in
        [0, 1), an unknown signal takes one state by it, in place of the sum over all.
        """
        placements, ads = self.shape
        paid = np.empty((len(visitors), placements, ads))
        if self._plain:
            skipped = self._fill(visitors, paid)
            if offers is not None:
                paid *= np.repeat(offers.offered, len(paid) // len(offers.offered), axis=0)[:, None]
            return paid, skipped
        signals, offered, standing = offers or self._unknown
        expected = (len(signals), *self._relevant.shape)
        if not signals.shape == standing.shape == expected or offered.shape != expected[:2]:
            raise ValueError(f"Offers of shape {signals.shape} do not fit {expected}.")
        arrays = map(np.ascontiguousarray, (signals, offered, standing))
        luck = _EXACTLY if luck is None else luck
        return paid, self._fill(*arrays, luck, MAX_EXACT_WORK, visitors, paid)

    def ways(self, offers: Offers | None) -> Floats:
        """The states of unknown signals to sum over, in the mean over ads: [request or 1]."""
        if self._plain:
            return np.ones(1)
        signals, offered, _ = offers or self._unknown
        summed = np.isnan(signals) & self._relevant
        return (np.where(summed, self._sizes, 1).prod(axis=2) * offered).mean(axis=1)

    def likelihood(self, visitors: Ints, offers: Offers | None) -> Floats | None:
        """P(an ad's given signals | features), [request, visitor, ad]; None where it is level.

        `visitors` is [request, visitor, feature].
        """
        if offers is None or not any(self._parents):
            return None
        likelihood = np.ones((*visitors.shape[:2], self.shape[1]))
        for signal, (parents, table) in enumerate(zip(self._parents, self._tables, strict=True)):
            if parents:
                codes = offers.signals[:, :, signal]
                weights = state_weights(codes, table.shape[-1]) + np.isnan(codes)[:, :, None]
                chance = np.einsum("ras,a...s->r...a", weights, table)
                labels = (visitors[:, :, parent] for parent in parents)
                likelihood *= chance[np.arange(len(visitors))[:, None], *labels]
        return likelihood

    def _axes(self) -> Ints:
        axes, state, share = [], 0, 0
        for parents, table in zip(self._parents, self._tables, strict=True):
            strides = [int(np.prod(table.shape[2 + i :])) for i in range(len(parents))]
            padding = [0] * (2 - len(parents))
            axes.append([state, table.shape[-1], share, *parents, *padding, *strides, *padding])
            state, share = state + table.shape[-1], share + _flat(table).shape[1]
        return np.array(axes, np.int64).reshape(-1, kernel.AXIS_FIELDS)


def _flat(table: Floats) -> Floats:
    return table.reshape(len(table), int(np.prod(table.shape[1:])))
