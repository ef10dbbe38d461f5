"""The one training loop: seeded, early-stopped, with progress."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from bnads.challengers.layers import Array, Params
from bnads.challengers.settings import Settings
from bnads.core.progress import Progress

Batch = Any  # nested tuples of arrays, whose first axis is the example
Loss = Callable[[Params, Batch], Array]  # each example's loss
ValidationLoss = Callable[[Params], float]  # the loss on validation data

_PATIENCE = 5  # epochs with no gain before training stops
_REPORT_EVERY = 10  # epochs
_STEPS = 64  # an epoch's steps, where the batch's limits allow
_MIN_BATCH, _MAX_BATCH = 8, 1024
_COOLING = 0.7  # of the learning rate, after an epoch with no gain
_TABLES = ("labels", "slopes", "tags")  # the embeddings, which the prior holds back


@dataclass(frozen=True)
class Lesson:
    """A model and what it learns from."""

    start: Params
    loss: Loss  # a module's own function, so that what JAX compiles for it is reused
    draw: Callable[[np.random.Generator, int], Batch]  # that many training examples
    epoch: int  # examples in an epoch
    evidence: float  # examples that the data is worth, against which the prior is weighed


class Trained(NamedTuple):
    """Weights, and the choices that validation made for them."""

    params: Params
    penalty: float
    rates: tuple[float, ...]  # the learning rate of each epoch
    loss: float


def tune(
    lesson: Lesson, validation_loss: ValidationLoss, settings: Settings, progress: Progress
) -> Trained:
    """Train under each penalty until validation stops improving, and keep the best epoch of all."""
    best = untrained = Trained(lesson.start, 0.0, (), validation_loss(lesson.start))
    for penalty in settings.penalties:
        run, own = _Run(lesson, penalty, settings.seed, progress), untrained
        rate, rates = settings.learning_rate, untrained.rates
        while len(rates) < min(len(own.rates) + _PATIENCE, settings.max_epochs):
            params, rates = run.epoch(rate), (*rates, rate)
            if (loss := validation_loss(params)) < own.loss:
                own = Trained(params, penalty, rates, loss)
            else:
                rate *= _COOLING
        best = min(best, own, key=lambda trained: trained.loss)
    return best


def repeat(lesson: Lesson, chosen: Trained, seed: int, progress: Progress) -> Params:
    """Train on another lesson, such as one with more data, just as `tune` chose."""
    run, params = _Run(lesson, chosen.penalty, seed, progress), lesson.start
    for rate in chosen.rates:
        params = run.epoch(rate)
    return params


class _Run:
    """Adam from a lesson's untrained weights, an epoch at a time."""

    def __init__(self, lesson: Lesson, penalty: float, seed: int, progress: Progress) -> None:
        self._lesson, self._penalty, self._progress = lesson, penalty, progress
        self._rng, self._epochs = np.random.default_rng(seed), 0
        zeros = jax.tree.map(np.zeros_like, lesson.start)
        self._state = lesson.start, optax.ScaleByAdamState(np.int32(0), zeros, zeros)

    def epoch(self, rate: float) -> Params:
        """The mean of the weights over one more epoch, in which the steps' noise cancels."""
        if self._epochs % _REPORT_EVERY == 0:
            self._progress(f"penalty {self._penalty:g}, epoch {self._epochs + 1}")
        self._epochs += 1
        lesson, shape = self._lesson, _steps_and_batch(self._lesson.epoch)
        examples = lesson.draw(self._rng, math.prod(shape))
        batches = jax.tree.map(lambda array: array.reshape(shape + array.shape[1:]), examples)
        prior = self._penalty / lesson.evidence
        self._state, total = _epoch(lesson.loss, self._state, batches, rate, prior)
        return {name: np.asarray(weights) / shape[0] for name, weights in total.items()}


def named(name: str, progress: Progress) -> Progress:
    """Progress that says which model is in training."""
    return lambda step: progress(f"training {name}, {step}")


def cross_entropy(logit: Array, clicked: Array) -> Array:
    """Binary cross-entropy of each example."""
    return optax.sigmoid_binary_cross_entropy(logit, clicked)


def _steps_and_batch(examples: int) -> tuple[int, int]:
    """Round figures, because JAX compiles anew for each, and that takes longer than training."""
    batch = min(2 ** round(math.log2(max(examples / _STEPS, _MIN_BATCH))), _MAX_BATCH)
    return _STEPS * max(round(examples / batch / _STEPS), 1), batch


@partial(jax.jit, static_argnums=0)
def _epoch(loss: Loss, state: Any, batches: Batch, rate: float, prior: float) -> Any:
    """Step over every batch. Returns the weights and Adam's moments, and the weights' sum."""

    def objective(params: Params, batch: Batch) -> Array:
        return loss(params, batch).mean() + prior / 2 * sum((params[t] ** 2).sum() for t in _TABLES)

    def step(carry: Any, batch: Batch) -> tuple[Any, None]:
        (params, moments), total = carry
        moves, moments = optax.scale_by_adam().update(jax.grad(objective)(params, batch), moments)
        params = jax.tree.map(lambda weight, move: weight - rate * move, params, moves)
        return ((params, moments), jax.tree.map(jax.numpy.add, total, params)), None

    return jax.lax.scan(step, (state, jax.tree.map(jax.numpy.zeros_like, state[0])), batches)[0]
