"""Whether a log can tell the effect of position from the quality of the ads."""

import msgspec

from bnads.core.errors import listed


class Swap(msgspec.Struct, frozen=True):
    """An experiment: in `requests` requests, let the two ads trade their usual placements."""

    ads: tuple[str, str]
    placements: tuple[str, str]
    requests: int

    def __str__(self) -> str:
        first, second = map("{} ({})".format, self.ads, self.placements)
        return f"swap {first} with {second} in about {self.requests:,} requests"


class PositionDiagnosis(msgspec.Struct, frozen=True):
    """What the log says of positions. The default describes a log with at most one placement."""

    # Placements that the log can compare with one another; the group with most traffic first.
    groups: tuple[tuple[str, ...], ...] = ()
    settled: bool = True  # nearly all traffic lies in the first group
    swaps: tuple[Swap, ...] = ()  # what would join the groups; none if only traffic is short
    across_ads: bool = False  # most ads were seen too seldom for their own moves to tell

    @property
    def fixed_order(self) -> bool:
        """Whether ads moved too little, so that more of the same traffic would not help."""
        return bool(self.swaps)

    def __str__(self) -> str:
        if self.across_ads:
            return (
                "Most ads were shown only a few times, so position is measured across ads. That is "
                "right if their order was random, or followed from their signals and attributes."
            )
        if self.fixed_order:
            return (
                "The log cannot tell position from ad quality: ads kept to a fixed order, so "
                "position effects lean on the prior curve and their intervals are wide. "
                f"To settle it, {listed(self.swaps, most=6)}."
            )
        if not self.settled:
            return (
                "Ads moved between placements, but the log has too few clicks to measure the "
                "effect of position, which leans on the prior curve. More traffic will settle it."
            )
        if sum(map(len, self.groups)) < 2:
            return "The log holds no two placements to compare."
        rare = [placement for group in self.groups[1:] for placement in group]
        return "Ads moved between placements enough to tell position from ad quality" + (
            f", except at the rare {listed(rare)}." if rare else "."
        )
