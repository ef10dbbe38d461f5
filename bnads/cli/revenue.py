"""`bnads revenue`."""

from typing import Annotated

from typer import Argument

from bnads.cli.console import answer, notify
from bnads.cli.options import Ads, AsJson, Givens, ModelFile, SignalOptions, pairs, signals_from
from bnads.cli.policy_options import Bids, open_model


def revenue(
    model: ModelFile,
    slate: Annotated[list[str], Argument(metavar="AD...", help="The ads, first position first.")],
    given: Givens = None,
    signal: SignalOptions = None,
    ads: Ads = None,
    bid: Bids = None,
    as_json: AsJson = False,
) -> None:
    """Say what a slate of your own is expected to earn.

    Example: bnads revenue model.bnads gold travel --given credit=good
    """
    planner = open_model(model, ads).planner()
    priced = planner.revenue(
        slate, pairs(given, "--given"), bids=pairs(bid, "--bid"), signals=signals_from(signal)
    )
    notify(priced.notices)
    answer(priced, as_json=as_json)
