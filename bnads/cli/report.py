"""`bnads report`."""

from typing import Annotated

from typer import Option

from bnads.cli.console import answer, notify, showing_progress
from bnads.cli.evaluate import Offers
from bnads.cli.log_options import reads_log
from bnads.cli.options import Ads, AsJson, ModelFile, Output, protect_inputs
from bnads.cli.policy_options import MaxAds, MinAds, Optimizer, PolicyFile, open_model, policy_from
from bnads.core.errors import OutputError
from bnads.logs import LogKeywords

Log = Annotated[
    list[str] | None,
    Option(metavar="LOG", help="A log to measure the lift and calibration on. Repeat for more."),
]


@reads_log
def report(
    model: ModelFile,
    out: Output,
    log: Log = None,
    offers: Offers = None,
    policy: PolicyFile = None,
    min_ads: MinAds = None,
    max_ads: MaxAds = None,
    optimizer: Optimizer = "entropic",
    ads: Ads = None,
    as_json: AsJson = False,
    *,
    options: LogKeywords,
) -> None:
    """Write one HTML file that works offline: the answer, the slates and each ad's network.

    Example: bnads report model.bnads --log data/later.csv -o report.html
    """
    import bnads

    protect_inputs(out, model, log, offers, policy, ads, options.get("outcomes"))
    if out.suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"The report is a web page, not {out}. End its name with .html.")
    rules, loaded = policy_from(policy, min_ads, max_ads), open_model(model, ads)
    with showing_progress() as progress:
        written = bnads.report(
            loaded,
            log or None,
            candidates=offers,
            policy=rules,
            optimizer=optimizer,
            progress=progress,
            **options,
        )
    written.save(out)
    answer(written, as_json=as_json)
    notify([f"Saved {out}."])
