"""What a service is told when it starts."""

import msgspec

TOKEN_VARIABLE = "BNADS_TOKEN"  # Not an option, which any user of the machine could read.


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """The files to serve from and to log to, and the options that go with the policy."""

    model: str
    logs: str
    log_offers: bool = False
    policy: str | None = None
    ads: str | None = None
    min_ads: int | None = None
    max_ads: int | None = None
    optimizer: str = "entropic"
    seed: int | None = None
