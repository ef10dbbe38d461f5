"""The options that say which slates are allowed and how one is chosen."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from bnads.model import Model
    from bnads.slates import Policy

PolicyFile = Annotated[
    Path | None, Option("--policy", metavar="FILE", help="A TOML file of sizes and rules.")
]
MinAds = Annotated[
    int | None, Option(metavar="N", help="The fewest ads in a slate. Default: as in the log.")
]
MaxAds = Annotated[
    int | None, Option(metavar="K", help="The most ads in a slate. Default: as in the log.")
]
Optimizer = Annotated[str, Option(metavar="NAME", help="entropic, exact or slot.")]
ExplorationSeed = Annotated[
    int | None, Option(min=0, help="Repeat the draws of a policy that explores. Default: fresh.")
]
Bids = Annotated[
    list[str] | None,
    Option("--bid", metavar="AD=BID", help="Another bid for an ad. Repeat for more."),
]


def policy_from(file: Path | None, min_ads: int | None, max_ads: int | None) -> Policy:
    """The policy in `file`, or the default one, with the sizes that options give."""
    from bnads.slates import Policy

    return (Policy() if file is None else Policy.load(file)).resized(min_ads, max_ads)


def open_model(path: Path, ads: Path | None) -> Model:
    """The model at `path`, under another catalog if one is given."""
    import bnads

    model = bnads.load(path)
    return model if ads is None else model.with_ads(ads)
