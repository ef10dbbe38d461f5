"""Learn a causal Bayesian network per ad from a log, and pick the slate that earns most."""

from bnads.core.errors import BnadsError

__all__ = ["BnadsError"]
