"""The compiled forecast. `Odds` lays out its arguments.

factors   [the intercept and each label, stage * ad]: odds to multiply
used      [.., 2]: a feature that matters, and its first row of `factors`
pairs     [interaction, 3]: column of `factors`, first feature, second feature
axes      [signal, field]: the fields below
"""

import numpy as np

from bnads.core.arrays import Bools, Floats, Ints, compiled

# A signal's first state, its number of states, where its table starts, and that table's parents.
_STATE, _SIZE, _TABLE, _PARENT, _STRIDE, AXIS_FIELDS = 0, 1, 2, 3, 5, 7


@compiled
def by_features(
    factors: Floats, used: Ints, pairs: Ints, tables: Floats, placement: Floats,
    visitors: Ints, paid: Floats,
) -> int:  # fmt: skip
    """Fill in `paid` for a model with no signals and one position curve; count those skipped."""
    odds, later = np.empty(factors.shape[1]), np.empty(placement.shape[1])
    skipped = 0
    for visitor in range(len(visitors)):
        if _multiply_out(factors, used, pairs, tables, visitors[visitor], odds):
            _chain(odds, placement, later, paid[visitor])
        else:
            paid[visitor] = np.nan
            skipped += 1
    return skipped


@compiled
def by_offers(
    factors: Floats, used: Ints, pairs: Ints, tables: Floats, placement: Floats,
    sloped: Ints, slopes: Floats, depth: Floats,
    effects: Floats, standing_slopes: Floats, relevant: Bools, axes: Ints, shares: Floats,
    signals: Floats, offered: Bools, standing: Floats, luck: Floats, most: int,
    visitors: Ints, paid: Floats,
) -> int:  # fmt: skip
    """The same with signals, whose `effects` are [ad, state, stage], and curves by label."""
    (placements, ads), stages = placement.shape, effects.shape[2]
    odds, later, placed = np.empty(stages * ads), np.empty(ads), placement.copy()
    codes, shifts = np.empty((ads, len(axes))), np.empty(stages)
    one, one_placed, one_paid = (
        np.empty(stages),
        np.empty((placements, 1)),
        np.empty((placements, 1)),
    )
    skipped, run = 0, len(visitors) // max(len(signals), 1)
    for visitor in range(len(visitors)):
        states, request = visitors[visitor], min(visitor // max(run, 1), len(signals) - 1)
        given, asked = signals[request], offered[request]
        ways = _ways(given, asked, relevant, axes, states, len(luck) > 0)
        if ways * placements > most or not _multiply_out(
            factors, used, pairs, tables, states, odds
        ):
            paid[visitor] = np.nan
            skipped += 1
            continue
        if len(sloped):
            _steepen(placement, sloped, slopes, depth, states, later, placed)
        summing = False
        for ad in range(ads):
            shifts[:] = 0.0
            for signal in range(len(axes) if asked[ad] else 0):
                shifts[0] += standing_slopes[ad, signal] * standing[request, ad, signal]
                code = given[ad, signal] if relevant[ad, signal] else 0.0
                if np.isnan(code) and len(luck):
                    code = _pick(shares[ad], axes[signal], states, luck[visitor, signal])
                codes[ad, signal], summing = code, summing or np.isnan(code)
                if relevant[ad, signal] and not np.isnan(code):
                    _add_effect(effects[ad], axes[signal], code, shifts)
            for stage in range(stages):
                if shifts[stage]:
                    odds[stage * ads + ad] *= np.exp(shifts[stage])
            odds[ad] *= asked[ad]
        _chain(odds, placed, later, paid[visitor])
        for ad in range(ads if summing else 0):
            if asked[ad]:
                one_placed[:, 0] = placed[:, ad]
                _sum_signals(
                    odds[ad::ads], one_placed, effects[ad], shares[ad], axes, states, codes[ad],
                    one, one_paid, paid[visitor, :, ad],
                )  # fmt: skip
    return skipped


@compiled
def _multiply_out(
    factors: Floats, used: Ints, pairs: Ints, tables: Floats, states: Ints, odds: Floats
) -> bool:
    """Fill in one visitor's odds, unless a feature that matters is unknown."""
    for column in range(len(odds)):
        odds[column] = factors[0, column]
    for i in range(len(used)):
        state = states[used[i, 0]]
        if state < 0:
            return False
        factor = factors[used[i, 1] + state]
        for column in range(len(odds)):
            odds[column] *= factor[column]
    for i in range(len(pairs)):
        odds[pairs[i, 0]] *= tables[i, states[pairs[i, 1]], states[pairs[i, 2]]]
    return True


@compiled
def _chain(odds: Floats, placement: Floats, later: Floats, paid: Floats) -> None:
    """The product of the stages' chances, [placement, ad]. `later` is room to work in."""
    placements, ads = placement.shape
    later[:ads] = 1.0
    for start in range(ads, len(odds), max(ads, 1)):
        stage = odds[start : start + ads]
        for ad in range(ads):
            later[ad] *= stage[ad] / (1.0 + stage[ad])
    for place in range(placements):
        for ad in range(ads):
            first = odds[ad] * placement[place, ad]
            paid[place, ad] = later[ad] * first / (1.0 + first)


@compiled
def _steepen(
    placement: Floats, sloped: Ints, slopes: Floats, depth: Floats, states: Ints,
    slope: Floats, placed: Floats,
) -> None:  # fmt: skip
    """The odds of each placement on this visitor's curve. Ads mostly share one exponential."""
    slope[:] = 0.0
    for i in range(len(sloped)):
        for ad in range(len(slope)):
            slope[ad] += slopes[sloped[i, 1] + states[sloped[i, 0]], ad]
    last, factor = 0.0, 1.0
    for place in range(len(placement)):
        for ad in range(len(slope)):
            if slope[ad] * depth[place, ad] != last:
                last = slope[ad] * depth[place, ad]
                factor = np.exp(last)
            placed[place, ad] = placement[place, ad] * factor


@compiled
def _ways(
    given: Floats, asked: Bools, relevant: Bools, axes: Ints, states: Ints, picking: bool
) -> float:
    """How many states of unknown signals there are to sum; infinite if a parent is unknown."""
    total = 0.0
    for ad in range(len(asked)):
        ways = 1.0
        for signal in range(len(axes) if asked[ad] else 0):
            if relevant[ad, signal] and np.isnan(given[ad, signal]):
                if _table_row(axes[signal], states) < 0:
                    return np.inf
                ways *= axes[signal, _SIZE]
        total += 0.0 if picking else ways - 1
    return total


@compiled
def _table_row(axis: Ints, states: Ints) -> int:
    """Where the shares of a signal's states start for this visitor; -1 if that is not known."""
    start = axis[_TABLE]
    for parent in range(2):
        if axis[_STRIDE + parent]:
            if states[axis[_PARENT + parent]] < 0:
                return -1
            start += axis[_STRIDE + parent] * states[axis[_PARENT + parent]]
    return start


@compiled
def _pick(shares: Floats, axis: Ints, states: Ints, luck: float) -> float:
    start, state = _table_row(axis, states), 0
    while state < axis[_SIZE] - 1 and luck >= shares[start + state]:
        luck, state = luck - shares[start + state], state + 1
    return float(state)


@compiled
def _add_effect(effects: Floats, axis: Ints, code: float, shifts: Floats) -> None:
    """Add a code's log-odds at each stage. A number lies on the line between two knots."""
    low = min(max(int(code), 0), axis[_SIZE] - 1)
    high, beyond = min(low + 1, axis[_SIZE] - 1), code - low
    for stage in range(len(shifts)):
        start = effects[axis[_STATE] + low, stage]
        shifts[stage] += start + beyond * (effects[axis[_STATE] + high, stage] - start)


@compiled
def _sum_signals(
    odds: Floats, placed: Floats, effects: Floats, shares: Floats, axes: Ints, states: Ints,
    codes: Floats, one: Floats, one_paid: Floats, paid: Floats,
) -> None:  # fmt: skip
    """One ad's chances by placement, summed over every state of the signals whose code is NaN."""
    ways, later = 1, np.empty(1)
    for signal in range(len(axes)):
        ways *= axes[signal, _SIZE] if np.isnan(codes[signal]) else 1
    paid[:] = 0.0
    for way in range(ways):
        weight, rest = 1.0, way
        one[:] = 0.0
        for signal in range(len(axes)):
            if np.isnan(codes[signal]):
                rest, state = divmod(rest, axes[signal, _SIZE])
                weight *= shares[_table_row(axes[signal], states) + state]
                _add_effect(effects, axes[signal], float(state), one)
        for stage in range(len(one)):
            one[stage] = odds[stage] * np.exp(one[stage])
        _chain(one, placed, later, one_paid)
        for place in range(len(paid)):
            paid[place] += weight * one_paid[place, 0]
