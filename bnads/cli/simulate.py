"""`bnads simulate`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from bnads.cli.options import Seed, names, only_set
from bnads.core.errors import InputError, unknown_name


def simulate(
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder to write to.")],
    kind: Annotated[
        Literal["cards", "sparse", "dense", "cliffs", "site"],
        Option(help="Twelve cards, a random marketplace of one of three kinds, or a site."),
    ] = "cards",
    traits: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="What a site has: signals, pages, reading_down, one_pick, payouts, drift.",
        ),
    ] = None,
    requests: Annotated[int, Option(min=1, help="Requests in log.csv.")] = 20_000,
    later: Annotated[int, Option(min=0, help="Requests of the next two weeks, in later.csv.")] = 0,
    knowledge: Annotated[
        float, Option(help="How much of the truth the logging ranker knows, from 0 to 1.")
    ] = 0.5,
    catalog_size: Annotated[
        int | None, Option(help="Ads in a site or a random marketplace (30).")
    ] = None,
    feature_count: Annotated[
        int | None, Option(help="Features of a random marketplace (8).")
    ] = None,
    min_ads: Annotated[int | None, Option(help="The fewest ads in its slates (2).")] = None,
    max_ads: Annotated[int | None, Option(help="The most ads in its slates (5).")] = None,
    competition: Annotated[
        float | None, Option(help="How much its ads take clicks from each other (0; try 1).")
    ] = None,
    seed: Seed = 0,
    force: Annotated[bool, Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Write a log, a catalog and some visitors of a marketplace whose truth is known.

    Example: bnads simulate --kind site --traits signals,pages --requests 50000 -o site
    """
    from bnads.simulation import cards, marketplace, site
    from bnads.simulation.files import write_files, write_site_files

    shape = only_set(
        ads=catalog_size,
        features=feature_count,
        min_ads=min_ads,
        max_ads=max_ads,
        competition=competition,
    )
    if kind == "site":
        if shape.keys() - {"ads"}:
            raise InputError("A site is shaped only by --catalog-size and --traits.")
        made = site(seed, knowledge=knowledge, **shape, **_switches(traits))
        written = write_site_files(made, out, requests, later=later, seed=seed, force=force)
    else:
        if traits is not None:
            raise InputError("Only a site has traits. Add --kind site.")
        if kind == "cards" and shape:
            raise InputError("The cards have a fixed shape. Add --kind sparse, dense or cliffs.")
        market = cards() if kind == "cards" else marketplace(kind, seed=seed, **shape)
        written = write_files(
            market, out, requests, later=later, knowledge=knowledge, seed=seed, force=force
        )
    for path, rows in written.items():
        print(f"{path}: {rows:,} rows")


def _switches(traits: str | None) -> dict[str, bool]:
    from bnads.simulation.sites.world import Traits

    switches = {name.replace("-", "_"): True for name in names(traits) or ()}
    for name in switches:
        if name not in Traits._fields:
            raise InputError(unknown_name("trait", name, Traits._fields))
    return switches
