"""Exact inference under do(placement), for visitors with all, some or none of their features."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bnads.core.arrays import Floats, Ints
from bnads.core.limits import MAX_EXACT_WORK
from bnads.core.signals import Offers
from bnads.network.audience import Audience
from bnads.network.odds import Odds
from bnads.network.sums import ExactSum, SampledSum, sample_count, some_offers

_ONE_SUM = 2**20  # work below which sorting ads by their parents costs more than it saves
_WAY = 12  # placements that cost as much as one way for an ad's unknown signals to be
_REMEMBERED = 2**22  # numbers in the answers that are kept


class _Answer(NamedTuple):
    paid: Floats  # [placement, ad]
    error: Floats | None  # standard errors, if sampled


class _Group(NamedTuple):
    """Ads that are summed together: exactly, or (None) by sampling."""

    ads: Ints | slice
    odds: Odds
    exactly: ExactSum | None


class NetworkForecast:
    """A `Forecast` for a list of ads. `odds_of` lays out any of them, by index, for the kernel."""

    def __init__(self, audience: Audience, ads: int, odds_of: Callable[[Ints], Odds]) -> None:
        self._audience, self._odds_of = audience, odds_of
        self._odds = odds_of(np.arange(ads))
        self._size = max(math.prod(self._odds.shape), 1)
        self._answers: dict[bytes, _Answer] = {}
        self._groups = lru_cache(maxsize=max(_REMEMBERED // 32 // self._size, 4))(self._plan)

    def __call__(self, visitors: Ints, offers: Offers | None = None) -> Floats:
        paid, skipped = self._odds.chances(visitors, offers)
        if not skipped or not paid.size:
            return paid
        if len(visitors) == 1:
            return self._summed(visitors, offers)[0].paid[None]
        partial = np.flatnonzero(np.isnan(paid[:, 0, 0]))
        answers = self._summed(visitors[partial], some_offers(offers, partial))
        for row, answer in zip(partial, answers, strict=True):
            paid[row] = answer.paid
        return paid

    def sampling_error(self, visitor: Ints, offers: Offers | None = None) -> Floats | None:
        """Standard errors, [placement, ad], if one visitor's answer was sampled; else None."""
        skipped = self._odds.chances(visitor, offers)[1]
        return self._summed(visitor, offers)[0].error if skipped else None

    def _summed(self, visitors: Ints, offers: Offers | None) -> list[_Answer]:
        keys = [
            b"".join(part[row].tobytes() for part in (visitors, *(offers or ())))
            for row in range(len(visitors))
        ]
        answers = {key: answer for key in keys if (answer := self._answers.get(key))}
        alike: dict[tuple[bytes, int], dict[bytes, int]] = {}  # those that take the same sums
        ways = self._odds.ways(offers).tolist() if len(answers) < len(keys) else []
        for row, key in enumerate(keys):
            if key not in answers:
                doublings = math.ceil(math.log2(max(ways[row % len(ways)], 1)))
                alike.setdefault(((visitors[row] < 0).tobytes(), 2**doublings), {})[key] = row
        for kind, rows in alike.items():
            some = np.array(list(rows.values()))
            found = self._sum(self._groups(*kind), visitors[some], some_offers(offers, some))
            fresh = dict(zip(rows, found, strict=True))
            room = self._size + len(keys[0]) // 8 + 64
            if (len(self._answers) + len(fresh)) * room > _REMEMBERED:
                self._answers.clear()
            self._answers |= fresh
            answers |= fresh
        return [answers[key] for key in keys]

    def _sum(self, groups: list[_Group], visitors: Ints, offers: Offers | None) -> list[_Answer]:
        paid = np.empty((len(visitors), *self._odds.shape))
        errors = None
        for ads, odds, exactly in groups:
            theirs = some_offers(offers, slice(None), ads)
            if exactly:
                paid[:, :, ads] = exactly(odds, visitors, theirs)
                continue
            errors = np.zeros_like(paid)
            for row, visitor in enumerate(visitors[:, None]):
                asked = some_offers(theirs, slice(row, row + 1))
                sampled = SampledSum(self._audience, visitor, odds.signals, sample_count(odds))
                paid[row][:, ads], errors[row][:, ads] = sampled(odds, asked)
        return [_Answer(p, None if errors is None else errors[i]) for i, p in enumerate(paid)]

    def _plan(self, lacking: bytes, ways: int) -> list[_Group]:
        """Sum each ad over only the unknown features that matter to it, the cheapest first.

        Each answer is itself a sum over so many `ways` for the unknown signals to be.
        """
        states = -np.frombuffer(lacking, np.int8)
        matter, placements = self._odds.depends & (states < 0), self._odds.shape[0]
        each = ways + (ways > 1) * ways * _WAY // max(placements, 1)

        def exact_sum(unknown: ArrayLike, answers: int) -> tuple[float, ExactSum | None]:
            features, answers = np.flatnonzero(unknown).tolist(), answers * each
            if math.prod(self._audience.sizes[f] for f in features) * answers > MAX_EXACT_WORK:
                return math.inf, None
            exactly = ExactSum(self._audience, states, features)
            return exactly.work(answers), exactly

        parent_sets, member = np.unique(matter, axis=0, return_inverse=True)
        together, exactly = exact_sum(matter.any(axis=0), self._size)
        if together <= min(MAX_EXACT_WORK, _ONE_SUM * len(parent_sets)):
            return [_Group(slice(None), self._odds, exactly)]
        members = [np.flatnonzero(member == index) for index in range(len(parent_sets))]
        sums = [(*exact_sum(matter[ads[0]], len(ads) * placements), ads) for ads in members]
        spent, groups, rest = 0.0, [], []
        for work, alone, ads in sorted(sums, key=lambda each: each[0]):
            spent += work
            if spent <= MAX_EXACT_WORK:
                groups.append(_Group(ads, self._odds_of(ads), alone))
            else:
                rest.append(ads)
        if rest:
            ads = np.concatenate(rest)
            groups.append(
                _Group(ads, self._odds_of(ads), exactly if together <= MAX_EXACT_WORK else None)
            )
        return groups
