"""What `challenge` answers with."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from bnads.core.errors import QueryError, unknown_name
from bnads.core.text import money, percent
from bnads.evaluation.sections import Section, Sectioned, shown, span, to_pandas
from bnads.model import Model

if TYPE_CHECKING:
    import pandas as pd

Interval = tuple[float, float]  # 90%


class Score(msgspec.Struct, frozen=True, kw_only=True):
    """One model on the later requests. None is what they cannot give, as AUC with no click."""

    model: str
    log_loss: float
    gap_interval: Interval | None  # of this log loss less the network's
    auc: float | None
    predicted: float  # its mean chance of a click
    precision: float | None = None
    recall: float | None = None
    hit_rate: float | None = None
    ndcg: float | None = None
    map: float | None = None
    coverage: float
    exposure: float  # of little-seen ads
    gini: float
    revenue: float  # per request, off-policy
    revenue_interval: Interval
    revenue_checked: bool  # If too few logged rows match its slates, it is the network's forecast.


class Challenge(Sectioned, frozen=True, kw_only=True):
    """The network, two challengers and two baselines, scored on requests that none was shown."""

    scores: tuple[Score, ...]
    models: dict[str, Model]  # "network", "causal" and "ncf", as trained on the earlier requests
    stage: str  # what they predict: the funnel's first stage
    split: str  # "time" or "random"
    earlier: float  # impressions
    later: float
    observed: float  # the later click rate
    logged_revenue: float
    top: int
    notices: tuple[str, ...]

    def __getitem__(self, model: str) -> Score:
        """One model's row: `result["ncf"].log_loss`."""
        by_name = {score.model: score for score in self.scores}
        if model not in by_name:
            raise QueryError(unknown_name("model", model, by_name))
        return by_name[model]

    def __iter__(self) -> Iterator[Score]:
        return iter(self.scores)

    def __repr__(self) -> str:
        return f"<bnads.Challenge: {self.headline}>"

    @property
    def table(self) -> pd.DataFrame:
        """A row a model."""
        return to_pandas(self.scores)

    @property
    def headline(self) -> str:
        """Whether a challenger beat the network by more than chance would."""
        best = min(self["causal"], self["ncf"], key=lambda score: score.log_loss)
        low, high = best.gap_interval or (0, 0)
        if high < 0:
            return f"The {best.model} challenger predicts {self.stage} better than the network."
        if low > 0:
            return f"The network predicts {self.stage} better than both challengers."
        return f"This log cannot tell the network from the better challenger, {best.model}."

    def to_dict(self) -> dict[str, Any]:
        """Every figure, ready for JSON."""
        figures = msgspec.structs.asdict(self)
        del figures["models"]
        return msgspec.to_builtins(figures)

    def sections(self) -> Iterator[Section]:
        yield Section(self.headline)
        yield self._chances()
        yield self._lists()
        yield self._revenue()

    def _chances(self) -> Section:
        which = "the latest" if self.split == "time" else "a random"
        text = (
            f"Trained on {self.earlier:,.0f} impressions and scored on {which} {self.later:,.0f}, "
            f"whose {self.stage} rate was {percent(self.observed)}:"
        )
        rows = [
            (
                score.model,
                f"{score.log_loss:#.5g}",
                span(score.gap_interval, "{:+#.2g}".format),
                shown(score.auc, "{:.3f}".format),
                percent(score.predicted),
            )
            for score in self
        ]
        return Section(text, ("model", "log loss", "less network's, 90%", "AUC", "predicted"), rows)

    def _revenue(self) -> Section:
        text = f"Off-policy revenue per request. The log earned {money(self.logged_revenue)}:"
        rows = [
            (
                score.model,
                money(score.revenue),
                span(score.revenue_interval, money),
                "yes" if score.revenue_checked else "no",
            )
            for score in self
        ]
        return Section(text, ("model", "revenue", "90%", "checked by the log"), rows)

    def _lists(self) -> Section:
        header = ("precision", "recall", "HR", "NDCG", "MAP", "coverage", "exposure", "Gini")
        rows = [
            (s.model, *(shown(figure, "{:.3f}".format) for figure in figures))
            for s in self
            for figures in [
                (s.precision, s.recall, s.hit_rate, s.ndcg, s.map, s.coverage, s.exposure, s.gini)
            ]
        ]
        text = f"Each request's top {self.top} ads. Exposure is the share that are little seen:"
        return Section(text, ("model", *header), rows)
