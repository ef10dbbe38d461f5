"""Policies and optimizers: from stage probabilities and a catalog to the slate that earns most."""

from bnads.slates.explanation import Explanation
from bnads.slates.optimizers.additive import OPTIMIZERS
from bnads.slates.planner import Planner
from bnads.slates.rules.policy import Policy
from bnads.slates.slate import Slate, Slates

__all__ = ["OPTIMIZERS", "Explanation", "Planner", "Policy", "Slate", "Slates"]
