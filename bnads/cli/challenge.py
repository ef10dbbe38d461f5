"""`bnads challenge`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import msgspec
from typer import Option

from bnads.cli.console import notify, showing_progress
from bnads.cli.log_options import Logs, reads_log
from bnads.cli.options import Ads, AsJson, Seed, protect_inputs
from bnads.cli.policy_options import MaxAds, MinAds, PolicyFile, policy_from
from bnads.core.errors import OutputError
from bnads.logs import LogKeywords

_SAVED = ("causal", "ncf")


class Format(StrEnum):
    """How the logs are laid out."""

    LOG = "log"
    CRITEO = "criteo"
    MOVIELENS = "movielens"


Layout = Annotated[
    Format, Option("--format", help="Read Criteo's files, or a MovieLens 100K or 1M folder.")
]
Save = Annotated[
    Path | None,
    Option(metavar="DIR", help="Write causal.bnads and ncf.bnads there, to use as any MODEL."),
]
Top = Annotated[int, Option(min=1, help="The length of the ranked lists.")]
Negatives = Annotated[int, Option(help="Unclicked impressions sampled for each click.")]
Consistency = Annotated[float, Option(help="λ, the weight of the causal consistency loss.")]
Rewards = Annotated[bool, Option(help="Whether NCF is given LinUCB's rewards.")]


@reads_log
def challenge(
    logs: Logs,
    ads: Ads = None,
    layout: Layout = Format.LOG,
    save: Save = None,
    policy: PolicyFile = None,
    min_ads: MinAds = None,
    max_ads: MaxAds = None,
    top: Top = 10,
    negatives: Negatives = 4,
    consistency: Consistency = 0.5,
    rewards: Rewards = True,
    seed: Seed = 0,
    as_json: AsJson = False,
    *,
    options: LogKeywords,
) -> None:
    """Try two neural click models against the network, on a log's later requests.

    Example: bnads challenge log.csv --ads ads.csv --save challengers
    """
    from bnads.challengers import trial

    trial.require_neural()
    files = {} if save is None else {kind: save / f"{kind}.bnads" for kind in _SAVED}
    if save is not None and save.exists() and not save.is_dir():
        raise OutputError(f"--save takes a folder, and {save} is a file.")
    for file in files.values():
        protect_inputs(file, logs, ads, policy)
    with showing_progress() as progress:
        result = trial.challenge(
            _sources(logs, layout),
            ads,
            policy=policy_from(policy, min_ads, max_ads),
            top=top,
            seed=seed,
            negatives=negatives,
            consistency=consistency,
            rewards=rewards,
            progress=progress,
            **options,
        )
    print(msgspec.json.encode(result.scores).decode() if as_json else result)
    notify(result.notices)
    for kind, file in files.items():
        result.models[kind].save(file)
        notify([f"Wrote {file}"])


def _sources(logs: list[str], layout: Format) -> list[Any]:
    from bnads.logs.public import read_criteo, read_movielens

    if layout == Format.CRITEO:
        return [read_criteo(path) for path in logs]
    return [read_movielens(path).as_log() for path in logs] if layout == Format.MOVIELENS else logs
