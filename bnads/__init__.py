"""Learn a causal Bayesian network per ad from a log, and pick the slate that earns most.

Names are imported on first use, so that a program pays only for what it calls.
"""

from typing import TYPE_CHECKING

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
from bnads.core.lazy import lazy_names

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
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
