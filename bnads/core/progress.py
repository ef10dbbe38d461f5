"""How long jobs say what they are doing."""

from collections.abc import Callable

Progress = Callable[[str], None]  # called with a short phrase, such as "counting march.csv"


def quiet(_step: str) -> None:
    """Report nothing."""
