"""Running an optimizer by its name, in the policy's sizes or else in shorter ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bnads.core.errors import QueryError, unknown_name
from bnads.slates.kernel import DEAD_END, ENTROPIC, SLOT, choose
from bnads.slates.search import bar_impossible_sizes

if TYPE_CHECKING:
    from bnads.core.arrays import Bools, Floats, Ints
    from bnads.core.forecast import Visitors
    from bnads.slates.board import Board
    from bnads.slates.rules import Rules

OPTIMIZERS = ("entropic", "exact", "slot")
_METHODS = {"entropic": ENTROPIC, "slot": SLOT}  # the compiled ones


class Settled(NamedTuple):
    """The visitors, `rows` of those asked about, whose best slates lie on one board."""

    rows: Ints
    visitors: Visitors
    board: Board
    chances: Floats  # [visitor, placement, ad], negative where barred
    out: Floats  # as from `solve`


def check_optimizer(name: str) -> None:
    """Refuse a name that is not an optimizer's."""
    if name not in OPTIMIZERS:
        raise QueryError(unknown_name("optimizer", name, OPTIMIZERS))


def settle(
    boards: Sequence[Board], rules: Rules, visitors: Visitors, opens: Bools, bids: Floats, by: str
) -> Iterator[Settled]:
    """Solve on the first board, then on each next for the visitors who had no legal slate.

    `opens`, [visitor, ad], holds the eligible candidates. Visitors with none are never yielded.
    """
    rows = np.arange(len(visitors))
    for board in boards if len(bids) else ():
        if floor := rules.policy.min_approval:
            opens = opens & (board.approval(visitors) >= floor)
        chances = board.forecast(visitors)
        if rules.bars or not opens.all():
            chances = rules.bar(chances, bids, opens, board.sizes, short=board is not boards[0])
        out = solve(by, chances, bids, board.sizes, rules.groups, rules.caps)
        found = out[:, 0] >= 0
        if found.all():
            yield Settled(rows, visitors, board, chances, out)
            return
        if found.any():
            yield Settled(rows[found], visitors[found], board, chances[found], out[found])
        rows, visitors, opens = rows[~found], visitors[~found], opens[~found]


def solve(
    optimizer: str, chances: Floats, bids: Floats, sizes: Ints, groups: Ints, caps: Ints
) -> Floats:
    """A row a visitor: the total (negative if no size is legal), then the ad at each position.

    At a dead end in a size that may be legal, the exact optimizer takes over that visitor.
    """
    out = np.full((len(chances), 1 + sizes[-1]), DEAD_END)
    method = _METHODS.get(optimizer)
    if method is not None and not choose(chances, bids, sizes, groups, caps, method, out):
        return out
    stuck = np.flatnonzero(out[:, 0] == DEAD_END)
    chances, again = chances[stuck], out[stuck]
    if len(stuck) and (method is not None or len(caps) > 1):
        bar_impossible_sizes(chances, sizes, groups, caps)
    if method is not None:
        choose(chances, bids, sizes, groups, caps, method, again)
    for visitor in np.flatnonzero(again[:, 0] == DEAD_END):
        from bnads.slates.exact import best_slate  # SciPy takes a while to import.

        best_slate(chances[visitor], bids, sizes, groups, caps, again[visitor])
    out[stuck] = again
    return out
