"""A Model whose click table is a challenger. Loading and asking one needs no JAX."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NoReturn, Self

from bnads.challengers.clicks import ClickModel, ClickTable
from bnads.challengers.hybrid import HybridForecaster
from bnads.core.errors import InputError
from bnads.model import Content, Model
from bnads.network.archive import Archive, fingerprint, pack

if TYPE_CHECKING:
    from bnads.logs import History, Sources
    from bnads.network.overview import Overview

_FOLDER = "challenger/"


class Challenger(Model):
    """Slates, revenue and evaluations take clicks from the challenger, and later stages from the
    networks. Pictures, descriptions and exports are of the networks alone.

    Get one from `bnads.challenge(...).models` or `bnads.load`.
    """

    def __init__(
        self, content: Content, history: Callable[[], History], clicks: ClickModel
    ) -> None:
        super().__init__(content, history)
        self.clicks = clicks
        table = partial(ClickTable, clicks, self.networks.signals)
        self.forecaster = HybridForecaster(self.networks, table, clicks.coding.visitor_features)

    @classmethod
    def around(cls, network: Model, clicks: ClickModel) -> Challenger:
        """`clicks` in the place of the network's click table."""
        return cls(network.content, lambda: network.history, clicks)

    @classmethod
    def from_archive(cls, archive: Archive) -> Challenger:
        """The challenger in an open file."""
        return cls.around(Model.from_archive(archive), archive.content(ClickModel, _FOLDER))

    def update(self, log: Sources | None = None, **options: Any) -> Challenger:
        """The networks updated as by `Model.update`, around the same click model.

        Retraining that needs the users, ids and unbinned numbers, which a model does not keep.
        """
        return Challenger.around(super().update(log, **options), self.clicks)

    def refit(self, history: History) -> NoReturn:
        """Refused, so a challenger is never scored on the rows that it learned from."""
        raise InputError(
            "This challenger was trained on some of these rows, and cannot be cross-fitted. "
            "Evaluate it on a later log, or read the revenue that `bnads challenge` prints."
        )

    @cached_property
    def overview(self) -> Overview:
        """The networks' overview, with a note of what the challenger replaces."""
        networks = super().overview
        note = (
            f"The {self.clicks.kind} challenger predicts {self.stages[0]}, and an update does not "
            "retrain it. To do that, run `bnads challenge` on all the logs."
        )
        return replace(networks, settings=[note, *networks.settings])

    @cached_property
    def version(self) -> str:
        """A short hash of the challenger, the networks and the catalog."""
        return fingerprint((self.clicks, self.content.parameters, self.content.ads))

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, clicks by the {self.clicks.kind} challenger>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Challenger.around, (Model(self.content, lambda: self.history), self.clicks)

    def _with(self, content: Content) -> Self:
        return type(self)(content, lambda: self.history, self.clicks)

    def _members(self) -> dict[str, bytes]:
        packed = {_FOLDER + name: data for name, data in pack(self.clicks).items()}
        return super()._members() | packed
