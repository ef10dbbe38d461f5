"""Learn a causal Bayesian network per ad from a log, and pick the slate that earns most.

Names are imported on first use, so that a program pays only for what it calls.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bnads.core.errors import (
    BnadsError,
    InputError,
    LimitError,
    MissingExtraError,
    ModelFileError,
    OutputError,
    PolicyError,
    QueryError,
)

if TYPE_CHECKING:
    from bnads.challengers.trial import challenge
    from bnads.evaluation.effects import effect
    from bnads.evaluation.exposures import exposure
    from bnads.evaluation.offpolicy import evaluate
    from bnads.loading import load
    from bnads.model import Model, fit
    from bnads.slates import Policy, Slate
    from bnads.views.reporting import report

__version__ = "0.1.0"
__all__ = [
    "BnadsError", "InputError", "LimitError", "MissingExtraError", "Model", "ModelFileError",
    "OutputError", "Policy", "PolicyError", "QueryError", "Slate", "challenge", "effect",
    "evaluate", "exposure", "fit", "load", "report",
]  # fmt: skip

_HOMES = {
    "Model": "model",
    "Policy": "slates",
    "Slate": "slates",
    "challenge": "challengers.trial",
    "effect": "evaluation.effects",
    "evaluate": "evaluation.offpolicy",
    "exposure": "evaluation.exposures",
    "fit": "model",
    "load": "loading",
    "report": "views.reporting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bnads' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"bnads.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return __all__
