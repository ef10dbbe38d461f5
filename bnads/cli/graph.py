"""`bnads graph`."""

from typing import Annotated

from typer import Option

from bnads.cli.console import notify
from bnads.cli.export import request_notices
from bnads.cli.options import (
    Ads,
    Givens,
    ModelFile,
    OneAd,
    Output,
    SignalOptions,
    pairs,
    protect_inputs,
    signals_from,
)
from bnads.cli.policy_options import MaxAds, MinAds, Optimizer, PolicyFile, open_model, policy_from
from bnads.core.errors import InputError

Entropy = Annotated[
    bool, Option("--entropy", help="Draw the entropy graph, before and after a slate is chosen.")
]


def graph(
    model: ModelFile,
    out: Output,
    ad: OneAd = None,
    entropy: Entropy = False,
    given: Givens = None,
    signal: SignalOptions = None,
    policy: PolicyFile = None,
    min_ads: MinAds = None,
    max_ads: MaxAds = None,
    optimizer: Optimizer = "entropic",
    ads: Ads = None,
) -> None:
    """Draw a network or the entropy graph, as PNG, SVG or PDF.

    Example: bnads graph model.bnads --entropy --given credit=good -o entropy.png
    """
    from bnads.views.entropy import Steps
    from bnads.views.figures import picture_format, save
    from bnads.views.network import network_diagram
    from bnads.views.painting import figure_of
    from bnads.views.wheel import entropy_diagram

    if entropy and ad is not None:
        raise InputError("The entropy graph shows every ad. Give --ad or --entropy, not both.")
    if not entropy and (policy or min_ads or max_ads or optimizer != "entropic"):
        raise InputError("A policy or an optimizer changes only the entropy graph. Add --entropy.")
    picture_format(out)
    protect_inputs(out, model, policy, ads)
    loaded, known = open_model(model, ads), pairs(given, "--given")
    signals = signals_from(signal)
    if entropy:
        planner = loaded.planner(policy_from(policy, min_ads, max_ads))
        steps = Steps(loaded, planner, known, optimizer=optimizer, signals=signals)
        diagram, notices = entropy_diagram(steps), steps.slate.notices
    else:
        diagram = network_diagram(loaded, ad, known, signals)
        notices = request_notices(loaded, known, signals)
    save(figure_of(diagram), out)
    notify([*notices, f"Saved {out}."])
