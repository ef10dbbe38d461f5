"""`bnads slate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bnads.cli.console import answer, notify
from bnads.cli.options import (
    Ads,
    AsJson,
    Givens,
    ModelFile,
    SignalOptions,
    names,
    pairs,
    protect_inputs,
    signals_from,
)
from bnads.cli.policy_options import (
    Bids,
    ExplorationSeed,
    MaxAds,
    MinAds,
    Optimizer,
    PolicyFile,
    open_model,
    policy_from,
)
from bnads.core.errors import InputError


def slate(
    model: ModelFile,
    given: Givens = None,
    signal: SignalOptions = None,
    min_ads: MinAds = None,
    max_ads: MaxAds = None,
    policy: PolicyFile = None,
    ads: Ads = None,
    optimizer: Optimizer = "entropic",
    candidates: Annotated[
        str | None, Option(metavar="A,B", help="Choose among these ads only.")
    ] = None,
    bid: Bids = None,
    explain: Annotated[
        bool, Option("--explain", help="List each decision, and why each other ad is out.")
    ] = False,
    visitors: Annotated[
        Path | None, Option(metavar="FILE", help="A table of visitors, to get a slate for each.")
    ] = None,
    offers: Annotated[
        Path | None,
        Option(metavar="FILE", help="Their candidates: request, ad, any signals, optionally bid."),
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="Where their slates go.")
    ] = None,
    seed: ExplorationSeed = None,
    as_json: AsJson = False,
) -> None:
    """Pick the slate that earns most, for one visitor or a table of them.

    Example: bnads slate model.bnads --given credit=good --max-ads 3 --explain
    """
    if (visitors is None) != (out is None):
        raise InputError("--visitors and -o go together: --visitors visitors.csv -o slates.csv.")
    if visitors and (given or explain):
        raise InputError("--given and --explain are for one visitor. Drop them, or --visitors.")
    if visitors and signal:
        raise InputError("--signal is for one visitor. Give a table's signals in --offers FILE.")
    if offers and (candidates or not visitors):
        raise InputError("--offers lists the candidates of --visitors, in place of --candidates.")
    loaded = open_model(model, ads)
    planner = loaded.planner(policy_from(policy, min_ads, max_ads))
    known, among, bids = pairs(given, "--given"), names(candidates), pairs(bid, "--bid") or None
    signals = signals_from(signal)
    if visitors and out:
        from bnads.logs import write_table
        from bnads.slates.scores import beside

        protect_inputs(out, model, visitors, offers, policy, ads)
        table, each = loaded.read_requests(visitors, offers or among)
        slates = planner.slates(table, optimizer=optimizer, candidates=each, bids=bids, seed=seed)
        write_table(beside(table, slates.to_frame()), out)
        notify([*slates.notices, f"Saved {out}."])
        answer(slates, as_json=as_json)
    elif explain:
        explanation = planner.explain(
            known, optimizer=optimizer, candidates=among, bids=bids, signals=signals
        )
        notify(explanation.slate.notices)
        answer(explanation, as_json=as_json)
    else:
        chosen = planner.slate(
            known, optimizer=optimizer, candidates=among, bids=bids, signals=signals, seed=seed
        )
        notify(chosen.notices)
        answer(chosen, as_json=as_json)
