"""Which column plays which role, by the names that people and ad platforms give them."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import polars as pl

from bnads.core.errors import InputError, listed
from bnads.logs.tables.labels import as_strings
from bnads.logs.tables.table import Table, column_key, role_key

STANDARD_STAGES = ("click", "apply", "approve")
PLACEMENT = r"^\s*(\d{1,9})\s*[pP]\s*(\d{1,9})\s*$"


class Spellings(NamedTuple):
    """A role's names. A `fallback` one is taken only where no column has a `usual` one."""

    usual: frozenset[str]
    fallback: frozenset[str]
    shape: str | None  # what a value must look like, where the name alone is no proof

    @classmethod
    def of(cls, usual: str, fallback: str = "", shape: str | None = None) -> "Spellings":
        """From names that are separated by spaces."""
        first, second = (frozenset(map(column_key, text.split())) for text in (usual, fallback))
        return cls(first, second, shape)


Roles = Mapping[str, Spellings]
_of = Spellings.of

AD = _of("ad ad_id", "ad_name item_id item offer offer_id offer_name")
BID = _of("bid bids", "payout bid_amount")
# The page stays a feature, so its values decide which of these, in order, plays the role.
PAGE = tuple(map(column_key, ("page", "page_type", "surface", "ad_unit")))
KEYS: Roles = {
    "ad": AD,
    "request": _of("request request_id req_id", "slate_id page_view_id auction_id"),
    "click_id": _of("click_id", "gclid sub_id click_ref impression_id"),
}
DATE = r"\d{5}|\d+[./-]\d+[./-]\d|\d{4}-\d\d|[A-Za-z]{3}.*\d\d"
CLOCK = r"^\s*\d{1,2}:\d\d(:[\d.,]+)?\s*\S*\s*$"
_NAME_IT = "Name the right one with --column {role}=NAME, or rename the other."
LOG: Roles = {
    **KEYS,
    "placement": _of("", "placement", PLACEMENT),
    "position": _of(
        "position pos ad_position",
        "slot rank avg_pos avg_position average_position mean_position",
        r"^\s*\d",
    ),
    "ad_count": _of("ad_count slate_size n_ads num_ads number_of_ads"),
    "impressions": _of("impressions impr imps imprs"),
    "user": _of("user user_id", "visitor_id"),
    "clock": _of("", "time time_of_day", CLOCK),
    "time": _of(
        "time timestamp date_time ts",
        "date day created_at impression_time shown_at event_time event_date reporting_starts",
        DATE,
    ),
    "propensity": _of("propensity propensity_score pscore"),
    "revenue": _of("revenue", "conversion_value conv_value"),
}
# These names find the header. `outcomes.columns` matches the roles, by values as well.
OUTCOMES: Roles = {
    **KEYS,
    "event": _of("event event_type event_name", "stage action type"),
    "status": _of(
        "status payment_status commission_status conversion_status action_status", "state"
    ),
    "time": _of("time timestamp", "date day event_date action_date transaction_date"),
    "revenue": _of("revenue payout commission", "amount earnings total_commission"),
    "currency": _of("currency"),
    "transaction": _of("transaction transaction_id", "conversion_id order_id action_id"),
    "item": _of("sku"),
    "count": _of("count", "quantity"),
}
_STAGES: Roles = {
    "click": _of("click clicks clicked is_click is_clicked", "link_clicks clicks(all)"),
    "apply": _of(
        "apply applied applies application applications is_applied",
        "conversion conversions converted total_conversion total_conversions",
    ),
    "approve": _of(
        "approve approved approves approval approvals is_approved",
        "approved_conversion approved_conversions approval_status",
    ),
}
STAGE_NAMES = frozenset().union(*(spellings.usual for spellings in _STAGES.values()))
BOOKKEEPING = _of("explored model_version policy_version").usual  # written by the service


def _stage_spellings(stage: str) -> Spellings:
    """A standard stage has its usual names; any other has only its own."""
    return _STAGES.get(column_key(stage)) or Spellings(
        frozenset([column_key(stage)]), frozenset(), None
    )


def stage_named(text: str, stages: Iterable[str], columns: Mapping[str, str]) -> str | None:
    """The stage that an event or a `pays_on` names, itself or by its column or a usual spelling."""
    key = column_key(text)
    for stage in sorted(stages, key=lambda stage: column_key(stage) != key):
        own = {column_key(stage), column_key(columns.get(stage, stage))}
        family = (s.usual for s in _STAGES.values() if own & s.usual)
        if key in own.union(*family) or f"{key}s" in own:
            return stage
    return None


def stage_roles(stages: Iterable[str]) -> Roles:
    """Each stage, with the optional columns that say when it happened and how many are pending."""
    roles: dict[str, Spellings] = {}
    for stage in stages:
        roles[stage] = own = _stage_spellings(stage)
        times = [name + end for name in own.usual for end in ("time", "at", "date", "timestamp")]
        if own is _STAGES["approve"]:
            times += ["decision_date", "decision_time", "decided_at"]
        pending = (key for name in own.usual for key in (f"{name}pending", f"pending{name}"))
        roles[f"{stage}_time"] = _of("", " ".join(times), DATE)
        roles[f"{stage}_pending"] = _of(" ".join(pending))
    return roles


def known_names(roles: Roles, named: Iterable[str] = ()) -> frozenset[str]:
    """Every key by which a header may be recognised."""
    return frozenset(map(role_key, named)).union(*(s.usual | s.fallback for s in roles.values()))


def match_roles(
    table: Table,
    roles: Roles,
    named: Mapping[str, str],
    excluded: Collection[str] = (),
    remedy: str = _NAME_IT,
) -> dict[str, int]:
    """The column of each role that the table has: as `named`, or else by its spellings."""
    free = dict(enumerate(table.header))
    found: dict[str, int] = {}

    def assign(role: str, columns: list[int]) -> None:
        if len(columns) > 1:
            raise tie(table, role, columns, remedy)
        if columns:
            found[role] = columns[0]
            del free[columns[0]]

    for role in filter(named.__contains__, roles):
        alike = [i for i, name in free.items() if column_key(name) == column_key(named[role])]
        assign(role, [i for i in alike if free[i] == named[role].strip()] or alike)
    free = {i: role_key(name) for i, name in free.items() if column_key(name) not in excluded}
    if "clock" in roles and "time" not in found:  # `time` beside `date` may be the time of day.
        assign("clock", _by_fallback(table, free, roles["clock"]))
    for role, spellings in roles.items():
        if role not in found:
            assign(role, [i for i, key in free.items() if key in spellings.usual])
    for role, spellings in roles.items():
        if role not in found:
            assign(role, _by_fallback(table, free, spellings))
    return {role: found[role] for role in roles if role in found}


def tie(table: Table, role: str, columns: list[int], remedy: str = _NAME_IT) -> InputError:
    """The error for columns that fit a role equally well."""
    names = listed(repr(table.header[column]) for column in columns)
    return InputError(
        f"{table.name}: the columns {names} could each be {role}. {remedy.format(role=role)}"
    )


def match_own_roles(
    table: Table, roles: Roles, logged: Mapping[str, str], excluded: Collection[str] = ()
) -> dict[str, int]:
    """The roles of a table that goes with a log: under their own names, or else the log's."""
    named = {role: name for role, name in logged.items() if column_key(role) not in table.by_key()}
    return match_roles(table, roles, named, excluded, remedy="Rename all but one.")


def _by_fallback(table: Table, free: Mapping[int, str], spellings: Spellings) -> list[int]:
    def fits(cells: pl.Series) -> bool:
        if spellings.shape is None or cells.dtype.is_nested():
            return spellings.shape is None
        texts = as_strings(cells)
        unfilled = spellings.shape == DATE and (texts == "").all()
        return unfilled or texts.str.contains(spellings.shape).any()

    return [i for i, key in free.items() if key in spellings.fallback and fits(table.head[str(i)])]
