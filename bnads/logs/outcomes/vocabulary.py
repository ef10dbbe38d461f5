"""The words of partners' reports: statuses of payment, and names of events."""

import re
from enum import IntEnum

from bnads.logs.parsing import stages as funnel
from bnads.logs.parsing.files import Settings
from bnads.logs.roles import stage_named

# Kinds of event that stand for the stage which the ad pays on, on rows that carry money.
SALE, REFUND = "(sale)", "(refund)"
_SALES = ("sale", "purchase", "order", "conversion", "base")
_REFUNDS = ("refund", "refunded", "partial refund", "chargeback", "reversal", "return", "returned")


class Status(IntEnum):
    """A payment's statuses in the order that they come, which breaks ties in time."""

    PENDING = 0
    APPROVED = 1
    LOCKED = 2
    UNDONE = 3


STATUSES = {
    **dict.fromkeys(funnel.PENDING, Status.PENDING.value),
    **dict.fromkeys(funnel.APPROVED, Status.APPROVED.value),
    **dict.fromkeys(funnel.LOCKED, Status.LOCKED.value),
    **dict.fromkeys(funnel.UNDONE, Status.UNDONE.value),
}
VAGUE_STATUSES = ("new", "open", "closed", "extended", "paid")  # also said of customers or traffic


def event_kind(text: str, settings: Settings) -> str:
    """The stage that an event's folded name stands for; SALE or REFUND; or else the name itself."""
    if stage := settings.events.get(text) or stage_named(text, settings.stages, settings.named):
        return stage
    if text in (*_SALES, *_REFUNDS):
        return SALE if text in _SALES else REFUND
    # A tracker's name may end in a later stage's, as `Card Approval` does.
    *before, last = text.split() or [""]
    if before and not any(re.fullmatch("pre|no|not|non", w) or w in STATUSES for w in before):
        return stage_named(last, settings.stages[1:], settings.named) or text
    return text
