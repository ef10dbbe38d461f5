"""`bnads feedback`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bnads.cli.console import answer, showing_progress
from bnads.cli.options import AsJson, Seed, names, only_set

Knob = float | None


def feedback(
    policies: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="Of random, popularity, click-only, causal-audit, diversity-guardrail, bnads "
            "and bnads-exploring (all).",
        ),
    ] = None,
    feedback: Annotated[
        Knob, Option(help="How far a round moves taste toward what was shown (0.03).")
    ] = None,
    familiarity: Annotated[
        Knob, Option(help="How much having seen a category lifts its clicks (0.6).")
    ] = None,
    position_bias: Annotated[
        Knob, Option(help="Attention at position k is k to the minus this (0.8).")
    ] = None,
    exploration: Annotated[
        Knob, Option(help="Share of requests on which exploring policies explore (0.15).")
    ] = None,
    skew: Annotated[Knob, Option(help="How unequal the items' popularity is (1).")] = None,
    rounds: Annotated[int | None, Option(help="Slates that each user sees (40).")] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="Draw a .png, .svg or .pdf.")
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Simulate policies that learn from clicks while what they show changes their users.

    Example: bnads feedback --feedback 0.05 -o feedback.png
    """
    from bnads.simulation.feedback import Knobs, feedback_loop

    turned = only_set(
        feedback=feedback,
        familiarity=familiarity,
        position_bias=position_bias,
        exploration=exploration,
        skew=skew,
        rounds=rounds,
    )
    if out is not None:
        from bnads.views.feedback import feedback_figure
        from bnads.views.figures import picture_format, save

        picture_format(out)  # Refuse a bad name before the run, not after.
    with showing_progress() as progress:
        result = feedback_loop(
            Knobs(**turned), policies=names(policies), seed=seed, progress=progress
        )
    if out is not None:
        save(feedback_figure(result), out)
    answer(result, as_json=as_json)
