"""All that a model answers from."""

import msgspec
from msgspec.structs import force_setattr

from bnads.core.catalog import Ad
from bnads.core.errors import InputError
from bnads.core.labels import as_number, fold
from bnads.core.pages import Pages
from bnads.learning.expert import Expert
from bnads.logs import Summary
from bnads.network.diagnosis import PositionDiagnosis
from bnads.network.parameters import Parameters


class Settings(msgspec.Struct, frozen=True):
    """What a fit was told, which every update keeps."""

    expert: Expert = msgspec.field(default_factory=Expert)
    half_life: float | None = None  # days
    catalog_given: bool = False  # if not, the catalog follows the log

    def __post_init__(self) -> None:
        days = self.half_life
        if days is not None:
            if not (number := as_number(days)) or number < 0:
                raise InputError(f"half_life must be a number of days above 0, not {days!r}.")
            force_setattr(self, "half_life", number)

    def notes(self, summary: Summary) -> list[str]:
        """What a reader of the model should know of these settings."""
        notes = [f"A day's weight halves every {self.half_life:g} days."] if self.half_life else []
        if summary.sources:
            found = set(map(fold, summary.left_out))
            absent = [name for name in self.expert.bar if fold(name) not in found]
            notes += [f"Barred, but the log has no such column: {name}." for name in absent]
        return notes


class Content(msgspec.Struct, frozen=True):
    """All of a model but its history."""

    parameters: Parameters
    ads: tuple[Ad, ...]
    settings: Settings
    summary: Summary
    positions: PositionDiagnosis
    pages: Pages | None = None
