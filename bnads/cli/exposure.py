"""`bnads exposure`."""

from typing import Annotated

from typer import Option

from bnads.cli.console import answer, notify, showing_progress
from bnads.cli.log_options import Logs, reads_log
from bnads.cli.options import Ads, AsJson, names
from bnads.logs import LogKeywords


@reads_log
def exposure(
    logs: Logs,
    ads: Ads = None,
    earlier: Annotated[
        list[str] | None,
        Option(metavar="LOG", help="Measure drift from this log. Default: from the first half."),
    ] = None,
    events: Annotated[
        str | None, Option(metavar="A,B", help="Columns of other outcomes, such as unsubscribes.")
    ] = None,
    as_json: AsJson = False,
    *,
    options: LogKeywords,
) -> None:
    """Show who got a log's impressions, what users saw, and what has changed.

    Example: bnads exposure later.csv --ads ads.csv --earlier log.csv
    """
    import bnads

    with showing_progress() as progress:
        result = bnads.exposure(
            logs,
            ads=ads,
            earlier=earlier or None,
            events=names(events) or (),
            progress=progress,
            **options,
        )
    notify(result.notices)
    answer(result, as_json=as_json)
