"""Opening a model file. Every command and the service come through here."""

from bnads.core.files import PathLike
from bnads.model import Model
from bnads.model.storage import FORMAT
from bnads.network.archive import Archive


def load(path: PathLike) -> Model:
    """The model saved at `path`: the networks alone, or with a challenger as their click table."""
    archive = Archive(path, FORMAT)
    if not archive.extras("challenger/content.json"):
        return Model.from_archive(archive)
    from bnads.challengers.challenger import Challenger

    return Challenger.from_archive(archive)
