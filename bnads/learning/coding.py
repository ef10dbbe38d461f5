"""A history's features and signals as states, with rare labels pooled."""

from typing import NamedTuple

import numpy as np
import polars as pl

from bnads.core.arrays import Bools, Floats, sums
from bnads.core.features import Feature
from bnads.core.labels import BLANK, OTHER, as_number, bin_labels, fold, is_masked, is_rare, masked
from bnads.core.limits import MAX_LABELS
from bnads.logs.arrays import factorize
from bnads.logs.layout import FeatureSpec
from bnads.logs.tables.labels import enum_labels

_MOST_STATES, _MOST_WORK = 2600, 2e10  # The work of a Newton step is ads × states².


class Coded(NamedTuple):
    """One column. A stray row holds a value that is too rare to learn from, even when pooled."""

    feature: Feature
    codes: np.ndarray  # [row]
    stray: Bools  # [row]


def most_labels(rows: pl.DataFrame, ads: int) -> int:
    """The labels that one column may keep, so that all of them fit in a Hessian."""
    columns = (x for x in rows if x.name.startswith(("x:", "s:")) and x.dtype == pl.Enum)
    sizes = np.array([sum(not is_masked(label) for label in enum_labels(x)) for x in columns])
    room = min(_MOST_STATES, (_MOST_WORK / (ads + 1)) ** 0.5)
    fitting = [most for most in range(MAX_LABELS + 1) if np.minimum(sizes, most).sum() <= room]
    return fitting[-1]


def code_column(
    spec: FeatureSpec, column: pl.Series, requests: Floats, stated: tuple[str, ...], most: int
) -> Coded:
    """`requests` is each row's share of a request. An expert's `stated` labels come first."""
    if spec.knots:
        return _code_numbers(spec, column, requests)
    seen, code = factorize(column)
    weights, total = sums(code, requests, len(seen)), requests.sum()
    fixed = bin_labels(spec.edges) if spec.edges else stated
    state = {key: index for index, x in enumerate(fixed) for key in (fold(x), masked(x))}
    free = [(-w, x) for x, w in zip(seen, weights.tolist(), strict=True) if fold(x) not in state]
    named = [
        label
        for weight, label in sorted(free)
        if not (label == OTHER or is_masked(label) or (label == BLANK and is_rare(-weight, total)))
    ]
    labels = [*fixed, *sorted(named[: max(most - 1 - len(fixed), 0)], key=_natural)]
    state |= {fold(label): index for index, label in enumerate(labels)}
    states = np.array([state.get(fold(label), len(labels)) for label in seen], np.uint8)
    pooled = states == len(labels)
    stray = pooled & is_rare(weights[pooled].sum(), total)
    tokens = sorted(
        x for x, is_pooled in zip(seen, pooled, strict=True) if is_pooled and x != OTHER
    )
    labels += [OTHER] * bool((pooled & ~stray).any())
    feature = Feature(spec.name, tuple(labels), spec.edges, tuple(tokens))
    return Coded(feature, (states * ~stray)[code], stray[code])


def _code_numbers(spec: FeatureSpec, column: pl.Series, requests: Floats) -> Coded:
    codes = np.interp(column.to_numpy(), spec.knots, range(len(spec.knots)))
    blank, labels = np.isnan(codes), [f"{knot:.12g}" for knot in spec.knots]
    if blank.any() and not is_rare(requests[blank].sum(), requests.sum()):
        codes[blank], labels = len(labels), [*labels, BLANK]
    stray = np.isnan(codes)
    feature = Feature(
        spec.name, tuple(labels), pooled=(BLANK,) * bool(stray.any()), knots=spec.knots
    )
    return Coded(feature, codes, stray)


def _natural(label: str) -> tuple[bool, float, str]:
    number = as_number(label)
    return number is None, number or 0.0, fold(label)
