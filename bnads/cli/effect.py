"""`bnads effect`."""

from typing import Annotated

from typer import Argument, Option

from bnads.cli.console import answer, notify
from bnads.cli.options import Ads, AsJson, Givens, ModelFile, pairs
from bnads.cli.policy_options import open_model


def effect(
    model: ModelFile,
    ad: Annotated[str, Argument(metavar="AD", help="The ad to show or move.")],
    at: Annotated[
        str | None, Option(metavar="3P1", help="Where it is shown. Default: on top.")
    ] = None,
    moved_from: Annotated[
        str | None, Option("--from", metavar="3P3", help="Compare with the ad at this placement.")
    ] = None,
    instead_of: Annotated[
        str | None, Option(metavar="AD", help="Compare with this ad in its place.")
    ] = None,
    by: Annotated[
        str | None,
        Option(metavar="FEATURE", help="Split visitors by this. Default: what matters most."),
    ] = None,
    given: Givens = None,
    ads: Ads = None,
    as_json: AsJson = False,
) -> None:
    """Say what showing an ad, or moving it, does to clicks and revenue.

    Example: bnads effect model.bnads gold --from 3P3 --at 3P1 --by credit
    """
    import bnads

    result = bnads.effect(
        open_model(model, ads),
        ad,
        at=at,
        moved_from=moved_from,
        instead_of=instead_of,
        by=by,
        given=pairs(given, "--given"),
    )
    notify(result.notices)
    answer(result, as_json=as_json)
