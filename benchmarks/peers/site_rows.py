"""A site's log and candidates, as the columns that both peers learn from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from benchmarks.peers.bases import hats, indicators, normal_scores, side_by_side
from bnads.core.arrays import Floats, Ints

KNOTS = np.array([-2.0, -0.7, 0.7, 2.0])  # of a spline over normal scores
_CATALOG = ("ad", "bid", "pays_on", "advertiser", "category")

# Chances for some rows of the candidates, given those rows' `context`.
Predict = Callable[[Ints, pl.DataFrame | None], Floats]


@dataclass(frozen=True)
class SiteTask:
    """All that a peer is told. `offers` holds only the ads of each visitor's page."""

    log: pl.DataFrame
    ads: pl.DataFrame
    stages: tuple[str, ...]
    sizes: dict[str, tuple[int, ...]]  # by page
    visitors: pl.DataFrame
    offers: pl.DataFrame


class SiteRows:
    """`log` and `candidates` have the same columns, with labels as codes from 0.

    `favour` is how much the old ranker likes the ad for this visitor more than for others, and
    `usual_favour` how much it likes the ad. Candidates come on the log's last `day`.

    A high bid tells of a low rate. So `bids` names a column for each stage: the log of the ad's
    bid, less the mean of those paid on that stage, or 0 if it is paid on another.
    """

    def __init__(self, task: SiteTask) -> None:
        features = task.visitors.drop("request").schema
        self.labels = [name for name, kind in features.items() if kind == pl.String]
        self.numbers = [name for name in features if name not in self.labels]
        self.signals = task.offers.drop("request", "ad").columns
        self.attributes = task.ads.drop(_CATALOG).columns
        excess = pl.col("bid").log() - pl.col("bid").log().mean().over("pays_on")
        bids = {f"bid_on_{stage}": excess * (pl.col("pays_on") == stage) for stage in task.stages}
        self.bids, ads = list(bids), task.ads.with_columns(**bids)

        known = {name: task.ads[name].unique().sort() for name in ("advertiser", "category")}
        known |= {name: task.log[name].unique().sort() for name in self.labels}
        known["ad"] = task.ads["ad"]
        self.widths = {name: len(values) for name, values in known.items()}
        codes = [pl.col(n).cast(pl.Enum(v)).to_physical().cast(pl.Int32) for n, v in known.items()]
        log = task.log.with_columns(day=(pl.col("time") - pl.min("time")).dt.total_days())
        offers = task.offers.join(task.visitors, on="request", maintain_order="left")
        self.log, self.candidates = (
            rows.join(ads, on="ad", maintain_order="left").with_columns(codes)
            for rows in (log, offers.with_columns(day=log["day"].max()))
        )
        self.scores = {
            name: normal_scores(self.log[name].cast(float).to_numpy())
            for name in (*self.numbers, *self.signals, *self.attributes)
        }
        self.log, self.candidates = self._with_favour(self.log, self.candidates)

    def basis(self, rows: pl.DataFrame, numbers: list[str]) -> sparse.csr_array:
        """Indicators of the labels, and a line and a spline for each of `numbers`."""
        scores = self.scored(rows, numbers)
        return side_by_side(
            *(indicators(rows[name].to_numpy(), self.widths[name]) for name in self.labels),
            0.5 * scores,
            *(hats(column, KNOTS) for column in scores.T),
        )

    def scored(self, rows: pl.DataFrame, numbers: list[str]) -> Floats:
        return np.column_stack([self.scores[name](rows[name].to_numpy()) for name in numbers])

    def context(self, rows: pl.DataFrame, slates: Ints) -> pl.DataFrame:
        """Placement and neighbours, for each used cell of `slates`, [slate, position] of `rows`.

        A signal's standing is its value less the mean of the others on the slate.
        """
        used = slates >= 0
        count = used.sum(1, keepdims=True)
        category = rows["category"].to_numpy()[slates]
        alike = [(category[:, :k] == category[:, [k]]).sum(1) for k in range(slates.shape[1])]
        columns = {
            "position": used.cumsum(1),
            "ad_count": count * used,
            "alike_above": np.column_stack(alike),
        }
        for name in self.signals:
            values = rows[name].cast(float).to_numpy()[slates] * used
            excess = values * count - values.sum(1, keepdims=True)
            columns[f"{name}_standing"] = excess / np.maximum(count - 1, 1) / self.log[name].std()
        return pl.DataFrame({name: cells[used] for name, cells in columns.items()})

    def logged_context(self) -> pl.DataFrame:
        position = self.log["position"].to_numpy()
        slates = np.full(((position == 1).sum(), position.max()), -1)
        slates[(position == 1).cumsum() - 1, position - 1] = np.arange(len(position))
        return self.context(self.log, slates)

    def _with_favour(self, *tables: pl.DataFrame) -> list[pl.DataFrame]:
        """Fit P(ad shown | features) for each ad, on the pages that show it."""
        first = self.log["position"] == 1
        request, ads = first.cum_sum().to_numpy() - 1, self.log["ad"].to_numpy()
        visitors = self.log.filter(first)
        page = visitors["page"].to_numpy() if "page" in visitors else np.zeros(visitors.height)
        basis = self.basis(visitors, self.numbers).toarray()
        slopes = np.zeros((self.widths["ad"], basis.shape[1]))
        centre, usual = np.zeros((2, len(slopes)))
        for ad in np.unique(ads):
            shown = np.bincount(request[ads == ad], minlength=len(basis)) > 0
            could = np.isin(page, page[shown])
            if shown[could].all():
                continue
            model = LogisticRegression(C=0.3, solver="newton-cholesky", tol=1e-3)
            slopes[ad] = model.fit(basis[could], shown[could]).coef_[0]
            centre[ad] = (basis @ slopes[ad])[could].mean()
            usual[ad] = centre[ad] + model.intercept_[0]

        def favoured(rows: pl.DataFrame) -> pl.DataFrame:
            ad = rows["ad"].to_numpy()
            favour = (self.basis(rows, self.numbers) @ slopes.T)[np.arange(len(ad)), ad]
            return rows.with_columns(
                favour=favour - centre[ad], usual_favour=usual[ad] - usual.mean()
            )

        return [favoured(rows) for rows in tables]
