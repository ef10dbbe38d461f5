"""The Model that users hold: fitting one, storing it, and asking it."""

from bnads.model.content import Content
from bnads.model.model import Model, fit, fit_history

__all__ = ["Content", "Model", "fit", "fit_history"]
