"""Draws from the posterior, for intervals and Thompson sampling.

Each term has an error of its own and one that all ads share. An ad's log pins down its average
rate, so when one of its terms is drawn high, its level is pulled down to match.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from bnads.core.arrays import Floats, Ints
from bnads.core.placements import Placement
from bnads.network.odds import LogOdds
from bnads.network.parameters import LEVEL, OFF_CURVE, Parameters, curve_basis


def draw_terms(
    parameters: Parameters,
    rows: Ints,
    placements: Sequence[Placement],
    count: int,
    rng: np.random.Generator,
) -> LogOdds:
    """`count` draws of these rows, side by side as ads: draw by draw, and row by row within."""
    effects, known_errors, curve_error, tables = _draw(parameters, rows, count, rng)
    index = parameters.placement.locate(placements)
    extrapolated = curve_error @ curve_basis(placements).T
    extrapolated += OFF_CURVE * rng.standard_normal(extrapolated.shape)
    errors = np.repeat(extrapolated[:, None], len(rows), axis=1)
    errors[:, :, index >= 0] = known_errors[:, :, index[index >= 0]]
    fitted = LogOdds.of(parameters, rows, placements)
    pairs = np.tile(fitted.pairs, (count, 1))
    pairs[:, 0] += np.repeat(np.arange(count) * len(rows), len(fitted.pairs))
    return LogOdds(
        effects.reshape(-1, *effects.shape[2:]),
        (fitted.placement.T + errors).reshape(-1, len(placements)).T,
        pairs,
        tables.reshape(-1, *tables.shape[2:]),
    )


def draw_parameters(parameters: Parameters, rng: np.random.Generator) -> Parameters:
    """One draw of every network."""
    rows = np.arange(len(parameters.effects.mean))
    (effects,), (known_errors,), (curve_error,), (tables,) = _draw(parameters, rows, 1, rng)
    place = parameters.placement
    return replace(
        parameters,
        effects=replace(parameters.effects, mean=effects),
        interactions=replace(parameters.interactions, table=tables),
        placement=replace(
            place,
            shared=place.shared + np.pad(curve_error, (0, len(place.known))),
            own=place.own + known_errors - curve_basis(place.known) @ curve_error,
        ),
    )


def _draw(
    parameters: Parameters, rows: Ints, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats, Floats]:
    """Effects, errors at the known placements, the curve's error, and interaction tables."""
    effects, place = parameters.effects, parameters.placement
    own_sd, shared_sd = effects.own_sd[rows], effects.shared_sd[rows]
    errors = own_sd * rng.standard_normal((count, *own_sd.shape))
    errors += shared_sd * rng.standard_normal((count, 1, *own_sd.shape[1:]))
    errors[..., LEVEL] -= np.einsum("drst,rst->drs", errors, effects.pull[rows])

    shared_error = rng.standard_normal((count, len(place.shared))) @ place.shared_root.T
    curve_error, offset_error = np.split(shared_error, [4], axis=1)
    inherited = curve_error @ curve_basis(place.known).T + offset_error
    known_errors = place.carry[rows] * inherited[:, None]
    known_errors += place.own_sd[rows] * rng.standard_normal(known_errors.shape)
    errors[:, :, 0, LEVEL] -= np.einsum("drk,rk->dr", known_errors, place.pull[rows])

    # The fitted rates are posterior means. Noise in log-odds would lift a small rate above that.
    mean = effects.mean[rows]
    variance = (own_sd**2 + shared_sd**2) @ parameters.label_shares
    errors[..., LEVEL] += np.tanh(mean[..., LEVEL] / 2) * variance / 2

    chosen, _ = parameters.interactions.of(rows)
    noise = parameters.interactions.sd[chosen] * rng.standard_normal((count, len(chosen), 1, 1))
    return mean + errors, known_errors, curve_error, parameters.interactions.table[chosen] + noise
