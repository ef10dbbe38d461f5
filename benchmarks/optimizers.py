"""What each optimizer, and each departure from the published algorithm, earns and costs."""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from time import process_time
from timeit import repeat

import numpy as np

import bnads
from benchmarks.clock import duration, race
from benchmarks.publish import hardware, markdown_table, publish
from benchmarks.trials import FIRST_PUBLISHED_SEED, Trial, published
from bnads import Policy
from bnads.core.arrays import Floats
from bnads.simulation import KINDS, Marketplace, marketplace, site
from bnads.slates import OPTIMIZERS, Planner
from bnads.slates.optimizers import kernel, workspace
from bnads.slates.optimizers.entropic import weigh

PAGE = "docs/slates.md"
Score = Callable[[Floats, float, Floats], Floats]  # of ΔR, F before and F after


def as_published(gain: Floats, before: float, after: Floats) -> Floats:
    """ΔR ÷ |ΔF|. With its sign, a decision that loses both revenue and force could win."""
    return gain / np.where(np.isclose(after, before), 1, abs(after - before))


def relative(gain: Floats, before: float, after: Floats) -> Floats:
    """ΔR ÷ (F after ÷ F before)."""
    return gain / np.where((after > 1e-12) & (before > 0), after / (before or 1), 1)


def first_two_steps(chances: Floats, bids: Floats, score: Score) -> float:
    """Revenue after inclusion and placement in one size, written plainly and apart from bnads."""
    worth = np.stack([chances * bids, -bids * chances * np.log(chances)])  # R and F
    chosen = _include(worth.mean(axis=1), len(chances), score)
    return _place(worth[:, :, chosen], score)


def _include(worth: Floats, slots: int, score: Score) -> list[int]:
    undecided, chosen = list(range(worth.shape[1])), []
    while 0 < slots < len(undecided):
        held, each = worth[:, chosen].sum(axis=1, keepdims=True), worth[:, undecided]
        rest = (each.sum(axis=1, keepdims=True) - each) / (len(undecided) - 1)
        revenue, force = held[:, 0] + slots * each.mean(axis=1)
        after = held + np.hstack([each + (slots - 1) * rest, slots * rest])
        excluded, pick = divmod(score(after[0] - revenue, force, after[1]).argmax(), len(undecided))
        ad = undecided.pop(pick)
        if not excluded:
            chosen, slots = [*chosen, ad], slots - 1
    return chosen + undecided[:slots]


def _place(worth: Floats, score: Score) -> float:
    held = np.zeros(2)
    while (count := worth.shape[1]) > 1:
        whole = worth.sum(axis=(1, 2), keepdims=True)
        rest = whole - worth.sum(axis=1, keepdims=True) - worth.sum(axis=2, keepdims=True) + worth
        revenue, force = held + whole.ravel() / count
        after = held[:, None, None] + worth + rest / (count - 1)
        k, ad = divmod(score(after[0] - revenue, force, after[1]).argmax(), count)
        held += worth[:, k, ad]
        worth = np.delete(np.delete(worth, k, axis=1), ad, axis=2)
    return held[0] + worth[0, 0, 0]


def _planner(market: Marketplace, policy: Policy | None = None) -> Planner:
    return Planner(market, market.catalog, policy, market.sizes)


def _by_size(planner: Planner, chances: Floats) -> Iterator[Floats]:
    return (
        chances[first : first + n] for n, first in planner.request({}).pool.matrix.first_row.items()
    )


def departures(seeds: int, visitors: int) -> str:
    """The mean share of the exact optimum, as each departure is added."""

    def shares(market: Marketplace) -> Floats:
        planner, table = _planner(market), market.visitors(visitors)
        chances = planner.request({}).pool.matrix.forecast()(
            market.vocabulary.encode_table(table)[0]
        )
        bids = market.catalog.bids
        totals = [
            [
                max(first_two_steps(c, bids, score) for c in _by_size(planner, one))
                for one in chances
            ]
            for score in (as_published, relative)
        ]
        totals += [planner.slates(table, optimizer=name).totals for name in ("entropic", "slot")]
        return (np.array(totals) / planner.slates(table, optimizer="exact").totals).mean(axis=1)

    by_kind = [
        np.mean([shares(marketplace(k, seed=s)) for s in published(seeds)], 0) for k in KINDS
    ]
    names = (
        "As published: steps 1 and 2, scored ΔR ÷ ΔF",
        "Scored by the relative change in force",
        "With step 3: `entropic`",
        "`slot`",
    )
    rows = [
        [name, *(f"{share:.3%}" for share in (*found, found.mean()))]
        for name, found in zip(names, np.transpose(by_kind), strict=True)
    ]
    return markdown_table(["Share of the optimum", *KINDS, "mean"], rows)


def _rule_sets(market: Marketplace) -> dict[str, Policy]:
    names, rng = market.catalog.names, np.random.default_rng(market.seed)
    caps = {"max_per_advertiser": 1, "max_per_category": 1}
    pairs = {"never_together": [rng.choice(names, 2, replace=False) for _ in range(60)]}
    typical = _planner(market).slates(market.visitors(100)).totals.mean()
    floors = {"min_revenue": typical / 12, "min_approval": 0.25, "pins": {names[0]: 2}}
    return {
        "One ad an advertiser and a category": Policy(**caps),
        "60 random pairs kept apart": Policy(**pairs),
        "A pin and both floors": Policy(**floors),
        "All of these": Policy(**caps, **pairs, **floors),
    }


def _without_retries(planner: Planner, given: dict[str, str]) -> float:
    """Revenue from one pass in each size. A visitor whom that fails gets the usual answer."""
    best, bids = planner.request(given).best(), planner.catalog.bids
    if best is None:
        return 0.0
    constraints = best.pool.constraints
    work = workspace.workspace(planner.sizes[-1], constraints.groups, constraints.caps)
    totals = [-1.0]
    for n, first in best.matrix.first_row.items():
        chances, values = best.chances[0, first : first + n], np.empty((n, len(bids)))
        kernel.price(chances, bids, values)
        weigh(chances, bids, work)
        totals.append(kernel.fill(values, workspace.ENTROPIC, workspace.OPEN, work, None))
    return max(totals) if max(totals) >= 0 else best.out[0, 0]


def under_rules(seeds: int, visitors: int) -> str:
    """The mean share of the exact optimum under rules that bind."""
    shares: dict[str, list[Floats]] = {}
    for market in (marketplace(kind, seed=seed) for kind in KINDS for seed in published(seeds)):
        table = market.visitors(visitors)
        for name, policy in _rule_sets(market).items():
            planner = _planner(market, policy)
            entropic, exact, slot = (planner.slates(table, optimizer=o).totals for o in OPTIMIZERS)
            once = [_without_retries(planner, given) for given in table.iter_rows(named=True)]
            earned = np.array([once, entropic, slot])[:, exact > 0] / exact[exact > 0]
            shares.setdefault(name, []).append(earned.mean(axis=1))
    rows = [[name, *(f"{s:.2%}" for s in np.mean(found, axis=0))] for name, found in shares.items()]
    return markdown_table(["Rules", "`entropic`, no retries", "`entropic`", "`slot`"], rows)


def timings() -> str:
    """The time of one decision through `model.slate`, with every feature given."""
    trial = Trial(20_000, seed=FIRST_PUBLISHED_SEED)
    model, visitors = trial.model(), trial.market.visitors(20).to_dicts()
    ten, rules = Policy(min_ads=10, max_ads=10), _rule_sets(trial.market)["All of these"]
    cases = {
        "30 ads, 2 to 5 slots": (model, None),
        "The same under all the rules above": (model, rules),
        "The same, exploring": (model, Policy(thompson_share=0.5, random_share=0.05)),
        "500 ads, 10 slots": (model.with_ads(marketplace(ads=500).catalog), ten),
        "10,000 ads, 10 slots": (model.with_ads(marketplace(ads=10_000).catalog), ten),
    }

    def decide(case: str, optimizer: str, _lap: int) -> None:
        fitted, policy = cases[case]
        for given in visitors:
            fitted.slate(given, policy=policy, optimizer=optimizer)

    rows = []
    for case in cases:
        laps = race({name: partial(decide, case, name) for name in OPTIMIZERS}, 7)
        rows.append([case, *(duration(lap / len(visitors)) for lap in laps.values())])
    return markdown_table(["One decision", *(f"`{name}`" for name in OPTIMIZERS)], rows)


def with_signals(count: int) -> str:
    """Each optimizer's CPU time under standing, and its share of what `exact` earns."""
    made = site(FIRST_PUBLISHED_SEED, signals=True, pages=True)
    model, (visitors, offers) = bnads.fit(made.log(20_000), ads=made.ads), made.requests(count)
    by_request = offers.rows_by_key("request", named=True)
    asked = [
        (given, {own.pop("ad"): own for own in by_request[given.pop("request")]})
        for given in visitors.to_dicts()
    ]

    def singly(optimizer: str) -> None:
        for given, signals in asked:
            model.slate(given, candidates=signals, signals=signals, optimizer=optimizer)

    def together(optimizer: str) -> float:
        return model.planner().slates(visitors, candidates=offers, optimizer=optimizer).totals.sum()

    rows = [["Share of `exact`'s revenue"]]
    rows[0] += [f"{together(name) / together('exact'):.3%}" for name in OPTIMIZERS]
    for title, decide in (("One request", singly), ("A request in a table of offers", together)):
        laps = (repeat(partial(decide, o), timer=process_time, number=1) for o in OPTIMIZERS)
        rows.append([title, *(duration(min(each) / count) for each in laps)])
    return markdown_table(["With signals", *(f"`{name}`" for name in OPTIMIZERS)], rows)


def main(argv: Sequence[str] | None = None) -> None:
    """Publish the tables."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="marketplaces of each kind")
    seeds = parser.parse_args(argv).seeds
    method = "Means over {} visitors in each of {} marketplaces of each kind."
    publish(PAGE, "departures", f"{departures(seeds, 200)}\n\n{method.format(200, seeds)}")
    publish(PAGE, "under-rules", f"{under_rules(seeds, 40)}\n\n{method.format(40, seeds)}")
    publish(PAGE, "optimizer-times", f"{timings()}\n\nMeasured on {hardware()}.")
    publish(PAGE, "signal-times", f"{with_signals(100)}\n\nCPU time, on {hardware()}.")


if __name__ == "__main__":
    main()
