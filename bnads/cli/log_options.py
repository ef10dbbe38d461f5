"""Options of every command that reads a log.

A command takes them all by declaring `options: LogKeywords` under `@reads_log`.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Argument, Option

from bnads.cli.options import names, pairs

LOGS_HELP = "CSV, TSV, Parquet, JSON or Excel files, or globs."
Logs = Annotated[list[str], Argument(metavar="LOG...", help=LOGS_HELP)]


def _option(name: str, metavar: str, text: str, kind: Any = str) -> inspect.Parameter:
    option = Option(metavar=metavar, help=text)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )


_OPTIONS = (
    _option("column", "ROLE=NAME", "The column that plays a role. Repeat for more.", list[str]),
    _option("stages", "A,B", "The funnel's columns, in order."),
    _option("features", "A,B", "Use these columns as features, and no others."),
    _option("signals", "A,B", "Use these columns as signals of each offer, and no others."),
    _option("ignore", "A,B", "Columns to read past."),
    _option("one_ad", "NAME", "The name of the only ad, in a log with no column for it."),
    _option("outcomes", "FILE", "Clicks or conversions to join. Repeat for more.", list[str]),
    _option("map_event", "NAME=STAGE", "The stage of an event, or none. Repeat.", list[str]),
    _option("blank", "no|pending", "What a blank in a stage's column means."),
    _option("as_of", "DATE", "Use only what was known by the end of this day, or by this time."),
    _option("dates", "dmy|mdy", "The order of day and month in a date such as 01/02/2024."),
    _option("decimal", ".|,", "The decimal mark, where a number such as 1.234 leaves it open."),
    _option("cluster", "ADDRESS", "Count on this Dask scheduler; 'local' starts one."),
)


def reads_log(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the log options, gathered into its keyword-only `options` parameter."""

    @wraps(command)
    def run(**given: Any) -> None:
        options = {option.name: given.pop(option.name) for option in _OPTIONS}
        options["columns"] = pairs(options.pop("column"), "--column") or None
        options["map_events"] = pairs(options.pop("map_event"), "--map-event") or None
        options |= {n: names(options[n]) for n in ("stages", "features", "signals", "ignore")}
        command(**given, options={k: value for k, value in options.items() if value is not None})

    own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [*(parameter for parameter in own if parameter.name != "options"), *_OPTIONS]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
