"""How the challengers are trained."""

import math

import msgspec

from bnads.core.errors import InputError


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """The defaults suit ad logs. The prior's strength and the epochs are chosen on validation."""

    seed: int = 0
    negatives: int = 4  # unclicked examples drawn for each click
    consistency: float = 0.5  # λ, the weight of the causal model's consistency loss
    rewards: bool = True  # whether NCF is given LinUCB's reward; False is plain NCF
    width: int = 32  # of an embedding; NCF gives half to each branch
    learning_rate: float = 0.003
    penalties: tuple[float, ...] = (30.0, 3.0, 300.0)  # precisions of the embeddings' prior
    max_epochs: int = 40

    def __post_init__(self) -> None:
        ranges = {"seed": (0, 2**63), "negatives": (1, 100), "width": (2, 512)}
        for name, (low, high) in (ranges | {"max_epochs": (1, 10_000)}).items():
            value = getattr(self, name)
            if type(value) is not int or not low <= value <= high:
                raise InputError(
                    f"{name} must be a whole number from {low} to {high:,}, not {value!r}."
                )
        _check_weight("consistency", self.consistency)
        _check_weight("learning_rate", self.learning_rate)
        for penalty in self.penalties or [None]:
            _check_weight("Each of the penalties", penalty)


def _check_weight(name: str, value: object) -> None:
    if not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise InputError(f"{name} must be a number, 0 or more, not {value!r}.")
