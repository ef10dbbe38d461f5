"""`bnads scores`."""

from typing import Annotated

from typer import Option

from bnads.cli.console import notify
from bnads.cli.options import Ads, ModelFile, Output, names, protect_inputs
from bnads.cli.policy_options import MaxAds, MinAds, PolicyFile, open_model, policy_from


def scores(
    model: ModelFile,
    out: Output,
    by: Annotated[
        str | None, Option(metavar="A,B", help="The features that make a segment. Default: all.")
    ] = None,
    placements: Annotated[
        bool, Option("--placements", help="Add a column of revenue for each placement.")
    ] = False,
    min_ads: MinAds = None,
    max_ads: MaxAds = None,
    policy: PolicyFile = None,
    ads: Ads = None,
) -> None:
    """Write each ad's revenue per impression by segment, for an ad server of your own.

    Example: bnads scores model.bnads --by credit,device -o scores.csv
    """
    from bnads.logs import write_table
    from bnads.slates.scores import score_table

    protect_inputs(out, model, policy, ads)
    loaded = open_model(model, ads)
    planner = loaded.planner(policy_from(policy, min_ads, max_ads))
    table, notices = score_table(planner, loaded.features, names(by), placements=placements)
    write_table(table, out)
    notify([*notices, f"Saved {table.height:,} scores in {out}."])
