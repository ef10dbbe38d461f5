"""Fitting a click model: choose on one fold of the requests, then train on them all."""

from dataclasses import replace

from msgspec import structs

from bnads.challengers.causal import causal_lesson, treatment_examples
from bnads.challengers.clicks import ClickModel, Coding, Examples, Kind
from bnads.challengers.layers import Params
from bnads.challengers.ncf import ncf_lesson
from bnads.challengers.settings import Settings
from bnads.challengers.training import Trained, named, repeat, tune
from bnads.core.progress import Progress, quiet
from bnads.evaluation.metrics import log_loss

_LESSONS = {"causal": causal_lesson, "ncf": ncf_lesson}
_MAX_VALIDATION_ROWS = 100_000  # validation rows


def fit_clicks(
    kind: Kind, coding: Coding, examples: Examples, settings: Settings, progress: Progress = quiet
) -> ClickModel:
    """Train a challenger. Where the log shows it no pattern, it predicts the base rate."""
    if kind == "causal":
        examples = with_propensity(coding, examples, settings, progress)
    model, lesson = _LESSONS[kind](coding, examples, settings)
    if not can_learn(examples):
        return model
    best, epoch = _choose(kind, coding, examples, settings, named(kind, progress))
    refit = named(f"{kind} on all earlier requests", progress)
    lesson = replace(lesson, epoch=epoch)  # The same steps as were chosen, and nothing to compile.
    return structs.replace(model, params=repeat(lesson, best, settings.seed, refit))


def with_propensity(
    coding: Coding, examples: Examples, settings: Settings, progress: Progress = quiet
) -> Examples:
    """Fit π, each row's chance of first position given its visitor, ad and slate size."""
    treatment = treatment_examples(examples)
    if not can_learn(treatment):
        return examples
    # With one position and so no contrast, the causal model's lesson is plain cross-entropy.
    plain = structs.replace(settings, negatives=2, penalties=settings.penalties[:1])
    best, _ = _choose("causal", coding, treatment, plain, named("the propensity", progress))
    model = ClickModel("causal", coding, best.params)
    unplaced = examples._replace(position=0 * examples.position)
    return examples._replace(chance_first=model.row_chances(unplaced))


def can_learn(examples: Examples) -> bool:
    """Whether there are clicks and misses both to train on and to validate on."""
    parts = (examples.fold == 0, examples.fold != 0)
    outcomes = (examples.clicks, examples.shown - examples.clicks)
    return all(outcome[part].sum() >= 1 for outcome in outcomes for part in parts)


def _choose(
    kind: Kind, coding: Coding, examples: Examples, settings: Settings, progress: Progress
) -> tuple[Trained, int]:
    """The training that does best on the validation fold, and the length of its epoch."""
    model, lesson = _LESSONS[kind](coding, examples.where(examples.fold != 0), settings)
    held_out = examples.where(examples.fold == 0)
    held_out = held_out.where(slice(None, None, len(held_out.ad) // _MAX_VALIDATION_ROWS + 1))
    inputs = model.inputs(held_out)

    def validation_loss(params: Params) -> float:
        chances = structs.replace(model, params=params).chances(inputs)
        return log_loss(held_out.clicks, chances, held_out.shown)

    return tune(lesson, validation_loss, settings, progress), lesson.epoch
