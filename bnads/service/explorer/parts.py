"""The parts of the explorer's page, as HTML. Numbers are worked out and formatted only here."""

from functools import cache, lru_cache
from typing import Any

import msgspec
import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader

from bnads.core.labels import fold
from bnads.service.decisions import Serving
from bnads.service.messages import RevenueQuestion
from bnads.views.entropy import FEATURES_GIVEN, Steps
from bnads.views.pages import ad_panel, templates
from bnads.views.wheel import PAGE_ADS, Wheel

_LONGEST = 10  # slate on offer, unless a longer one is served
_SWAPS, _LEFT_OUT = 200, 6  # ads offered for a swap, and listed as left out


class WhatIf(RevenueQuestion, frozen=True):
    """The state of the page. `ads`, if any, is a slate of the user's own."""

    ads: list[str | int] = []  # noqa: RUF012
    max_ads: int | None = None
    step: int | None = None  # by default the last
    network: str | None = None  # by default the general one


def controls(serving: Serving, _question: WhatIf) -> str:
    """A control for each feature, the slate's size and the bids."""
    model, ruled = serving.model, {fold(name): name for name in serving.policy.features}
    for name in model.forecaster.signals.names:  # Those are each ad's own, not the visitor's.
        ruled.pop(fold(name), None)
    choices = {}
    for feature in model.features:
        exact = ruled.pop(fold(feature.name), None) and feature.edges  # A rule needs the number.
        choices[feature.name] = () if exact else feature.labels
    longest = serving.planner.sizes[-1]
    return render(
        "controls",
        model=model,
        choices=choices | dict.fromkeys(ruled.values(), ()),
        sizes=range(1, max(min(_LONGEST, len(model.catalog)), longest) + 1),
        longest=longest,
    )


def slate(serving: Serving, question: WhatIf) -> str:
    """The best slate, or the user's own beside it."""
    steps = _steps(serving, question)
    shown = best = steps.slate
    if question.ads:
        shown = steps.planner.revenue(
            map(str, question.ads), question.given, bids=question.bids, signals=question.signals
        )
    worth = np.argsort(-steps[FEATURES_GIVEN].revenues, kind="stable")[:_SWAPS]
    offered = {*(steps.names[ad] for ad in worth), *shown.ads, *best.ads}
    swaps = sorted(offered, key=serving.model.catalog.index)
    return render("slate", slate=shown, steps=steps, swaps=swaps, stages=serving.model.stages)


def entropy(serving: Serving, question: WhatIf) -> str:
    """The entropy graph after one of the optimizer's steps."""
    steps = _steps(serving, question)
    step = steps.last if question.step is None else min(question.step, steps.last)
    wheel = Wheel(steps, PAGE_ADS)
    return render("entropy", steps=steps, step=step, wheel=wheel, graph=wheel.at(step))


def left_out(serving: Serving, question: WhatIf) -> str:
    """The ads nearest to getting in, and the bids at which they would."""
    ads = _steps(serving, question).explanation.left_out
    return render("left_out", ads=ads[:_LEFT_OUT], count=len(ads))


def network(serving: Serving, question: WhatIf) -> str:
    """One ad's network and its drivers."""
    view = serving.model.describe(question.network)
    return render("network", view=view, panel=ad_panel(serving.model, view))


def render(name: str, **values: Any) -> str:
    """Fill one of the explorer's templates."""
    return _templates().get_template(f"{name}.html").render(values)


@cache
def _templates() -> Environment:
    shared = templates()
    assert shared.loader is not None
    return shared.overlay(loader=ChoiceLoader([PackageLoader(__package__), shared.loader]))


def _steps(serving: Serving, question: WhatIf) -> Steps:
    asked = WhatIf(
        given=question.given, bids=question.bids, signals=question.signals, max_ads=question.max_ads
    )
    return _solved(serving, msgspec.json.encode(asked))


@lru_cache(4)
def _solved(serving: Serving, asked: bytes) -> Steps:
    """Several parts, and every step, ask about the same request."""
    question, policy = msgspec.json.decode(asked, type=WhatIf), serving.policy
    if (most := question.max_ads) not in (None, serving.planner.sizes[-1]):
        policy = policy.resized(None, most)
    planner = serving.model.planner(policy)
    return Steps(
        serving.model,
        planner,
        question.given,
        optimizer=serving.optimizer,
        bids=question.bids,
        signals=question.signals,
    )
