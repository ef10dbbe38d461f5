"""Teaching NCF with fused LinUCB rewards on an ad log."""

from typing import NamedTuple

import numpy as np

from bnads.challengers.clicks import ClickModel, Coding, Examples, reward_input
from bnads.challengers.layers import Array, Inputs, Params, ncf_logit, ncf_start
from bnads.challengers.linucb import LinUCB, Trials, fit_linucb
from bnads.challengers.sampling import Sampler
from bnads.challengers.settings import Settings
from bnads.challengers.training import Lesson, cross_entropy

_RIDGE = 100.0


class _Batch(NamedTuple):
    inputs: Inputs
    clicked: Array
    offset: Array


def ncf_lesson(coding: Coding, examples: Examples, settings: Settings) -> tuple[ClickModel, Lesson]:
    """The untrained model, with its LinUCB fitted, and its lesson."""
    sampler = Sampler(examples.shown, examples.clicks, settings.negatives)
    linucb, rewards = None, np.zeros(len(examples.ad), np.float32)
    if settings.rewards:
        linucb, rewards = _linucb(coding, examples), out_of_fold_rewards(coding, examples)

    def draw(rng: np.random.Generator, count: int) -> _Batch:
        rows, clicked = sampler.draw(rng, count)
        inputs = coding.training_inputs(examples.where(rows), rng, rewards[rows])
        return _Batch(inputs, clicked, np.full(count, sampler.offset))

    start = ncf_start(coding.shape, settings.width, sampler.base, settings.seed)
    lesson = Lesson(start, _loss, draw, sampler.epoch, sampler.evidence)
    return ClickModel("ncf", coding, start, linucb), lesson


def out_of_fold_rewards(coding: Coding, examples: Examples) -> Array:
    """Each row's reward, from a LinUCB that saw no row of its fold."""
    rewards = np.empty(len(examples.ad), np.float32)
    for held_out in (examples.fold == fold for fold in np.unique(examples.fold)):
        linucb = _linucb(coding, examples.where(~held_out))
        context = coding.context_of(examples.states[held_out])
        rewards[held_out] = reward_input(linucb.rows(context, examples.ad[held_out]))
    return rewards


def _linucb(coding: Coding, examples: Examples) -> LinUCB:
    trials = Trials(
        coding.context_of(examples.states), examples.ad, examples.shown, examples.clicks
    )
    return fit_linucb(trials, len(coding.ads) + 1, _RIDGE)


def _loss(params: Params, batch: _Batch) -> Array:
    return cross_entropy(ncf_logit(params, batch.inputs) + batch.offset, batch.clicked)
