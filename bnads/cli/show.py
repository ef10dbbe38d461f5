"""`bnads show`."""

from typing import Annotated

from typer import Option

from bnads.cli.console import answer
from bnads.cli.options import AsJson, ModelFile


def show(
    model: ModelFile,
    ad: Annotated[str | None, Option(metavar="AD", help="This ad's tables.")] = None,
    general: Annotated[bool, Option("--general", help="The general network's tables.")] = False,
    as_json: AsJson = False,
) -> None:
    """Describe a model, or one network's tables, in words and numbers.

    Example: bnads show model.bnads --ad gold
    """
    import bnads

    loaded = bnads.load(model)
    answer(loaded.describe(ad) if general or ad is not None else loaded.overview, as_json=as_json)
