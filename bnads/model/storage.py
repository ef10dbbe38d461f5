"""Which members of a model file hold what. Older formats are migrated here, as they are read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from bnads import logs
from bnads.core.files import PathLike
from bnads.model.content import Content
from bnads.network.archive import Archive, Format, write_archive

if TYPE_CHECKING:
    from bnads.logs import History

FORMAT = Format("bnads model", 2)
_HISTORY = "history/"


def write_model(path: PathLike, content: Content, members: Mapping[str, bytes]) -> None:
    """Write a model in the current format, atomically."""
    write_archive(path, FORMAT, content, members)


def history_members(history: History) -> dict[str, bytes]:
    """The members that hold a history."""
    return {_HISTORY + name: data for name, data in history.to_members().items()}


def read_content(archive: Archive) -> Content:
    """The content of a file of any released format."""
    if archive.version == 1:
        from bnads.model.migration.parameters import content_of_format_1

        return content_of_format_1(archive)
    return archive.content(Content)


def read_history(archive: Archive) -> History:
    """The history in a file of any released format."""
    if archive.version == 1:
        from bnads.model.migration.history import history_of_format_1

        return history_of_format_1(archive.extras("counts/"))
    return logs.History.from_members(archive.extras(_HISTORY))
