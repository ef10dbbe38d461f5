"""Held-out log loss of bnads and its peers on the Facebook counts and the Open Bandit sample."""

from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import bnads
from benchmarks.peers.funnel import PEERS, fit_stages, learner
from benchmarks.peers.rows import encode, folds, summed_log_loss
from benchmarks.publish import markdown_table, publish
from benchmarks.regret import PAGE
from bnads.core.arrays import Bools, Floats
from bnads.core.catalog import Ad
from bnads.core.placements import placements_of


@dataclass(frozen=True)
class Dataset:
    """Count rows with text labels, so that every model reads the same thing."""

    name: str
    frame: pl.DataFrame
    features: tuple[str, ...]
    stages: tuple[str, ...]

    @property
    def counts(self) -> Floats:
        """[row, impressions and then each stage]."""
        return self.frame.select("impressions", *self.stages).cast(pl.Float64).to_numpy()


def facebook(path: Path) -> Dataset:
    """Each row is one targeted ad. Its campaign is the `ad` here, as only campaigns recur."""
    funnel = {
        "impressions": "Impressions",
        "click": "Clicks",
        "apply": "Total_Conversion",
        "approve": "Approved_Conversion",
    }
    sources = list(funnel.values())
    frame = pl.read_csv(path).select(
        "age",
        "gender",
        interest=pl.format("interest {}", "interest"),
        ad=pl.col("xyz_campaign_id").cast(pl.String),
        position=1,
        ad_count=1,
        # A later event implies the earlier ones.
        **{role: pl.max_horizontal(sources[index:]) for index, role in enumerate(funnel)},
    )
    return Dataset("Facebook", frame, ("age", "gender", "interest"), tuple(funnel)[1:])


def open_bandit(path: Path) -> Dataset:
    """One policy's impressions."""
    features = tuple(f"user_feature_{index}" for index in range(4))
    frame = pl.read_csv(path, infer_schema_length=None).select(
        *features, "position", "click", ad=pl.format("{}", "item_id"), ad_count=3, impressions=1
    )
    return Dataset(f"Open Bandit, {path.stem}", frame, features, ("click",))


def chances(model: str, data: Dataset, train: Bools, test: Bools) -> Floats:
    """Each stage's chance given the stage before, [test row, stage], learned from `train`."""
    if model == "bnads":
        return _bnads_chances(data, train, test)
    if model == "Base rate":
        totals = data.counts[train].sum(0)
        return np.tile(totals[1:] / totals[:-1], (test.sum(), 1))
    labels = {name: data.frame[name].unique().sort().to_list() for name in (*data.features, "ad")}
    ads = labels.pop("ad")
    rows = encode(data.frame, labels, ads)
    first, *later = fit_stages(learner(model), rows[train], data.counts[train])
    return np.column_stack([first(rows[test]), *(stage(rows[test].unplaced()) for stage in later)])


def _bnads_chances(data: Dataset, train: Bools, test: Bools) -> Floats:
    forecaster = bnads.fit(data.frame.filter(train), features=list(data.features)).forecaster
    held_out = data.frame.filter(test)
    visitors, _ = forecaster.vocabulary.encode_table(held_out)
    names, ad = np.unique(held_out["ad"].to_numpy(), return_inverse=True)
    cell = np.arange(held_out.height), held_out["position"].to_numpy() - 1, ad
    placements = placements_of([held_out["ad_count"].max()])
    ads = [Ad(name, 1.0, data.stages[-1]) for name in names]
    reach = [forecaster.forecast(ads, placements, stage)(visitors)[cell] for stage in data.stages]
    return np.column_stack(reach) / np.column_stack([np.ones(held_out.height), *reach[:-1]])


def lines(data: Dataset) -> Iterator[list[str]]:
    """For each stage: the base rate's log loss, how far each model is from it, and who won."""
    models = ("Base rate", *PEERS, "bnads")
    losses = {model: [] for model in models}  # [fold][stage]
    for train, test in folds(data.frame.height):
        counts = data.counts[test].T
        for model in models:
            stages = chances(model, data, train, test).T
            losses[model].append(list(map(summed_log_loss, stages, counts[:-1], counts[1:])))
    for index, stage in enumerate(data.stages):
        by_fold = {model: np.array(loss)[:, index] for model, loss in losses.items()}
        base = by_fold.pop("Base rate").sum()
        rival = min(PEERS, key=lambda peer: by_fold[peer].sum())
        gaps = (by_fold["bnads"] - by_fold[rival]) / base
        yield [
            data.name,
            stage,
            f"{base / data.counts[:, index].sum():.5g}",
            *(f"{loss.sum() / base - 1:+.2%}" for loss in by_fold.values()),
            f"{gaps.sum():+.2%} ± {gaps.std(ddof=1) * np.sqrt(len(gaps)):.2%}",
        ]


def main(argv: Sequence[str] | None = None) -> None:
    """Publish the table."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("facebook", type=Path, help="KAG_conversion_data.csv")
    parser.add_argument("open_bandit", type=Path, help="a folder with random.csv and thompson.csv")
    options = parser.parse_args(argv)
    policies = (open_bandit(options.open_bandit / f"{name}.csv") for name in ("random", "thompson"))
    rows = [line for data in (facebook(options.facebook), *policies) for line in lines(data)]
    header = ["Data", "Stage", "Base rate's log loss", *PEERS, "bnads", "bnads less best peer"]
    publish(PAGE, "real-data", markdown_table(header, rows, left=2))


if __name__ == "__main__":
    main()
