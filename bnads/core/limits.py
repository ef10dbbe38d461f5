"""The stated limits. docs/limits.md explains each."""

from bnads.core.errors import LimitError

MAX_ADS = 50_000
MAX_FEATURES = 100
MAX_STAGES = 10
MAX_SLATE = 100
MAX_LABELS = 255  # states of one feature in a network; rarer labels are pooled
MAX_CELLS = 30_000_000  # distinct (day, ad, placement, features) in a log
MAX_EVENT_KINDS = 1_000  # in outcome files
MAX_BID = 1e12
MAX_MODEL_BYTES = 4 * 2**30
MAX_TABLE_CELLS = 10_000_000  # full tables, built only for pgmpy and export
MAX_DECISION_CELLS = 200_000_000  # ads x placements, and more when a policy explores
MAX_EXACT_WORK = 50_000_000  # combinations x ads x placements; past it, answers are sampled


def check_limit(what: str, count: int, limit: int, remedy: str) -> None:
    """Refuse `count` of `what` when it is past `limit`."""
    if count > limit:
        raise LimitError(f"{count:,} {what} is past the limit of {limit:,}. {remedy}")
