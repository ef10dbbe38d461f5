"""What a feedback loop measured."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from bnads.core.text import html_table, text_table

if TYPE_CHECKING:
    import pandas as pd

    from bnads.core.arrays import Floats
    from bnads.simulation.feedback.world import Knobs

MEASURES = {
    "click_rate": "clicks per impression",
    "latent_value": "share of the best for the original taste",
    "diversity": "evenness of the categories a user saw lately",
    "taste_drift": "share of a user's taste that has moved",
    "head_share": "attention on the most popular tenth of items",
}


@dataclass(frozen=True, eq=False)
class Feedback:
    """Each policy's measures, round by round. Printing shows where they ended up."""

    knobs: Knobs
    seed: int
    rounds: dict[str, Floats]  # by policy: [round, measure]

    @property
    def final(self) -> dict[str, dict[str, float]]:
        """By policy, the mean of each measure over the last quarter of the rounds."""
        return {
            policy: dict(zip(MEASURES, rounds[-self._last :].mean(0).tolist(), strict=True))
            for policy, rounds in self.rounds.items()
        }

    @property
    def table(self) -> pd.DataFrame:
        """`final` as a table, a row a policy."""
        import pandas as pd

        return pd.DataFrame(self.to_dict()["table"])

    def history(self, policy: str) -> dict[str, list[float]]:
        """One policy's value of each measure in each round."""
        return dict(zip(MEASURES, self.rounds[policy].T.tolist(), strict=True))

    def to_dict(self) -> dict[str, Any]:
        return {
            "knobs": msgspec.structs.asdict(self.knobs),
            "seed": self.seed,
            "table": [{"policy": policy, **final} for policy, final in self.final.items()],
            "history": {policy: self.history(policy) for policy in self.rounds},
        }

    def __str__(self) -> str:
        return f"{text_table(*self._cells())}\n{self._caption()}"

    def _repr_html_(self) -> str:
        return html_table(*self._cells(), caption=self._caption())

    @property
    def _last(self) -> int:
        return max(1, self.knobs.rounds // 4)

    def _cells(self) -> tuple[list[str], list[list[str]]]:
        header = ["policy", *(measure.replace("_", " ") for measure in MEASURES)]
        finals = self.final.items()
        return header, [[name, *(f"{v:.1%}" for v in final.values())] for name, final in finals]

    def _caption(self) -> str:
        knobs = ", ".join(f"{k}={v:g}" for k, v in msgspec.structs.asdict(self.knobs).items())
        return f"Means over the last {self._last} of the rounds. {knobs}, seed={self.seed}"
