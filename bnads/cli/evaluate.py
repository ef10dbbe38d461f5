"""`bnads evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bnads.cli.console import answer, notify, showing_progress
from bnads.cli.log_options import Logs, reads_log
from bnads.cli.options import Ads, AsJson, ModelFile, names
from bnads.cli.policy_options import MaxAds, MinAds, Optimizer, PolicyFile, open_model, policy_from
from bnads.core.errors import InputError
from bnads.logs import LogKeywords

Uniform = Annotated[
    bool, Option("--uniform", help="Evaluate random slates, of the sizes that the log has.")
]
FixedSlate = Annotated[
    str | None, Option(metavar="A,B", help="Evaluate this slate, shown to everyone.")
]
Offers = Annotated[
    Path | None,
    Option(metavar="FILE", help="Each request's candidates: request, ad, any signals and bid."),
]
By = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Also compare the arms of an A/B test by this column."),
]


@reads_log
def evaluate(
    model: ModelFile,
    logs: Logs,
    offers: Offers = None,
    policy: PolicyFile = None,
    min_ads: MinAds = None,
    max_ads: MaxAds = None,
    optimizer: Optimizer = "entropic",
    ads: Ads = None,
    uniform: Uniform = False,
    slate: FixedSlate = None,
    by: By = None,
    as_json: AsJson = False,
    *,
    options: LogKeywords,
) -> None:
    """Estimate what a model would have earned on a log, and its lift.

    Example: bnads evaluate model.bnads later.csv --policy policy.toml
    """
    import bnads

    ruled = any(option is not None for option in (policy, min_ads, max_ads))
    if ruled + uniform + (slate is not None) > 1:
        raise InputError("Give only one of --uniform, --slate, and a policy or its sizes.")
    rules = policy_from(policy, min_ads, max_ads) if ruled else None
    loaded = open_model(model, ads)
    with showing_progress() as progress:
        result = bnads.evaluate(
            loaded,
            logs,
            candidates=offers,
            policy="uniform" if uniform else rules,
            slate=names(slate),
            optimizer=optimizer,
            by=by,
            progress=progress,
            **options,
        )
    notify(result.notices)
    answer(result, as_json=as_json)
