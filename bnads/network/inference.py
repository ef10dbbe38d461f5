"""Exact inference under do(placement): the sum over unknown features goes outside the product."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bnads.core.arrays import Floats, Ints
from bnads.core.limits import MAX_EXACT_WORK
from bnads.network.audience import Audience
from bnads.network.odds import Odds

SAMPLES = 8192  # completions of a visitor, once an exact sum is past MAX_EXACT_WORK
_CHUNK = 2**18  # numbers computed at a time
_ONE_SUM = 2**20  # work below which sorting ads by their parents costs more than it saves
_CACHE = 2**23  # numbers remembered


class _Answer(NamedTuple):
    paid: Floats  # [placement, ad]
    error: Floats | None  # standard errors, if sampled


class _Group(NamedTuple):
    """Ads that are summed over the same unknown features. None means by sampling."""

    ads: Ints
    odds: Odds
    unknown: list[int] | None


class NetworkForecast:
    """A `Forecast` for a list of ads. `odds_of` lays out any of them, by index, for the kernel."""

    def __init__(self, audience: Audience, ads: int, odds_of: Callable[[Ints], Odds]) -> None:
        self._audience = audience
        self._odds_of = odds_of
        self._odds = odds_of(np.arange(ads))
        self._size = max(math.prod(self._odds.shape), 1)
        self._answers: dict[bytes, _Answer] = {}

    def __call__(self, visitors: Ints) -> Floats:
        paid, skipped = self._odds(visitors)
        if skipped:
            partial = np.flatnonzero(np.isnan(paid[:, 0, 0]))
            for row, answer in zip(partial, self._summed(visitors[partial]), strict=True):
                paid[row] = answer.paid
        return paid

    def sampling_error(self, visitor: Ints) -> Floats | None:
        """Standard errors, [placement, ad], if one visitor's answer was sampled; else None."""
        return self._summed(visitor)[0].error if self._odds(visitor)[1] else None

    def _summed(self, visitors: Ints) -> list[_Answer]:
        keys = [visitor.tobytes() for visitor in visitors]
        answers = {key: answer for key in keys if (answer := self._answers.get(key))}
        alike: dict[bytes, dict[bytes, int]] = {}  # those who lack the same features
        for row, key in enumerate(keys):
            if key not in answers:
                alike.setdefault((visitors[row] < 0).tobytes(), {})[key] = row
        for rows in alike.values():
            fresh = dict(zip(rows, self._sum(visitors[list(rows.values())]), strict=True))
            answers |= fresh
            if (len(self._answers) + len(fresh)) * (self._size + 64) > _CACHE:
                self._answers.clear()
            self._answers |= fresh
        return [answers[key] for key in keys]

    def _sum(self, visitors: Ints) -> list[_Answer]:
        paid = np.zeros((len(visitors), *self._odds.shape))
        errors = None
        for ads, odds, unknown in self._groups(visitors[:1]):
            if unknown is not None:
                paid[:, :, ads] = self._sum_exactly(odds, visitors, unknown)
                continue
            errors = np.zeros_like(paid)
            for row in range(len(visitors)):
                paid[row][:, ads], errors[row][:, ads] = self._sample(odds, visitors[row, None])
        return [_Answer(p, None if errors is None else errors[i]) for i, p in enumerate(paid)]

    def _groups(self, visitor: Ints) -> Iterator[_Group]:
        """Sum each ad over only the unknown features that matter to it, the cheapest first."""
        open_ = self._odds.depends & (visitor < 0)
        union = np.flatnonzero(open_.any(axis=0)).tolist()
        together = self._work(visitor, union, self._size)
        parent_sets, member = np.unique(open_, axis=0, return_inverse=True)
        if together <= _ONE_SUM or together <= min(MAX_EXACT_WORK, _ONE_SUM * len(parent_sets)):
            yield _Group(np.arange(len(open_)), self._odds, union)
            return
        groups = []
        for index, parents in enumerate(parent_sets):
            ads, unknown = np.flatnonzero(member == index), np.flatnonzero(parents).tolist()
            work = self._work(visitor, unknown, len(ads) * self._odds.shape[0])
            groups.append((work, index, ads, unknown))
        spent, sampled = 0, []
        for work, _, ads, unknown in sorted(groups):
            spent += work
            if spent <= MAX_EXACT_WORK or together <= MAX_EXACT_WORK:
                yield _Group(ads, self._odds_of(ads), unknown)
            else:
                sampled.append(ads)
        if sampled:
            ads = np.concatenate(sampled)
            yield _Group(ads, self._odds_of(ads), None)

    def _work(self, visitor: Ints, unknown: list[int], answers: int) -> int:
        sizes = self._audience.sizes
        work = math.prod(sizes[feature] for feature in unknown) * answers
        return work if work > MAX_EXACT_WORK else max(work, self._audience.work(visitor, unknown))

    def _sum_exactly(self, odds: Odds, visitors: Ints, unknown: list[int]) -> Floats:
        if not unknown:
            return odds(visitors)[0]
        shape = [self._audience.sizes[feature] for feature in unknown]
        combinations, size = math.prod(shape), math.prod(odds.shape)
        span = max(_CHUNK // max(size, visitors.shape[1]), 1)
        batch = max(min(span // combinations, _CHUNK // self._work(visitors[:1], unknown, 1)), 1)
        paid = np.zeros((len(visitors), 1, size))
        for first in range(0, len(visitors), batch):
            some = visitors[first : first + batch]
            shares = self._audience.joint(some, unknown)
            for start in range(0, combinations, span):
                picked = np.arange(start, min(start + span, combinations))
                complete = np.repeat(some[:, None], len(picked), axis=1)
                complete[:, :, unknown] = np.column_stack(np.unravel_index(picked, shape))
                each = odds(complete.reshape(-1, some.shape[1]))[0].reshape(len(some), -1, size)
                paid[first : first + batch] += shares[:, None, start : start + span] @ each
        return paid.reshape(-1, *odds.shape)

    def _sample(self, odds: Odds, visitor: Ints) -> tuple[Floats, Floats]:
        complete = self._audience.sample(visitor, SAMPLES, np.random.default_rng(0))
        span = max(_CHUNK // math.prod(odds.shape), 1)
        mean, square = np.zeros(odds.shape), np.zeros(odds.shape)
        for start in range(0, SAMPLES, span):
            each = odds(complete[start : start + span])[0]
            mean += each.sum(axis=0) / SAMPLES
            square += np.einsum("vpa,vpa->pa", each, each) / SAMPLES
        return mean, np.sqrt(np.maximum(square - mean**2, 0) / SAMPLES)
