"""`bnads fit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bnads.cli.console import answer, notify, showing_progress
from bnads.cli.log_options import LOGS_HELP, reads_log
from bnads.cli.options import Ads, AsJson, HalfLife, Output, protect_inputs
from bnads.logs import LogKeywords


@reads_log
def fit(
    out: Output,
    logs: Annotated[list[str] | None, Argument(metavar="LOG...", help=LOGS_HELP)] = None,
    ads: Ads = None,
    expert: Annotated[
        Path | None,
        Option(metavar="FILE", help="An expert's beliefs, in TOML. With them, no log is needed."),
    ] = None,
    half_life: HalfLife = None,
    as_json: AsJson = False,
    *,
    options: LogKeywords,
) -> None:
    """Learn a network per ad from a log, and save the model.

    Example: bnads fit data/log.csv --ads data/ads.csv -o model.bnads
    """
    import bnads

    protect_inputs(out, logs, ads, expert, options.get("outcomes"))
    with showing_progress() as progress:
        model = bnads.fit(
            logs or None, ads, expert=expert, half_life=half_life, progress=progress, **options
        )
    model.save(out)
    answer(model.overview, as_json=as_json)
    notify([f"Saved {out}."])
