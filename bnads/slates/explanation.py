"""How a slate was chosen, as an object to print, to serve and to draw."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from bnads.core.text import html_table, money, text_table

if TYPE_CHECKING:
    import pandas as pd

    from bnads.core.arrays import Floats
    from bnads.slates.slate import Slate

_PRINTED_OUT = 60  # ads left out that the text lists; `left_out` and JSON hold them all


class Outlook(msgspec.Struct, frozen=True, eq=False):
    """What to expect of a slate if the decisions still open were left to luck."""

    revenue: float
    force: float
    placement: Floats  # [position, ad]: the chance that the ad ends there
    revenues: Floats  # [ad]: its part of `revenue`

    @property
    def inclusion(self) -> Floats:
        """The chance that each ad is in the slate."""
        return self.placement.sum(axis=0)


class Decision(msgspec.Struct, frozen=True, eq=False):
    """One step: pin, include, exclude, place, or exchange (the ad takes that position).

    The step `standing` has no ad. It values the slate anew, with each ad among its neighbours.
    """

    action: str
    ad: str
    position: int | None
    revenue_change: float
    force_change: float
    after: Outlook

    def to_dict(self) -> dict[str, Any]:
        """The step, with the revenue and the force after it."""
        fields = msgspec.structs.asdict(self)
        after = fields.pop("after")
        return fields | {"revenue": after.revenue, "force": after.force}


class LeftOut(msgspec.Struct, frozen=True):
    """An ad that is not shown. `entry_bid` gets it in; None if no bid does, or it is far out."""

    ad: str
    reason: str
    bid: float
    entry_bid: float | None


class Explanation(msgspec.Struct, frozen=True, dict=True, eq=False):
    """The decisions behind a slate. Arrays list the ads in the order of `names`."""

    slate: Slate
    optimizer: str
    names: tuple[str, ...]
    start: Outlook
    decisions: tuple[Decision, ...]
    totals: dict[int, float]  # what the optimizer earns in each legal size
    optimum: float
    _left_out: Callable[[], tuple[LeftOut, ...]]
    proven: bool = True  # False if `optimum` is only the best slate that the search found

    @property
    def share(self) -> float:
        """The share of the exact optimum that the slate earns."""
        return self.slate.total / self.optimum if self.optimum else 1.0

    @cached_property
    def left_out(self) -> tuple[LeftOut, ...]:
        """Every other ad, the nearest to getting in first. Entry bids take a search."""
        return self._left_out()

    @property
    def table(self) -> pd.DataFrame:
        """A row a decision."""
        import pandas as pd

        return pd.DataFrame([decision.to_dict() for decision in self.decisions])

    def to_dict(self) -> dict[str, Any]:
        """The slate as plain data, and the explanation beside it."""
        return self.slate.to_dict() | {
            "optimizer": self.optimizer,
            "decisions": [decision.to_dict() for decision in self.decisions],
            "totals_by_size": {str(size): total for size, total in self.totals.items()},
            "optimum": self.optimum,
            "optimum_is_proven": self.proven,
            "share_of_optimum": self.share,
            "left_out": msgspec.to_builtins(list(self.left_out)),
        }

    def __str__(self) -> str:
        parts = [str(self.slate)]
        if self.decisions:
            parts.append(f"{text_table(*self._decision_cells(), left=2)}\n{self._verdict()}")
        if self.left_out:
            parts.append(f"{text_table(*self._left_out_cells(), left=2)}\n{self._rest()}".rstrip())
        return "\n\n".join(parts)

    def __repr__(self) -> str:
        return f"Explanation({self.slate!r}, {len(self.decisions)} decisions)"

    def _repr_html_(self) -> str:
        return (
            self.slate._repr_html_()
            + html_table(*self._decision_cells(), left=2, caption=self._verdict())
            + html_table(*self._left_out_cells(), left=2, caption=self._rest())
        )

    def _verdict(self) -> str:
        sizes = ", ".join(f"{size}: {money(total)}" for size, total in self.totals.items())
        best = "the exact optimum" if self.proven else "the best slate found"
        return (
            f"Revenue by slate size: {sizes or 'none'}. {self.optimizer} reached "
            f"{self.share:.2%} of {best}, {money(self.optimum)}."
        )

    def _rest(self) -> str:
        rest = len(self.left_out) - _PRINTED_OUT
        return f"{rest:,} more ads are out; --json lists them all." if rest > 0 else ""

    def _decision_cells(self) -> tuple[list[str], list[list[str]]]:
        rows = [["start", "", "", "", money(self.start.revenue), f"{self.start.force:.3f}"]]
        for step in self.decisions:
            change, after = step.revenue_change, step.after
            rows.append([
                step.action,
                f"{step.ad} at {step.position}" if step.position else step.ad,
                f"{'+' if change > -5e-7 else '-'}{money(abs(round(change, 6)))}",
                f"{round(step.force_change, 3) + 0:+.3f}",
                money(after.revenue),
                f"{after.force:.3f}",
            ])  # fmt: skip
        return ["decision", "ad", "Δ revenue", "Δ force", "revenue", "force"], rows

    def _left_out_cells(self) -> tuple[list[str], list[list[str]]]:
        return ["left out", "why", "bid", "gets in at"], [
            [out.ad, out.reason, money(out.bid), money(out.entry_bid) if out.entry_bid else ""]
            for out in self.left_out[:_PRINTED_OUT]
        ]
