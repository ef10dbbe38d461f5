"""`bnads serve`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from bnads.cli.options import Ads, ModelFile
from bnads.cli.policy_options import ExplorationSeed, MaxAds, MinAds, Optimizer, PolicyFile
from bnads.core.errors import MissingExtraError


def serve(
    model: ModelFile,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8000,
    host: Annotated[
        str,
        Option(metavar="ADDRESS", help="Any but a loopback address needs a token in BNADS_TOKEN."),
    ] = "127.0.0.1",
    logs: Annotated[
        Path, Option(metavar="DIR", help="Where decisions and events are logged.")
    ] = Path("bnads-logs"),
    log_offers: Annotated[
        bool, Option("--log-offers", help="Also log each request's candidates, for `evaluate`.")
    ] = False,
    workers: Annotated[int, Option(min=1, max=256, metavar="N", help="Processes to run.")] = 1,
    min_ads: MinAds = None,
    max_ads: MaxAds = None,
    policy: PolicyFile = None,
    ads: Ads = None,
    optimizer: Optimizer = "entropic",
    seed: ExplorationSeed = None,
) -> None:
    """Serve slates over HTTP, log each decision, and pick up a replaced model or policy.

    Example: bnads serve model.bnads --policy policy.toml --port 8000
    """
    if not all(map(find_spec, ("starlette", "uvicorn", "prometheus_client"))):
        raise MissingExtraError("serve")
    from bnads.service.server import run
    from bnads.service.settings import Settings

    settings = Settings(
        model=str(model),
        logs=str(logs),
        log_offers=log_offers,
        policy=str(policy) if policy else None,
        ads=str(ads) if ads else None,
        min_ads=min_ads,
        max_ads=max_ads,
        optimizer=optimizer,
        seed=seed,
    )
    run(settings, host=host, port=port, workers=workers)
