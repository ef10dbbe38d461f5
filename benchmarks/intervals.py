"""How often `slate.interval` holds the true revenue, for random slates and for chosen ones."""

from argparse import ArgumentParser
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from benchmarks.publish import markdown_table, publish
from benchmarks.regret import PAGE
from benchmarks.trials import Trial, published

SEEDS_BY_REQUESTS = {2_000: 5, 20_000: 5, 100_000: 3}
_VISITORS = 40


def outcomes(trial: Trial) -> Iterator[dict[str, object]]:
    """For each visitor, the estimate, interval and truth of the chosen slate and a random one."""
    market, model = trial.market, trial.model()
    rng = np.random.default_rng(trial.seed)
    visitors = market.visitors(_VISITORS)
    for given in visitors.iter_rows(named=True):
        ads = rng.choice(market.catalog.names, rng.choice(market.sizes), replace=False).tolist()
        for which, slate in (("random", model.revenue(ads, given)), ("chosen", model.slate(given))):
            shown = np.array([[market.catalog.index(ad) for ad in slate.ads]])
            truth = market.value(pl.DataFrame([given]), shown)[0]
            low, high = slate.interval
            held = bool(low - 1e-9 <= truth <= high + 1e-9)  # Ads paid per impression are certain.
            yield {
                "slate": which,
                "held": held,
                "width": high - low,
                "total": slate.total,
                "truth": truth,
            }


def summary(trials: Iterator[Trial]) -> list[str]:
    """Coverage, mean width and bias, for random slates and then for chosen ones."""
    rows = pl.DataFrame(row for trial in trials for row in outcomes(trial))
    truth = pl.sum("truth")
    measures = rows.group_by("slate", maintain_order=True).agg(
        pl.mean("held"), pl.sum("width") / truth / 2, pl.sum("total") / truth - 1
    )
    return [
        cell
        for _, held, width, bias in measures.rows()
        for cell in (f"{held:.1%}", f"±{width:.0%}", f"{bias:+.1%}")
    ]


def main(argv: Sequence[str] | None = None) -> None:
    """Publish the table, or with --seeds print it for those seeds."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", help="tune on these; publish nothing")
    tuning = parser.parse_args(argv).seeds
    rows = [
        [f"{requests:,}", *summary(Trial(requests).across(tuning or published(seeds)))]
        for requests, seeds in SEEDS_BY_REQUESTS.items()
    ]
    header = ["Requests", "Random: held", "width", "bias", "Chosen: held", "width", "bias"]
    if tuning:
        print(markdown_table(header, rows))
    else:
        publish(PAGE, "intervals", markdown_table(header, rows))


if __name__ == "__main__":
    main()
