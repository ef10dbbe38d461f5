"""Everything that a user can get wrong, as one tree of exceptions."""

from collections.abc import Iterable
from difflib import get_close_matches


class BnadsError(Exception):
    """Bad input. The message names the cause and the way out."""


class InputError(BnadsError):
    """A log, catalog, visitors table, expert file or option cannot be used as given."""


class QueryError(BnadsError):
    """A question names an unknown ad or feature, or is malformed."""


class PolicyError(BnadsError):
    """A policy is malformed, or its rules contradict each other."""


class ModelFileError(BnadsError):
    """A model file is missing, damaged or from a newer release."""


class OutputError(BnadsError):
    """A result cannot be written where it was asked for."""


class LimitError(BnadsError):
    """The input is past a stated limit."""


class MissingExtraError(BnadsError):
    """The feature needs an optional extra that is not installed."""

    def __init__(self, extra: str) -> None:
        super().__init__(
            f"This needs the '{extra}' extra. In a clone of bnads, run: pip install \".[{extra}]\""
        )


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not a known `kind`, with the nearest name or else the valid ones."""
    names = list(known)
    spelling = {candidate.casefold(): candidate for candidate in names}
    message = f"Unknown {kind} {name!r}."
    if near := get_close_matches(str(name)[:200].casefold(), spelling, n=1):
        return f"{message} Did you mean {spelling[near[0]]!r}?"
    if not names:
        return f"{message} There are none."
    return f"{message} Choose from: {listed(names)}."


def listed(names: Iterable[object], most: int = 12) -> str:
    """Names joined by commas, cut short when there are many."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
