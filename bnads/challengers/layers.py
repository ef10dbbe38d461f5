"""The two architectures, from inputs to the log-odds of a click.

They use only operators that NumPy and JAX share, so JAX trains them and NumPy serves them with
nothing to compile. Leading axes broadcast: [visitor, 1] with [1, ad] scores every pair.
"""

import math
from typing import Any, NamedTuple

import numpy as np

Array = Any  # NumPy's or JAX's
Params = dict[str, Array]
Shapes = dict[str, tuple[int, ...]]

_EMBEDDING_SPREAD = 0.01
_MIN_HIDDEN = 32


class Inputs(NamedTuple):
    """Impressions, as rows of the embedding tables."""

    labels: Array  # [..., column]: the user, each feature and each signal
    values: Array  # [..., column]: a number's rank in the log, from -1 to 1; 0 for a label
    tags: Array  # [..., tag]: the ad, and its advertiser and category or its genres
    position: Array  # [...], from 0
    size: Array  # [...]: the slate's size, from 0
    reward: Array  # [...]: LinUCB's


class Shape(NamedTuple):
    """How many rows each embedding table has."""

    labels: int
    columns: int
    tags: int
    positions: int


def causal_start(shape: Shape, width: int, bias: float, seed: int) -> Params:
    """Untrained weights of the causal-consistency model."""
    hidden = max(width, _MIN_HIDDEN)
    zeros: Shapes = {"hidden_bias": (hidden,), "out": (hidden,), "linear": (width,)}
    params = _start(_tables(shape, width, width), {"hidden": (width, hidden)}, zeros, bias, seed)
    # Squares of either sign let an ad and a label attract or repel from the first step.
    return params | {"square": np.resize(np.array([0.5, -0.5], np.float32), width)}


def causal_sum(params: Params, inputs: Inputs) -> Array:
    """h = W_u·u + W_a·a + W_c·c: the user, the ad and the context, embedded and summed."""
    return _visitor(params, inputs) + _placement(params, inputs) + _ad(params, inputs)


def causal_head(params: Params, summed: Array) -> Array:
    """f(h): one hidden layer, beside direct paths for effects that add (h) and interact (h²)."""
    hidden = _relu(_times(summed, params["hidden"]) + params["hidden_bias"])
    direct = _times(summed, params["linear"]) + _times(summed * summed, params["square"])
    return _times(hidden, params["out"]) + direct + params["bias"]


def causal_logit(params: Params, inputs: Inputs) -> Array:
    """The causal-consistency model."""
    return causal_head(params, causal_sum(params, inputs))


def ncf_start(shape: Shape, width: int, bias: float, seed: int) -> Params:
    """Untrained weights of NCF. Each embedding holds the factorisation's half, then the MLP's."""
    width //= 2
    first = max(width, _MIN_HIDDEN)
    second = first // 2
    tables = _tables(shape, 2 * width, first)
    dense: Shapes = {"from_visitor": (width, first), "from_ad": (width, first)}
    dense |= {"from_reward": (width, first), "hidden": (first, second)}
    zeros: Shapes = {"first_bias": (first,), "hidden_bias": (second,)}
    # With the ads' side at 0 the factors' product starts at 0, yet learns from the first step.
    zeros |= {"out": (second,), "tags": tables["tags"], "reward": (2 * width,)}
    return _start(tables, dense, zeros, bias, seed) | {"factors": np.ones(width, np.float32)}


def ncf_logit(params: Params, inputs: Inputs) -> Array:
    """A matrix-factorisation branch and an MLP branch, each fused with the embedded reward."""
    visitor, ad = _visitor(params, inputs), _ad(params, inputs)
    reward, width = inputs.reward[..., None], len(params["from_ad"])
    factors = visitor[..., :width] * (ad[..., :width] + reward * params["reward"][:width])
    # One dense layer over the concatenated embeddings, part by part so that the parts broadcast.
    first = _relu(
        _times(visitor[..., width:], params["from_visitor"])
        + (_placement(params, inputs) + params["first_bias"])
        + _times(ad[..., width:], params["from_ad"])
        + reward * (params["reward"][width:] @ params["from_reward"])
    )
    second = _relu(_times(first, params["hidden"]) + params["hidden_bias"])
    return _times(factors, params["factors"]) + _times(second, params["out"]) + params["bias"]


def _visitor(params: Params, inputs: Inputs) -> Array:
    return params["labels"][inputs.labels].sum(-2) + _times(inputs.values, params["slopes"])


def _ad(params: Params, inputs: Inputs) -> Array:
    return params["tags"][inputs.tags].sum(-2)


def _placement(params: Params, inputs: Inputs) -> Array:
    return params["position"][inputs.position] + params["size"][inputs.size]


def _relu(array: Array) -> Array:
    return array.__array_namespace__().maximum(array, 0)


def _times(array: Array, weights: Array) -> Array:
    """`array @ weights` as one matrix product; NumPy would loop over the leading axes."""
    product = array.reshape(math.prod(array.shape[:-1]), array.shape[-1]) @ weights
    return product.reshape(array.shape[:-1] + weights.shape[1:])


def _tables(shape: Shape, width: int, placement_width: int) -> Shapes:
    rows = {"labels": shape.labels, "slopes": shape.columns, "tags": shape.tags}
    placements = dict.fromkeys(("position", "size"), (shape.positions, placement_width))
    return {**{name: (count, width) for name, count in rows.items()}, **placements}


def _start(tables: Shapes, dense: Shapes, zeros: Shapes, bias: float, seed: int) -> Params:
    """The last layer starts at zero, so an untrained model predicts little but its `bias`."""
    rng = np.random.default_rng(seed)
    params = {name: rng.normal(0, _EMBEDDING_SPREAD, size) for name, size in tables.items()}
    params |= {name: rng.normal(0, size[0] ** -0.5, size) for name, size in dense.items()}
    params |= {name: np.zeros(size) for name, size in zeros.items()} | {"bias": np.full(1, bias)}
    return {name: weights.astype(np.float32) for name, weights in params.items()}
