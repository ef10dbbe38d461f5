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
Judge = Callable[[Params], float]  # the loss on validation data

_PATIENCE = 3  # epochs with no gain before training stops
_REPORT_EVERY = 10  # epochs
_STEPS = 64  # an epoch's steps, where the batch's limits allow
_MIN_BATCH, _MAX_BATCH = 8, 1024
_MEMORY = 0.97  # of the running average of the weights, which smooths out the steps' noise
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
    epochs: int
    loss: float


def tune(lesson: Lesson, judge: Judge, settings: Settings, progress: Progress) -> Trained:
    """Train under each penalty, and keep the best."""
    runs = (
        train(lesson, settings, penalty, progress, judge=judge) for penalty in settings.penalties
    )
    return min(runs, key=lambda trained: trained.loss)


def train(
    lesson: Lesson,
    settings: Settings,
    penalty: float,
    progress: Progress,
    *,
    judge: Judge | None = None,
    epochs: int | None = None,
) -> Trained:
    """Run `epochs` epochs of Adam. With a judge, stop early and return the best epoch's weights."""
    rng = np.random.default_rng(settings.seed)
    batch = min(max(lesson.epoch // _STEPS, _MIN_BATCH), _MAX_BATCH)
    steps = max(lesson.epoch // batch, _STEPS)
    moments = optax.ScaleByAdamState(np.int32(0), *[jax.tree.map(np.zeros_like, lesson.start)] * 2)
    state = (lesson.start, moments, lesson.start)
    best = Trained(lesson.start, penalty, 0, judge(lesson.start) if judge else math.inf)
    for epoch in range(1, (settings.max_epochs if epochs is None else epochs) + 1):
        if epoch % _REPORT_EVERY == 1:
            progress(f"penalty {penalty:g}, epoch {epoch}")
        examples = lesson.draw(rng, steps * batch)
        batches = jax.tree.map(
            lambda array: array.reshape(steps, batch, *array.shape[1:]), examples
        )
        prior = penalty / lesson.evidence
        state = _epoch(lesson.loss, state, batches, settings.learning_rate, prior)
        params = jax.tree.map(np.asarray, state[-1])
        loss = judge(params) if judge else -epoch
        if loss < best.loss:
            best = Trained(params, penalty, epoch, loss)
        elif epoch - best.epochs >= _PATIENCE:
            break
    return best


def named(name: str, progress: Progress) -> Progress:
    """Progress that says which model is in training."""
    return lambda step: progress(f"training {name}, {step}")


def cross_entropy(logit: Array, clicked: Array) -> Array:
    """Binary cross-entropy of each example."""
    return optax.sigmoid_binary_cross_entropy(logit, clicked)


@partial(jax.jit, static_argnums=0)
def _epoch(loss: Loss, state: Any, batches: Batch, rate: float, prior: float) -> Any:
    """Steps over every batch. The state is the weights, Adam's moments and the weights' average."""

    def objective(params: Params, batch: Batch) -> Array:
        return loss(params, batch).mean() + prior / 2 * sum((params[t] ** 2).sum() for t in _TABLES)

    def step(state: Any, batch: Batch) -> tuple[Any, None]:
        params, moments, average = state
        moves, moments = optax.scale_by_adam().update(jax.grad(objective)(params, batch), moments)
        params = jax.tree.map(lambda weight, move: weight - rate * move, params, moves)
        return (params, moments, optax.incremental_update(params, average, 1 - _MEMORY)), None

    return jax.lax.scan(step, state, batches)[0]
