"""Opening a model file. Every command and the service come through here."""

from bnads.core.files import PathLike
from bnads.model import FORMAT, Model
from bnads.network.archive import Archive


def load(path: PathLike) -> Model:
    """The model saved at `path`."""
    return Model.from_archive(Archive(path, FORMAT))
