"""Teaching the causal-consistency model. The treatment t is being in first position.

A row weighs t/π + (1−t)/(1−π). The loss is cross-entropy plus λ·(CATE − τ̂)², where the target is
CATE = t·y/π − (1−t)·y/(1−π), and τ̂ is the model's own difference between first and lower down.
"""

from typing import NamedTuple

import jax
import numpy as np

from bnads.challengers.clicks import ClickModel, Coding, Examples
from bnads.challengers.layers import Array, Inputs, Params, causal_head, causal_start, causal_sum
from bnads.challengers.sampling import Sampler
from bnads.challengers.settings import Settings
from bnads.challengers.training import Lesson, cross_entropy

CLIP = 0.05  # π is kept this far from 0 and 1, so no row weighs more than 20


class _Batch(NamedTuple):
    inputs: Inputs
    clicked: Array
    offset: Array
    weight: Array
    target: Array  # CATE
    consistency: Array  # λ, times the impressions that the example stands for
    lower: Array  # [example, position]: how the log fills the lower positions of such a slate


def treatment_examples(examples: Examples) -> Examples:
    """The rows that could have been first or lower, with being first as the outcome to predict."""
    varied = examples.where(examples.size > 0)
    return varied._replace(
        position=np.zeros_like(varied.position), clicks=varied.shown * (varied.position == 0)
    )


def causal_lesson(
    coding: Coding, examples: Examples, settings: Settings
) -> tuple[ClickModel, Lesson]:
    """The untrained model, and its lesson."""
    sampler = Sampler(examples.shown, examples.clicks, settings.negatives)
    lower = _lower_positions(examples, coding.shape.positions)
    contrasted = lower.any(1)[examples.size]  # A slate of one has no lower position.
    chance = examples.chance_first.clip(CLIP, 1 - CLIP)
    signed = np.where(examples.position == 0, 1 / chance, -1 / (1 - chance)) * contrasted
    weight = np.where(contrasted, abs(signed), 1.0)
    weight /= np.average(weight, weights=examples.shown)

    def draw(rng: np.random.Generator, count: int) -> _Batch:
        rows, clicked = sampler.draw(rng, count)
        # Unlike cross-entropy, a squared error is biased by sampling unless misses are weighed up.
        stands_for = np.exp(sampler.offset * (1 - clicked))
        return _Batch(
            coding.training_inputs(examples.where(rows), rng),
            clicked,
            np.full(count, sampler.offset),
            weight[rows],
            clicked * signed[rows],
            settings.consistency * stands_for * contrasted[rows],
            lower[examples.size[rows]],
        )

    start = causal_start(coding.shape, settings.width, sampler.base, settings.seed)
    lesson = Lesson(start, _loss, draw, sampler.epoch, sampler.evidence)
    return ClickModel("causal", coding, start), lesson


def _loss(params: Params, batch: _Batch) -> Array:
    summed = causal_sum(params, batch.inputs)
    unplaced = summed - params["position"][batch.inputs.position]
    first, lower = unplaced + params["position"][0], unplaced + batch.lower @ params["position"]
    logits = causal_head(params, jax.numpy.stack([summed, first, lower]))
    effect = jax.nn.sigmoid(logits[1]) - jax.nn.sigmoid(logits[2])
    fit = batch.weight * cross_entropy(logits[0] + batch.offset, batch.clicked)
    return fit + batch.consistency * (batch.target - effect) ** 2


def _lower_positions(examples: Examples, positions: int) -> Array:
    """[size, position]: shares of the untreated impressions; all 0 where a size lacks a side."""
    cell = examples.size * positions + examples.position
    shown = np.bincount(cell, examples.shown, positions**2).reshape(positions, positions)
    lower = shown * (np.arange(positions) > 0) * (shown[:, :1] > 0)
    return (lower / lower.sum(1, keepdims=True).clip(1e-9)).astype(np.float32)
