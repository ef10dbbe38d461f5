"""Options that several commands share, so that each means the same everywhere."""

from collections.abc import Iterable
from glob import glob
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bnads.core.errors import InputError, OutputError

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file from `bnads fit`.")]
Output = Annotated[Path, Option("--out", "-o", metavar="FILE", help="The file to write.")]
AsJson = Annotated[bool, Option("--json", help="Print the answer as JSON.")]
Seed = Annotated[int, Option(min=0, help="Seed of the random numbers.")]
Ads = Annotated[
    Path | None,
    Option(metavar="FILE", help="The catalog: ad, bid, pays_on, advertiser, category."),
]
OneAd = Annotated[
    str | None, Option("--ad", metavar="AD", help="This ad's network, not the general one.")
]
HalfLife = Annotated[
    float | None, Option(metavar="DAYS", help="Halve a day's weight for each DAYS days of age.")
]
Givens = Annotated[
    list[str] | None,
    Option("--given", metavar="NAME=VALUE", help="A feature of the visitor. Repeat for more."),
]
SignalOptions = Annotated[
    list[str] | None,
    Option("--signal", metavar="AD:NAME=VALUE", help="A signal of one ad. Repeat for more."),
]


def pairs(texts: Iterable[str] | None, option: str) -> dict[str, str]:
    """The NAME=VALUE pairs of a repeated option."""
    found: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise InputError(f"{option} takes NAME=VALUE, not {text!r}.")
        if found.setdefault(name.strip(), value) != value:
            raise InputError(f"{option} sets {name.strip()!r} twice.")
    return found


def signals_from(texts: Iterable[str] | None) -> dict[str, dict[str, str]] | None:
    """The signals of each ad in repeated AD:NAME=VALUE options. An ad's name may hold colons."""
    found: dict[str, dict[str, str]] = {}
    for text in texts or ():
        # The first = after a colon, since an ad's name may hold = and a value may hold anything.
        head, colon, tail = text.partition(":")
        rest, equals, value = tail.partition("=")
        ad, _, name = (part.strip() for part in f"{head}{colon}{rest}".rpartition(":"))
        if not (equals and ad and name):
            raise InputError(f"--signal takes AD:NAME=VALUE, as in gold:apr=19.9, not {text!r}.")
        if found.setdefault(ad, {}).setdefault(name, value) != value:
            raise InputError(f"--signal sets {name!r} of {ad!r} twice.")
    return found or None


def names(text: str | None) -> list[str] | None:
    """The names of a comma-separated option."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def only_set(**options: object) -> dict[str, Any]:
    """The options that were typed, so that the library's defaults hold for the rest."""
    return {name: value for name, value in options.items() if value is not None}


def protect_inputs(out: Path, *inputs: object) -> None:
    """Refuse to write a result over a file that the command reads: a path, a glob or a list."""
    for source in inputs if out.exists() else ():
        if isinstance(source, list | tuple):
            protect_inputs(out, *source)
        elif isinstance(source, str | Path):
            matches = (source, *glob(str(source), recursive=True))  # noqa: PTH207
            if any(Path(match).exists() and out.samefile(match) for match in matches):
                raise OutputError(f"{out} is an input of this command. Write to another file.")
