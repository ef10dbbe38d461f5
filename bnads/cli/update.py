"""`bnads update`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bnads.cli.console import answer, notify, showing_progress
from bnads.cli.log_options import LOGS_HELP, reads_log
from bnads.cli.options import Ads, AsJson, HalfLife, ModelFile, protect_inputs
from bnads.core.errors import InputError
from bnads.logs import LogKeywords


@reads_log
def update(
    model: ModelFile,
    logs: Annotated[list[str] | None, Argument(metavar="[LOG]...", help=LOGS_HELP)] = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE", help="The file to write; by default MODEL itself."),
    ] = None,
    ads: Ads = None,
    restate: Annotated[
        bool, Option("--restate", help="Replace the days that these logs cover.")
    ] = False,
    half_life: HalfLife = None,
    as_json: AsJson = False,
    *,
    options: LogKeywords,
) -> None:
    """Add new logs to a model, or give it a new catalog with no refit.

    Example: bnads update model.bnads data/later.csv -o newer.bnads
    """
    import bnads

    out = out or model
    protect_inputs(out, logs, ads, options.get("outcomes"))
    old = bnads.load(model)
    if logs or options.get("outcomes") or half_life is not None:
        with showing_progress() as progress:
            new = old.update(
                logs or None,
                ads=ads,
                restate=restate,
                half_life=half_life,
                progress=progress,
                **options,
            )
    elif ads:
        new = old.with_ads(ads, decimal=options.get("decimal"))
    else:
        raise InputError("Nothing to update with. Give a log, --ads FILE or --half-life DAYS.")
    new.save(out)
    answer(new.overview, as_json=as_json)
    notify([f"Saved {out}."])
