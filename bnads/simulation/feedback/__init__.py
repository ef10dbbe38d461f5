"""The feedback loop: a policy learns from clicks, while what it shows changes its users."""

from bnads.simulation.feedback.loop import feedback_loop
from bnads.simulation.feedback.policies import POLICIES
from bnads.simulation.feedback.result import MEASURES, Feedback
from bnads.simulation.feedback.world import Knobs

__all__ = ["MEASURES", "POLICIES", "Feedback", "Knobs", "feedback_loop"]
