"""The `bnads` command: gathers the subcommands and turns bad input into exit code 2."""

import io
import sys
from importlib import import_module
from typing import Annotated

import typer

from bnads import __version__
from bnads.core.errors import BnadsError

# Each names a module of this package and the function in it, in the order that --help lists them.
COMMANDS = (
    "demo", "fit", "update", "show", "slate", "revenue", "graph", "report", "evaluate", "effect",
    "exposure", "serve", "scores", "export", "simulate", "feedback", "challenge",
)  # fmt: skip


def build_app(wanted: str | None = None) -> typer.Typer:
    """The command line. When `wanted` names a command, no other is imported."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"max_content_width": 100, "help_option_names": ["-h", "--help"]},
    )
    app.callback()(_about)
    for name in [wanted] if wanted in COMMANDS else COMMANDS:
        app.command(name)(getattr(import_module(f"bnads.cli.{name}"), name))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"bnads {__version__}")
        raise typer.Exit


def _about(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn from an ad log what each slate will earn, and pick the best.

    Example: bnads demo
    """


def main(arguments: list[str] | None = None) -> None:
    """Run the command line."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")  # Labels survive in any locale.
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        build_app(arguments[0] if arguments else None)(arguments, prog_name="bnads")
    except BnadsError as error:
        print(f"bnads: {error}", file=sys.stderr)
        sys.exit(2)
