"""Running each policy against its own copy of the same users."""

from collections.abc import Iterable

import numpy as np

from bnads.core.arrays import Floats
from bnads.core.errors import InputError, unknown_name
from bnads.core.progress import Progress, quiet
from bnads.simulation.feedback.policies import POLICIES
from bnads.simulation.feedback.result import Feedback
from bnads.simulation.feedback.world import Knobs, World
from bnads.simulation.settings import Stream, generator


def feedback_loop(
    knobs: Knobs | None = None,
    *,
    policies: Iterable[str] | None = None,
    seed: int = 0,
    progress: Progress = quiet,
) -> Feedback:
    """Run `policies`, by default all `POLICIES`. None's result depends on which others run."""
    knobs = knobs or Knobs()
    names = [policies] if isinstance(policies, str) else list(policies or POLICIES)
    for name in names:
        if name not in POLICIES:
            raise InputError(unknown_name("policy", name, POLICIES))
    rounds = {}
    for name in names:
        progress(f"running {name}")
        rounds[name] = _run(name, knobs, seed)
    return Feedback(knobs, seed, rounds)


def _run(name: str, knobs: Knobs, seed: int) -> Floats:
    users_rng, policy_rng = generator(Stream.FEEDBACK, seed).spawn(2)
    world = World(knobs, users_rng)
    policy = POLICIES[name](world.popularity, knobs.exploration)
    rounds = []
    for _ in range(knobs.rounds):
        slates = policy.choose(policy_rng)
        clicks, measures = world.show(slates, users_rng)
        policy.learn(slates, clicks)
        rounds.append(measures)
    return np.array(rounds)
