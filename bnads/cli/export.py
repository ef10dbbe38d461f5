"""`bnads export`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from typer import Option

from bnads.cli.console import notify
from bnads.cli.options import (
    Givens,
    ModelFile,
    OneAd,
    Output,
    SignalOptions,
    names,
    pairs,
    protect_inputs,
    signals_from,
)
from bnads.core.errors import InputError
from bnads.core.labels import fold

if TYPE_CHECKING:
    from bnads.core.features import Given
    from bnads.core.signals import GivenSignals
    from bnads.model import Model

Neighbours = Annotated[
    str | None,
    Option(
        metavar="A,B", help="The slate that the ad stands in, whose signals it is compared with."
    ),
]


def export(
    model: ModelFile,
    out: Output,
    ad: OneAd = None,
    given: Givens = None,
    signal: SignalOptions = None,
    slate: Neighbours = None,
) -> None:
    """Write a network as XMLBIF, for pgmpy or (named .bifxml) pyAgrum.

    Example: bnads export model.bnads --ad gold -o gold.bifxml
    """
    import bnads

    protect_inputs(out, model)
    loaded, known, signals = bnads.load(model), pairs(given, "--given"), signals_from(signal)
    if ad is None and (signals or slate):
        raise InputError("--signal and --slate are for one ad's network. Name it with --ad.")
    shown = {loaded.catalog.index(name) for name in names(slate) or ()}
    for name in signals or ():
        if fold(name) != fold(ad or "") and loaded.catalog.index(name) not in shown:
            raise InputError(f"--signal names {name}, which is not shown. List it in --slate.")
    loaded.export(out, ad, known, signals=signals, slate=names(slate))
    notify([*request_notices(loaded, known, signals), f"Saved {out}."])


def request_notices(model: Model, given: Given, signals: GivenSignals | None) -> tuple[str, ...]:
    """What the networks could not use of these features and signals."""
    networks = model.networks
    said = (
        notice for own in (signals or {}).values() for notice in networks.signals.encode(own)[1]
    )
    return tuple(dict.fromkeys([*networks.vocabulary.encode(given)[1], *said]))
