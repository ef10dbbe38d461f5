"""`bnads export`."""

from bnads.cli.console import notify
from bnads.cli.options import Givens, ModelFile, OneAd, Output, pairs, protect_inputs


def export(model: ModelFile, out: Output, ad: OneAd = None, given: Givens = None) -> None:
    """Write a network as XMLBIF, for pgmpy or (named .bifxml) pyAgrum.

    Example: bnads export model.bnads --ad gold -o gold.bifxml
    """
    import bnads

    protect_inputs(out, model)
    loaded, known = bnads.load(model), pairs(given, "--given")
    loaded.export(out, ad, known)
    notify([*loaded.networks.vocabulary.encode(known)[1], f"Saved {out}."])
