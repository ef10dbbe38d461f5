"""The numbers behind the entropy graph: how uncertain each part of one decision is, step by step.

The steps are: nothing known; the visitor's features given; the slate's size chosen; and then each
of the optimizer's decisions. What is still undecided is taken to be left to luck.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bnads.core.arrays import Floats
from bnads.core.errors import QueryError
from bnads.core.features import Given
from bnads.core.signals import GivenSignals, Offers
from bnads.core.text import money
from bnads.model import Model
from bnads.slates import Planner
from bnads.slates.explanation import Decision

NOTHING_KNOWN, FEATURES_GIVEN, SIZE_CHOSEN = range(3)


class FeatureNode(NamedTuple):
    """A feature's entropy, and its label if it is known."""

    name: str
    bits: float
    label: str | None


class Entropies(NamedTuple):
    """Every node's entropy at one step, in bits. Arrays list the ads of `Steps.names`."""

    features: tuple[FeatureNode, ...]
    sizes: tuple[int, ...]  # those still possible, all equally likely
    shown: Floats  # [placement, ad]: the chance that the ad ends there
    revenues: Floats  # expected
    bids: Floats

    @property
    def ad_count(self) -> float:
        """Of the slate's size."""
        return float(np.log2(max(len(self.sizes), 1)))

    @property
    def inclusion(self) -> Floats:
        """Of whether the ad is shown."""
        return _bits_with_rest([self.shown.sum(axis=0)])

    @property
    def placement(self) -> Floats:
        """Of where it is shown, if at all."""
        return _bits_with_rest(self.shown)

    @property
    def revenue(self) -> Floats:
        """Of whether it earns its bid."""
        return _bits_with_rest([self.revenues / np.where(self.bids > 0, self.bids, np.inf)])

    @property
    def total(self) -> float:
        """The sum over all nodes."""
        ads = (self.inclusion + self.placement + self.revenue).sum()
        return float(sum(node.bits for node in self.features) + self.ad_count + ads)


class Steps:
    """One request, from knowing nothing to the finished slate."""

    def __init__(
        self,
        model: Model,
        planner: Planner,
        given: Given | None = None,
        *,
        optimizer: str = "entropic",
        candidates: Iterable[str] | None = None,
        bids: Mapping[str, float] | None = None,
        signals: GivenSignals | None = None,
    ) -> None:
        self.model, self.planner = model, planner
        among = None if candidates is None else list(candidates)
        self.explanation = planner.explain(
            given, optimizer=optimizer, candidates=among, bids=bids, signals=signals
        )
        self.slate = self.explanation.slate
        self._request = request = planner.request(given, optimizer, among, bids, signals)
        self.names = request.pool.names  # the ads of the visitor's page
        self.sizes = tuple(request.pool.matrix.sizes.tolist())
        self._bids = request.problem.bids[0]
        self.last = SIZE_CHOSEN + len(self.explanation.decisions)

    def __getitem__(self, step: int) -> Entropies:
        if not 0 <= step <= self.last:
            raise QueryError(f"There is no step {step}. The steps run from 0 to {self.last}.")
        if step == NOTHING_KNOWN:
            nobody, _ = self.planner.forecaster.vocabulary.encode({})
            return self._undecided(self._features({}), nobody, None)
        if step == FEATURES_GIVEN:
            problem = self._request.problem
            return self._undecided(self._known, problem.visitors, problem.offers())
        decision = self.decision(step)
        outlook = self.explanation.start if decision is None else decision.after
        sizes, bids = (len(self.slate.ads),), self._bids
        return Entropies(self._known, sizes, outlook.placement, outlook.revenues, bids)

    def decision(self, step: int) -> Decision | None:
        """The optimizer's decision at a step, if it made one there."""
        return self.explanation.decisions[step - SIZE_CHOSEN - 1] if step > SIZE_CHOSEN else None

    def words(self, step: int) -> str:
        """What happens at a step."""
        if decision := self.decision(step):
            if decision.action == "standing":
                return "Value each ad among its neighbours"
            where = f" at position {decision.position}" if decision.position else ""
            verb = "move" if decision.action == "exchange" else decision.action
            return f"{verb.capitalize()} {decision.ad}{where}"
        known = sum(node.label is not None for node in self._known)
        return (
            "Nothing known or decided",
            f"{known or 'No'} feature{'s' * (known != 1)} given",
            f"A slate of {len(self.slate.ads)} earns most",
        )[step]

    def summary(self, step: int) -> str:
        """The entropy and the revenue after a step."""
        now = self[step]
        return f"{now.total:,.1f} bits in all, {money(now.revenues.sum())} expected per request"

    @cached_property
    def _known(self) -> tuple[FeatureNode, ...]:
        return self._features(self.slate.given)

    def _features(self, given: Given) -> tuple[FeatureNode, ...]:
        vocabulary, audience = (
            self.model.networks.vocabulary,
            self.model.content.parameters.audience,
        )
        visitor, _ = vocabulary.encode({n: v for n, v in given.items() if str(n) in vocabulary})
        labels = vocabulary.decode(visitor[0])
        return tuple(
            FeatureNode(name, 0.0, labels[name])
            if name in labels
            else FeatureNode(name, float(_bits(audience.joint(visitor, [index])[0])), None)
            for index, name in enumerate(vocabulary.names)
        )

    def _undecided(
        self, features: tuple[FeatureNode, ...], visitor: np.ndarray, offers: Offers | None
    ) -> Entropies:
        """Any size, and any ad at any position. Rules are applied when the size is chosen."""
        matrix, ads, bids, sizes = (
            self._request.pool.matrix,
            len(self.names),
            self._bids,
            self.sizes,
        )
        seats = np.array([max(ads, placement.ad_count) for placement in matrix.placements])
        shown = np.repeat(1 / (len(sizes) * seats[:, None]), ads, axis=1)
        revenues = (
            (shown * matrix.forecast()(visitor, offers)[0]).sum(axis=0) * bids if ads else bids
        )
        return Entropies(features, sizes, shown, revenues, bids)


def _bits(chances: Floats) -> Floats:
    """Entropy along the first axis."""
    uncertain = np.abs(chances - 0.5) < 0.5 - 1e-12  # Sums of chances miss 0 and 1 by rounding.
    return np.abs((chances * np.log2(np.where(uncertain, chances, 1))).sum(axis=0))


def _bits_with_rest(chances: ArrayLike) -> Floats:
    """The entropy of these outcomes, [outcome, ad], and of one more: that none of them happens."""
    return _bits(np.vstack([chances, 1 - np.sum(chances, axis=0)]))
